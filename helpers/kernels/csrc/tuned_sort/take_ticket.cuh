// Adds 1 to counts[b], and returns a value that it held before. All 32 lanes must call it.
__device__ int take_ticket(int* counts, int b) {
  int first_b = __shfl_sync(ALL_LANES, b, 0);
  if (__ballot_sync(ALL_LANES, b != first_b) != 0) return atomicAdd(&counts[b], 1);
  int first = 0;
  if (lane_id() == 0) first = atomicAdd(&counts[b], 32);
  return __shfl_sync(ALL_LANES, first, 0) + lane_id();
}
// The course's answer to TAKE_TICKET.
