"""The threads' registers, and how an instruction reads and writes them.

A value is an array of unsigned integers or of bools. It has an element for each thread, or only
one if all threads agree. Once it has been made, nothing changes it.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from gpusim.core import poison
from gpusim.core.number_formats import Array as Array
from gpusim.ptx.ptx_parser import Instruction, Operand

if TYPE_CHECKING:
    from gpusim.ptx.machine import Machine

DTYPES: dict[str, np.dtype] = {
    **{
        f"{kind}{8 * size}": np.dtype(f"{code}{size}")
        for kind, code in ("bu", "uu", "si")
        for size in (1, 2, 4, 8)
    },
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    "pred": np.dtype(bool),
    "bf16": np.dtype("u2"),
    "f16x2": np.dtype("u4"),
    "bf16x2": np.dtype("u4"),
}
UNSIGNED = {0: np.dtype(bool)} | {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
POISON = {0: np.ones(1, bool)} | {
    size: np.array([pattern], UNSIGNED[size]) for size, pattern in poison.PATTERN.items()
}


class NotModelled(Exception):
    """Raised while an instruction is being made ready to run."""


class Registers:
    """The values that outlive a basic block. `missing(name)` is one that nothing has written."""

    def __init__(self, threads: int, missing: Callable[[str], Array]) -> None:
        self.threads, self.missing = threads, missing
        self.values: dict[str, Array] = {}
        self._private: set[str] = set()  # which no one else refers to, so they may be changed

    def read(self, name: str, ids: Array) -> Array:
        value = self.values.get(name)
        if value is None:
            value = self.values[name] = self.missing(name)
        if len(value) == 1 or len(ids) == self.threads:
            self._private.discard(name)
            return value
        return value.take(ids)

    def write(self, name: str, ids: Array, value: Array) -> None:
        if len(ids) == self.threads:
            self.values[name] = value
            self._private.discard(name)
            return
        if name not in self._private:
            old = self.values.get(name)
            whole = np.empty(self.threads, value.dtype)
            whole[:] = self.missing(name) if old is None else old
            self.values[name] = whole
            self._private.add(name)
        self.values[name][ids] = value


class Group(dict[str, Array]):
    """Threads that run a basic block together, and the values of the registers that they use."""

    def __init__(self, machine: "Machine", ids: Array) -> None:
        self.machine, self.ids = machine, ids  # ascending

    def __missing__(self, name: str) -> Array:
        value = self[name] = self.machine.registers.read(name, self.ids)
        return value

    def spread(self, value: Array) -> Array:
        """`value`, with an element for each thread."""
        return value if len(value) == len(self.ids) else value.repeat(len(self.ids))

    def keep(self, names: Iterable[str]) -> None:
        for name in names:
            self.machine.registers.write(name, self.ids, self[name])


Reader = Callable[[Group], Array]
Writer = Callable[[Group, Array], None]
Step = Callable[[Group], None]


def number(text: str, dtype: np.dtype) -> Array | None:
    """The value of a literal, or None for a name."""
    if re.fullmatch(r"0[fFdD][0-9a-fA-F]+", text):
        size = len(text) // 2 - 1
        value = np.array([int(text[2:], 16)], f"u{size}")
        return value.view(dtype) if size == dtype.itemsize else value.view(f"f{size}").astype(dtype)
    if re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|\d+)U?", text):
        whole = int(text.removesuffix("U"), 0)
        return np.array([whole if dtype.kind == "f" else whole % 2**64]).astype(dtype)
    return np.array([float(text)], dtype) if re.fullmatch(r"-?\d+\.\d*", text) else None


class Operands:
    """Makes readers and writers. `sizes` has the bytes of each register, and of each symbol."""

    def __init__(self, sizes: dict[str, int], arguments: frozenset[str]) -> None:
        self.sizes, self.arguments = sizes, arguments  # the kernel's, which are held as registers

    def reader(self, operand: Operand, type_name: str) -> Reader:
        """A register that is wider than the type gives its low bits."""
        dtype = DTYPES[type_name]
        if (constant := number(operand, dtype)) is not None:
            return lambda group: constant
        if operand.startswith("!"):
            return lambda group: ~group[operand[1:]]
        if operand not in self.sizes:
            raise NotModelled(f"Reading `{operand}`" if "%" in operand else "A function's address")
        held = UNSIGNED[self.sizes[operand]]
        if held == dtype:
            return lambda group: group[operand]
        if held.itemsize == dtype.itemsize:
            return lambda group: group[operand].view(dtype)
        return lambda group: group[operand].astype(UNSIGNED[dtype.itemsize]).view(dtype)

    def writer(self, operand: Operand, type_name: str) -> Writer:
        """A register that is wider than the type gets zeros above it, or its sign."""
        if operand == "_":
            return lambda group, value: None
        dtype, held = DTYPES[type_name], UNSIGNED[self.sizes[operand]]
        resized = dtype.itemsize != held.itemsize
        bits = dtype if dtype.kind == "i" else UNSIGNED[dtype.itemsize]

        def write(group: Group, value: Array) -> None:
            if value.dtype != dtype:
                value = value.astype(dtype)
            group[operand] = value.view(bits).astype(held) if resized else value.view(held)

        return write

    def lanewise(
        self, step: Instruction, fn: Callable[..., Array], result: str, types: Sequence[str] = ()
    ) -> Step:
        """`operand 0 = fn(the others)`, which have `types`, or else the instruction's own type."""
        target, *sources = step.operands
        types = types or [step.modifiers[-1]] * len(sources)
        write = self.writer(target, result)
        readers = [self.reader(*pair) for pair in zip(sources, types, strict=True)]
        if len(readers) == 2:
            first, second = readers
            return lambda group: write(group, fn(first(group), second(group)))
        return lambda group: write(group, fn(*[read(group) for read in readers]))


Builder = Callable[[Instruction, Operands], Step]
ON_INTEGERS: dict[str, Builder] = {}
ON_FLOATS: dict[str, Builder] = {}  # for an instruction whose last modifier is a float type


def builds(opcodes: Iterable[str], *tables: dict[str, Builder]) -> Callable[[Builder], Builder]:
    """Decorate the function that gets these instructions ready to run, by default for any type."""

    def register(builder: Builder) -> Any:
        for table in tables or (ON_INTEGERS, ON_FLOATS):
            table.update(dict.fromkeys(opcodes, builder))
        return builder

    return register


def only(step: Instruction, *known: str) -> None:
    """Refuse an instruction that has a modifier which is neither a type nor among `known`."""
    if not all(modifier in DTYPES or modifier in known for modifier in step.modifiers):
        raise NotModelled
