// Top-k for a small k and short rows, such as the scores that a router gives its experts.
//
// One warp holds a row in its registers, and takes the least remaining key k times. That needs no
// shared memory and no barrier, so it starts and ends much sooner than a block's sort.
#pragma once

#include "block.cuh"

constexpr int WARP_ITEMS = 16;  // the most keys that a lane holds
constexpr int WARP_ROWS = 4;    // in a block

__global__ void __launch_bounds__(32 * WARP_ROWS)
    select_by_warps(Output out, u32 rows, u32 length, u32 keep) {
  size_t row = size_t(blockIdx.x) * WARP_ROWS + warp();
  if (row >= rows) return;
  out = out.for_row_at(row * length);

  // The loops over a lane's keys are unrolled, so that the keys stay in registers. They stop at the
  // end of the row, so that a short row does not pay for a long one.
  Key keys[WARP_ITEMS];
#pragma unroll
  for (u32 i = 0; i < WARP_ITEMS; i++) {
    u32 position = 32 * i + lane();
    keys[i] = position < length ? out.row.get(position) : 0;
  }
#pragma unroll
  for (u32 i = 0; i < WARP_ITEMS; i++) {
    if (32 * i >= length) break;
    u32 position = 32 * i + lane();
    keys[i] = position < length ? out.row.key(keys[i], position) : LARGEST;
  }

  // No two keys are equal, so the keys that remain are those from `floor` up.
  Key floor = 0, result = 0;
  for (u32 place = 0; place < keep; place++) {
    Key least = LARGEST;
#pragma unroll
    for (u32 i = 0; i < WARP_ITEMS; i++) {
      if (32 * i >= length) break;
      if (keys[i] >= floor) least = lesser(least, keys[i]);
    }
    least = warp_min(least);
    if (lane() == place) result = least;
    floor = least + 1;
  }
  if (lane() < keep) out.set(row * keep + lane(), result);
}
