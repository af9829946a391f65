// What launch.cu offers to binding.cpp. Read the .cuh files in this order:
//
//   keys         elements become unsigned keys, and keys become results
//   block        a block's shape and shared memory, and keys in registers
//   counting     a counting sort in shared memory
//   block_sort   the sort of as many keys as one block holds
//   runs         how buckets lie in global memory
//   sample, split, finish   the three stages of the sample sort, for long rows
//   short_rows   the kernel for rows that fit in a block
//   select       top-k
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <vector>

#define WITH_INDICES (KEY_BYTES > ELEMENT_BYTES)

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

// For rows that fit in a block. Each block sorts `rows_each` of them.
void sort_short_rows(const Task& task, int64_t rows_each);

// For contiguous rows. The plan has three numbers for each level: fanout, samples and tile.
int64_t sort_workspace(int64_t rows, int64_t length, const Plan& plan);
void sample_sort(const Task& task, const Plan& plan, void* workspace);

// For contiguous rows. The plan has three numbers: the samples, rank and room of a Selection.
int64_t select_workspace(int64_t rows, const Plan& plan);
void select_first(const Task& task, const Plan& plan, void* workspace);
