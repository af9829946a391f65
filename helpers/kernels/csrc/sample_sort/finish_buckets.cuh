// Block b sorts bucket b in place. `spare` is as long as `data`.
__global__ void finish(int* data, const int* starts, const int* splitters, int fanout, int* spare) {
  int b = blockIdx.x, begin = starts[b], count = starts[b + 1] - begin;
  if (count == 0) return;
  int lowest = INT_MIN;
  if (b % fanout > 0) lowest = splitters[b - 1] + 1;
  if (lowest == splitters[b]) return;  // all its keys are equal
  if (count <= CAPACITY) sort_block(data + begin, count, data + begin);
  else sort_oversize(data + begin, count, spare + begin);
}
// The course's answer to FINISH.
