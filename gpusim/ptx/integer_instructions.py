"""Instructions on integers, bits and predicates."""

from collections.abc import Callable

import numpy as np
from gpusim.ptx.instruction_table import (
    DTYPES,
    ON_INTEGERS,
    UNSIGNED,
    Array,
    Group,
    NotModelled,
    Operands,
    Step,
    builds,
    only,
)
from gpusim.ptx.ptx_parser import Instruction

_ALL = np.uint64(2**64 - 1)


def _unsigned(a: Array) -> Array:
    return a.view(UNSIGNED[a.itemsize])


def _divide(a: Array, b: Array) -> Array:
    """Towards zero. A GPU does not stop for a division by zero: it sets every bit."""
    quotient = a // b if a.dtype.kind == "u" else (a - np.fmod(a, b)) // b
    return quotient if b.all() else np.where(b == 0, ~np.zeros_like(a), quotient)


def _remainder(a: Array, b: Array) -> Array:
    return np.fmod(a, b) if b.all() else np.where(b == 0, ~np.zeros_like(a), np.fmod(a, b))


def _length(a: Array) -> Array:
    """The number of bits up to the highest that is set."""
    a = _unsigned(a)
    for shift in (1, 2, 4, 8, 16, 32):
        a = a | a >> shift
    return np.bitwise_count(a)


def _reverse(a: Array) -> Array:
    bits = np.unpackbits(a.byteswap().view(np.uint8))
    return np.packbits(bits, bitorder="little").view(a.dtype)


def _shift(fn: np.ufunc) -> Callable[[Array, Array], Array]:
    return lambda a, count: fn(a, np.minimum(count, 64).astype(a.dtype))


def _low_bits(count: Array) -> Array:
    return ~(_ALL << (count & 255).astype(np.uint64))


def _extract(a: Array, start: Array, count: Array) -> Array:
    field = _shift(np.right_shift)(a, start & 255).astype(np.uint64) & _low_bits(count)
    negative = (field & ~(_low_bits(count) >> 1) != 0) & (a.dtype.kind == "i")
    return np.where(negative, field | ~_low_bits(count), field)


def _insert(field: Array, a: Array, start: Array, count: Array) -> Array:
    mask = _low_bits(count) << (start & 255)
    return a & ~mask | (field.astype(np.uint64) << (start & 255)) & mask


def _joined(low: Array, high: Array) -> Array:
    return high.astype(np.uint64) << 32 | low


def _permute(a: Array, b: Array, selector: Array) -> Array:
    result = np.zeros(1, np.uint64)
    for i in range(4):
        choice = selector >> 4 * i
        byte = _joined(a, b) >> (choice & 7) * 8 & 255
        result = result | np.where(choice & 8, (byte >> 7) * 255, byte) << 8 * i
    return result


def _by_table(a: Array, b: Array, c: Array, table: Array) -> Array:
    result = np.zeros(1, np.uint32)
    for row in range(8):
        if table[0] >> row & 1:
            result = result | (a if row & 4 else ~a) & (b if row & 2 else ~b) & (
                c if row & 1 else ~c
            )
    return result


_SIMPLE: dict[str, Callable[..., Array]] = {
    "add": np.add,
    "sub": np.subtract,
    "div": _divide,
    "rem": _remainder,
    "min": np.minimum,
    "max": np.maximum,
    "neg": np.negative,
    "abs": np.abs,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "cnot": np.logical_not,
    "brev": _reverse,
    "prmt": _permute,
    "lop3": _by_table,
    "sad": lambda a, b, c: np.maximum(a, b) - np.minimum(a, b) + c,
}
# With the number of operands that have the instruction's type. The rest count bits.
_WITH_COUNTS: dict[str, tuple[Callable[..., Array], int]] = {
    "shl": (_shift(np.left_shift), 1),
    "shr": (_shift(np.right_shift), 1),
    "bfe": (_extract, 1),
    "bfi": (_insert, 2),
}


@builds(_SIMPLE, ON_INTEGERS)
def _simple(step: Instruction, operands: Operands) -> Step:
    if "cc" in step.modifiers:
        return _with_carry(step, operands)
    only(step)
    return operands.lanewise(step, _SIMPLE[step.opcode], step.modifiers[-1])


@builds(_WITH_COUNTS, ON_INTEGERS)
def _with_counts(step: Instruction, operands: Operands) -> Step:
    (fn, typed), (type_name,) = _WITH_COUNTS[step.opcode], step.modifiers
    types = [type_name] * typed + ["u32"] * (len(step.operands) - 1 - typed)
    return operands.lanewise(step, fn, type_name, types)


