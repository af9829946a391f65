// What launch.cu offers to binding.cpp. Read the .cuh files in this order:
//
//   keys         elements become unsigned keys, and keys become results
//   block        a block's shape and shared memory, and keys in registers
//   counting     a counting sort in shared memory
//   block_sort   the sort of as many keys as one block holds
//   runs         how buckets lie in global memory
//   sample, split, finish   the three stages of the sample sort, for long rows
//   short_rows   the kernel for rows that fit in a block
//   radix        the kernels for long rows of 8-bit or 16-bit elements
//   select       top-k, for long rows and a k that fits in a block
//   warp_select  top-k, for short rows and a small k
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <functional>
#include <vector>

#define WITH_INDICES (KEY_BYTES > ELEMENT_BYTES)
// For bytes, and for 16-bit elements in rows so long that the sample sort would need 64-bit keys.
#define WITH_RADIX_SORT (KEY_BYTES >= 4 * ELEMENT_BYTES)

// `rows` sorts of `length` elements each. The results keep the first `keep` of each row.
struct Task {
  const void* elements;
  void* values;
  int64_t* indices;  // null unless WITH_INDICES
  int64_t rows, length, keep;
  int64_t step;  // between the elements of a row. Above 1, that many rows are interleaved
  bool is_signed, descending;
  int fraction_bits;  // of a float; 0 for an integer
  cudaStream_t stream;
};

using Plan = std::vector<int64_t>;
// Gives a workspace of so many bytes. A function below calls it at most once.
using Allocate = std::function<void*(int64_t)>;

// For rows that fit in a block. The plan has one number: how many of them each block sorts.
void sort_short_rows(const Task& task, const Plan& plan, const Allocate&);

// For contiguous rows. The plan has three numbers for each level: fanout, samples and tile. The
// buckets that lie beyond the first `keep` keys of a row are not sorted.
int64_t sort_workspace(int64_t rows, int64_t length, int64_t keep, const Plan& plan);
void sample_sort(const Task& task, const Plan& plan, const Allocate& allocate);

// For contiguous rows that are kept whole. It needs no plan.
void radix_sort(const Task& task, const Plan&, const Allocate& allocate);

// For contiguous rows. The plan has three numbers: the samples, rank and room of a Selection.
void select_first(const Task& task, const Plan& plan, const Allocate& allocate);

// For rows that fit in the registers of a block's warps. It needs no plan.
void warp_select(const Task& task, const Plan&, const Allocate&);
