// Adds the size of each bucket b of segment s to counts[s * fanout + b].
__global__ void count(const int* in, const int* starts, const int* splitters, int fanout,
                      int* counts) {
  __shared__ int sizes[BUCKETS];
  int s = blockIdx.y, me = threadIdx.x;
  sizes[me] = 0;
  load_splitters(splitters, fanout);
  int end = starts[s + 1];
  for (int p = starts[s] + blockIdx.x * THREADS + me; p < end; p += gridDim.x * THREADS) {
    atomicAdd(&sizes[bucket_of(in[p])], 1);
  }
  __syncthreads();
  if (me < fanout) atomicAdd(&counts[s * fanout + me], sizes[me]);
}
// The course's answer to COUNT.
