// Stage 3. One block collects each bucket, sorts it, and writes it to its place in the result.
#pragma once

#include "block_sort.cuh"
#include "runs.cuh"

// Copies the keys of a bucket to `work`, and returns their number. It leaves out the keys that
// equal the splitter: they sort last anyway, and most often they are why a bucket is too large.
__device__ __forceinline__ u32 copy_bucket(const Level& level, const Bucket& bucket, Array work) {
  if (threadIdx.x == 0) shared->counters[0] = 0;
  u32 tiles = bucket.runs.tiles;
  for (u32 t = 0, span = (tiles + 1) / 2; t < tiles;) {
    __syncthreads();
    u32 count = find_runs(level, bucket.runs, {t, 0, min(t + span, tiles), ~0u}, [] {}).size;
    if (count > CAPACITY) {
      span = (span + 1) / 2;  // the run of a single tile always fits
      continue;
    }
    Keys keys;
    gather(keys, level, count);
    keys.each([&](int i) {
      if (keys.has(i) && keys.key[i] != bucket.key)
        work.set(atomicAdd(&shared->counters[0], 1), keys.key[i]);
    });
    t += span;
  }
  __syncthreads();
  u32 copied = shared->counters[0];
  __syncthreads();
  return copied;
}

// The results of a bucket, of which only the first `kept` have a place.
struct Clipped {
  Output out;
  u32 kept;

  __device__ void set(u32 i, Key key) const {
    if (!WITH_INDICES || i < kept) out.set(i, key);
  }
};

// For a bucket too large for a block, which the plan makes rare but chance can always bring.
// Runs a bitonic network whose elements are chunks of half a block: to "compare" two, sort them
// together. That takes O(n log^2 n) time and no more memory. `work` may be where `out` is.
__device__ __noinline__ void sort_oversize(const Level& level, const Bucket& bucket, u32 size,
                                           Array work, Clipped out) {
  constexpr u32 CHUNK = CAPACITY / 2;
  u32 copied = copy_bucket(level, bucket, work), chunks = (copied + CHUNK - 1) / CHUNK;
  for (u32 p = copied + threadIdx.x; p < size; p += THREADS) out.set(p, bucket.key);

  auto sort_together = [&](u32 a, u32 b, const auto& to) {
    auto at = [&](u32 p) { return p + (p < CHUNK ? a : b - 1) * CHUNK; };
    u32 count = min(copied - (b - 1) * CHUNK, 2 * CHUNK);
#pragma unroll 8
    for (u32 p = threadIdx.x; p < count; p += THREADS) shared->keys[p] = work.get(at(p));
    __syncthreads();
    sort_shared(count);
    for (u32 p = threadIdx.x; p < count; p += THREADS) to.set(at(p), shared->keys[p]);
    __syncthreads();
  };
  if (chunks <= 2) return sort_together(0, 1, out);
  for (u32 sorted = 1; sorted < chunks; sorted *= 2)
    for (u32 gap = sorted; gap; gap /= 2)
      for (u32 a = 0; a < chunks; a++)
        if (u32 b = a ^ (gap == sorted ? 2 * gap - 1 : gap); a < b && b < chunks)
          sort_together(a, b, work);
#pragma unroll 4
  for (u32 p = threadIdx.x; p < copied; p += THREADS) out.set(p, work.get(p));
}

// `work` is free memory that is as long as the input. The input's rows are `length` long, and the
// results hold the first `keep` of each. Bare keys are always kept whole.
__global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    finish(const __grid_constant__ Level level, Array work, Output all, u32 length, u32 keep) {
  wait_for_previous_kernel();
  const Bucket& bucket = level.buckets[blockIdx.x];
  Runs runs = bucket.runs;
  u32 sharers = bucket.sharers;
  auto [start, size] = find_runs(level, runs, {0, 0, runs.tiles, ~0u}, [] {});
  auto out = [&, start = start] { return all.for_row_at(start - start % length); };
  auto destination = [&, start = start] {
    return WITH_INDICES ? start - start / length * (length - keep) : start;
  };
  auto kept = [&, start = start, size = size] {
    return WITH_INDICES ? min(size, keep - min(start % length, keep)) : size;
  };

  if (WITH_INDICES && kept() == 0) return;
  if (sharers) {
    Key key = bucket.key;
    u32 from = bucket.cut(size, bucket.share), to = min(bucket.cut(size, bucket.share + 1), kept());
    for (u32 p = from + threadIdx.x; p < to; p += THREADS) out().set(destination() + p, key);
  } else if (size <= CAPACITY) {
    sort_block<true>(size, [&, size = size](auto& keys) { gather(keys, level, size); });
    store(out(), destination(), kept());
  } else {
    sort_oversize(level, bucket, size, work + start, {out() + destination(), kept()});
  }
}
