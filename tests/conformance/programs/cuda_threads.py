"""Axes, control flow, memory, barriers, warp functions and atomics in CUDA C++."""

from conformance.programs._cuda import Cuda, case, kernel, run

ALL = "0xffffffff"
SCAN = """
__device__ int block_scan(int v) {
  __shared__ int totals[32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  for (int d = 1; d < 32; d *= 2) { int u = __shfl_up_sync(~0u, v, d); if (lane >= d) v += u; }
  if (lane == 31) totals[warp] = v;
  __syncthreads();
  for (int w = 0; w < warp; ++w) v += totals[w];
  __syncthreads();
  return v;
}"""
TEMPLATE = """
template <int N, class T> __global__ void k(const T* x, T* out) {
  T keys[N];
  for (int i = 0; i < N; ++i) keys[i] = x[threadIdx.x * N + i];
  for (int i = 0; i < N; ++i)
    for (int j = i & 1; j + 1 < N; j += 2)
      if (keys[j] > keys[j + 1]) { T low = keys[j + 1]; keys[j + 1] = keys[j]; keys[j] = low; }
  for (int i = 0; i < N; ++i) out[threadIdx.x * N + i] = keys[i];
}"""


def each(name, *expressions, settings=(1, 64), threads=64, when="true"):
    lines = [f"out[{i * threads} + t] = {text};" for i, text in enumerate(expressions)]
    body = f"int v = x[t], lane = t % 32; if ({when}) {{ {' '.join(lines)} }}"
    return case(name, body, settings, threads * len(expressions))


