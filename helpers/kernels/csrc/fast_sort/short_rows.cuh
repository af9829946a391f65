// The whole sort, for rows that fit in one block. A block takes several if they are very short.
//
// It puts each row's number in front of its keys, and sorts them all together. No key then has far
// to go, which is what makes the merge sort in `polish` quick.
#pragma once

#include "block_sort.cuh"

// The rows of one block, in a tensor whose rows are `length` long.
struct Rows {
  u32 first, count, length, step;

  // The row, from 0, and the position that thread-item q takes, so that neighbouring threads take
  // neighbouring addresses. q is small enough for a float to divide it exactly.
  __device__ uint2 locate(u32 q) const {
    u32 inner = step > 1 ? count : length, outer = __fdividef(q + 0.5f, inner);
    return step > 1 ? uint2{q - outer * inner, outer} : uint2{outer, q - outer * inner};
  }

  __device__ size_t address(u32 row, u32 position) const {
    row += first;
    if (step == 1) return size_t(row) * length + position;
    return (size_t(row / step) * length + position) * step + row % step;
  }
};

__global__ void __launch_bounds__(THREADS, BLOCKS_PER_SM)
    sort_rows(Output out, u32 rows, u32 rows_each, u32 length, u32 keep) {
  const Input& in = out.row;
  u32 first = blockIdx.x * rows_each;
  Rows from{first, min(rows - first, rows_each), length, out.step};
  u32 count = from.count * length;

  if (!WITH_INDICES || from.count == 1) {
    Input row = in + from.address(0, 0);
    sort_block(count, [&](auto& keys) {
      keys.load(count, [&](u32 p) { return row.get(size_t(p) * out.step); });
      keys.encode([&](Bits bits, u32 p) { return in.key(bits, p); });
    });
  } else {
    u32 below = 8 * ELEMENT_BYTES + in.codec.position_bits;  // the bits under the row's number
    Keys keys;
    keys.load(count, [&](u32 q) {
      auto [row, position] = from.locate(q);
      return in.get(from.address(row, position));
    });
    keys.each([&](int i) {
      auto [row, position] = from.locate(keys.position(i));
      if (keys.has(i))
        shared->keys[row * length + position] = Key(row) << below | in.key(keys.key[i], position);
    });
    fill_last_window(count);
    __syncthreads();
    polish(count, 0);
  }

  Rows to{first, from.count, keep, out.step};
#pragma unroll 4
  for (u32 q = threadIdx.x; q < to.count * keep; q += THREADS) {
    auto [row, place] = to.locate(q);
    Key key = shared->keys[row * length + place];
    out.for_row_at(from.address(row, 0)).set(to.address(row, place), key);
  }
}
