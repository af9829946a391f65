// Histograms with any number of bins. shared_counting.py launches these kernels.
//
// Atomics are far quicker in shared memory than in global memory, and there equal values do not
// queue. So each block counts in a table of its own, and adds that table to the result at the end.

#include <cstdint>

using u64 = unsigned long long;  // the type that CUDA's 64-bit atomics take
constexpr int LOADS = 8;         // that each thread has in flight

// Calls count(value) for this block's share of the values. A negative value becomes a huge one.
template <typename T, typename F>
__device__ void for_each_value(const T* x, int64_t n, F count) {
  int64_t tile = LOADS * blockDim.x;
  for (int64_t first = blockIdx.x * tile + threadIdx.x; first < n; first += gridDim.x * tile) {
    T values[LOADS];
#pragma unroll
    for (int j = 0; j < LOADS; j++) {
      int64_t i = first + j * blockDim.x;
      values[j] = i < n ? x[i] : -1;
    }
#pragma unroll
    for (T value : values) count(u64(value));
  }
}

// Each block counts one window of `width` bins, and blockIdx.y says which. So the values are read
// once for each window.
template <typename T>
__global__ void __launch_bounds__(1024)
    count_in_windows(const T* x, int64_t n, u64* counts, u64 bins, unsigned width) {
  extern __shared__ unsigned table[];
  u64 first_bin = u64(blockIdx.y) * width;
  unsigned slots = min(u64(width), bins - first_bin);
  for (unsigned slot = threadIdx.x; slot < slots; slot += blockDim.x) table[slot] = 0;
  __syncthreads();

  for_each_value(x, n, [&](u64 value) {
    if (value - first_bin < slots) atomicAdd(&table[value - first_bin], 1);
  });
  __syncthreads();

  for (unsigned slot = threadIdx.x; slot < slots; slot += blockDim.x)
    if (table[slot]) atomicAdd(&counts[first_bin + slot], u64(table[slot]));
}

constexpr int HASH_BITS = 12;
constexpr u64 NO_OWNER = ~u64(0);

// For bins beyond a few windows. The table is a cache: a slot belongs to the first value that
// hashes to it, and any other value goes straight to global memory. Only common values would queue
// there, and a common value is almost sure to come first.
template <typename T>
__global__ void __launch_bounds__(1024)
    count_with_cache(const T* x, int64_t n, u64* counts, u64 bins) {
  __shared__ u64 owners[1 << HASH_BITS];
  __shared__ unsigned table[1 << HASH_BITS];
  for (unsigned slot = threadIdx.x; slot < 1 << HASH_BITS; slot += blockDim.x) {
    owners[slot] = NO_OWNER;
    table[slot] = 0;
  }
  __syncthreads();

  for_each_value(x, n, [&](u64 value) {
    if (value >= bins) return;
    unsigned slot = unsigned(value) * 0x9E3779B1 >> (32 - HASH_BITS);  // Fibonacci hashing
    u64 owner = *static_cast<volatile u64*>(&owners[slot]);
    if (owner == NO_OWNER) owner = atomicCAS(&owners[slot], NO_OWNER, value);
    if (owner == NO_OWNER || owner == value) atomicAdd(&table[slot], 1);
    else atomicAdd(&counts[value], 1);
  });
  __syncthreads();

  for (unsigned slot = threadIdx.x; slot < 1 << HASH_BITS; slot += blockDim.x)
    if (table[slot]) atomicAdd(&counts[owners[slot]], u64(table[slot]));
}
