"""What a trace finds and counts in CUDA C++. tests/conformance compares more with a card."""

import itertools
import random
import re

import helpers
import numpy as np
import pytest
import torch
from cuda_text import kernel, tensors, traced
from helpers.kernels import add
from helpers.tracing.threads import costs
from test_trace_drawing import words

TILE = "__shared__ int s[64]; s[t] = x[t];\n"
LAST_BLOCK = """__shared__ bool last; out[8 + b * 32 + t] = t; FENCE; __syncthreads();
    if (t == 0) last = atomicAdd(out, 1) == gridDim.x - 1; __syncthreads();
    if (last) { int sum = 0; for (int i = 0; i < gridDim.x; ++i) sum += out[8 + i * 32 + 31 - t];
      atomicAdd(out + 1, sum); }"""
CHAIN = """if (t == 0) { if (b) while (!atomicAdd(out + b - 1, 0)) {}
    out[32 + b] = b ? out[32] + out[31 + b] : 1; FENCE; atomicExch(out + b, 1); }"""
LOCK = "while (atomicCAS(out, 0, 1)) {} __threadfence(); out[1] += t; FENCE; atomicExch(out, 0);"
FLAG = """__shared__ volatile int flag; __shared__ int data; if (t == 0) flag = 0; __syncthreads();
    if (t == 31) { data = x[7]; FENCE; flag = 1; }
    else { while (!flag) {} __threadfence_block(); out[t] = data; }"""


def test_a_race_names_its_lines_blocks_and_threads():
    (race,) = traced(TILE + "out[b * 64 + t] = s[63 - t];", (2, 64), 128).races
    assert (race.kind, race.space, race.between) == ("read-write", "shared", "warps")
    assert (race.tensor, race.index, race.threads) == ("s", 0, ((0,), (63,)))
    assert [access.where.number for access in race.accesses] == [3, 4]
    assert "thread 0 of block 0 stores to s[0] in shared memory, and thread 63 loads it" in str(
        race
    )


@pytest.mark.parametrize(
    ("body", "blocks", "between"),
    [
        ("out[t] = t; __syncthreads(); out[t ^ 32] += 1;", 1, None),
        ("out[t] = t; __syncwarp(); out[t ^ 32] += 1;", 1, "warps"),
        ("out[t] = t; out[t ^ 1] += 1;", 1, "threads"),
        ("out[t] = b; __syncthreads();", 2, "blocks"),
        ("if (x[t] > 5) *out = 1;", 2, None),
        ("((char*)out)[t] = t;", 1, None),
        ("((char*)out)[t] = t; if (t == 0) out[63] = out[1];", 1, "threads"),
        ("if (b == 0 && t == 0) *out = 0; __syncthreads(); atomicAdd(out, 1);", 2, "blocks"),
        ("if (t == 0 && b % 39 == 0) *out = b;", 40, "blocks"),
        ("__shared__ int v; if (t == 0) v = 7; out[t] = v;", 1, "warps"),
        (TILE + "__syncwarp(3 << (t & 30)); out[t] = s[t ^ 1];", 1, None),
        (TILE + "__syncwarp(3 << (t & 30)); out[t] = s[t ^ 2];", 1, "threads"),
        (
            TILE + "__syncwarp(3 << (t & 30)); __syncwarp(5 << (t & 29)); out[t] = s[t ^ 3];",
            1,
            None,
        ),
    ],
)
def test_what_puts_threads_in_order(body, blocks, between):
    trace = traced(body, (blocks, 1024 if blocks == 40 else 64))
    assert {race.between for race in trace.races} == ({between} if between else set())
    assert not trace.undefined and not trace.out_of_bounds


@pytest.mark.parametrize("body", [LAST_BLOCK, CHAIN, LOCK, FLAG])
def test_a_flag_puts_threads_in_order_only_after_a_fence(body):
    settings = (1 if body is FLAG else 4, 32)
    assert not traced(body.replace("FENCE", "__threadfence()"), settings, 200).races
    assert traced(body.replace("FENCE", ""), settings, 200).races


def test_a_fence_for_one_block_does_not_reach_the_others():
    assert traced(CHAIN.replace("FENCE", "__threadfence_block()"), (4, 32)).races


def test_two_names_for_one_tensor_race():
    launch, (x, _) = kernel("out[t] = x[63 - t];")[1, 64], tensors()
    assert "through x, which shares that memory" in str(helpers.trace(launch, x, x).races[0])


