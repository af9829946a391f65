// Stage 1. Choose the buckets of a segment: sort a random sample, and cut it into equal parts.
//
// Buckets so chosen are about equal whatever the distribution. Chance decides only how the work is
// divided; the result is the same every time.
#pragma once

#include "block_sort.cuh"
#include "runs.cuh"

// Stratified sampling: one key from each of many equal stretches (strata), at a place drawn from a
// seed. With the clock as the seed, no arrangement of the keys can mislead the sample.
struct Strata {
  u32 width, count;

  __device__ Strata(u32 size, u32 samples)
      : width(max((size + samples - 1) / samples, 1u)), count(size / width) {}

  __device__ u32 pick(u32 stratum, u32 seed) const {
    u32 hash = (stratum + seed) * 0x9E3779B1;
    hash = (hash ^ hash >> 15) * 0x85EBCA6B;
    hash = (hash ^ hash >> 13) * 0xC2B2AE35;
    return stratum * width + __umulhi(hash, width);
  }
};

// The first of the slots that a segment's tiles take. Adding the segment's number leaves room for a
// short last tile in each earlier segment, so this needs none of their sizes.
__device__ inline u32 first_slot(const Level& level, u32 segment, u32 start) {
  return start / level.tile + segment;
}

// Writes a segment's splitters and buckets, from the `samples` sorted keys in shared->keys. The
// segment's tiles begin at `slot`.
__device__ __forceinline__ void choose_buckets(const Level& level, u32 segment, Extent extent,
                                               u32 slot, u32 samples) {
  u32 fanout = level.fanout;
  auto quantile = [&](int b) {  // bucket b takes the keys above quantile(b - 1), up to quantile(b)
    if (b >= fanout - 1 || samples == 0) return LARGEST;
    return shared->keys[(b + 1) * samples / fanout];
  };
  Key* quantiles = shared->splitters + 1;
  if (int b = threadIdx.x; b < fanout) quantiles[b] = quantile(b);
  if (threadIdx.x == 0) quantiles[-1] = 0;
  __syncthreads();

  if (int b = threadIdx.x; b < fanout) {
    // Equal quantiles reveal a very common key. The buckets between them share it, and lowering
    // all but the last of them by one keeps every other key out.
    Key key = quantiles[b];
    bool lowered = b + 1 < fanout && quantiles[b + 1] == key && key > 0;
    level.splitters[segment * fanout + b] = key - lowered;

    bool sharing = quantiles[b - 1] == key;
    int first = b, last = b;  // of the sharers
    for (int step = MAX_BUCKETS / 2; sharing && step; step /= 2) {
      if (first - step >= 0 && quantiles[first - step - 1] == key) first -= step;
      if (last + step < fanout && quantiles[last + step] == key) last += step;
    }
    Runs runs{first * level.slots + slot, (last + 1) * level.slots + slot, extent.start,
              (extent.size + level.tile - 1) / level.tile};
    u32 sharers = sharing ? last - first + 1 : 0;
    level.buckets[segment * fanout + b] = {runs, u32(b - first), sharers, key};
  }
}

// One block for each row of the input, which is a segment of `tiles` tiles.
__global__ void __launch_bounds__(THREADS)
    sample_input(Input in, u32 length, u32 tiles, Level level) {
  let_next_kernel_start();
  u32 row = blockIdx.x, start = row * length;
  Strata strata(length, level.samples);
  u32 seed = clock();
  sort_block(strata.count, [&](auto& keys) {
    keys.load(strata.count, [&](u32 s) { return in.get(start + strata.pick(s, seed)); });
    keys.encode([&](Bits bits, u32 s) { return in.key(bits, strata.pick(s, seed)); });
  });
  choose_buckets(level, row, {start, length}, row * tiles, strata.count);
}

// One block for each bucket of `parent`, which becomes a segment of `level`. A bucket that lies
// beyond the first `keep` keys of its row, which is `length` long, becomes an empty segment.
__global__ void __launch_bounds__(THREADS)
    sample_bucket(Level parent, Level level, u32 length, u32 keep) {
  let_next_kernel_start();
  u32 segment = blockIdx.x;
  Bucket bucket = parent.buckets[segment];
  Directory directory(parent, bucket.runs);
  u32 size = directory.extent.size, skip = 0;
  if (bucket.sharers) {
    skip = bucket.cut(size, bucket.share);
    size = bucket.cut(size, bucket.share + 1) - skip;
  }
  Extent extent{directory.extent.start + skip, size};

  // Cut the segment into jobs, one for each tile.
  u32 slot = first_slot(level, segment, extent.start);
  u32 slots = first_slot(level, segment + 1, extent.start + size) - slot;
  if (WITH_INDICES && extent.start % length >= keep) size = extent.size = 0;
  for (u32 j = threadIdx.x; j < slots; j += THREADS) {
    u32 head = j * level.tile;
    Stretch stretch{};
    if (head < size) {
      u32 at[2] = {skip + head, skip + min(head + level.tile, size) - 1}, tile[2];
      directory.locate(at, tile);
      stretch = {tile[0], at[0], tile[1] + 1, at[1] + 1};
    }
    level.jobs[slot + j] = {bucket.runs, stretch, segment, extent.start + head};
  }

  // Sample the segment. Find all the addresses first, so that all the loads are in flight together.
  Strata strata(size, level.samples);
  u32 seed = clock();
  sort_block(strata.count, [&](auto& keys) {
    keys.count = strata.count;
    keys.each_group([&](int first) {
      u32 at[4], tile[4];
      for (int j = 0; j < 4; j++)
        at[j] = skip + (keys.has(first + j) ? strata.pick(keys.position(first + j), seed) : 0);
      directory.locate(at, tile);
      for (int j = 0; j < 4; j++) keys.key[first + j] = tile[j] * parent.tile + at[j];
    });
    Array source = parent.keys + bucket.runs.origin;
    keys.each([&](int i) { keys.key[i] = keys.has(i) ? source.get(u32(keys.key[i])) : LARGEST; });
  });
  choose_buckets(level, segment, extent, slot, strata.count);
}
