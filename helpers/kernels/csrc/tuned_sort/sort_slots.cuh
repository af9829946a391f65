// Sorts 1 to SLOTS * THREADS floats from `in` to `out`, which may be the same. `ends` is all 0.
template <int SLOTS>
__device__ void sort_slots(const int* in, int count, int* out) {
  int me = threadIdx.x, low = INT_MAX, high = INT_MIN;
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
  __syncthreads();
  write_sorted(grouped, count, bins.x, bins.y, ends, out);
  __syncthreads();
}
// The course's answer to SORT_SLOTS.
