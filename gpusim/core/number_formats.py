"""The number formats of a GPU, and arithmetic that rounds as a GPU does, in NumPy.

Integers are held as signed ones, and each operation says how it reads them. A float type that
NumPy lacks is held as its bits. `ELEMENTS` has the types under their names in Triton's IR. PTX has
the same names for floats.
"""

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np

Array = Any  # a NumPy array for a block, and a NumPy scalar or an array of no axes for a scalar


class Element:
    """The type of one lane."""

    def __init__(self, name: str, dtype: Any) -> None:
        self.name, self.dtype = name, np.dtype(dtype)
        self.width: int = self.dtype.itemsize

    def decode(self, held: Array) -> Array:
        """The values, in a dtype that NumPy can compute with."""
        return held

    def encode(self, values: Any) -> Array:
        """The nearest values of this type. Integers wrap around."""
        return np.asarray(values).astype(self.dtype, copy=False)


class Float(Element):
    def encode(self, values: Any) -> Array:
        """The nearest values, ties to even. Each NaN becomes the one that a GPU makes."""
        held = self._rounded(np.asarray(values))
        if self.width < 8 and (nans := np.isnan(values)).any():
            nan = np.array(2 ** (8 * self.width - 1) - 1, f"u{self.width}").view(self.dtype)
            return np.where(nans, nan, held)
        return held

    def _rounded(self, values: Array) -> Array:
        return values.astype(self.dtype, copy=False)


class _BFloat16(Float):
    def decode(self, held: Array) -> Array:
        return (held.astype(np.uint32) << 16).view(np.float32)

    def _rounded(self, values: Array) -> Array:
        single = values.astype(np.float32)
        if values.dtype != np.float32:
            single = rounded_to_odd(single, values.astype(np.longdouble) - single)
        bits = single.view(np.uint32)
        return ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16)


class _Float8(Float):
    """A value that is too large becomes the largest finite one."""

    def __init__(self, name: str, exponent_bits: int, last_values: list[float]) -> None:
        super().__init__(name, np.uint8)
        steps, bias = 2 ** (7 - exponent_bits), 2 ** (exponent_bits - 1) - 1
        exponent, fraction = np.divmod(np.arange(128 - len(last_values)), steps)
        self.finite = np.ldexp((exponent > 0) + fraction / steps, np.maximum(exponent, 1) - bias)
        positive = np.array([*self.finite, *last_values], np.float32)
        self.table = np.concatenate([positive, -positive])

    def decode(self, held: Array) -> Array:
        return self.table[held]

    def _rounded(self, values: Array) -> Array:
        middles = (self.finite[:-1] + self.finite[1:]) / 2
        low, high = (np.searchsorted(middles, abs(values), side) for side in ("left", "right"))
        return (np.where(low % 2, high, low) + 128 * np.signbit(values)).astype(np.uint8)


def rounded_to_odd(nearest: Array, error: Array) -> Array:
    """Of the two floats around `nearest + error`, the one whose last bit is 1.

    To round that to a narrower type gives the same as to round the exact value once.
    """
    inexact_and_even = (abs(error) > 0) & (unsigned(nearest) & 1 == 0)
    towards = np.copysign(np.inf, error).astype(nearest.dtype)
    return np.where(inexact_and_even, np.nextafter(nearest, towards), nearest)


def unsigned(held: Array) -> Array:
    """The same bits, read as unsigned integers."""
    return held.view(f"u{held.itemsize}")


def signed(held: Array) -> Array:
    """Integers, read with a sign. The only bit of a true i1 is its sign, so that is −1."""
    return -held.astype(np.int8) if held.dtype == bool else held


def high_half(a: Array, b: Array) -> Array:
    """The upper half of the product of two integers."""
    if a.itemsize < 8:
        return (a.astype(f"{a.dtype.kind}8") * b >> 8 * a.itemsize).astype(a.dtype)
    (a1, a0), (b1, b0) = (np.divmod(unsigned(x), 2**32) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 32)
    high = (a1 * b1 + (middle >> 32) + (a0 * b1 + middle % 2**32 >> 32)).view(a.dtype)
    return high - (a < 0) * b - (b < 0) * a


def reversed_bits(a: Array) -> Array:
    bits = np.unpackbits(np.ravel(a).byteswap().view(np.uint8))
    return np.packbits(bits, bitorder="little").view(a.dtype).reshape(a.shape)


def flushed(values: Array) -> Array:
    """With zero for each subnormal float32, as some of a GPU's instructions have it."""
    if values.dtype != np.float32:
        return values
    return np.where(abs(values) < 2.0**-126, np.copysign(np.float32(0), values), values)


POINTER = Element("pointer", np.int64)
ELEMENTS = {
    element.name: element
    for element in (
        Element("i1", bool),
        *(Element(f"i{bits}", f"int{bits}") for bits in (8, 16, 32, 64)),
        *(Float(f"f{bits}", f"float{bits}") for bits in (16, 32, 64)),
        _BFloat16("bf16", np.uint16),
        _Float8("f8E5M2", 5, [math.inf, math.nan, math.nan, math.nan]),
        _Float8("f8E4M3FN", 4, [math.nan]),
    )
}


_c_fma = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", ctypes.CDLL(None)))


def multiply_add(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c` as float64, such that rounding it to the operands' type is the only rounding."""
    if c.dtype == np.float64:
        return np.vectorize(_c_fma, [np.float64])(a, b, c)
    product = a.astype(np.float64) * b  # exact
    total = product + c
    part = total - product
    return rounded_to_odd(total, (product - (total - part)) + (c - part))


def _extreme(fn: Callable[..., Array], zeros: Callable[..., Array]) -> Callable[..., Array]:
    """`fn`, for which −0.0 is less than 0.0. Equal floats can differ only in that sign bit."""
    return lambda a, b: np.where(a == b, zeros(unsigned(a), unsigned(b)).view(a.dtype), fn(a, b))


minimum, maximum = _extreme(np.minimum, np.bitwise_or), _extreme(np.maximum, np.bitwise_and)
min_number, max_number = _extreme(np.fmin, np.bitwise_or), _extreme(np.fmax, np.bitwise_and)


def saturated(values: Array, dtype: np.dtype) -> Array:
    """Integers, rounded towards zero. What is out of range gives the nearest end of the range.

    NaN gives 0, or just the top bit if either type has 64 bits.
    """
    limits, wide = np.iinfo(dtype), values.astype(np.float64)
    inside = np.clip(np.nan_to_num(wide), limits.min, np.nextafter(limits.max + 1.0, 0))
    whole = np.where(wide >= limits.max + 1.0, dtype.type(limits.max), inside.astype(dtype))
    if 8 in (values.itemsize, dtype.itemsize):
        return np.where(np.isnan(wide), dtype.type(1) << limits.bits - 1, whole)
    return whole
