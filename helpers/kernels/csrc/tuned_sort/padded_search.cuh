__shared__ int table[BUCKETS + BUCKETS / 32];

__device__ void keep_splitter(int b, int splitter) { table[padded(b)] = splitter; }

// The number of splitters that are smaller than `key`.
__device__ int search(int key) {
  int at = 0;  // always padded(b), for the b of the plain search
  #pragma unroll
  for (int step = BUCKETS / 2; step > 0; step /= 2) {
    if (table[at + padded(step - 1)] < key) at += padded(step);
  }
  return at - unsigned(at) / 33;
}
// The course's answer to SEARCH.
