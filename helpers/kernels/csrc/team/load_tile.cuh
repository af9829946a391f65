// Shares out the `count` keys at `tile`, in no promised order. ITEMS is a multiple of 4.
// Afterwards keys[i] holds a key if i * THREADS + threadIdx.x < count.
template <int ITEMS>
__device__ void load_tile(const int* tile, int count, int keys[ITEMS]) {
  if (count == THREADS * ITEMS && is_aligned(tile)) {
    const int4* wide = reinterpret_cast<const int4*>(tile);
    #pragma unroll
    for (int i = 0; i < ITEMS / 4; i++) {
      int4 four = wide[i * THREADS + threadIdx.x];
      keys[4 * i] = four.x;
      keys[4 * i + 1] = four.y;
      keys[4 * i + 2] = four.z;
      keys[4 * i + 3] = four.w;
    }
  } else {
    #pragma unroll
    for (int i = 0; i < ITEMS; i++) {
      int p = i * THREADS + threadIdx.x;
      if (p < count) keys[i] = tile[p];
    }
  }
}
// The course's answer to LOAD_TILE.
