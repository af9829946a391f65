"""The types of Triton's IR, and how NumPy holds their values.

The IR's integers have no sign: each operation says how it reads them. They are held as signed
ones, and so are pointers. A float that NumPy lacks is held as its bits.
"""

import functools
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from gpusim.core.errors import NeedsGPU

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


@dataclass(frozen=True)
class Type:
    element: Element
    shape: tuple[int, ...]  # () for a scalar
    # A block pointer or a tensor descriptor, whose loads have that element and shape.
    is_window: bool = False

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.element.width


@functools.cache
def type_named(text: str) -> Type:
    """The type that the IR writes as `text`."""
    if window := re.fullmatch(r"!tt\.(?:tensordesc<(?:tensor<)?|ptr<tensor<)([^>]*)>+", text):
        block = type_named(f"tensor<{window[1]}>")
        return Type(block.element, block.shape, is_window=True)
    if block_of := re.fullmatch(r"tensor<((?:\d+x)*)(.*)>", text):
        shape = tuple(int(size) for size in block_of[1].split("x")[:-1])
        return Type(type_named(block_of[2]).element, shape)
    if text.startswith("!tt.ptr<"):
        return Type(POINTER, ())
    if (name := re.sub("^[su]i", "i", text)) not in ELEMENTS:
        raise NeedsGPU(f"Triton's type `{text}` needs a GPU.")
    return Type(ELEMENTS[name], ())
