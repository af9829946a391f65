"""Arithmetic on floats and the casts to and from them, lane by lane, with a GPU's rounding."""

import ctypes

import numpy as np
from gpusim.core.number_formats import Array, rounded_to_odd, signed, unsigned
from gpusim.triton_ir.arithmetic_ops import COMPARISONS
from gpusim.triton_ir.ir_parser import Op
from gpusim.triton_ir.op_table import Frame, Function, effect, fault, needs_gpu, pure
from gpusim.triton_ir.passes import SPREADING

_c_fma = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", ctypes.CDLL(None)))


def multiply_add(a: Array, b: Array, c: Array) -> Array:
    """`a * b + c` as float64, such that rounding it to the operands' type is the only rounding."""
    if c.dtype == np.float64:
        return np.vectorize(_c_fma, [np.float64])(a, b, c)
    product = a.astype(np.float64) * b  # exact
    total = product + c
    part = total - product
    return rounded_to_odd(total, (product - (total - part)) + (c - part))


def _remainder(a: Array, b: Array) -> Array:
    """A GPU goes by the rounded quotient, so where that is large, this is not C's `fmod`."""
    return np.where(np.isinf(b), a, multiply_add(-np.trunc(a / b), b, a))


def _extreme(fn: Function, zeros: Function) -> Function:
    """`fn`, for which −0.0 is less than 0.0. Equal floats can differ only in that sign bit."""
    return lambda a, b: np.where(a == b, zeros(unsigned(a), unsigned(b)).view(a.dtype), fn(a, b))


minimum, maximum = _extreme(np.minimum, np.bitwise_or), _extreme(np.maximum, np.bitwise_and)
min_number, max_number = _extreme(np.fmin, np.bitwise_or), _extreme(np.fmax, np.bitwise_and)

_FUNCTIONS: dict[str, Function] = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "tt.precise_divf": np.divide,
    "tt.precise_sqrt": np.sqrt,
    "arith.remf": _remainder,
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


@pure(*_FUNCTIONS)
def _arithmetic(op: Op) -> Function:
    return on_values(op, _FUNCTIONS[op.name])


@pure("tt.clampf")
def _clamp(op: Op) -> Function:
    keeps_nans = op.attribute("propagateNan") == "all"
    lower, upper = (minimum, maximum) if keeps_nans else (min_number, max_number)
    return on_values(op, lambda a, low, high: lower(upper(a, low), high))


@pure("arith.cmpf")
def _compare(op: Op) -> Function:
    if (predicate := op.keywords[0]) not in ("oeq", "olt", "ole", "ogt", "oge", "une"):
        return needs_gpu(f"The comparison `{predicate}`", op)
    return on_values(op, COMPARISONS[predicate[1:]])


@pure("arith.sitofp")
def _from_signed(op: Op) -> Function:
    return on_values(op, signed)


@pure("arith.uitofp")
def _from_unsigned(op: Op) -> Function:
    return on_values(op, unsigned)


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


@pure("arith.fptosi", "arith.fptoui")
def _to_integer(op: Op) -> Function:
    # A GPU has no conversion to 8 bits. It converts to 16, and drops the upper half.
    dtype = np.dtype(f"{'i' if op.name == 'arith.fptosi' else 'u'}{max(op.element.width, 2)}")
    return on_values(op, lambda a: saturated(a, dtype))


def mark_constant_casts(ops: list[Op]) -> None:
    """Rename each cast of a constant to an integer, which the compiler makes and not the card."""
    constants = set()
    for op in ops:
        if op.name == "arith.constant" or (op.name in SPREADING and op.operands[0] in constants):
            constants.add(op.results[0])
        elif op.name in ("arith.fptosi", "arith.fptoui") and op.operands[0] in constants:
            op.name = op.name.replace("arith", "constant")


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
