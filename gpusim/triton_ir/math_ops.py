"""The functions of `tl.math` and of libdevice.

A GPU approximates most of them, so its last bit or two can differ from those here.
"""

import math
import re
from statistics import NormalDist

import numpy as np
from gpusim.core.number_formats import (
    Array,
    flushed,
    multiply_add,
    reversed_bits,
    saturated,
    unsigned,
)
from gpusim.triton_ir.arithmetic_ops import on_values
from gpusim.triton_ir.ir_parser import Op
from gpusim.triton_ir.op_table import Function, needs_gpu, pure


def _each(fn: Function, otherwise: float = math.nan) -> Function:
    """A function of one Python float, applied to each lane."""

    def guarded(value: float) -> float:
        try:
            return fn(value)
        except (ValueError, OverflowError):
            return otherwise

    return np.vectorize(guarded, [np.float64])


def _erfinv(y: float) -> float:
    if abs(y) == 1 or y == 0:
        return math.copysign(math.inf, y) if y else y
    x = math.copysign(NormalDist().inv_cdf((1 - abs(y)) / 2) / math.sqrt(2), y)
    if abs(y) < 0.5:  # 1 - y has lost digits, and a step of Newton's method brings them back
        x -= (math.erf(x) - y) * math.exp(x * x) * math.sqrt(math.pi) / 2
    return x


def _round(a: Array) -> Array:
    """Halves go away from zero."""
    return np.where(abs(a - np.trunc(a)) >= 0.5, np.trunc(a) + np.sign(a), np.trunc(a))


_SAME_NAME = "sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt hypot"
_SAME_NAME += " floor ceil trunc rint fabs fmod copysign isnan isinf signbit"
_OF_FLOATS: dict[str, Function] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _SAME_NAME.split()[:6]},
    **dict.fromkeys(("dadd_rn", "fadd_rn"), np.add),
    **dict.fromkeys(("dsub_rn", "fsub_rn"), np.subtract),
    **dict.fromkeys(("dmul_rn", "fmul_rn"), np.multiply),
    **dict.fromkeys(("ddiv_rn", "fdiv_rn"), np.divide),
    **dict.fromkeys(("dsqrt_rn", "fsqrt_rn"), np.sqrt),
    **dict.fromkeys(("finite", "isfinite"), np.isfinite),
    **dict.fromkeys(("pow", "powi"), np.power),
    "atan2": np.arctan2,
    "exp10": lambda a: 10.0**a,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "nearbyint": np.rint,
    "round": _round,
    "llrint": lambda a: saturated(np.rint(a), np.dtype(np.int64)),
    "llround": lambda a: saturated(_round(a), np.dtype(np.int64)),
    "erf": _each(math.erf),
    "erfc": _each(math.erfc),
    "erfinv": _each(_erfinv),
    "normcdf": _each(lambda x: math.erfc(-x / math.sqrt(2)) / 2),
    "lgamma": _each(math.lgamma, math.inf),
}


def _trailing_zeros(a: Array) -> Array:
    return np.bitwise_count(unsigned(~a & a - 1))


_OF_INTEGERS: dict[str, Function] = {
    "abs": np.abs,
    "popc": lambda a: np.bitwise_count(unsigned(a)),
    "brev": reversed_bits,
    "clz": lambda a: _trailing_zeros(reversed_bits(a)),
    "ffs": lambda a: np.where(a == 0, 0, _trailing_zeros(a) + 1),
}


# Most functions flush a subnormal float32 to zero. These read its true value.
_SEE_SUBNORMALS = ("log", "log2", "log10", "erfinv", "copysign")
# On a GPU, these follow no simple rule for one.
_ERRATIC_ON_SUBNORMALS = ("pow", "powi", "cbrt", "hypot")
_STANDARD = "exp exp2 log log2 sin cos sqrt rsqrt erf floor ceil"


def _on_floats(op: Op, name: str) -> Function:
    fn, is_single = _OF_FLOATS[name], op.operand_types[0].element.name == "f32"

    def compute(*operands: Array) -> Array:
        seen = operands if name in _SEE_SUBNORMALS else [flushed(a) for a in operands]
        if name in _ERRATIC_ON_SUBNORMALS and any(
            ((a == 0) & (b != 0)).any() for a, b in zip(seen, operands, strict=True)
        ):
            needs_gpu(f"libdevice's `{name}` of a subnormal float32", op)()
        result = fn(*[a.astype(np.float64) for a in seen])
        return flushed(result.astype(np.float32)) if is_single and "_rn" in name else result

    return on_values(op, compute)


@pure(*(f"math.{name}" for name in _STANDARD.split()))
def _standard(op: Op) -> Function:
    if (op.name, op.element.name) == ("math.exp", "f32"):  # most of its error is this product's
        return on_values(op, lambda a: np.exp2(a * np.float32(math.log2(math.e)), dtype=np.float64))
    return _on_floats(op, op.name.removeprefix("math."))


@pure("tt.extern_elementwise")
def _libdevice(op: Op) -> Function:
    symbol = op.attribute("symbol").removeprefix("__nv_")
    # The name may have a letter or two for the type: sinf, isnand, popcll, llabs.
    for name in (symbol, re.sub("(f|d|ll)$", "", symbol), symbol.removeprefix("ll")):
        if name == "fma" and op.element.name == "f64":
            return on_values(op, multiply_add)
        if name == "fma":
            return on_values(op, lambda *abc: flushed(np.float32(multiply_add(*map(flushed, abc)))))
        if name in _OF_INTEGERS:
            return on_values(op, _OF_INTEGERS[name])
        if name in _OF_FLOATS:
            return _on_floats(op, name)
    return needs_gpu(f"libdevice's function `{symbol}`", op)
