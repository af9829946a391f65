// The whole sort, for long rows of 8-bit or 16-bit elements: a radix sort, with one pass per byte.
//
// With so few passes, it moves fewer bytes than the sample sort does. It is stable, so its keys are
// bare ranks, and a position only travels along. A pass has the three kernels of lesson 08: count,
// scan and scatter.
#pragma once

#include <algorithm>

#include "block.cuh"

constexpr int DIGITS = 256;
constexpr int PASSES = ELEMENT_BYTES;
constexpr int CHUNK = 4 * THREADS;  // the counts that one block scans
constexpr int MAX_TILE_ITEMS = 24;  // with 28 keys, a thread spills some of its 64 registers
static_assert(THREADS >= DIGITS);

struct RadixSort {
  Output out;
  u32 length;  // of a row
  // How many keys have each digit, by row, digit and tile. That is the order of a pass's result, so
  // a scan of this table says where those keys go.
  u32* counts;
  u32* chunk_starts;  // what to add to each chunk of `counts`, which is scanned by itself
  u32* chunks_done;
  Bits* ranks;  // between the two passes
  u32* positions;
};

// The part of a row that this block counts or scatters.
template <int PASS>
struct Tile {
  // A larger tile is written in longer runs, so it takes what shared memory and registers allow. A
  // key needs 4 bytes of shared memory, and 4 more for its position after the first pass.
  static constexpr int ITEMS = std::min(::ITEMS * KEY_BYTES / (PASS ? 8 : 4), MAX_TILE_ITEMS);
  static constexpr u32 CAPACITY = THREADS * ITEMS;
  __host__ __device__ static u32 in_a_row(u32 length) { return (length + CAPACITY - 1) / CAPACITY; }

  const RadixSort& sort;
  u32 tiles = in_a_row(sort.length), row = blockIdx.x / tiles, number = blockIdx.x % tiles;
  u32 row_start = row * sort.length, first = number * CAPACITY;
  u32 size = min(sort.length - first, CAPACITY);

  // A warp's keys are neighbours, so the keys' order is by warp, then by item, and then by lane.
  __device__ static u32 offset(int i) { return (warp() * ITEMS + i) * 32 + lane(); }
  __device__ static u32 digit(u32 rank) { return rank >> 8 * PASS & 0xFF; }
  __device__ u32 counter(u32 digit) const { return (row * DIGITS + digit) * tiles + number; }

  // Keys past the end get the last digit. They come last too, so they stay at the end.
  __device__ __forceinline__ void load(u32 (&rank)[ITEMS]) const {
    const Input& in = sort.out.row;
    const Bits* from = (PASS ? sort.ranks : in.elements) + (row_start + first + offset(0));
    auto load_up_to = [&](int end) {
#pragma unroll
      for (int i = 0; i < ITEMS; i++) rank[i] = 32 * i < end ? from[32 * i] : ~0u;
#pragma unroll
      for (int i = 0; i < ITEMS; i++)
        if (!PASS && 32 * i < end) rank[i] = in.codec.rank(rank[i]);
    };
    if (size == CAPACITY) load_up_to(CAPACITY);  // a constant, so that the tests fold away
    else load_up_to(size - offset(0));
  }
};

// The sum of x over the threads before this one. `totals` is left with the sum of each warp.
__device__ inline u32 sum_before(u32 x, u32* totals) {
  u32 through = warp_scan(x);
  if (lane() == 31) totals[warp()] = through;
  __syncthreads();
  return sum_of_warps(totals, warp()) + through - x;
}

// ---- Count ----

template <int PASS>
__global__ void __launch_bounds__(THREADS) count_digits(RadixSort sort) {
  __shared__ u32 counts[DIGITS];
  if (threadIdx.x < DIGITS) counts[threadIdx.x] = 0;
  __syncthreads();
  wait_for_previous_kernel();
  let_next_kernel_start();

  Tile<PASS> tile{sort};
  u32 rank[tile.ITEMS];
  tile.load(rank);
#pragma unroll
  for (int i = 0; i < tile.ITEMS; i++) atomicAdd(&counts[tile.digit(rank[i])], 1);
  __syncthreads();
  u32 digit = threadIdx.x, padding = digit == DIGITS - 1 ? tile.CAPACITY - tile.size : 0;
  if (digit < DIGITS) sort.counts[tile.counter(digit)] = counts[digit] - padding;
  if (blockIdx.x == 0 && threadIdx.x == 0) *sort.chunks_done = 0;
}

// ---- Scan ----

// An exclusive scan, in place, of one chunk of `n` values. It adds them to `sum`, and returns that.
__device__ inline u32 scan_chunk(u32* values, u32 n, u32 chunk, u32 sum) {
  __shared__ u32 totals[WARPS];
  u32 first = chunk * CHUNK + 4 * threadIdx.x, value[4];
#pragma unroll
  for (int i = 0; i < 4; i++) value[i] = first + i < n ? values[first + i] : 0;
  u32 before = sum + sum_before(value[0] + value[1] + value[2] + value[3], totals);
#pragma unroll
  for (int i = 0; i < 4; i++) {
    if (first + i < n) values[first + i] = before;
    before += value[i];
  }
  sum += sum_of_warps(totals, WARPS);
  __syncthreads();
  return sum;
}

