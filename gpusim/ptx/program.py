"""One kernel's PTX, made ready to run."""

import linecache
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import torch
from gpusim.core.errors import NeedsGPU
from gpusim.core.faults import LOCAL, needs_gpu

# Each of these modules adds its instructions to the tables.
from gpusim.ptx import (  # noqa: F401
    atomics,
    float_instructions,
    integer_instructions,
    memory_instructions,
    printf,
)
from gpusim.ptx.barriers import Wait
from gpusim.ptx.cfg import WAITS, BasicBlock, Flow, read_by, written_by
from gpusim.ptx.dataflow import Synchronisation
from gpusim.ptx.instruction_table import (
    ON_FLOATS,
    ON_INTEGERS,
    Builder,
    Group,
    NotModelled,
    Operands,
    Reader,
    Step,
    builds,
)
from gpusim.ptx.linking import link
from gpusim.ptx.overflow import checked, divided_products
from gpusim.ptx.ptx_parser import Function, Instruction, Module, Variable, names_in
from gpusim.ptx.shuffle_taint import is_visible_write, unset_registers
from gpusim.ptx.spaces import MOST_SHARED_ARRAYS, Declared, base_of
from gpusim.ptx.speculation import Speculation
from gpusim.ptx.thread_state import SPECIALS

_STATEMENT_THEN_RETURN = re.compile(r";(\s|//[^\n]*)*return\s*;")


def demangled(symbol: str) -> str:
    """The name as C++ writes it."""
    return torch._C._demangle(symbol) if symbol.startswith("_Z") else symbol


def short_name(symbol: str) -> str:
    """A variable's name, without its function's or its namespace's."""
    return demangled(symbol).rpartition("::")[2]


@dataclass
class Code:
    """What a basic block does."""

    steps: list[tuple[Instruction, Step, list[str]]]  # each with the registers that it uses last
    kept: list[str]  # the registers that it writes and others read
    choice: Reader | None  # among its successors
    stores: bool  # whether to get here is to work on, for a thread that others wait for


class Program:
    def __init__(self, module: Module, entry: str, name: str) -> None:
        self.name = name
        function = link(module, entry)
        self.parameters = function.parameters
        used = {n for step in function.body for n in names_in(step.operands)}
        variables = [v for v in module.variables.values() if v.name in used]
        self.globals = [v for v in variables if v.space != "shared"]
        self.arrays: list[Declared] = []
        self.addresses: dict[str, int] = {}
        self._lay_out(function, variables, used)
        symbols = dict.fromkeys([*self.addresses, *(v.name for v in self.globals)], 8)
        arguments = {p.name: p.size for p in self.parameters}
        specials = {name: size for name, (size, _) in SPECIALS.items()}
        self.sizes = function.registers | symbols | arguments | specials
        self._registers = function.registers
        self.flow = Flow(function.body)
        self._fixed = _fixed_addresses(function.body, {v.name for v in variables})
        self.speculation = Speculation(self.flow.blocks, self._fixed)
        self._read = {name for step in function.body for name in read_by(step)}
        self._divided = divided_products(function.body)
        self._prepare(Operands(self.sizes, frozenset(arguments)), function.body)

    def _lay_out(self, function: Function, variables: list[Variable], used: set[str]) -> None:
        shared = [v for v in variables if v.space == "shared"]
        if len(shared) > MOST_SHARED_ARRAYS:
            raise NeedsGPU(f"More than {MOST_SHARED_ARRAYS} shared arrays need a GPU.")
        for variable in shared:
            if not variable.size and (same := [a for a in self.arrays if a.dynamic]):
                self.addresses[variable.name] = same[0].base  # they all start at one place
                continue
            name = short_name(variable.name)
            while any(array.name == name for array in self.arrays):
                name += "'"
            itemsize = _itemsize(variable, function.body)
            base = self.addresses[variable.name] = base_of("shared", len(self.arrays))
            array = Declared(name, "shared", base, variable.size, itemsize, not variable.size)
            self.arrays.append(array)
        for variable in (v for v in function.locals.values() if v.name in used):
            base = self.addresses[variable.name] = base_of("local", len(self.arrays))
            self.arrays.append(Declared(LOCAL, "local", base, variable.size, 0))

    def _prepare(self, operands: Operands, body: list[Instruction]) -> None:
        self.lasting = {name for block in self.flow.blocks for name in block.inputs()}
        self.waits: dict[BasicBlock, Wait] = {}
        # The compiler can merge a store that comes just before a `return` with a later one. A
        # thread that returns early then looks like one that skips a barrier and works on.
        text = "".join(line for file in {s.where.file for s in body} for line in _span(file, body))
        self._may_merge = bool(_STATEMENT_THEN_RETURN.search(text))
        self.has_return = bool(re.search(r"\breturn\s*;", text))
        self.code = [self._code(block, operands) for block in self.flow.blocks]

    def _code(self, block: BasicBlock, operands: Operands) -> Code:
        steps, choice, end = [], None, block.end
        try:
            for step, finished in zip(block.body, _used_last(block, self.lasting), strict=True):
                floating = step.modifiers and re.match(r"b?f\d", step.modifiers[-1])
                build = (ON_FLOATS if floating else ON_INTEGERS)[step.opcode]
                run = self._noting_uses(step, build, operands)
                run = checked(run, step, operands) if id(step) in self._divided else run
                steps.append((step, run, finished))
            if end and (step := end).opcode in WAITS:
                self.waits[block] = Wait(end, operands)
            elif end and (end.guard or end.opcode == "brx"):
                condition = (end.guard, "pred") if end.guard else (end.operands[0], "u32")
                choice = operands.reader(*condition)
        except (NotModelled, KeyError, ValueError) as lack:  # an unknown name, type or form
            what = str(lack) if isinstance(lack, NotModelled) else ""
            steps.append((step, _refusal(what or f"The instruction `{step}`", step), []))
        written = dict.fromkeys(name for step in block.body for name in written_by(step))
        kept = [name for name in written if name in self.lasting]
        stores = not self._may_merge and any(map(is_visible_write, block.body))
        return Code(steps, kept, choice, stores)

    def _noting_uses(self, instruction: Instruction, build: Builder, operands: Operands) -> Step:
        step, uses = build(instruction, operands), self.speculation.used_by.get(id(instruction), [])
        readers = [(load, operands.reader(predicate, "pred")) for load, predicate in uses]

        def choose(group: Group) -> None:
            if order := group.machine.order:
                for load, is_chosen in readers:
                    order.use(load, group.ids[group.spread(is_chosen(group))])
            step(group)

        return choose if uses else step

    @cached_property
    def synchronisation(self) -> Synchronisation:
        return Synchronisation(self.flow)

    @cached_property
    def unset_registers(self) -> dict[str, Instruction]:
        return unset_registers(self.flow, self._registers)

    def serves_in_turn(self, atomic: Instruction) -> bool:
        """Whether threads that update one word of shared memory need a pass each.

        They do not if the address is fixed, or if they add 1 and do not use the result: then
        ptxas has one update stand for all of them.
        """
        fixed = atomic.operands[atomic.opcode == "atom"].base in self._fixed
        adds_one = "add" in atomic.modifiers and atomic.operands[-1] == "1" and "32" in str(atomic)
        return not (fixed or adds_one and self._is_unused(atomic))

    def needs_old_value(self, step: Instruction) -> bool:
        """Whether an access depends on what the memory held. An exchange need not."""
        return step.opcode != "st" and not ("exch" in step.modifiers and self._is_unused(step))

    def _is_unused(self, step: Instruction) -> bool:
        return self._read.isdisjoint(written_by(step))


