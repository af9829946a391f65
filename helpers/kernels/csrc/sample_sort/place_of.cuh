// Where grouped[p] goes when its bin, from place `begin` up to just before `end`, is sorted.
__device__ int place_of(const int* grouped, int p, int begin, int end) {
  int key = grouped[p], place = begin;
  for (int q = begin; q < end; q++) {
    if (grouped[q] < key || (grouped[q] == key && q < p)) place++;
  }
  return place;
}
// The course's answer to PLACE_OF.
