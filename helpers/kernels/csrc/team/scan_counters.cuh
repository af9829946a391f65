// Where element i of a padded array is kept.
__device__ int padded(int i) {
  return i + i / 32;
}

// Replaces each of THREADS * ITEMS padded counters by the sum of those before it.
// The caller puts a barrier before the call, and one after it.
template <int ITEMS>
__device__ void scan_counters(int* counters) {
  int first = threadIdx.x * ITEMS, mine[ITEMS], total = 0;
  #pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    mine[i] = counters[padded(first + i)];
    total += mine[i];
  }
  int before = block_scan(total);
  #pragma unroll
  for (int i = 0; i < ITEMS; i++) {
    counters[padded(first + i)] = before;
    before += mine[i];
  }
}
// The course's answer to SCAN_COUNTERS.
