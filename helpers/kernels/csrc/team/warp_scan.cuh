// The sum of x over the lanes before this one. All 32 lanes must call it.
__device__ int warp_scan(int x) {
  int sum = x;
  for (int step = 1; step < 32; step *= 2) {
    int below = __shfl_up_sync(ALL_LANES, sum, step);
    if (lane_id() >= step) sum += below;
  }
  return sum - x;
}
// The course's answer to WARP_SCAN.
