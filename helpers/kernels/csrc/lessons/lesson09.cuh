// The last exercise of lesson 09. The lesson includes it, and helpers/checks/lesson09_histogram.py
// offers the answer for timing.
// helpers/kernels/snippets.py explains the ANCHOR lines and the solution markers.

// ANCHOR: HISTOGRAM_KERNEL
#include <cstdint>
__global__ void count_in_shared(const uint8_t* x, int* counts, int64_t n) {
  // BEGIN SOLUTION
  __shared__ int local[256];
  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) {
    local[bin] = 0;
  }
  __syncthreads();

  int64_t first = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  int64_t stride = int64_t(gridDim.x) * blockDim.x;
  for (int64_t i = first; i < n; i += stride) {
    atomicAdd(&local[x[i]], 1);
  }
  __syncthreads();

  for (int bin = threadIdx.x; bin < 256; bin += blockDim.x) {
    atomicAdd(&counts[bin], local[bin]);
  }
  // STARTER
  // // your code here
  // END SOLUTION
}
// ANCHOR_END: HISTOGRAM_KERNEL
