// The sum of x over the threads before this one. All threads of the block must call it.
__device__ int block_scan(int x) {
  __shared__ int totals[WARPS];
  int before = warp_scan(x);
  if (lane_id() == 31) totals[warp_id()] = before + x;
  __syncthreads();
  for (int w = 0; w < WARPS; w++) {
    if (w < warp_id()) before += totals[w];
  }
  __syncthreads();  // the next call will overwrite `totals`
  return before;
}
// The course's answer to BLOCK_SCAN.
