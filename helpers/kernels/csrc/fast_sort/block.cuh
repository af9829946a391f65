// What every stage shares: warp operations, the shape of a block, its shared memory, and keys held
// in registers.
#pragma once

#include "keys.cuh"

// ---- Warp operations. All 32 lanes of a warp must call a scan or a reduction together. ----

constexpr u32 ALL_LANES = 0xFFFFFFFF;

__device__ inline u32 lane() { return threadIdx.x % 32; }
__device__ inline u32 warp() { return threadIdx.x / 32; }

// The sum of x over this lane and those before it.
__device__ inline u32 warp_scan(u32 x) {
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    u32 other = __shfl_up_sync(ALL_LANES, x, step);
    if (lane() >= step) x += other;
  }
  return x;
}

#if __CUDA_ARCH__ >= 800
__device__ inline u32 warp_sum(u32 x) { return __reduce_add_sync(ALL_LANES, x); }
__device__ inline u32 warp_min_word(u32 x) { return __reduce_min_sync(ALL_LANES, x); }
#else
__device__ inline u32 warp_sum(u32 x) { return __shfl_sync(ALL_LANES, warp_scan(x), 31); }
__device__ inline u32 warp_min_word(u32 x) {
  for (int step = 1; step < 32; step *= 2) x = min(x, __shfl_xor_sync(ALL_LANES, x, step));
  return x;
}
#endif

// Compares 32 bits at a time, from the top, among the lanes that are still tied for the minimum.
__device__ inline Key warp_min(Key x) {
  Key least = 0;
  bool tied = true;
#pragma unroll
  for (int shift = KEY_BITS - 32; shift >= 0; shift -= 32) {
    u32 word = warp_min_word(tied ? u32(x >> shift) : ~0u);
    tied &= u32(x >> shift) == word;
    least |= Key(word) << shift;
  }
  return least;
}

__device__ inline Key warp_max(Key x) { return ~warp_min(~x); }

// ---- The block ----

// block_shapes.py chooses these three for the card and the width of the keys.
constexpr int THREADS = SHAPE_THREADS;
constexpr int ITEMS = SHAPE_ITEMS;  // keys in a thread's registers; a multiple of 4
constexpr int BLOCKS_PER_SM = SHAPE_BLOCKS;  // while one block waits, the others work

constexpr int WARPS = THREADS / 32;
constexpr int CAPACITY = THREADS * ITEMS;  // the most keys that a block holds
constexpr int BINS = THREADS * 8;          // counters for sorting those keys
constexpr int MAX_BUCKETS = 256;           // in one split
constexpr int GROUP = 128;                 // a warp takes keys this many at a time, four to a lane
static_assert(THREADS >= MAX_BUCKETS && ITEMS % 4 == 0);

struct Extent {
  u32 start, size;
};

// When too many keys fall into one bin, `sort_block` cuts the range of its keys into THREADS equal
// cells, and gives each cell its own mapping from keys to bins.
struct Cells {
  u32 first_bin[THREADS];
  u32 low[THREADS];  // how far into the cell its keys begin
  union {
    u32 high[THREADS];     // how far into the cell its keys end
    float scale[THREADS];  // bins for each unit between `low` and `high`
  };
};

// Shared memory is carved out of the L1 cache, which needs room for every load in flight. So the
// blocks of an SM should not quite fill it.
struct alignas(16) Shared {
  union {
    Key keys[(CAPACITY + 32) / 32 * 33];  // with room for padding
    u32 words[CAPACITY];                  // scratch space, until the keys arrive
  };
  alignas(16) u32 counters[BINS + 4];  // counters[BINS] is for lanes that have no key
  union {
    struct {
      alignas(16) u32 run_heads[CAPACITY / 32];
      u32 first_run[CAPACITY / GROUP];
      Key splitters[MAX_BUCKETS + MAX_BUCKETS / 32];
    };
    Cells cells;
  };
  Key warp_low[WARPS], warp_high[WARPS], base;
  u32 totals[2][WARPS], tallies[3];
};
extern __shared__ Shared shared[];

// Keys spread over the block's registers. Groups are dealt to the warps in turn, and a warp skips
// those past the end. Each thread is known to have at least SURE keys and at most MOST, and the
// closer these are, the fewer registers and tests it takes.
template <int SURE = 0, int MOST = ITEMS>
struct Keys {
  Key key[MOST];  // LARGEST where the last group is short
  u32 count;

