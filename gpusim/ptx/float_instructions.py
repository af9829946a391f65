"""Instructions on floats, conversions and comparisons, with a GPU's rounding.

The `.approx` instructions are computed exactly here, so they may differ in their last bits.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial

import numpy as np
from gpusim.core import number_formats
from gpusim.core.number_formats import ELEMENTS, Array, unsigned
from gpusim.ptx.instruction_table import (
    ON_FLOATS,
    Handler,
    NotModelled,
    Operands,
    implements,
    require_modifiers,
)
from gpusim.ptx.ptx_parser import DTYPES, Instruction
from gpusim.ptx.thread_state import ThreadGroup

Function = Callable[..., Array]
_DIRECTED = ("rz", "rm", "rp")
_TO_WHOLE: dict[str, Function] = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
_EXACT: dict[str, Function] = {  # in the operands' own type
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "rcp": np.reciprocal,
    "sqrt": np.sqrt,
    "fma": number_formats.multiply_add,
    "mad": number_formats.multiply_add,
    "neg": np.negative,
    "abs": np.abs,
    "min": number_formats.min_number,
    "max": number_formats.max_number,
}
# For a rounded result `r`: a number that has the sign of the exact result minus `r`.
_RESIDUALS: dict[str, Callable[..., Fraction]] = {
    "add": lambda r, a, b: a + b - r,
    "sub": lambda r, a, b: a - b - r,
    "mul": lambda r, a, b: a * b - r,
    "div": lambda r, a, b: a / b - r,
    "rcp": lambda r, a: 1 / a - r,
    "sqrt": lambda r, a: a - r * r,
    **dict.fromkeys(["fma", "mad"], lambda r, a, b, c: a * b + c - r),
}
_APPROXIMATE: dict[str, Function] = {
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "ex2": np.exp2,
    "lg2": np.log2,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
}
_COMPARISONS: dict[str, Function] = {
    **dict.fromkeys(["lt", "lo"], np.less),
    **dict.fromkeys(["le", "ls"], np.less_equal),
    **dict.fromkeys(["gt", "hi"], np.greater),
    **dict.fromkeys(["ge", "hs"], np.greater_equal),
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b) if a.dtype.kind == "f" else a != b,
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: (a == a) & (b == b),
    "nan": lambda a, b: (a != a) | (b != b),
}
_LOGIC: dict[str, Function] = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}


def _direction(inst: Instruction) -> str:
    """The rounding mode, or "" if it is to the nearest."""
    return next((mode for mode in _DIRECTED if mode in inst.modifiers), "")


def _flusher(type_name: str, inst: Instruction) -> Function:
    """Turns subnormal floats into zeros of their sign, if the instruction does."""
    if "ftz" not in inst.modifiers or (inst.opcode == "cvt" and type_name != "f32"):
        return lambda held: held
    element = ELEMENTS[type_name]
    exponent, sign = unsigned(element.encode(np.array([np.inf, -0.0], np.float32)))  # their bits

    def flush(held: Array) -> Array:
        bits = unsigned(held)
        return np.where(bits & exponent, bits, bits & sign).view(held.dtype)

    return flush


def _decoder(type_name: str, inst: Instruction) -> Function:
    if type_name not in ELEMENTS:
        return lambda held: held
    decode, flush = ELEMENTS[type_name].decode, _flusher(type_name, inst)
    return lambda held: decode(flush(held))


def _encoder(type_name: str, inst: Instruction) -> Function:
    """Rounds to the type. The value must be exact, or lie between the same two floats as that."""
    element, modifiers = ELEMENTS[type_name], inst.modifiers
    mode, flush = _direction(inst), _flusher(type_name, inst)

    def encode(value: Array) -> Array:
        if "sat" in modifiers:
            value = np.where(value > 0, np.minimum(value, 1), 0)
        if "relu" in modifiers:
            value = np.maximum(value, 0)
        held = element.encode(value)
        return flush(_redirected(held, value - element.decode(held), mode) if mode else held)

    return encode


def _redirected(nearest: Array, error: Array, mode: str) -> Array:
    """`nearest + error`, rounded in the direction `mode`. Only the error's sign matters."""
    negative = nearest.view(f"i{nearest.itemsize}") < 0
    inward, outward = (np.where(negative, -error, error) * sign > 0 for sign in (-1, 1))
    away = {"rz": False, "rm": negative, "rp": ~negative}[mode]
    bits = unsigned(nearest) + (outward & away) - (inward & np.logical_not(away))
    return bits.view(nearest.dtype)


def _in_pairs(fn: Function, type_name: str) -> Function:
    """`fn`, for both halves of each operand."""

    def both(*pairs: Array) -> Array:
        halves = [
            np.ascontiguousarray(a).view(DTYPES[type_name]) for a in np.broadcast_arrays(*pairs)
        ]
        return fn(*halves).view(np.uint32)

    return both


def _error_sign(opcode: str, nearest: float, *operands: float) -> int:
    """The sign of the exact result minus the `nearest` double."""
    by_zero = opcode in ("div", "rcp") and operands[-1] == 0
    if by_zero or math.isnan(nearest) or not all(map(math.isfinite, operands)):
        return 0
    if math.isinf(nearest):  # it has overflowed
        return -1 if nearest > 0 else 1
    residual = _RESIDUALS[opcode](*map(Fraction, (nearest, *operands)))
    return (residual > 0) - (residual < 0)


