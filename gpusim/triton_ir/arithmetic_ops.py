"""Arithmetic, comparisons and casts, lane by lane.

Integers wrap around and floats are rounded, both as on a GPU.
"""

import numpy as np
from gpusim.core.number_formats import (
    Array,
    high_half,
    max_number,
    maximum,
    min_number,
    minimum,
    multiply_add,
    saturated,
    signed,
    unsigned,
)
from gpusim.triton_ir.ir_parser import Op
from gpusim.triton_ir.op_table import Frame, Function, effect, fault, needs_gpu, pure

# --- Integers ---


def _quotient(a: Array, b: Array) -> Array:
    """Rounded towards zero, where Python rounds down. Division by zero sets every bit."""
    return np.where(b == 0, ~b, (a - np.fmod(a, b)) // b)


def _remainder(a: Array, b: Array) -> Array:
    return np.where(b == 0, a, np.fmod(a, b))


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
    "tt.mulhiui": high_half,
}
_COMPARISONS = {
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
def _compare_integers(op: Op) -> Function:
    predicate = op.keywords[0]  # "eq", "slt", "uge"...
    fn, read = _COMPARISONS[predicate[-2:]], unsigned if predicate[0] == "u" else signed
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


# --- Floats ---


def _float_remainder(a: Array, b: Array) -> Array:
    """A GPU goes by the rounded quotient, so where that is large, this is not C's `fmod`."""
    return np.where(np.isinf(b), a, multiply_add(-np.trunc(a / b), b, a))


_ON_FLOATS: dict[str, Function] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "tt.precise_divf": np.divide,
    "tt.precise_sqrt": np.sqrt,
    "arith.remf": _float_remainder,
    "arith.negf": np.negative,
    "math.absf": np.abs,
    "arith.minimumf": minimum,
    "arith.maximumf": maximum,
    "arith.minnumf": min_number,
    "arith.maxnumf": max_number,
    "math.fma": multiply_add,
    "fused.product_plus": multiply_add,
    "fused.plus_product": multiply_add,
    "fused.product_minus": lambda a, b, c: multiply_add(a, b, -c),
    "fused.minus_product": lambda a, b, c: multiply_add(-a, b, c),
    "arith.extf": np.asarray,
    "arith.truncf": np.asarray,
}


def on_values(op: Op, fn: Function) -> Function:
    """`fn`, made to take the operands of `op` as they are held, and to give its result so."""
    decoders, encode = [type_.element.decode for type_ in op.operand_types], op.element.encode
    if op.name.startswith("fused."):
        decoders.append(op.element.decode)
    return lambda *held: encode(fn(*[decode(a) for decode, a in zip(decoders, held, strict=True)]))


@pure(*_ON_FLOATS)
def _arithmetic(op: Op) -> Function:
    return on_values(op, _ON_FLOATS[op.name])


@pure("tt.clampf")
def _clamp(op: Op) -> Function:
    keeps_nans = op.attribute("propagateNan") == "all"
    lower, upper = (minimum, maximum) if keeps_nans else (min_number, max_number)
    return on_values(op, lambda a, low, high: lower(upper(a, low), high))


@pure("arith.cmpf")
def _compare_floats(op: Op) -> Function:
    if (predicate := op.keywords[0]) not in ("oeq", "olt", "ole", "ogt", "oge", "une"):
        return needs_gpu(f"The comparison `{predicate}`", op)
    return on_values(op, _COMPARISONS[predicate[1:]])


@pure("arith.sitofp")
def _from_signed(op: Op) -> Function:
    return on_values(op, signed)


@pure("arith.uitofp")
def _from_unsigned(op: Op) -> Function:
    return on_values(op, unsigned)


@pure("arith.fptosi", "arith.fptoui")
def _to_integer(op: Op) -> Function:
    # A GPU has no conversion to 8 bits. It converts to 16, and drops the upper half.
    dtype = np.dtype(f"{'i' if op.name == 'arith.fptosi' else 'u'}{max(op.element.width, 2)}")
    return on_values(op, lambda a: saturated(a, dtype))


@effect("constant.fptosi", "constant.fptoui")
def _constant_to_integer(op: Op) -> Function:
    dtype = np.dtype(f"{'i' if op.name == 'constant.fptosi' else 'u'}{op.element.width}")
    limits, decode = np.iinfo(dtype), op.operand_types[0].element.decode

    def convert(frame: Frame, held: Array) -> list[Array]:
        if not limits.min - 1 < (value := float(decode(held).flat[0])) < limits.max + 1:
            advice = f"so its value there is undefined. Use {limits.min} to {limits.max}"
            raise fault(frame, f"the constant {value} does not fit in {dtype}, {advice}")
        return [op.element.encode(saturated(decode(held), dtype))]

    return convert


@pure("tt.fp_to_fp")
def _to_other_float(op: Op) -> Function:
    decode, target = op.operand_types[0].element.decode, op.element

    def finite_only(held: Array) -> Array:
        if not np.isfinite(values := decode(held)).all():  # Triton's own code gets these wrong
            needs_gpu("Converting an infinity or a NaN from float8e5 to bfloat16", op)()
        return target.encode(values)

    if (op.operand_types[0].element.name, target.name) == ("f8E5M2", "bf16"):
        return finite_only
    if op.attribute("rounding") != "rtz":
        return on_values(op, np.asarray)
    if target.width == 1:
        return needs_gpu("Rounding to float8 towards zero", op)

    def towards_zero(held: Array) -> Array:
        nearest = target.encode(decode(held))
        went_up = abs(target.decode(nearest)) > abs(decode(held))
        return (unsigned(nearest) - went_up).view(target.dtype)

    return towards_zero
