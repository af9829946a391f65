// How buckets lie in memory, and how a block collects one.
//
// To move a key straight to its bucket we would need the size of every bucket first, and that
// costs a pass over the keys. So each tile is only grouped by bucket where it lies, and notes
// where its groups begin. A bucket is then one run of keys in each tile, for its reader to collect:
//
//     tiles    | a a b c c c | a b b b c c | a a a b b c |
//     offsets  a: 0 0 0     b: 2 1 3     c: 3 4 5     end: 6 6 6
//
// Row b less row a gives the lengths of a's runs. The sum of row b is the number of keys smaller
// than bucket b, which is its place in the result. No block ever waits for another.
#pragma once

#include "block.cuh"

struct alignas(16) Runs {
  u32 begins, ends;  // where its two rows start in Level::offsets
  u32 origin;        // where the first tile starts in Level::keys
  u32 tiles;
};

struct Bucket {
  Runs runs;
  // A key too common for one bucket gets several, which hold nothing else. They have the same
  // runs. There are `sharers` of them, and this one handles part number `share` of those keys. For
  // any other bucket, `sharers` is 0.
  u32 share, sharers;
  Key key;  // the quantile of the sample at which this bucket ends

  __device__ u32 cut(u32 size, u32 part) const { return u64(size) * part / sharers; }
};

// A stretch of a bucket: from offset `from` in tile `first` to offset `to` in tile `stop - 1`.
struct alignas(16) Stretch {
  u32 first, from, stop, to;
};

// What one block of `split_again` does.
struct Job {
  Runs runs;
  Stretch stretch;
  u32 segment, destination;
};

// One round of splitting. Its segments are the buckets of the round before, or the input's rows.
struct Level {
  u32 fanout;   // buckets in each segment
  u32 samples;  // keys drawn from each segment to choose them
  u32 tile;     // keys in a tile
  u32 slots;    // tiles in all, at most: the length of a row of `offsets`
  Array keys;
  u16* offsets;     // [fanout + 1][slots]
  Key* splitters;   // [segments][fanout]: the largest key that each bucket takes
  Bucket* buckets;  // [segments][fanout]
  Job* jobs;        // [slots]
};

// Finds the runs of a stretch of a bucket, for `gather`, and counts their keys.
//
// Runs have any length, so giving each to a warp would leave lanes and warps idle. Instead, lay
// them end to end and set a bit where each begins. Counting bits then tells a position its run.
// The start that this returns means something only if the stretch is the whole bucket.
template <typename F>
__device__ __forceinline__ Extent find_runs(const Level& level, Runs runs, Stretch part,
                                            F meanwhile) {
  u32 begin, end;
  auto fetch = [&](u32 t) {
    begin = t < part.stop ? level.offsets[runs.begins + t] : 0;
    end = t < part.stop ? level.offsets[runs.ends + t] : 0;
  };
  fetch(part.first + threadIdx.x);
  meanwhile();  // the caller's own preparations, while the offsets are on their way

  u32* source_less_position = shared->words;  // for each run that is not empty
  if (threadIdx.x < CAPACITY / 32) shared->run_heads[threadIdx.x] = 0;
  if (threadIdx.x < 3) shared->tallies[threadIdx.x] = 0;
  __syncthreads();

  for (u32 t = part.first + threadIdx.x; t - lane() < part.stop; t += THREADS) {
    if (t == part.first) begin = max(begin, part.from);
    if (t == part.stop - 1) end = min(end, part.to);
    u32 length = end - begin;

    // The order of the runs is free, so a warp reserves room for its own with an atomic, on a word
    // that counts both keys (high half) and runs (low half). Two more lanes sum the extent.
    u32 mine = length << 16 | (length > 0), room = warp_sum(mine);
    u32 size = warp_sum(length), smaller = warp_sum(begin);
    u32 tally = lane() == 0 ? room : lane() == 1 ? size : smaller;
    if (lane() < 3) tally = atomicAdd(&shared->tallies[lane()], tally);
    u32 reserved = warp_scan(mine) - mine + __shfl_sync(ALL_LANES, tally, 0);
    u32 found = __shfl_sync(ALL_LANES, tally, 1) + size;
    u32 position = reserved >> 16, run = reserved & 0xFFFF;
    if (length > 0 && found <= CAPACITY && position + length <= CAPACITY && run < CAPACITY) {
      source_less_position[run] = runs.origin + t * level.tile + begin - position;
      if (position % GROUP) atomicOr(&shared->run_heads[position / 32], 1u << position % 32);
#pragma unroll 4
      for (int g = (position + GROUP - 1) / GROUP; g <= int((position + length - 1) / GROUP); g++)
        shared->first_run[g] = run;
    }
    fetch(t + THREADS);
  }
  __syncthreads();
  return {runs.origin + shared->tallies[2], shared->tallies[1]};
}