@builds(["popc", "clz", "bfind"], ON_INTEGERS)
def _count_bits(step: Instruction, operands: Operands) -> Step:
    def find(a: Array) -> Array:
        place = _length(np.where(a < 0, ~a, a)).astype(np.int32) - 1
        shift = np.where(place < 0, -1, 8 * a.itemsize - 1 - place)
        return shift if "shiftamt" in step.modifiers else place

    counts: dict[str, Callable[[Array], Array]] = {
        "popc": np.bitwise_count,
        "clz": lambda a: 8 * a.itemsize - _length(a),
        "bfind": find,
    }
    return operands.lanewise(step, counts[step.opcode], "u32")


@builds(["bmsk"], ON_INTEGERS)
def _bit_mask(step: Instruction, operands: Operands) -> Step:
    def mask(*operands: Array) -> Array:
        start, count = (
            np.minimum(a, 32) if "clamp" in step.modifiers else a & 31 for a in operands
        )
        return _low_bits(count) << start

    return operands.lanewise(step, mask, "b32")


@builds(["shf"], ON_INTEGERS)
def _funnel_shift(step: Instruction, operands: Operands) -> Step:
    def shift(low: Array, high: Array, count: Array) -> Array:
        count = np.minimum(count, 32) if "clamp" in step.modifiers else count & 31
        return _joined(low, high) >> (32 - count if "l" in step.modifiers else count)

    return operands.lanewise(step, shift, "b32")


def _high_half(a: Array, b: Array) -> Array:
    if a.itemsize < 8:
        return (a.astype(f"{a.dtype.kind}8") * b >> 8 * a.itemsize).astype(a.dtype)
    (a1, a0), (b1, b0) = (np.divmod(_unsigned(x), 2**32) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 32)
    high = (a1 * b1 + (middle >> 32) + (a0 * b1 + middle % 2**32 >> 32)).view(a.dtype)
    return high - (a < 0) * b - (b < 0) * a


@builds(["mul", "mad", "mul24", "mad24"], ON_INTEGERS)
def _multiply(step: Instruction, operands: Operands) -> Step:
    if "cc" in step.modifiers:
        return _with_carry(step, operands)
    only(step, "lo", *(() if "24" in step.opcode else ("hi", "wide")))
    part, narrow = step.modifiers
    result = f"{narrow[0]}{2 * int(narrow[1:])}" if part == "wide" else narrow
    wide = DTYPES[result]
    products: dict[str, Callable[[Array, Array], Array]] = {
        "lo": (lambda a, b: (a << 8 >> 8) * (b << 8 >> 8)) if "24" in step.opcode else np.multiply,
        "hi": _high_half,
        "wide": lambda a, b: a.astype(wide) * b.astype(wide),
    }
    product = products[part]
    if step.opcode.startswith("mul"):
        return operands.lanewise(step, product, result)
    types = [narrow, narrow, result]
    return operands.lanewise(step, lambda a, b, c: product(a, b) + c, result, types)


@builds(["addc", "subc", "madc"], ON_INTEGERS)
def _with_carry(step: Instruction, operands: Operands) -> Step:
    """A link in a chain that adds wide numbers. The chain stays within one basic block."""
    target, *sources = step.operands
    type_name = step.modifiers[-1]
    readers = [operands.reader(source, type_name) for source in sources]
    write = operands.writer(target, type_name)
    product = _high_half if "hi" in step.modifiers else np.multiply

    def add(group: Group) -> None:
        *factors, b = (read(group) for read in readers)
        a, b = _unsigned(product(*factors) if factors[1:] else factors[0]), _unsigned(b)
        carry = group["carry"] if step.opcode.endswith("c") else np.zeros(1, bool)
        if step.opcode.startswith("sub"):
            result, out = a - b - carry, (a < b) | (a == b) & carry
        else:
            result = a + b + carry
            out = (result < a) | (result == a) & carry
        write(group, result)
        if "cc" in step.modifiers:
            group["carry"] = out

    return add


@builds(["selp"])
def _select(step: Instruction, operands: Operands) -> Step:
    (type_name,) = step.modifiers
    types = [type_name, type_name, "pred"]
    return operands.lanewise(step, lambda a, b, first: np.where(first, a, b), type_name, types)


@builds(["mov"])
def _move(step: Instruction, operands: Operands) -> Step:
    (target, source), (type_name,) = step.operands, step.modifiers
    if type_name not in DTYPES:
        raise NotModelled
    parts = source if isinstance(source, tuple) else target
    if not isinstance(parts, tuple):
        return operands.lanewise(step, lambda a: a, type_name)
    dtype = DTYPES[type_name]
    bits = 8 * dtype.itemsize // len(parts)
    if parts is source:
        readers = [operands.reader(part, f"b{bits}") for part in parts]
        write = operands.writer(target, type_name)

        def pack(group: Group) -> None:
            first, *rest = (read(group).astype(dtype) << bits * i for i, read in enumerate(readers))
            write(group, sum(rest, first))

        return pack
    read = operands.reader(source, type_name)
    writers = [operands.writer(part, f"b{bits}") for part in parts]

    def unpack(group: Group) -> None:
        whole = read(group)
        for i, write in enumerate(writers):
            write(group, whole >> bits * i)

    return unpack
