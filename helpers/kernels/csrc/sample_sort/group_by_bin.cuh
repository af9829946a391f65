// Puts the keys of in[0], ..., in[count - 1] into `grouped`, bin by bin. The counters
// ends[padded(b)] are 0 at first. Afterwards each is the place just past the last key of its bin.
// The caller puts a barrier before the call, and one after it.
__device__ void group_by_bin(const int* in, int count, int low, int shift, int* ends, int* grouped) {
  for (int p = threadIdx.x; p < count; p += THREADS) {
    atomicAdd(&ends[padded(bin_of(to_key(in[p]), low, shift))], 1);
  }
  __syncthreads();
  scan_counters<BINS / THREADS>(ends);
  __syncthreads();
  for (int p = threadIdx.x; p < count; p += THREADS) {
    int key = to_key(in[p]);
    grouped[atomicAdd(&ends[padded(bin_of(key, low, shift))], 1)] = key;
  }
}
// The course's answer to GROUP_BY_BIN.
