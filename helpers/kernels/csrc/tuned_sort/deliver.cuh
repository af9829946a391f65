// Writes a tile to `out`. Slot i holds a key if i * THREADS + threadIdx.x < count.
// The whole block calls it, and `run_starts` and `shifts` are ready.
__device__ void deliver(const int keys[ITEMS], const unsigned tags[ITEMS], int count,
                        const int* run_starts, const int* shifts, int* out) {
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
}
// The course's answer to DELIVER.