  __device__ static u32 offset(int i) { return i / 4 * WARPS * GROUP + i % 4 * 32; }
  __device__ static u32 position(int i) { return warp() * GROUP + lane() + offset(i); }
  __device__ bool has(int i) const { return i < SURE || int(offset(i)) < int(count - position(0)); }

  // Calls f(i) for items i to i + 3. Unrolled, or `key` could not live in registers.
  template <typename F>
  __device__ __forceinline__ void each_group(F f) const {
#pragma unroll
    for (int i = 0; i < MOST; i += 4)
      if (i < SURE || int(offset(i)) < int(count - warp() * GROUP)) f(i);
  }

  template <typename F>
  __device__ __forceinline__ void each(F f) const {
    each_group([&](int i) { f(i), f(i + 1), f(i + 2), f(i + 3); });
  }

  // Sets every key to read(its position).
  template <typename F>
  __device__ __forceinline__ void load(u32 n, F read) {
    count = n;
    each([&](int i) { key[i] = has(i) ? Key(read(position(i))) : LARGEST; });
  }

  __device__ __forceinline__ void load_shared(u32 n) {
    load(n, [](u32 p) { return shared->keys[p]; });
  }

  // Sets every key to make(what was loaded, its position). This is a step of its own, so that all
  // the loads are in flight before the first is needed.
  template <typename F>
  __device__ __forceinline__ void encode(F make) {
    each([&](int i) { key[i] = has(i) ? make(Bits(key[i]), position(i)) : LARGEST; });
  }
};

// Calls f with an empty Keys<SURE, MOST> whose two bounds are close around `count` / THREADS.
template <int SURE = 0, int MOST = (ITEMS > 8 ? 8 : 4), typename F>
__device__ __forceinline__ void with_keys_for(u32 count, F f) {
  if constexpr (MOST < ITEMS)
    if (count > MOST * THREADS) return with_keys_for<MOST, MOST + 4>(count, f);
  f(Keys<SURE, MOST>());
}

// Writes up to CAPACITY keys from `start` on, with each warp's store at a multiple of 32 keys. Key
// p + ahead is value(p, ahead), where `ahead` is a constant multiple of 32 that can fold into an
// address.
template <typename Destination, typename F>
__device__ __forceinline__ void store(const Destination& all, u32 start, u32 count, F value) {
  int p = threadIdx.x - start % 32;
  if (p < 0) p += THREADS;
  int left = count - p;
  Destination to = all + (start + p);
#pragma unroll
  for (int i = 0; i < ITEMS; i += 4) {
    if (i * THREADS >= left) break;
#pragma unroll
    for (int ahead = i * THREADS; ahead < (i + 4) * THREADS; ahead += THREADS) {
      Key key = value(p, ahead);
      if (ahead < left) to.set(ahead, key);
    }
  }
}

// The same, for keys that are in shared->keys.
template <typename Destination>
__device__ __forceinline__ void store(const Destination& all, u32 start, u32 count) {
  store(all, start, count, [](int p, int ahead) { return shared->keys[p + ahead]; });
}

template <typename T>
struct alignas(16) Vector {
  static constexpr int SIZE = 16 / sizeof(T);
  T item[SIZE];
};

// A thread's N neighbours in shared memory, 16 bytes at a time.
template <typename T, int N>
__device__ __forceinline__ void read_window(T (&v)[N], const T* from) {
#pragma unroll
  for (int i = 0; i < N; i += Vector<T>::SIZE) {
    Vector<T> vector = *reinterpret_cast<const Vector<T>*>(from + i);
    for (int j = 0; j < Vector<T>::SIZE; j++) v[i + j] = vector.item[j];
  }
}

template <typename T, int N>
__device__ __forceinline__ void write_window(const T (&v)[N], T* to) {
#pragma unroll
  for (int i = 0; i < N; i += Vector<T>::SIZE) {
    Vector<T> vector;
    for (int j = 0; j < Vector<T>::SIZE; j++) vector.item[j] = v[i + j];
    *reinterpret_cast<Vector<T>*>(to + i) = vector;
  }
}

// The sum of the first `warps` of some per-warp totals.
__device__ inline u32 sum_of_warps(const u32* totals, u32 warps) {
  u32 total = totals[lane() % WARPS];
  return warp_sum(lane() < warps ? total : 0);
}

// Programmatic dependent launch: from sm_90 on, a kernel can start while the one before it still
// runs, which hides the launch. It must then call this before it touches anything that the earlier
// kernels use.
__device__ inline void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}
