// From a tensor's elements to the unsigned integers that we sort, and back.
//
// A build is for one ELEMENT_BYTES and KEY_BYTES. A key that is wider than the element is its rank
// followed by its position. No two such keys are equal, so an unstable sort of them is a stable
// sort of the elements, and gives their indices too.
#pragma once

#include <cstdint>
#include <type_traits>

#include "interface.h"

using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using u128 = unsigned __int128;

template <int BYTES>
using Unsigned = std::conditional_t<
    (BYTES <= 2), std::conditional_t<BYTES == 1, uint8_t, u16>,
    std::conditional_t<BYTES == 4, u32, std::conditional_t<BYTES == 8, u64, u128>>>;

using Bits = Unsigned<ELEMENT_BYTES>;
using Key = Unsigned<KEY_BYTES>;
constexpr int KEY_BITS = 8 * sizeof(Key);
constexpr Key LARGEST = ~Key(0);
constexpr bool MAY_BE_FLOAT = ELEMENT_BYTES > 1;  // a build for bytes leaves out that work

// CUDA's own `min` and `max` stop at 64 bits.
__device__ inline Key lesser(Key a, Key b) { return a < b ? a : b; }
__device__ inline Key greater(Key a, Key b) { return a < b ? b : a; }

__device__ inline u32 bit_length(u32 x) { return 32 - __clz(x); }
__device__ inline u32 bit_length(u64 x) { return 64 - __clzll(x); }
__device__ inline u32 bit_length(u128 x) {
  return x >> 64 ? 64 + bit_length(u64(x >> 64)) : bit_length(u64(x));
}

struct Codec {
  Bits flip;  // the bits to invert in a negative element: a float's magnitude grows the wrong way
  Bits zero;  // the code of 0. It puts -inf at code 0, and so wraps negative NaNs around to the top
  Bits minus_zero, first_nan;  // for integers, codes that change nothing in `rank`
  Bits invert;                 // all ones for a descending sort
  u32 position_bits;

  Codec(bool is_signed, int fraction_bits, bool descending, u32 length) {
    Bits sign = Bits(1) << (8 * sizeof(Bits) - 1), ones = ~Bits(0);
    bool floats = fraction_bits > 0;
    flip = floats ? sign - 1 : 0;
    zero = is_signed ? sign - ((Bits(1) << fraction_bits) - 1) : 0;
    minus_zero = zero - floats, first_nan = floats ? 2 * zero : ones;
    invert = descending ? ones : 0;
    for (position_bits = 0; (length - 1) >> position_bits;) position_bits++;
  }

  // A code keeps the elements' order, and loses no bit.
  __device__ Bits mirror(Bits bits) const {
    if (!MAY_BE_FLOAT) return bits;
    return bits ^ (std::make_signed_t<Bits>(bits) >> (8 * sizeof(Bits) - 1) & flip);
  }
  __device__ Bits encode(Bits bits) const { return mirror(bits) + zero; }
  __device__ Bits decode(Bits code) const { return mirror(code - zero); }

  // A rank is the same for elements that compare as equal: for both zeros, and for all NaNs.
  __device__ Bits rank(Bits bits) const {
    Bits code = encode(bits);
    if (MAY_BE_FLOAT) code = code == minus_zero ? zero : code < first_nan ? code : first_nan;
    return code ^ invert;
  }
};

// Where keys come from. `get` only loads, so that many loads can be in flight before `key` waits.
struct Input {
  using Raw = Bits;
  const Bits* elements;
  Codec codec;

  __device__ Input operator+(size_t n) const { return {elements + n, codec}; }
  __device__ Raw get(size_t i) const { return elements[i]; }
  __device__ Key key(Raw bits, u32 position) const {
    if constexpr (WITH_INDICES) return Key(codec.rank(bits)) << codec.position_bits | position;
    else return codec.encode(bits);
  }
};

// Where the sorted keys of one row go.
struct Output {
  Bits* values;
  int64_t* indices;
  Input row;
  u32 step;  // between the elements of `row`

  __device__ Output operator+(size_t n) const { return {values + n, indices + n, row, step}; }
  __device__ Output for_row_at(size_t n) const { return {values, indices, row + n, step}; }

  __device__ void set(size_t i, Bits rank, u32 position) const {
    const Codec& codec = row.codec;
    Bits code = rank ^ codec.invert;
    // The rank has forgotten which zero or NaN it was, but the input has not.
    bool forgotten = MAY_BE_FLOAT && codec.flip && (code == codec.zero || code == codec.first_nan);
    values[i] = forgotten ? row.get(size_t(position) * step) : codec.decode(code);
    indices[i] = position;
  }

  __device__ void set(size_t i, Key key) const {
    u32 bits = row.codec.position_bits;
    if constexpr (WITH_INDICES) set(i, Bits(key >> bits), u32(key) & ((1u << bits) - 1));
    else values[i] = row.codec.decode(key);
  }
};

// Keys in global memory, on their way. A 128-bit key uses only 96, which lie in two arrays.
struct Array {
  using Raw = Key;
  static constexpr bool WIDE = KEY_BITS > 64;
  using Low = std::conditional_t<WIDE, u64, Key>;
  Low* low;
  u32* high;

  __device__ Array operator+(size_t n) const { return {low + n, high + n}; }
  __device__ Raw get(size_t i) const {
    return WIDE ? Key(u128(high[i]) << 64 | low[i]) : low[i];
  }
  __device__ Key key(Raw key, u32) const { return key; }
  __device__ void set(size_t i, Key key) const {
    low[i] = Low(key);
    if constexpr (WIDE) high[i] = u32(u128(key) >> 64);
  }
};
