"""Arithmetic on integers, lane by lane. It wraps around, as a GPU's does."""

import numpy as np
from gpusim.core.number_formats import Array, signed, unsigned
from gpusim.triton_ir.ir_parser import Op
from gpusim.triton_ir.op_table import Function, pure


def _quotient(a: Array, b: Array) -> Array:
    """Rounded towards zero, where Python rounds down. Division by zero sets every bit."""
    return np.where(b == 0, ~b, (a - np.fmod(a, b)) // b)


def _remainder(a: Array, b: Array) -> Array:
    return np.where(b == 0, a, np.fmod(a, b))


def _high_half(a: Array, b: Array) -> Array:
    """The upper half of the product of two unsigned integers."""
    half = 4 * a.itemsize
    (a_high, a_low), (b_high, b_low) = divmod(a, 1 << half), divmod(b, 1 << half)
    middle = a_high * b_low + (a_low * b_low >> half)
    carry = a_low * b_high + middle % (1 << half) >> half
    return a_high * b_high + (middle >> half) + carry


_BITWISE = {"arith.andi": np.bitwise_and, "arith.ori": np.bitwise_or, "arith.xori": np.bitwise_xor}
_SIGNED: dict[str, Function] = {
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.divsi": _quotient,
    "arith.remsi": _remainder,
    "arith.shli": np.left_shift,
    "arith.shrsi": np.right_shift,
    "arith.minsi": np.minimum,
    "arith.maxsi": np.maximum,
    "math.absi": np.abs,
}
_UNSIGNED: dict[str, Function] = {
    "arith.divui": _quotient,
    "arith.remui": _remainder,
    "arith.shrui": np.right_shift,
    "arith.minui": np.minimum,
    "arith.maxui": np.maximum,
    "tt.mulhiui": _high_half,
}
COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}


@pure(*_BITWISE)
def _bitwise(op: Op) -> Function:
    return _BITWISE[op.name]


@pure(*_SIGNED)
def _with_sign(op: Op) -> Function:
    fn = _SIGNED[op.name]
    if op.element.name == "i1":  # the sum of two comparisons has one bit too
        return lambda *operands: fn(*map(signed, operands)) & 1 != 0
    return fn


@pure(*_UNSIGNED)
def _without_sign(op: Op) -> Function:
    fn, dtype = _UNSIGNED[op.name], op.element.dtype
    return lambda a, b: fn(unsigned(a), unsigned(b)).view(dtype)


@pure("arith.cmpi")
def _compare(op: Op) -> Function:
    predicate = op.keywords[0]  # "eq", "slt", "uge"...
    fn, read = COMPARISONS[predicate[-2:]], unsigned if predicate[0] == "u" else signed
    return lambda a, b: fn(read(a), read(b))


@pure("arith.extsi")
def _extend_sign(op: Op) -> Function:
    dtype = op.element.dtype
    return lambda a: signed(a).astype(dtype)


@pure("arith.extui")
def _extend_with_zeros(op: Op) -> Function:
    dtype = op.element.dtype
    return lambda a: unsigned(a).astype(dtype)


@pure("arith.trunci")
def _truncate(op: Op) -> Function:
    dtype = op.element.dtype
    return (lambda a: a & 1 != 0) if op.element.name == "i1" else lambda a: a.astype(dtype)
