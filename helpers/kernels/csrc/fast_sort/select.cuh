// Top-k: the first k keys of each row, in about one read.
//
// A sample gives a threshold that somewhat more than k keys should pass. The whole GPU then
// collects those candidates, and one block sorts them. If chance lets too few pass, or too many,
// that block goes through the row itself. So chance decides only how long it takes.
#pragma once

#include "block_sort.cuh"
#include "sample.cuh"

// ---- One block finds the first k of any number of keys, and sorts them. ----
//
// It streams through the keys, and holds only those that beat the kth best so far. Each time that
// it sorts those, the threshold gets stricter, and it can go further before the next sort.

// The 32 * N keys of a row that a warp looks at together, from `head` on.
template <typename Source>
struct WarpTile {
  using Raw = typename Source::Raw;
  static constexpr int N = sizeof(Raw) <= 4 ? 16 : 64 / sizeof(Raw), SIZE = 32 * N;
  Raw raw[N] = {};
  u32 first;
  int left;

  __device__ __forceinline__ WarpTile(const Source& row, u32 head, u32 length)
      : first(head + lane()), left(length - first) {
    Source mine = row + first;
#pragma unroll
    for (int j = 0; j < N; j++)
      if (32 * j < left) raw[j] = mine.get(32 * j);
  }

  // Reserves places for the keys up to `threshold` by adding to `cursor`, and calls
  // put(place, key) for each. Returns false, and puts nothing, if a place would reach `room`.
  template <typename F>
  __device__ __forceinline__ bool append(const Source& row, Key threshold, u32* cursor, u32 room,
                                         F put) {
    u32 wanted = 0, place = 0;
#pragma unroll
    for (int j = 0; j < N; j++)
      if (row.key(raw[j], first + 32 * j) <= threshold) wanted |= 1 << j;
    if (left < SIZE) wanted &= (1 << (max(left, 0) + 31) / 32) - 1;
    u32 total = warp_sum(__popc(wanted));
    if (total == 0) return true;
    if (lane() == 0) place = atomicAdd(cursor, total);
    place = __shfl_sync(ALL_LANES, place, 0);
    if (place + total > room) return false;
#pragma unroll
    for (int j = 0; j < N; j++) {
      u32 votes = __ballot_sync(ALL_LANES, wanted >> j & 1), before = votes & (1u << lane()) - 1;
      if (wanted >> j & 1) put(place + __popc(before), row.key(raw[j], first + 32 * j));
      place += __popc(votes);
    }
    return true;
  }
};

// The order in which a block visits the warp tiles of a row. Steps of the golden ratio spread the
// early visits over the whole row, so that keys in order do not all beat the threshold.
struct VisitOrder {
  u32 warp_tiles, step;

  __device__ explicit VisitOrder(u32 warp_tiles)
      : warp_tiles(warp_tiles), step(0.618f * warp_tiles) {
    while (!coprime(step, warp_tiles)) step++;  // or it would miss some
  }

  __device__ static bool coprime(u32 a, u32 b) {
    while (b) {
      u32 rest = a % b;
      a = b, b = rest;
    }
    return a == 1;
  }

  __device__ u32 warp_tile(u32 visit) const { return u64(visit) * step % warp_tiles; }
};

// Adds the keys up to `threshold` to the `held` keys in shared->keys, from visit `from` to just
// before `to`. Returns how many there are then, or some number above CAPACITY if they do not fit.
template <typename Source>
__device__ __forceinline__ u32 collect(const Source& row, u32 length, VisitOrder order, u32 from,
                                       u32 to, Key threshold, u32 held) {
  __syncthreads();
  if (threadIdx.x == 0) shared->tallies[0] = held;
  __syncthreads();
  for (u32 visit = from + warp(); visit < to; visit += WARPS) {
    WarpTile<Source> warp_tile(row, order.warp_tile(visit) * WarpTile<Source>::SIZE, length);
    auto put = [](u32 place, Key key) { shared->keys[place] = key; };
    if (!warp_tile.append(row, threshold, shared->tallies, CAPACITY, put)) break;
  }
  __syncthreads();
  return shared->tallies[0];
}

// Drops most of the `count` keys in shared->keys that are not among the first k, and returns how
// many are left. It takes only the count of a counting sort, to find the bin of the kth key.
__device__ __noinline__ u32 prune(u32 count, u32 k) {
  auto each = [&](auto f) {
#pragma unroll 4
    for (u32 p = threadIdx.x; p < count; p += THREADS) f(shared->keys[p]);
  };
  Key low = LARGEST, high = 0;
  each([&](Key key) { low = lesser(low, key), high = greater(high, key); });
  clear_counters(BINS);
  if (threadIdx.x == 0) shared->tallies[1] = 0;
  Line line = line_between(low, high);
  each([&](Key key) { atomicAdd(&shared->counters[line.bin(key)], 1); });
  __syncthreads();
  scan_counters(BINS, count);
  __syncthreads();

  // A key stays if its bin begins before place k. It never moves past a key that is still unread.
  for (u32 first = 0; first < count; first += 4 * THREADS) {
    Keys<0, 4> keys;
    keys.load(count - first, [&](u32 p) { return shared->keys[first + p]; });
    __syncthreads();
    keys.each([&](int i) {
      if (keys.has(i) && shared->counters[line.bin(keys.key[i])] < k)
        shared->keys[atomicAdd(&shared->tallies[1], 1)] = keys.key[i];
    });
  }
  __syncthreads();
  return shared->tallies[1];
}

