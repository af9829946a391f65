// Moves each segment's keys to its buckets in `out`. The cursors are numbered like the counts.
__global__ void split(const int* in, const int* starts, const int* splitters, int fanout,
                      int* cursors, int* out) {
  load_splitters(splitters, fanout);
  int s = blockIdx.y, end = starts[s + 1];
  for (int first = starts[s] + blockIdx.x * TILE; first < end; first += gridDim.x * TILE) {
    int count = min(end - first, TILE), keys[ITEMS];
    load_tile<ITEMS>(in + first, count, keys);
    split_tile<ITEMS>(keys, count, cursors + s * fanout, out);
  }
}
// The course's answer to SPLIT.