def _refusal(what: str, instruction: Instruction) -> Step:
    def refuse(group: Group) -> None:
        raise needs_gpu(what, instruction)

    return refuse


@builds(["call"])
def _call(step: Instruction, operands: Operands) -> Step:
    """One that linking could not replace with the function's code."""
    name = next(operand for operand in step.operands if isinstance(operand, str))
    if name in operands.sizes:
        raise NotModelled("A call through a pointer")
    defined = "recursive" in step.modifiers
    raise NotModelled("A function that calls itself" if defined else f"Calling `{name}`")


def _fixed_addresses(body: list[Instruction], variables: set[str]) -> set[str]:
    """The variables, and the registers that only ever hold one address in one of them."""
    fixed, writes = set(variables), Counter(name for step in body for name in written_by(step))
    for step in body:
        if step.opcode in ("mov", "add", "cvta") and step.operands[1] in fixed:
            constant = all(operand.lstrip("-").isdigit() for operand in step.operands[2:])
            fixed.update(name for name in written_by(step) if constant and writes[name] == 1)
    return fixed


def _itemsize(variable: Variable, body: list[Instruction]) -> int:
    """Of a shared array, or 0. PTX keeps only its alignment, which the source may have raised."""
    text = "".join(
        line for file in {s.where.file for s in body} for line in linecache.getlines(file)
    )
    name = re.escape(short_name(variable.name))
    if re.search(rf"__shared__\s+(u?int4|float4|double2|u?longlong2)\b[^;]*\b{name}\b", text):
        return 16
    return variable.align if variable.size and variable.align <= 8 else 0


def _span(file: str, body: list[Instruction]) -> list[str]:
    numbers = [step.where.number for step in body if step.where.file == file]
    return linecache.getlines(file)[max(min(numbers) - 1, 0) : max(numbers)]


def _used_last(block: BasicBlock, lasting: set[str]) -> list[list[str]]:
    later = set(read_by(block.end)) if block.end else set()
    finished = []
    for step in reversed(block.body):
        names = {*read_by(step), *written_by(step)} - later
        finished.append([name for name in names if name not in lasting])
        later |= names
    return finished[::-1]
