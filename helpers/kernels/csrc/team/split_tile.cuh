// Adds a tile's keys to their buckets in `out`. cursors[b] is the next free place of bucket b.
// It needs `bucket_of(key)`, and as many BUCKETS as THREADS.
template <int ITEMS>
__device__ void split_tile(const int keys[ITEMS], int count, int* cursors, int* out) {
  __shared__ int counts[BUCKETS], starts[BUCKETS], shifts[BUCKETS], grouped[THREADS * ITEMS];
  int me = threadIdx.x, tickets[ITEMS];
  counts[me] = 0;
  __syncthreads();

  #pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    if (i * THREADS + me < count) tickets[i] = atomicAdd(&counts[bucket_of(keys[i])], 1);
  }
  __syncthreads();

  int room = atomicAdd(&cursors[me], counts[me]);
  int start = block_scan(counts[me]);
  starts[me] = start;
  shifts[me] = room - start;  // from a place in `grouped` to a place in `out`
  __syncthreads();

  #pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    if (i * THREADS + me < count) grouped[starts[bucket_of(keys[i])] + tickets[i]] = keys[i];
  }
  __syncthreads();

  for (int p = me; p < count; p += THREADS) {
    int key = grouped[p];
    out[p + shifts[bucket_of(key)]] = key;
  }
}
// The course's answer to SPLIT_TILE.
