// Sort the keys that one block holds, by working out where each belongs rather than comparing.
//
// Cut the span from the lowest key to the highest into bins of a key or two. A counting sort on
// the bins then leaves each key within a few places of its own, and `polish` does the rest. That
// last step sorts any order correctly, so the bins may be worked out roughly.
#pragma once

#include "counting.cuh"

// ---- Polish: finish sorting shared->keys when every key is already near its place. ----
//
// A thread sorts a window of consecutive keys in registers, then merges across the seam, which is
// the boundary with the next window. A sorting network does the same steps on any keys, so the
// lanes never diverge.

// An odd number of 16-byte vectors, so that neighbours meet no bank conflict.
constexpr int WINDOW = (ITEMS / Vector<Key>::SIZE | 1) * Vector<Key>::SIZE;
constexpr int SEAM = WINDOW >= 16 ? 8 : WINDOW >= 8 ? 4 : 2;  // keys taken from each side of a seam
static_assert(2 * SEAM <= WINDOW && SEAM % Vector<Key>::SIZE == 0);

__device__ inline void put_in_order(Key& a, Key& b) {
  Key low = lesser(a, b);
  // Wide keys have no instruction for a maximum, and this is cheaper than a second comparison.
  b = KEY_BITS > 32 ? a ^ b ^ low : greater(a, b);
  a = low;
}

// Batcher's odd-even merge: sorted runs of RUN keys become sorted runs of 2 * RUN.
template <int RUN, int GAP = RUN, int N>
__device__ __forceinline__ void merge_network(Key (&v)[N]) {
#pragma unroll
  for (int i = 0; i + GAP < N; i++) {
    bool same_pair_of_runs = i / (2 * RUN) == (i + GAP) / (2 * RUN);
    if (same_pair_of_runs && (i & GAP) == (GAP == RUN ? 0 : GAP)) {
      put_in_order(v[i], v[i + GAP]);
    }
  }
  if constexpr (GAP > 1) merge_network<RUN, GAP / 2>(v);
}

template <int RUN = 1, int N>
__device__ __forceinline__ void sort_network(Key (&v)[N]) {
  merge_network<RUN>(v);
  if constexpr (2 * RUN < N) sort_network<2 * RUN>(v);
}

// Pads the keys to a whole window. Call this, and then a barrier, before `polish`.
__device__ inline void fill_last_window(u32 count) {
  if (threadIdx.x < WINDOW) shared->keys[count + threadIdx.x] = LARGEST;
}

__device__ __forceinline__ void sort_windows(u32 count) {
  if (u32 start = threadIdx.x * WINDOW; start < count) {
    Key v[WINDOW];
    read_window(v, shared->keys + start);
    sort_network(v);
    write_window(v, shared->keys + start);
  }
  __syncthreads();
}

// Returns whether the keys may still be out of order. If the outermost keys of a seam did not
// move, it joins its two sorted windows properly; if that holds at every seam, all is sorted.
__device__ __forceinline__ bool merge_seams(u32 count) {
  bool unsure = false;
  if (u32 seam = (threadIdx.x + 1) * WINDOW; seam < count) {
    Key v[2 * SEAM];
    read_window(v, shared->keys + seam - SEAM);
    Key first = v[0], last = v[2 * SEAM - 1];
    merge_network<SEAM>(v);
    write_window(v, shared->keys + seam - SEAM);
    unsure = v[0] != first || v[2 * SEAM - 1] != last;
  }
  return __syncthreads_or(unsure);
}

// Merge path: the window that will begin at `start`, once the sorted runs of `windows` windows are
// merged in pairs. Returns false, and leaves `v` unset, if that window is already in place.
__device__ __forceinline__ bool merged_window(Key (&v)[WINDOW], u32 start, u32 windows, u32 count) {
  const Key* keys = shared->keys;
  u32 left = (start / WINDOW & ~(2 * windows - 1)) * WINDOW;
  u32 middle = min(left + windows * WINDOW, count), end = min(middle + windows * WINDOW, count);
  if (start >= count || middle == end) return false;
  bool on_left = start < middle;
  if (keys[on_left ? start + WINDOW - 1 : middle - 1] <= keys[on_left ? middle : start])
    return false;

  // It begins at keys[a] in the left run and keys[b] in the right. We know their sum.
  u32 a_plus_b = start + middle;
  u32 a = a_plus_b > end + left ? a_plus_b - end : left, limit = min(start, middle);
  while (a < limit) {
    u32 probe = (a + limit) / 2;
    if (keys[probe] <= keys[a_plus_b - probe - 1]) a = probe + 1;
    else limit = probe;
  }
  u32 b = a_plus_b - a;
  Key x = a < middle ? keys[a] : LARGEST, y = b < end ? keys[b] : LARGEST;
#pragma unroll
  for (int i = 0; i < WINDOW; i++) {
    bool from_left = x <= y;
    v[i] = from_left ? x : y;
    u32 at = from_left ? ++a : ++b;
    Key next = at < (from_left ? middle : end) ? keys[at] : LARGEST;
    x = from_left ? next : x;
    y = from_left ? y : next;
  }
  return true;
}

