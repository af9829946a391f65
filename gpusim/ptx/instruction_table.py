"""The table of PTX instructions, and how an instruction reads and writes its operands.

Each entry is a builder. It is called once for an instruction of a kernel, and returns the handler
that executes that instruction for a group of threads. The `*_instructions` modules fill the table.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gpusim.core.number_formats import Array as Array
from gpusim.ptx.dataflow import Dataflow
from gpusim.ptx.ptx_parser import DTYPES, UNSIGNED, Instruction, Operand, literal
from gpusim.ptx.thread_state import ThreadGroup


class NotModelled(Exception):
    """Raised by a builder. The instruction then raises `NeedsGPU` when a thread reaches it."""


Reader = Callable[[ThreadGroup], Array]
Writer = Callable[[ThreadGroup, Array], None]
Handler = Callable[[ThreadGroup], None]


class Operands:
    """Makes readers and writers. `sizes` has the bytes of each register and symbol."""

    def __init__(self, sizes: dict[str, int], arguments: frozenset[str], facts: Dataflow) -> None:
        self.sizes, self.facts = sizes, facts
        self.arguments = arguments  # the names of the kernel's parameters, held as registers

    def reader(self, operand: Operand, type_name: str) -> Reader:
        """If the register is wider than the type, its low bits are read."""
        dtype = DTYPES[type_name]
        if (constant := literal(operand, dtype)) is not None:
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
        """If the register is wider than the type, the value is zero-extended or sign-extended."""
        if operand == "_":
            return lambda group, value: None
        dtype, held = DTYPES[type_name], UNSIGNED[self.sizes[operand]]
        resized = dtype.itemsize != held.itemsize
        bits = dtype if dtype.kind == "i" else UNSIGNED[dtype.itemsize]

        def write(group: ThreadGroup, value: Array) -> None:
            if value.dtype != dtype:
                value = value.astype(dtype)
            group[operand] = value.view(bits).astype(held) if resized else value.view(held)

        return write

    def lanewise(
        self, inst: Instruction, fn: Callable[..., Array], result: str, types: Sequence[str] = ()
    ) -> Handler:
        """`operand 0 = fn(the others)`, which have `types`, or else the instruction's own type."""
        target, *sources = inst.operands
        types = types or [inst.modifiers[-1]] * len(sources)
        write = self.writer(target, result)
        readers = [self.reader(*pair) for pair in zip(sources, types, strict=True)]
        if len(readers) == 2:
            first, second = readers
            return lambda group: write(group, fn(first(group), second(group)))
        return lambda group: write(group, fn(*[read(group) for read in readers]))


Builder = Callable[[Instruction, Operands], Handler]
ON_INTEGERS: dict[str, Builder] = {}
ON_FLOATS: dict[str, Builder] = {}  # for an instruction whose last modifier is a float type


def implements(opcodes: Iterable[str], *tables: dict[str, Builder]) -> Callable[[Builder], Builder]:
    """Enter the decorated builder for these opcodes into `tables`, or else for all types."""

    def register(builder: Builder) -> Any:
        for table in tables or (ON_INTEGERS, ON_FLOATS):
            table.update(dict.fromkeys(opcodes, builder))
        return builder

    return register


def require_modifiers(inst: Instruction, *known: str) -> None:
    """Refuse an instruction that has a modifier which is neither a type nor among `known`."""
    if not all(modifier in DTYPES or modifier in known for modifier in inst.modifiers):
        raise NotModelled