// Leaves the first k keys of `row` in shared->keys. k is at most `length`, and CAPACITY / 3.
template <typename Source>
__device__ __forceinline__ void keep_best(const Source& row, u32 length, u32 k) {
  constexpr u32 WARP_TILE = WarpTile<Source>::SIZE;
  VisitOrder order((length + WARP_TILE - 1) / WARP_TILE);
  // After `done` visits, the next `done * growth` bring about k * growth keys: half of the room.
  u32 always_fit = (CAPACITY - k) / WARP_TILE, growth = (CAPACITY - k) / (2 * k);
  u32 done = 0, visits = CAPACITY / WARP_TILE, kept = 0;
  while (done < order.warp_tiles) {
    Key threshold = kept == k ? shared->keys[k - 1] : LARGEST;
    u32 stop = min(done + visits, order.warp_tiles);
    u32 held = collect(row, length, order, done, stop, threshold, kept);
    if (held > CAPACITY) {
      visits = max((stop - done) / 4, always_fit);
      continue;
    }
    if (held > kept) sort_shared(held > k + 2 * THREADS ? prune(held, k) : held);
    visits = max(u32(min(u64(stop) * growth, u64(stop - done) * 64)), always_fit);
    done = stop, kept = min(held, k);
  }
}

// ---- The three kernels ----

struct Selection {
  u32 samples;       // keys that each thread draws: at most ITEMS
  u32 rank;          // the threshold is one thread's best key; this many threads have a better one
  u32 room;          // the most candidates that a row can keep
  Key* thresholds;   // [rows]
  u32* counts;       // [rows]
  Array candidates;  // [rows][room]
};

// One block for each row.
__global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    pick_threshold(Input in, u32 length, Selection selection) {
  let_next_kernel_start();
  u32 row = blockIdx.x, seed = clock();
  Strata strata(length, selection.samples * THREADS);
  Bits drawn[ITEMS];
  Key best = LARGEST;
  auto each_sample = [&](auto f) {
#pragma unroll
    for (int i = 0; i < ITEMS; i++) {
      if (i >= selection.samples) break;
      if (u32 s = i * THREADS + threadIdx.x; s < strata.count) f(drawn[i], strata.pick(s, seed));
    }
  };
  each_sample([&](Bits& bits, u32 position) { bits = in.get(row * length + position); });
  each_sample([&](Bits& bits, u32 position) { best = lesser(best, in.key(bits, position)); });
  u32 count = min(strata.count, u32(THREADS));
  shared->keys[threadIdx.x] = best;
  __syncthreads();
  sort_shared(count);
  if (threadIdx.x == 0)
    selection.thresholds[row] = shared->keys[min(selection.rank, count - 1)],
    selection.counts[row] = 0;
}

constexpr int FILTER_THREADS = 128, FILTER_TILE = FILTER_THREADS / 32 * WarpTile<Input>::SIZE;

// One block for each of the `tiles` of each row.
__global__ void __launch_bounds__(FILTER_THREADS)
    filter(Input in, u32 length, u32 tiles, Selection selection) {
  let_next_kernel_start();
  u32 row = blockIdx.x / tiles, tile = blockIdx.x - row * tiles;
  in = in + row * length;
  WarpTile<Input> warp_tile(in, tile * FILTER_TILE + warp() * WarpTile<Input>::SIZE, length);
  wait_for_previous_kernel();  // the keys arrive while the threshold is still being set

  // Most warp tiles have no candidate, and the elements alone can tell.
  Key threshold = selection.thresholds[row];
  Bits best = ~Bits(0);
#pragma unroll
  for (Bits bits : warp_tile.raw) {
    Bits rank = in.codec.rank(bits);
    best = rank < best ? rank : best;
  }
  if (!__ballot_sync(ALL_LANES, best <= Bits(threshold >> in.codec.position_bits))) return;
  Array to = selection.candidates + size_t(row) * selection.room;
  auto put = [&](u32 place, Key key) { to.set(place, key); };
  warp_tile.append(in, threshold, selection.counts + row, selection.room, put);
}

// One block for each row.
__global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    choose_best(Output all, u32 length, u32 k, Selection selection) {
  wait_for_previous_kernel();
  u32 row = blockIdx.x, count = selection.counts[row];
  if (count < k || count > selection.room) keep_best(all.row + row * length, length, k);
  else keep_best(selection.candidates + size_t(row) * selection.room, count, k);
  Output out = all.for_row_at(row * length);
  for (u32 p = threadIdx.x; p < k; p += THREADS) out.set(row * k + p, shared->keys[p]);
}
