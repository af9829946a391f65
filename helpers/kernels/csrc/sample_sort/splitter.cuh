// The largest key that bucket b takes. `sample` holds CAPACITY floats in ascending order.
__device__ int splitter(const int* sample, int b, int fanout) {
  int mine = pick(sample, b, fanout);
  bool common = b < fanout - 1 && mine == pick(sample, b + 1, fanout);
  if (common && mine > INT_MIN) return mine - 1;
  return mine;
}
// The course's answer to SPLITTER.