PROGRAMS = [
    case(
        "three axes",
        """int b = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
        int i = t + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
        out[b * 36 + i] = 100 * (b + gridDim.z) + __shfl_sync(__activemask(), i + warpSize, 1);""",
        ((2, 1, 2), (3, 4, 3)),
        144,
    ),
    case(
        "a grid-stride loop",
        "for (size_t i = blockIdx.x * blockDim.x + t; i < 100; i += gridDim.x * blockDim.x)"
        "  out[i] = 2 * x[i];",
        (3, 7),
        100,
    ),
    case(
        "loops that part",
        """int v = x[t] + 1, n = 0;
        while (v != 1) { if (++n > 90) break; if (v % 2) { v = 3 * v + 1; continue; } v /= 2; }
        for (int i = 0; i < t % 5; ++i) for (int j = i; j < t % 7; ++j) if (x[j] % 3) n += j;
        out[t] = n;""",
    ),
    case(
        "a switch",
        "switch (x[t] % 12) {"
        + "".join(f"case {i}: out[t] += x[{i * i}] * {i}; {'break;' * (i % 3)}" for i in range(10))
        + "default: out[t] = -1; }",
    ),
    case(
        "local arrays",
        """int a[7], b[5] = {}; for (int i = 0; i < 7; ++i) a[i] = x[t + i];
        for (int i = 0; i < 7; ++i) b[a[i] % 5] += a[(i + t) % 7];
        out[t] = b[t % 5];""",
    ),
    case(
        "calls, structs and any pointer",
        """__shared__ int s[64]; int own[2] = {x[t], 5}; s[t] = t; __syncthreads();
        Pair p = f(t % 3 == 0 ? own : t % 3 == 1 ? s + 9 : x + t, {t % 2, 0.5});
        out[t] = p.a + f(x, p).b;""",
        before="struct Pair { int a; double b; };"
        "__device__ __noinline__ Pair f(const int* p, Pair q) { return {p[q.a], q.b * 6}; }",
    ),
    case(
        "variables",
        "if (t == 0) last = x[5]; __syncthreads(); out[t] = table[t % 4] * scale[t % 2] + last;",
        before="__device__ int table[4] = {1, -2, 3}, last; __constant__ float scale[] = {.5, 8};",
    ),
    case(
        "vector types",
        """int4 v = reinterpret_cast<const int4*>(x)[t];
        uchar4 bytes = reinterpret_cast<const uchar4*>(x)[t];
        __shared__ int2 s[16]; s[t] = make_int2(v.w + bytes.y, __ldg(x + t)); __syncthreads();
        reinterpret_cast<int4*>(out)[t] = {v.y, s[15 - t].x, s[t ^ 1].y, bytes.x};""",
        (1, 16),
    ),
    case(
        "a transpose in a tile",
        """__shared__ int tile[8][9]; int y = threadIdx.y, at = blockIdx.x * 64 + y * 8 + t;
        tile[y][t] = x[at]; __syncthreads(); out[at] = tile[t][y];""",
        (2, (8, 8)),
        128,
    ),
    *(
        case(
            f"{n * 4} bytes of dynamic shared memory",
            f"""extern __shared__ int s[]; __shared__ short more[64]; more[t] = t;
            for (int i = t; i < {n}; i += 64) s[i] = x[i % 1000]; __syncthreads();
            out[t] = s[{n - 1} - t] + more[63 - t];""",
            (1, 64, n * 4),
        )
        for n in (64, 25000)
    ),
    case(
        "a bitonic sort",
        """__shared__ int s[64]; s[t] = x[blockIdx.x * 64 + t]; __syncthreads();
        for (int k = 2; k <= blockDim.x; k *= 2) for (int j = k / 2; j; j /= 2) {
          if ((t ^ j) > t && (s[t] > s[t ^ j]) == !(t & k)) {
            int v = s[t]; s[t] = s[t ^ j]; s[t ^ j] = v; }
          __syncthreads(); }
        out[blockIdx.x * 64 + t] = s[t];""",
        (2, 64),
        128,
    ),
    case("a block scan", "out[t] = block_scan(block_scan(x[t]) % 7);", (1, 96), 96, SCAN),
    case(
        "returned threads hold up no barrier",
        """__shared__ int s[64]; if (t >= 37) return;
        s[t] = x[t]; __syncthreads(); out[t] = s[36 - t];""",
    ),
    each(
        "barriers that count",
        "__syncthreads_count(v % 3)",
        "__syncthreads_and(v < 900) + 2 * __syncthreads_and(v < 1000)",
        "__syncthreads_or(v > 900) + 2 * __syncthreads_or(v > 1000)",
    ),
    each(
        "shuffles",
        *(f"__shfl{way}_sync({ALL}, v, 3)" for way in ("", "_up", "_down", "_xor")),
        *(f"__shfl{way}_sync({ALL}, v, 5, 8)" for way in ("", "_up", "_down", "_xor")),
        f"__shfl_xor_sync({ALL}, v, 8, 8)",
        f"__shfl_sync({ALL}, v, v - 500)",
        f"__shfl_xor_sync({ALL}, v * 1e10, 1) / 1e9",
        settings=(1, 32),
        threads=32,
    ),
    each(
        "votes and matches",
        f"__ballot_sync({ALL}, v % 2)",
        f"__any_sync({ALL}, v > 980) + 2 * __all_sync({ALL}, v > 5)",
        f"__uni_sync({ALL}, t > 40)",
        f"__match_any_sync({ALL}, v % 5)",
        f"__match_any_sync({ALL}, (long long)(v % 3) << 40)",
        f"__match_all_sync({ALL}, t > 40, &lane) + lane",
    ),
    each(
        "reductions",
        *(f"__reduce_{op}_sync({ALL}, v - 500)" for op in ("add", "min", "max")),
        *(f"__reduce_{op}_sync({ALL}, v | 2u)" for op in ("and", "or", "xor")),
        f"__reduce_add_sync(__match_any_sync({ALL}, v % 3), v)",
    ),
    each(
        "masks in a branch",
        "__ballot_sync(0xaaaaaaaa, v % 2)",
        "__shfl_xor_sync(0xaaaaaaaa, v, 2)",
        "__reduce_max_sync(lane < 16 ? 0xaaaa : 0xaaaa0000, v)",
        "__popc(__match_any_sync(0xaaaaaaaa, v % 4) & (1u << lane) - 1)",
        when="t % 2",
    ),
    each("a last warp that is not full", f"__ballot_sync({ALL}, 1)", settings=(1, 41), threads=41),
    case(
        "lanes that meet in different branches",
        f"""__shared__ int s[64];
        if (t % 2) {{ s[t] = x[t]; __syncwarp(); out[t] = __shfl_xor_sync({ALL}, s[t - 1], 1); }}
        else {{ s[t] = -t; __syncwarp(); out[t] = 2 * __shfl_xor_sync({ALL}, s[t + 1], 3); }}""",
    ),
    case(
        "a shuffle from an absent lane that nothing uses",
        """if (t >= 16) return; int v = x[t];
        for (int d = 8; d; d /= 2) v += __shfl_down_sync(0xffff, v, d);
        if (t == 0) out[0] = v;""",
        size=1,
    ),
    case(
        "atomics on integers",
        """int v = x[blockIdx.x * 100 + t]; unsigned* u = (unsigned*)out;
        atomicAdd(out + v % 4, v); atomicSub(out + 4, v); atomicMin(out + 5, v - 500);
        atomicMax(u + 6, v - 500); atomicOr(out + 7, v); atomicXor(out + 8, v);
        atomicInc(u + 9, 16); atomicDec(u + 10, 16); atomicCAS(out + 11, 0, 7);
        atomicAdd((unsigned long long*)(out + 12), 1ull * v << 25); atomicExch(out + 14, 3);
        atomicAdd(out + 15, atomicAdd(out + 16, 1));""",
        (3, 100),
        17,
    ),
    case(
        "atomics on floats",
        """__shared__ float f; __shared__ double d; __shared__ half h; __shared__ half2 p;
        __shared__ int top; if (t == 0) { f = d = top = 0; h = 0; p = {0, 0}; } __syncthreads();
        atomicAdd(&f, x[t]); atomicAdd(&d, x[t]); atomicAdd(&h, half(x[t] % 4));
        atomicAdd(&p, half2{1, 2});
        for (int seen = 0, old; (old = atomicCAS(&top, seen, max(seen, x[t]))) != seen;) seen = old;
        __syncthreads();
        if (t == 0) { out[0] = f; out[1] = d; out[2] = h; out[3] = p.y; out[4] = top; }""",
        size=5,
        before="#include <cuda_fp16.h>",
    ),
    case(
        "a lock",
        """while (atomicCAS(out, 0, 1)) {} __threadfence();
        *(volatile int*)(out + 1) += x[t]; __threadfence(); atomicExch(out, 0);""",
        (2, 40),
        2,
    ),
    case(
        "a chain of blocks",
        """__shared__ int me; volatile int* sums = out + 1;
        if (t == 0) me = atomicAdd(out, 1); __syncthreads();
        if (t == 0) { int before = 1; if (me) while (!(before = sums[me - 1])) {}
          sums[me] = before + x[me]; }""",
        (40, 512),
        41,
    ),
    case(
        "a maximum by compare-and-swap",
        """int mine = x[blockIdx.x * 64 + t], seen = *out, expected;
        do { expected = seen; seen = atomicCAS(out, expected, max(mine, expected)); }
        while (seen != expected);""",
        (4, 64),
        1,
    ),
    case(
        "the last block resets its counter",
        """__shared__ bool last; volatile int* parts = out + 2;
        if (t == 0) { parts[blockIdx.x] = x[blockIdx.x]; __threadfence();
          last = atomicAdd(out, 1) == gridDim.x - 1; }
        __syncthreads();
        if (last && t < gridDim.x) atomicAdd(out + 1, parts[t]);
        if (last && t == 0) *out = 0;""",
        (20, 64),
        22,
    ),
    case(
        "atomics for one block",
        "atomicAdd_block(out + blockIdx.x, x[t]); atomicMax_block(out + 3 + blockIdx.x, x[t]);",
        (3, 64),
        6,
    ),
    case(
        "a flag from a later warp",
        """__shared__ volatile int flag; __shared__ int data; if (t == 0) flag = 0; __syncthreads();
        if (t < 32) { while (!flag) {} __threadfence_block(); out[t] = data; }
        else if (t == 63) { data = x[7]; __threadfence_block(); flag = 1; }""",
    ),
    case(
        "inline PTX",
        """unsigned below, field; asm("mov.u32 %0, %%lanemask_lt;" : "=r"(below));
        asm("{ .reg .pred p; setp.gt.u32 p, %1, 500; mov.u32 %0, 9; @p bfe.u32 %0, %1, 2, 5; }"
            : "=&r"(field) : "r"(x[t]));
        out[t] = __popc(below) + 100 * field;""",
    ),
    case(
        "CUB in a block",
        """using Scan = cub::BlockScan<int, 64>; __shared__ Scan::TempStorage room;
        Scan(room).ExclusiveSum(x[t], out[t]);""",
        before="#include <cub/cub.cuh>",
    ),
    case(
        "a function that calls itself",
        "out[t] = fib(t % 9);",
        before="__device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }",
        refusal="NeedsGPU: A function that calls itself",
    ),
    Cuda("a template", run, (TEMPLATE, (1, 8), 40, "k<5, int>")),
    Cuda("a C name", run, ('extern "C"' + kernel("out[t] = x[t];"), (1, 8), 8)),
    Cuda("a namespace", run, (kernel("out[t] = x[t];", "namespace a {") + "}", (1, 8), 8, "a::k")),
]