@pytest.mark.parametrize("seed", range(12))
def test_races_are_those_that_a_search_of_all_pairs_finds(seed):
    """Each thread follows a random script: load, store, add or nothing, and some barriers."""
    rng, blocks, threads, steps, places = random.Random(seed), 2, 40, 8, 48
    waits = [rng.choice([0, 0, 1, 2]) for _ in range(steps)]
    everyone = list(itertools.product(range(steps), range(blocks), range(threads)))
    script = {at: (rng.choice([0] * 9 + [1, 1, 2, 3]), rng.randrange(places)) for at in everyone}
    body = """int kept = 0;
        for (int i = 0; i < 8; ++i) {
          int me = (i * 2 + b) * 40 + t, what = x[8 + me] / 100, at = x[8 + me] % 100;
          if (what == 1) kept += out[at];
          if (what == 2) out[at] = me;
          if (what == 3) atomicAdd(out + at, 1);
          if (x[i] == 1) __syncwarp();
          if (x[i] == 2) __syncthreads(); }
        out[48 + b * 40 + t] = kept;"""
    for at in everyone:  # mostly, a block keeps to its own half
        what, place = script[at]
        script[at] = what, place if rng.random() < 0.05 else place // 2 * 2 + at[1]
    expected = set()
    for one, two in itertools.combinations([at for at in everyone if script[at][0]], 2):
        (a, place), (c, other), between = script[one], script[two], waits[one[0] : two[0]]
        ordered = one[2] == two[2] or 2 in between or 1 in between and one[2] // 32 == two[2] // 32
        if place == other and (a != c or a == 2) and not (one[1] == two[1] and ordered):
            expected.add(place)
    assert 0 < len(expected) < places
    x = torch.tensor([*waits, *(100 * a + b for a, b in script.values())], dtype=torch.int32)
    trace = helpers.trace(kernel(body)[blocks, threads], x, torch.zeros(128, dtype=torch.int32))
    assert {index for race in trace.races for index in race.indices.tolist()} == expected


@pytest.mark.parametrize(
    ("body", "kind", "thread", "line"),
    [
        (
            "__shared__ int s[64]; if (t < 60) s[t] = t; __syncthreads();\nout[t] = s[t];",
            "unwritten",
            60,
            4,
        ),
        ("__shared__ int n;\natomicAdd(&n, 1); __syncthreads(); out[t] = n;", "unwritten", 0, 4),
        (
            "__shared__ int on; if (x[t] < 0) on = 1; __syncthreads();\nout[t] = on;",
            "unwritten",
            0,
            4,
        ),
        ("if (t < 40) {\n__syncthreads(); }\nout[t] = 1;", "barrier", 0, 4),
        ("for (int i = t; i < 80; i += 64)\n__syncthreads();\nout[t] = 1;", "barrier", 0, 4),
        ("int v = 0; if (t % 2)\nv = __ballot_sync(~0u, x[t]);\nout[t] = v;", "warp", 1, 4),
    ],
)
def test_what_is_undefined_is_part_of_the_trace(body, kind, thread, line):
    trace = traced(body)
    (fault,) = trace.undefined
    assert (fault.kind, fault.block, fault.thread, fault.where.number) == (
        kind,
        (0,),
        (thread,),
        line,
    )
    assert "Undefined." in repr(trace)


@pytest.mark.parametrize(
    ("body", "right", "wrong"),
    [
        ("int sum = 0; for (int i = 0; i < 8; ++i) if (i <= t / N) sum += w[i];", 32, 31),
        ("int sum = x[t] < N ? w[3] : w[0];", 0, 1),
        ("int sum = 0; if (t < N && w[5] > 3) sum = atomicAdd(out + 64, 1);", "*x", "x[1]"),
        ("int sum = 0; for (int i = 0; i < x[5]; ++i) if (t + N == i) sum += w[4] * x[i];", 9, 0),
        ("if (t == 0) w[1] = x[9];\nint sum = t < N ? w[1] : 5;", 1, 2),
    ],
)
def test_a_load_that_the_compiler_takes_out_of_its_condition_is_no_fault(body, right, wrong):
    start = "__shared__ int w[8]; if (t < 2) w[t] = x[t]; __syncthreads();"
    for n in (right, wrong):
        trace = traced(f"{start} {body} out[t] = sum;", n=65, before=f"#define N {n}")
        assert bool(trace.races or trace.undefined) == (n == wrong)


@pytest.mark.parametrize("first_step", ["32", "blockDim.x / 2"])
def test_a_barrier_inside_the_condition_of_a_tree_sum_is_found(first_step):
    loop = (
        f"for (int d = {first_step}; d; d /= 2) if (t < d) {{ s[t] += s[t + d]; __syncthreads(); }}"
    )
    trace = traced(f"{TILE} __syncthreads();\n{loop}\nif (t == 0) *out = s[0];")
    assert [(fault.kind, fault.where.number) for fault in trace.undefined] == [("barrier", 5)]


