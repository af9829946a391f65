"""The answer to lesson 09's last exercise, which the lesson times without showing it."""

COUNT_IN_SHARED = """#include <cstdint>
__global__ void count_in_shared(const uint8_t* x, int* counts, int64_t n) {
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
}
// The course's answer to HISTOGRAM_KERNEL.
"""