// Each block scans a chunk of the `n` counts. The block that ends last scans the chunks' totals.
__global__ void __launch_bounds__(THREADS) scan_counts(RadixSort sort, u32 n) {
  wait_for_previous_kernel();
  let_next_kernel_start();
  u32 total = scan_chunk(sort.counts, n, blockIdx.x, 0), chunks = gridDim.x;
  bool last = false;
  if (threadIdx.x == 0) {
    sort.chunk_starts[blockIdx.x] = total;
    __threadfence();  // the two fences make sure that the last block sees every total
    last = atomicAdd(sort.chunks_done, 1) == chunks - 1;
    __threadfence();
  }
  if (!__syncthreads_or(last)) return;
  for (u32 chunk = 0, sum = 0; chunk * CHUNK < chunks; chunk++)
    sum = scan_chunk(sort.chunk_starts, chunks, chunk, sum);
}

// ---- Scatter ----

// The lanes that have this digit, by a vote on each bit. __match_any_sync is slower when the digits
// differ. This is PTX, because nvcc makes several more instructions of the same steps in C++.
__device__ inline u32 lanes_with(u32 digit) {
  u32 lanes = ALL_LANES;
#pragma unroll
  for (int bit = 0; bit < 8; bit++) {
    u32 same;
    asm volatile(
        "{ .reg .pred set;"
        "  setp.ne.u32 set, %1, 0;"
        "  vote.sync.ballot.b32 %0, set, -1;"
        "  @!set not.b32 %0, %0; }"
        : "=r"(same)
        : "r"(digit & 1 << bit));
    lanes &= same;
  }
  return lanes;
}

template <int PASS>
struct ScatterShared {
  u32 sorted[Tile<PASS>::CAPACITY];  // a rank in the high half, and its offset in the low half
  u32 positions[PASS ? Tile<PASS>::CAPACITY : 1];  // by offset
  u32 counters[WARPS][DIGITS];
  u32 shifts[DIGITS];  // from a key's place in `sorted` to its place in the result
  u32 totals[WARPS];
};

// Counts a warp's digits. Each rank moves to the high half of its word, and the low half says how
// many earlier keys of the warp have the same digit.
template <int PASS>
__device__ __forceinline__ void rank_in_warp(u32 (&key)[Tile<PASS>::ITEMS], u32* counters) {
  for (u32 digit = lane(); digit < DIGITS; digit += 32) counters[digit] = 0;
#pragma unroll
  for (int i = 0; i < Tile<PASS>::ITEMS; i++) {
    u32 digit = Tile<PASS>::digit(key[i]), peers = lanes_with(digit);
    __syncwarp();
    u32 earlier = counters[digit] + __popc(peers & (1u << lane()) - 1);
    __syncwarp();
    if (peers >> lane() == 1) counters[digit] = earlier + 1;  // the last of the peers
    key[i] = key[i] << 16 | earlier;
  }
}

// Turns each warp's count of each digit into the place of the first of those keys in the sorted
// tile. Thread d takes digit d, and returns where that digit starts.
__device__ inline u32 scan_warps_counters(u32 (&counters)[WARPS][DIGITS], u32* totals) {
  u32 digit = threadIdx.x, total = 0;
  if (digit < DIGITS)
    for (int w = 0; w < WARPS; w++) total += counters[w][digit];
  u32 start = sum_before(total, totals);
  if (digit < DIGITS)
    for (u32 w = 0, place = start; w < WARPS; w++) {
      u32 count = counters[w][digit];
      counters[w][digit] = place;
      place += count;
    }
  return start;
}

// Sorts a tile in shared memory, so that it can be written as one run for each digit.
template <int PASS>
__global__ void __launch_bounds__(THREADS, 2) scatter_digits(RadixSort sort) {
  auto& block = *reinterpret_cast<ScatterShared<PASS>*>(shared);
  // The keys need no wait: `scan_counts` lets this kernel start only after they have been counted.
  Tile<PASS> tile{sort};
  u32 key[tile.ITEMS], *counters = block.counters[warp()];
  tile.load(key);
  if constexpr (PASS > 0) {
    const u32* positions = sort.positions + (tile.row_start + tile.first);
#pragma unroll
    for (int i = 0; i < tile.ITEMS; i++)
      if (u32 p = tile.offset(i); p < tile.size) block.positions[p] = positions[p];
  }
  rank_in_warp<PASS>(key, counters);
  wait_for_previous_kernel();
  let_next_kernel_start();

  u32 digit = threadIdx.x, counter = tile.counter(digit);
  u32 destination = digit < DIGITS ? sort.counts[counter] + sort.chunk_starts[counter / CHUNK] : 0;
  __syncthreads();
  u32 start = scan_warps_counters(block.counters, block.totals);
  __syncthreads();
#pragma unroll
  for (int i = 0; i < tile.ITEMS; i++) {
    u32 place = counters[tile.digit(key[i] >> 16)] + u16(key[i]);
    block.sorted[place] = key[i] & 0xFFFF0000 | tile.offset(i);
  }
  if (digit < DIGITS) block.shifts[digit] = destination - start;
  __syncthreads();

  Output out = sort.out.for_row_at(tile.row_start);
#pragma unroll 4
  for (u32 p = threadIdx.x; p < tile.size; p += THREADS) {
    u32 rank = block.sorted[p] >> 16, offset = u16(block.sorted[p]);
    u32 position = PASS ? block.positions[offset] : tile.first + offset;
    u32 to = p + block.shifts[tile.digit(rank)];
    if constexpr (PASS == PASSES - 1) out.set(to, rank, position);
    else sort.ranks[to] = rank, sort.positions[to] = position;
  }
}
