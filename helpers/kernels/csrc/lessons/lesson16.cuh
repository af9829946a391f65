// What lesson 16 changes in the sort of lesson15.cuh, in the lesson's order. The lesson includes
// each snippet, and tuned_sort.py joins them into the final version. Code that the lesson replaces
// again before its end is not here, but in the lesson's source.
// helpers/kernels/snippets.py explains the ANCHOR lines and the solution markers.

// ANCHOR: SEARCH
// BEGIN SOLUTION
__shared__ int table[BUCKETS + BUCKETS / 32];

__device__ void keep_splitter(int b, int splitter) { table[padded(b)] = splitter; }

// The number of splitters that are smaller than `key`.
__device__ int search(int key) {
  int at = 0;  // always padded(b), for the b of the plain search
  #pragma unroll
  for (int step = BUCKETS / 2; step > 0; step /= 2) {
    if (table[at + padded(step - 1)] < key) at += padded(step);
  }
  return at - unsigned(at) / 33;
}
// STARTER
// __shared__ int table[BUCKETS];
//
// __device__ void keep_splitter(int b, int splitter) { table[b] = splitter; }
//
// // The number of splitters that are smaller than `key`.
// __device__ int search(int key) {
//   int b = 0;
//   #pragma unroll
//   for (int step = BUCKETS / 2; step > 0; step /= 2) {
//     if (table[b + step - 1] < key) b += step;
//   }
//   return b;
// }
// END SOLUTION
// ANCHOR_END: SEARCH

// ANCHOR: LABEL
// Counts one float, and notes its bucket.
__device__ void label(int bits, int* sizes, unsigned char* note) {
  int b = bucket_of(bits);
  note[0] = b;
  atomicAdd(&sizes[b], 1);
}
// ANCHOR_END: LABEL

// ANCHOR: COUNT
__global__ void count(const int* in, const int* starts, const int* splitters, int fanout,
                      int* counts, unsigned char* labels) {
  __shared__ int sizes[BUCKETS];
  int s = blockIdx.y, me = threadIdx.x, end = starts[s + 1];
  sizes[me] = 0;
  load_splitters(splitters, fanout);
  for (int first = starts[s] + blockIdx.x * TILE; first < end; first += gridDim.x * TILE) {
    label_tile(in + first, min(end - first, TILE), sizes, labels + first);
  }
  __syncthreads();
  if (me < fanout) atomicAdd(&counts[s * fanout + me], sizes[me]);
}
// ANCHOR_END: COUNT

// ANCHOR: SPLIT
__global__ void split(const int* in, const int* starts, const unsigned char* labels, int fanout,
                      int* cursors, int* out) {
  __shared__ int counts[BUCKETS + 1], run_starts[BUCKETS], shifts[BUCKETS];
  int s = blockIdx.y, me = threadIdx.x, end = starts[s + 1];
  for (int first = starts[s] + blockIdx.x * TILE; first < end; first += gridDim.x * TILE) {
    int count = min(end - first, TILE), keys[ITEMS] = {};
    unsigned tags[ITEMS];
    #pragma unroll
    for (int i = 0; i < ITEMS; i++) {
      int p = i * THREADS + me;
      tags[i] = BUCKETS;  // a slot with no key uses the spare counter
      if (p < count) {
        keys[i] = in[first + p];
        tags[i] = labels[first + p];
      }
    }
    counts[me] = 0;
    if (me == 0) counts[BUCKETS] = 0;
    __syncthreads();
    #pragma unroll
    for (int i = 0; i < ITEMS; i++) tags[i] += take_ticket(counts, tags[i]) * BUCKETS;
    __syncthreads();
    int room = 0;
    if (me < fanout) room = atomicAdd(&cursors[s * fanout + me], counts[me]);
    run_starts[me] = block_scan(counts[me]);
    shifts[me] = room - run_starts[me];
    __syncthreads();
    deliver(keys, tags, count, run_starts, shifts, out);
  }
}
// ANCHOR_END: SPLIT

// ANCHOR: DELIVER
// Writes a tile to `out`. Slot i holds a key if i * THREADS + threadIdx.x < count.
// The whole block calls it, and `run_starts` and `shifts` are ready.
__device__ void deliver(const int keys[ITEMS], const unsigned tags[ITEMS], int count,
                        const int* run_starts, const int* shifts, int* out) {
  // BEGIN SOLUTION
  __shared__ int grouped[TILE];
  __shared__ unsigned char owners[TILE];
  #pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    if (i * THREADS + threadIdx.x < count) {
      int b = tags[i] % BUCKETS, p = run_starts[b] + tags[i] / BUCKETS;
      grouped[p] = keys[i];
      owners[p] = b;
    }
  }
  __syncthreads();
  for (int p = threadIdx.x; p < count; p += THREADS) out[p + shifts[owners[p]]] = grouped[p];
  // STARTER
  // // your code here
  // END SOLUTION
}
// ANCHOR_END: DELIVER

// ANCHOR: WRITE_SORTED
__device__ void write_sorted(const int* grouped, int count, int low, int shift, const int* ends,
                             int* out) {
  if (shift == 0) {  // each bin holds one value, so the keys are in order already
    for (int p = threadIdx.x; p < count; p += THREADS) out[p] = from_key(grouped[p]);
    return;
  }
  for (int p = threadIdx.x; p < count; p += THREADS) {
    int key = grouped[p], bin = bin_of(key, low, shift), begin = 0;
    if (bin > 0) begin = ends[padded(bin - 1)];
    out[place_of(grouped, p, begin, ends[padded(bin)])] = from_key(key);
  }
}
// ANCHOR_END: WRITE_SORTED