@pytest.mark.parametrize(
    "body",
    [
        "if (t < 37) {\nfor (int i = 0; i < x[3]; ++i) { out[t] += i; __syncthreads(); } }",
        "for (int i = 0; i < x[9]; ++i) { if (t > 60 - i) return; out[t] += i; __syncthreads(); }",
        "for (int i = 0; i <= b; ++i) { atomicAdd(out, i); __syncthreads(); }",
    ],
)
def test_threads_that_are_done_hold_up_no_barrier(body):
    assert not traced(body, (3 if "<= b" in body else 1, 64)).undefined


SWAP = """__shared__ int s[64];
__device__ void fill(int t, int n) { s[t] = t; if (n < 9) return;
  __syncthreads(); }"""


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("fill(t, x[5]); out[t] = s[63 - t];", r"Thread 0 misses the barrier.*\n +line 3:"),
        ("s[t] = t;\nif (x[0]) __syncthreads();\nout[t] = s[63 - t];", r"misses.*\n +line 6:"),
        ("fill(t, x[9]); s[t] = x[t];\nout[t] = s[63 - t];", "Put __syncthreads"),
        ("s[t] = t;\nout[t] = s[63 - t];\nif (x[0]) __syncthreads();", "Put __syncthreads"),
    ],
)
def test_a_race_names_a_barrier_between_its_lines_that_is_skipped(body, advice):
    assert re.search(advice, str(traced(body, before=SWAP).races[0]))


def test_a_load_beside_atomics_is_sent_to_their_result():
    (race,) = traced("atomicAdd(out, 1);\nout[1 + t] = *out;", n=65).races
    assert "the value that the atomic returns" in str(race)


def test_a_stop_out_of_bounds_is_part_of_the_trace():
    trace = traced("out[t + 4 * blockIdx.y] = 1;", ((1, 2), (62, 1)))
    (fault,) = trace.out_of_bounds
    assert (fault.program, fault.thread, fault.index, fault.lanes) == ((0, 1), (60, 0), 64, 2)
    assert "out of bounds: indices 64 to 65" in words(trace.draw())


def test_counts_are_by_line_and_by_element():
    body = """__shared__ int s[128]; s[2 * t] = ((const int2*)x)[t].y + ((const int2*)x)[t].x;
        __syncthreads(); atomicAdd(s + t % 4 * 2, 1); __syncthreads();
        if (t < 8) atomicAdd(out + t, s[2 * t]); else out[t] = 0;"""
    trace = traced(body, n=128)
    assert (trace.bytes_read, trace.sectors_read, trace.bytes_written) == (512, 16, 224)
    assert (trace.atomics, trace.shared_atomics, trace.bank_conflicts) == (8, 64, 2)
    assert trace.reads(0).eq(1).all() and trace.updates(1).tolist() == [1] * 8 + [0] * 120
    (launch,) = trace.launches
    assert (launch.barriers, launch.shared_bytes, launch.block) == (2, 512, (64,))
    assert [counts["bank_conflicts"] for counts in launch.costs.values()] == [2, 0, 0]
    assert "line 5: if (t < 8)" in repr(trace.by_line())


def test_the_counting_rules_in_plain_python():
    rng = np.random.default_rng(0)
    for _ in range(50):
        threads = np.sort(rng.choice(200, rng.integers(1, 200), replace=False))
        addresses = 4 * rng.integers(0, rng.integers(1, 500), len(threads))
        warps = [set(addresses[threads // 32 == w].tolist()) for w in set(threads // 32)]
        assert costs.sectors(threads, addresses) == sum(len({a // 32 for a in w}) for w in warps)
        passes = [np.bincount([a // 4 % 32 for a in warp]).max() for warp in warps]
        assert costs.bank_conflicts(threads, addresses, 4, "load") == sum(passes) - len(warps)


def test_one_trace_follows_triton_and_cuda():
    double = helpers.cuda("__global__ void double_it(float* x) { x[threadIdx.x] *= 2; }").double_it

    def both(x):
        double[1, 8](total := add(x, x))
        return add(total, x)

    trace = helpers.trace(both, torch.ones(8))
    assert trace.result.tolist() == [5] * 8 and trace.authorship.kernels_wrote
    assert [launch.unit for launch in trace.launches] == ["program", "block", "program"]
    assert len(helpers.ptx(both, torch.ones(8))) == 2
    assert "Launch 1: double_it" in words(trace.draw())


def test_a_picture_has_shared_memory_and_can_show_one_warp():
    trace = traced(TILE + "out[b * 64 + t] = s[63 - t];", (2, 64), 128)
    assert {"store s", "load s", "race", "2 blocks of 64 threads"} <= {*words(trace.draw())}
    one_warp = words(trace.draw(block=1, warp=1))
    assert "only warp 1 of block 1 of the 2 blocks of 64 threads" in one_warp
    assert "128 bytes, 4 sectors" in one_warp
    assert "has only 2 blocks of 64 threads" in words(trace.draw(block=2))
    assert "<img" in trace._repr_mimebundle_()[0]["text/html"] and trace.explore()