// A merge sort, from sorted windows up, in which only the windows that change do any work. At worst
// it is several times slower than the rest of `sort_block`. That bounds the time on any keys.
__device__ __forceinline__ void merge_windows(u32 count) {
  u32 start = threadIdx.x * WINDOW;
  for (u32 windows = 1; windows * WINDOW < count; windows *= 2) {
    Key v[WINDOW];
    bool changed = merged_window(v, start, windows, count);
    if (!__syncthreads_or(changed)) continue;
    if (changed) write_window(v, shared->keys + start);
    __syncthreads();
  }
}

// Sorts any `count` keys. It runs `merge_seams` up to `tries` times, and then the merge sort.
__device__ __forceinline__ void polish(u32 count, int tries) {
#pragma unroll 1
  while (true) {
    sort_windows(count);
    if (tries-- == 0) break;
    if (!merge_seams(count)) return;
  }
  merge_windows(count);
}

// ---- Binning: bring every key near its place. ----

constexpr u32 CROWDED = 4 * SEAM;  // more keys than this in a bin are too many to polish

// A linear map from keys to bins, in fixed point, as in an interpolation sort.
struct Line {
  Key base;
  u32 shift;  // takes a wide span down to 32 bits
  u32 slope, bins;
  bool exact;  // every possible key has a bin to itself

  __device__ void fit(Key low, Key high) {
    shift = KEY_BITS > 32 ? max(bit_length(high - low), 32u) - 32 : 0;
    u32 span = (high - low) >> shift;
    exact = span < BINS;
    bins = exact ? span + 1 : BINS;
    // A slope of exactly 1 does not fit in the word, but (d + 1) * (2^32 - 1) / 2^32 rounds to d.
    base = low - exact;
    // A little too flat, so that rounding cannot push the highest key past the last bin.
    slope = exact ? ~0u : u32(__fdividef((BINS - 0.5f) * 0x1p32f, span + 1.0f));
  }

  __device__ u32 bin(Key key) const { return __umulhi(u32((key - base) >> shift), slope); }

  // A key's cell of CELL bins in the high word, and how far into that cell it is in the low word.
  static constexpr u32 CELL = BINS / THREADS;
  __device__ u64 cell_and_depth(Key key) const {
    u64 x = u64(u32((key - base) >> shift)) * slope;
    if (KEY_BITS > 32 && shift)  // and the next 32 bits of a wide key
      x += __umulhi((key - base) << (KEY_BITS - shift) >> (KEY_BITS - 32), slope);
    return x / CELL;
  }

  // The bin by a piecewise linear map, with a piece for each cell. `share_out_bins` sets it up.
  __device__ u32 bent_bin(Key key) const {
    const Cells& cells = shared->cells;
    u64 x = cell_and_depth(key);
    u32 cell = min(u32(x >> 32), u32(THREADS - 1));
    return cells.first_bin[cell] + u32((u32(x) - cells.low[cell]) * cells.scale[cell]);
  }
};

// A counting sort into shared->keys, from cleared counters. Returns whether any bin is crowded.
template <bool BENT, typename K>
__device__ __forceinline__ bool sort_by_bin(const K& keys, Line line) {
  auto bin_of = [&](int i) { return BENT ? line.bent_bin(keys.key[i]) : line.bin(keys.key[i]); };
  if (threadIdx.x == 0) shared->base = line.base;
  count_keys(keys, bin_of);
  __syncthreads();
  bool crowded = __syncthreads_or(scan_counters(line.bins, keys.count) > CROWDED);
  // The same value, but the compiler cannot know. If it did, it would keep every key's bin from
  // the count, run out of registers, and spill what takes three instructions to work out again.
  line.base = shared->base;
  place_keys(keys, bin_of, [](u32 place) { return place; });
  __syncthreads();
  return crowded;
}

// The line from the block's lowest key to its highest, given each thread's. It has a barrier.
__device__ __forceinline__ Line line_between(Key low, Key high) {
  low = warp_min(low), high = warp_max(high);
  if (lane() == 0) shared->warp_low[warp()] = low, shared->warp_high[warp()] = high;
  __syncthreads();
  low = warp_min(shared->warp_low[lane() % WARPS]);
  high = warp_max(shared->warp_high[lane() % WARPS]);
  Line line;
  line.fit(lesser(low, high), high);  // with no keys, `low` is the higher
  return line;
}