// Loads the `count` keys of the runs just found, which must fit in the block.
template <typename K>
__device__ __forceinline__ void gather(K& keys, const Level& level, u32 count) {
  const u32* source_less_position = shared->words;
  keys.count = count;
  keys.each_group([&](int first) {
    u32 group = first / 4 * WARPS + warp(), run = shared->first_run[group];
    uint4 four = reinterpret_cast<uint4*>(shared->run_heads)[group];
    u32 heads[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
    for (int j = 0; j < 4; j++) {
      u32 source = source_less_position[run + __popc(heads[j] & ALL_LANES >> (31 - lane()))];
      source += keys.position(first + j);
      keys.key[first + j] = keys.has(first + j) ? level.keys.get(source) : LARGEST;
      run += __popc(heads[j]);
    }
  });
}

// A Directory finds the key at any position of a bucket, as if its runs lay end to end.
//
// It is a prefix sum of the runs' lengths, in shared->words. Where there are more tiles than fit
// there, an entry stands for several tiles.
struct Directory {
  const u16 *begins, *ends;
  u32 tiles_each, entries;
  Extent extent;

  __device__ __forceinline__ Directory(const Level& level, Runs runs)
      : begins(level.offsets + runs.begins),
        ends(level.offsets + runs.ends),
        tiles_each(runs.tiles / CAPACITY + 1),
        entries((runs.tiles + tiles_each - 1) / tiles_each) {
    // Read across the threads, with every load in flight at once...
    u32 v[ITEMS] = {}, smaller = 0;
    for (u32 j = 0; j < tiles_each; j++)
#pragma unroll
      for (int i = 0; i < ITEMS; i++) {
        u32 t = (i * THREADS + threadIdx.x) * tiles_each + j;
        u32 begin = t < runs.tiles ? begins[t] : 0, end = t < runs.tiles ? ends[t] : 0;
        v[i] += end - begin, smaller += begin;
      }
#pragma unroll
    for (int i = 0; i < ITEMS; i++) shared->words[i * THREADS + threadIdx.x] = v[i];
    __syncthreads();

    // ...but sum along each thread.
    read_window(v, shared->words + threadIdx.x * ITEMS);
    u32 sum = 0;
#pragma unroll
    for (u32& entry : v) sum += entry, entry = sum - entry;
    u32 through = warp_scan(sum);
    smaller = warp_sum(smaller);
    if (lane() == 31) shared->totals[0][warp()] = through, shared->totals[1][warp()] = smaller;
    __syncthreads();
    u32 before = sum_of_warps(shared->totals[0], warp()) + through - sum;
#pragma unroll
    for (u32& entry : v) entry += before;
    write_window(v, shared->words + threadIdx.x * ITEMS);
    extent = {runs.origin + sum_of_warps(shared->totals[1], WARPS),
              sum_of_warps(shared->totals[0], WARPS)};
    __syncthreads();
  }

  // Turns positions, which must be in the bucket, into tiles and offsets within them. The N
  // binary searches overlap their waits.
  template <int N>
  __device__ __forceinline__ void locate(u32 (&position)[N], u32 (&tile)[N]) const {
    u32 entry[N] = {};
#pragma unroll 1
    for (u32 left = entries; left > 1; left -= left / 2)
      for (int j = 0; j < N; j++)
        if (shared->words[entry[j] + left / 2] <= position[j]) entry[j] += left / 2;
#pragma unroll
    for (int j = 0; j < N; j++) {
      tile[j] = entry[j] * tiles_each;
      position[j] += begins[tile[j]] - shared->words[entry[j]];
    }
    if (tiles_each == 1) return;
#pragma unroll
    for (int j = 0; j < N; j++)
      for (u32& t = tile[j]; position[j] >= ends[t]; t++) position[j] += begins[t + 1] - ends[t];
  }
};