// ANCHOR: LABEL_TILE_AT_ONCE
__device__ void label_tile(const int* in, int count, int* sizes, unsigned char* labels) {
  if (count < TILE) {
    for (int p = threadIdx.x; p < count; p += THREADS) label(in[p], sizes, &labels[p]);
    return;
  }
  int bits[ITEMS];
  #pragma unroll
  for (int i = 0; i < ITEMS; i++) bits[i] = in[i * THREADS + threadIdx.x];
  #pragma unroll
  for (int i = 0; i < ITEMS; i++) label(bits[i], sizes, &labels[i * THREADS + threadIdx.x]);
}
// ANCHOR_END: LABEL_TILE_AT_ONCE

// ANCHOR: BIN_TOOLS
__shared__ int ends[BINS + BINS / 32], grouped[CAPACITY], lows[WARPS], highs[WARPS];

// Chooses the bins from each thread's lowest and highest key. Returns the block's lowest key as .x,
// and the shift as .y. It has a barrier.
__device__ int2 choose_bins(int low, int high) {
  for (int step = 1; step < 32; step *= 2) {
    low = min(low, __shfl_xor_sync(ALL_LANES, low, step));
    high = max(high, __shfl_xor_sync(ALL_LANES, high, step));
  }
  if (lane_id() == 0) {
    lows[warp_id()] = low;
    highs[warp_id()] = high;
  }
  __syncthreads();
  for (int w = 0; w < WARPS; w++) {
    low = min(low, lows[w]);
    high = max(high, highs[w]);
  }
  return make_int2(low, 32 - __clz((unsigned(high) - low) / BINS));
}

__device__ int* counter_of(int key, int2 bins) { return &ends[padded(bin_of(key, bins.x, bins.y))]; }
// ANCHOR_END: BIN_TOOLS

// ANCHOR: SORT_BLOCK
__device__ void sort_block(const int* in, int count, int* out) {
  constexpr int MOST = CAPACITY / THREADS, FEWER = MOST - MOST / 3;
  for (int b = threadIdx.x; b < BINS + BINS / 32; b += THREADS) ends[b] = 0;
  if (count <= FEWER * THREADS) sort_slots<FEWER>(in, count, out);
  else sort_slots<MOST>(in, count, out);
}
// ANCHOR_END: SORT_BLOCK

// ANCHOR: SORT_SLOTS
// Sorts 1 to SLOTS * THREADS floats from `in` to `out`, which may be the same. `ends` is all 0.
template <int SLOTS>
__device__ void sort_slots(const int* in, int count, int* out) {
  int me = threadIdx.x, low = INT_MAX, high = INT_MIN;
  // BEGIN SOLUTION
  int keys[SLOTS];
  #pragma unroll
  for (int i = 0; i < SLOTS; i++) {
    keys[i] = to_key(in[min(i * THREADS + me, count - 1)]);
    low = min(low, keys[i]);
    high = max(high, keys[i]);
  }
  int2 bins = choose_bins(low, high);
  #pragma unroll
  for (int i = 0; i < SLOTS; i++) {
    if (i * THREADS + me < count) atomicAdd(counter_of(keys[i], bins), 1);
  }
  __syncthreads();
  scan_counters<BINS / THREADS>(ends);
  __syncthreads();
  #pragma unroll
  for (int i = 0; i < SLOTS; i++) {
    if (i * THREADS + me < count) grouped[atomicAdd(counter_of(keys[i], bins), 1)] = keys[i];
  }
  // STARTER
  // for (int p = me; p < count; p += THREADS) {
  //   low = min(low, to_key(in[p]));
  //   high = max(high, to_key(in[p]));
  // }
  // int2 bins = choose_bins(low, high);
  // for (int p = me; p < count; p += THREADS) atomicAdd(counter_of(to_key(in[p]), bins), 1);
  // __syncthreads();
  // scan_counters<BINS / THREADS>(ends);
  // __syncthreads();
  // for (int p = me; p < count; p += THREADS) {
  //   int key = to_key(in[p]);
  //   grouped[atomicAdd(counter_of(key, bins), 1)] = key;
  // }
  // END SOLUTION
  __syncthreads();
  write_sorted(grouped, count, bins.x, bins.y, ends, out);
  __syncthreads();
}
// ANCHOR_END: SORT_SLOTS

// ANCHOR: TAKE_TICKET
// Adds 1 to counts[b], and returns a value that it held before. All 32 lanes must call it.
__device__ int take_ticket(int* counts, int b) {
  // BEGIN SOLUTION
  int first_b = __shfl_sync(ALL_LANES, b, 0);
  if (__ballot_sync(ALL_LANES, b != first_b) != 0) return atomicAdd(&counts[b], 1);
  int first = 0;
  if (lane_id() == 0) first = atomicAdd(&counts[b], 32);
  return __shfl_sync(ALL_LANES, first, 0) + lane_id();
  // STARTER
  // return atomicAdd(&counts[b], 1);
  // END SOLUTION
}
// ANCHOR_END: TAKE_TICKET