def _directed(opcode: str, mode: str) -> Function:
    """The operation, giving a double that `mode` rounds as it would round the exact result."""
    error_signs = np.vectorize(partial(_error_sign, opcode), [np.int8])

    def compute(*values: Array) -> Array:
        if values[0].itemsize == 8:
            nearest = _EXACT[opcode](*values)
            return _redirected(nearest, error_signs(nearest, *values), mode)
        if opcode in ("add", "sub"):
            a, b = values
            return number_formats.multiply_add(
                b, np.full(1, 1 if opcode == "add" else -1, b.dtype), a
            )
        if opcode in ("fma", "mad"):
            return number_formats.multiply_add(*values)
        return _EXACT[opcode](*(a.astype(np.float64) for a in values))

    def sum_down(*values: Array) -> Array:
        """Terms that cancel give −0.0 in this mode, and 0.0 in every other."""
        total, (first, *factor, last) = compute(*values), values
        zero = np.copysign(0, -_EXACT[opcode](-first, *factor, -last))
        return np.where(total == 0, zero, total)

    return sum_down if mode == "rm" and opcode in ("add", "sub", "fma", "mad") else compute


@implements([*_EXACT, *_APPROXIMATE], ON_FLOATS)
def _arithmetic(inst: Instruction, operands: Operands) -> Handler:
    require_modifiers(inst, "rn", *_DIRECTED, "ftz", "sat", "relu", "approx", "full", "NaN")
    type_name = inst.modifiers[-1]
    single, mode = type_name.removesuffix("x2"), _direction(inst)
    if inst.opcode in _APPROXIMATE:
        fn: Function = lambda a: _APPROXIMATE[inst.opcode](a.astype(np.float64))  # noqa: E731
    elif "NaN" in inst.modifiers:
        fn = number_formats.minimum if inst.opcode == "min" else number_formats.maximum
    else:
        fn = _directed(inst.opcode, mode) if mode else _EXACT[inst.opcode]
    decode, encode = _decoder(single, inst), _encoder(single, inst)

    def compute(*held: Array) -> Array:
        return encode(fn(*map(decode, held)))

    whole = compute if single == type_name else _in_pairs(compute, single)
    return operands.lanewise(inst, whole, type_name)


@implements(["copysign"], ON_FLOATS)
def _copy_sign(inst: Instruction, operands: Operands) -> Handler:
    return operands.lanewise(inst, lambda sign, a: np.copysign(a, sign), inst.modifiers[-1])


@implements(["testp"], ON_FLOATS)
def _classify(inst: Instruction, operands: Operands) -> Handler:
    tests = {"finite": np.isfinite, "infinite": np.isinf, "notanumber": np.isnan}
    require_modifiers(inst, *tests)
    return operands.lanewise(inst, tests[inst.modifiers[0]], "pred")


@implements(["cvt"])
def _convert(inst: Instruction, operands: Operands) -> Handler:
    require_modifiers(inst, "rn", *_DIRECTED, *_TO_WHOLE, "ftz", "sat", "relu")
    target, source = inst.modifiers[-2:]
    dtype, decode = DTYPES[target], _decoder(source, inst)
    whole = next((_TO_WHOLE[m] for m in inst.modifiers if m in _TO_WHOLE), lambda a: a)
    if target.endswith("x2"):
        encode = _encoder(target[:-2], inst)

        def pack(high: Array, low: Array) -> Array:
            return unsigned(encode(high)).astype(np.uint32) << 16 | unsigned(encode(low))

        return operands.lanewise(inst, pack, target)

    def convert(held: Array) -> Array:
        if target in ELEMENTS:
            return rounded(whole(decode(held)) if source in ELEMENTS else _widened(held))
        if source in ELEMENTS:
            return number_formats.saturated(whole(decode(held)), dtype)
        if "sat" in inst.modifiers:
            ends = [np.iinfo(kind) for kind in (dtype, held.dtype)]
            held = np.clip(held, max(end.min for end in ends), min(end.max for end in ends))
        return held.astype(dtype)

    rounded = _encoder(target if target in ELEMENTS else "f32", inst)
    return operands.lanewise(inst, convert, target)


def _widened(integers: Array) -> Array:
    return integers.astype(np.longdouble if integers.itemsize == 8 else np.float64)


@implements(["setp", "set"])
def _compare(inst: Instruction, operands: Operands) -> Handler:
    require_modifiers(inst, *_COMPARISONS, *_LOGIC, "ftz")
    type_name, test = inst.modifiers[-1], _COMPARISONS[inst.modifiers[0]]
    single = type_name.removesuffix("x2")
    decode, logic = _decoder(single, inst), _LOGIC.get(inst.modifiers[1])
    types = [type_name, type_name, "pred"][: len(inst.operands) - 1]

    def holds(a: Array, b: Array, *other: Array) -> Array:
        result = test(decode(a), decode(b))
        return logic(result, *other) if logic else result

    if inst.opcode == "set":
        result = inst.modifiers[-2]
        part = (
            result.removesuffix("x2") if "f" in result else "u32" if single == type_name else "u16"
        )
        true = ELEMENTS[part].encode(np.ones(1)) if part in ELEMENTS else ~np.zeros(1, DTYPES[part])

        def as_number(*held: Array) -> Array:
            return np.where(holds(*held), true, np.zeros_like(true))

        fn = as_number if single == type_name else _in_pairs(as_number, single)
        return operands.lanewise(inst, fn, result, types)
    if not isinstance(targets := inst.operands[0], tuple):
        return operands.lanewise(inst, holds, "pred", types)
    if logic:
        raise NotModelled
    readers = [operands.reader(operand, type_name) for operand in inst.operands[1:]]
    first, second = (operands.writer(target, "pred") for target in targets)

    def set_two(group: ThreadGroup) -> None:
        values = [group.spread(read(group)) for read in readers]
        result = holds(*(a.view(DTYPES[single]) for a in values))
        first(group, result if single == type_name else result[0::2].copy())
        second(group, ~result if single == type_name else result[1::2].copy())

    return set_two
