// The call to CUB. Each build holds one sort, chosen by macros that cub.py defines:
//   KEY_T    the type that is sorted
//   COUNT_T  the type of the length: int32_t, which is faster, or int64_t
//   VALUE_T  an unsigned integer as wide as the values; not defined if there are none
//   BARE_CUB for a benchmark's baseline, the CUB_VERSION to build with; leaves out our key types

// Without the headers that these two bring in, the build is faster.
#define CCCL_DISABLE_FP16_SUPPORT
#define NVTX_DISABLE

#include <cub/device/device_radix_sort.cuh>

#ifdef BARE_CUB
static_assert(CUB_VERSION == BARE_CUB, "the compiler found another CUB than the one asked for");
#else
#include "nan_last.cuh"
#endif

// With a null `workspace`, CUB launches nothing and only sets `workspace_bytes`.
cudaError_t radix_sort(void* workspace, size_t& workspace_bytes, const void* keys, void* keys_out,
                       const void* values, void* values_out, int64_t n, cudaStream_t stream) {
  constexpr int begin_bit = 0, end_bit = 8 * sizeof(KEY_T);
#ifdef VALUE_T
  return cub::DeviceRadixSort::SortPairs(
      workspace, workspace_bytes, static_cast<const KEY_T*>(keys), static_cast<KEY_T*>(keys_out),
      static_cast<const VALUE_T*>(values), static_cast<VALUE_T*>(values_out),
      static_cast<COUNT_T>(n), begin_bit, end_bit, stream);
#else
  return cub::DeviceRadixSort::SortKeys(
      workspace, workspace_bytes, static_cast<const KEY_T*>(keys), static_cast<KEY_T*>(keys_out),
      static_cast<COUNT_T>(n), begin_bit, end_bit, stream);
#endif
}