// For keys that are far from even, as floats on both sides of zero are. The counters now say how
// many keys are in each cell, so give each cell bins in proportion. Returns whether the keys are
// clustered: whether one crowded bin holds over 7/8 of its cell's keys, as copies of a value do.
__device__ __forceinline__ bool share_out_bins(u32 count) {
  Cells& cells = shared->cells;
  u32 me = threadIdx.x, ends[Line::CELL];
  read_window(ends, shared->counters + me * Line::CELL);
  u32 begin = me ? shared->counters[me * Line::CELL - 1] : 0, end = ends[Line::CELL - 1];
  u32 fullest = ends[0] - begin;
#pragma unroll
  for (int i = 1; i < Line::CELL; i++) fullest = max(fullest, ends[i] - ends[i - 1]);
  float bins_per_key = __fdividef(BINS - 1.5f, count);
  u32 first = begin * bins_per_key;
  cells.first_bin[me] = first, cells.low[me] = 0;
  cells.scale[me] = (u32(end * bins_per_key) - first) * 0x1p-32f;
  return __syncthreads_or(fullest > CROWDED && 8 * fullest > 7 * (end - begin));
}

// Spreads each cell's bins over only the part of it that has keys.
__device__ __forceinline__ void narrow_cells(const Line& line, u32 count) {
  Cells& cells = shared->cells;
  u32 me = threadIdx.x;
  float bins = cells.scale[me] * 0x1p32f;
  cells.low[me] = ~0u, cells.high[me] = 0;
  __syncthreads();

  // Neighbours mostly share a cell, so a thread needs atomics only where the cell changes.
  u32 cell = THREADS, low = ~0u, high = 0;
  auto flush = [&] {
    if (cell < THREADS) atomicMin(&cells.low[cell], low), atomicMax(&cells.high[cell], high);
  };
  u32 each = (count + THREADS - 1) / THREADS | 1;  // odd, for the banks
#pragma unroll 4
  for (u32 p = me * each; p < min((me + 1) * each, count); p++) {
    u64 x = line.cell_and_depth(shared->keys[p]);
    if (x >> 32 != cell) flush(), cell = x >> 32, low = ~0u, high = 0;
    low = min(low, u32(x)), high = max(high, u32(x));
  }
  flush();
  __syncthreads();
  cells.scale[me] = __fdividef(bins, cells.high[me] - cells.low[me] + 1.0f);
}

enum Disorder { NONE, LITTLE, MUCH };

// How often a key in shared->keys is smaller than the one before it.
__device__ __forceinline__ Disorder disorder(u32 count) {
  u32 pairs = 0, descents = 0;
#pragma unroll 4
  for (u32 p = threadIdx.x + 1; p < count; p += THREADS, pairs++)
    descents += shared->keys[p - 1] > shared->keys[p];
  if (!__syncthreads_or(descents)) return NONE;
  return 4 * __syncthreads_count(4 * descents > pairs) < min(count, u32(THREADS)) ? LITTLE : MUCH;
}

// Sorts the `count` keys that load(keys) puts in registers, into shared->keys, behind a barrier.
// TAILORED compiles the first part once for each of several sizes: more code, but faster.
template <bool TAILORED = false, typename F>
__device__ __forceinline__ void sort_block(u32 count, F load) {
  Line line;
  bool crowded;
  auto start = [&](auto keys) {
    load(keys);
    clear_counters(BINS);
    Key low = LARGEST, high = 0;
    keys.each([&](int i) {
      low = lesser(low, keys.key[i]);
      high = greater(high, keys.has(i) ? keys.key[i] : 0);
    });
    line = line_between(low, high);
    fill_last_window(count);
    crowded = sort_by_bin<false>(keys, line);
  };
  if constexpr (TAILORED) with_keys_for(count, start);
  else start(Keys<>());
  if (line.exact) return;

  // A crowded bin that holds copies of one value is in order already. If few crowded bins are out
  // of order, the merge sort has little to do. If many are, it pays to sort again by better bins.
  bool clustered = crowded && share_out_bins(count);
  Disorder left = clustered ? disorder(count) : MUCH;
  if (left == NONE) return;
  if (crowded && left == MUCH) {
    if (clustered) narrow_cells(line, count);
    Keys keys{};
    keys.load_shared(count);
    clear_counters(BINS);
    __syncthreads();
    sort_by_bin<true>(keys, line);
  }
  polish(count, left == LITTLE ? 0 : 2);
}

// The whole sort of what is in shared->keys, for callers that loop. Inlined there, the compiler
// would lift all its addresses out of the loop, and have no registers to keep them in.
__device__ __noinline__ void sort_shared(u32 count) {
  sort_block(count, [&](auto& keys) { keys.load_shared(count); });
}
