"""One kernel's PTX, made ready to run."""

import linecache
import re
from dataclasses import dataclass

import torch
from gpusim.core.errors import NeedsGPU

# Each of these modules adds its instructions to the tables.
from gpusim.ptx import (  # noqa: F401
    float_instructions,
    integer_instructions,
    memory_instructions,
    printf,
)
from gpusim.ptx.barriers import SyncPoint
from gpusim.ptx.cfg import WAITS, BasicBlock, ControlFlowGraph, read_by, written_by
from gpusim.ptx.dataflow import Dataflow
from gpusim.ptx.instruction_table import (
    ON_FLOATS,
    ON_INTEGERS,
    Handler,
    NotModelled,
    Operands,
    Reader,
    implements,
)
from gpusim.ptx.linking import link
from gpusim.ptx.ptx_parser import Function, Instruction, Module, Variable, names_in
from gpusim.ptx.shuffle_taint import is_visible_write
from gpusim.ptx.spaces import LOCAL, MOST_SHARED_ARRAYS, DeclaredArray, base_of
from gpusim.ptx.thread_state import SPECIAL_REGISTERS, ThreadGroup

_STATEMENT_THEN_RETURN = re.compile(r";(\s|//[^\n]*)*return\s*;")


def demangled(symbol: str) -> str:
    """The name as C++ writes it."""
    return torch._C._demangle(symbol) if symbol.startswith("_Z") else symbol


def short_name(symbol: str) -> str:
    """A variable's name, without its function's or its namespace's."""
    return demangled(symbol).rpartition("::")[2]


@dataclass
class Code:
    """The handlers of one basic block."""

    # Each instruction with its handler, and with the registers that are dead after it.
    insts: list[tuple[Instruction, Handler, list[str]]]
    live_out: list[str]  # the registers that it writes and other basic blocks read
    choice: Reader | None  # reads the condition or index that picks a successor
    stores: bool  # it writes to memory, so a thread that gets here past a barrier is working on


class Program:
    def __init__(self, module: Module, entry: str, name: str) -> None:
        self.name = name
        function = link(module, entry)
        self.parameters = function.parameters
        used = {n for inst in function.body for n in names_in(inst.operands)}
        variables = [v for v in module.variables.values() if v.name in used]
        self.globals = [v for v in variables if v.space != "shared"]
        self.arrays: list[DeclaredArray] = []
        self.addresses: dict[str, int] = {}
        self._lay_out(function, variables, used)
        symbols = dict.fromkeys([*self.addresses, *(v.name for v in self.globals)], 8)
        arguments = {p.name: p.size for p in self.parameters}
        specials = {name: size for name, (size, _) in SPECIAL_REGISTERS.items()}
        self.sizes = function.registers | symbols | arguments | specials
        self.cfg = ControlFlowGraph(function.body)
        self.facts = Dataflow(function, self.cfg, {v.name for v in variables})
        self._prepare(Operands(self.sizes, frozenset(arguments), self.facts), function.body)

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
            array = DeclaredArray(name, "shared", base, variable.size, itemsize, not variable.size)
            self.arrays.append(array)
        for variable in (v for v in function.locals.values() if v.name in used):
            base = self.addresses[variable.name] = base_of("local", len(self.arrays))
            self.arrays.append(DeclaredArray(LOCAL, "local", base, variable.size, 0))

    def _prepare(self, operands: Operands, body: list[Instruction]) -> None:
        self.live_in = {name for block in self.cfg.blocks for name in block.live_in()}
        self.waits: dict[BasicBlock, SyncPoint] = {}
        # The compiler can merge a store that comes just before a `return` with a later one. A
        # thread that returns early then looks like one that skips a barrier and works on.
        text = "".join(line for file in {s.where.file for s in body} for line in _span(file, body))
        self._may_merge = bool(_STATEMENT_THEN_RETURN.search(text))
        self.has_return = bool(re.search(r"\breturn\s*;", text))
        self.code = [self._code(block, operands) for block in self.cfg.blocks]

    def _code(self, block: BasicBlock, operands: Operands) -> Code:
        insts, choice, end = [], None, block.end
        try:
            for inst, dead in zip(block.body, _dead_after(block, self.live_in), strict=True):
                floating = inst.modifiers and re.match(r"b?f\d", inst.modifiers[-1])
                build = (ON_FLOATS if floating else ON_INTEGERS)[inst.opcode]
                run = self._noting_uses(inst, build(inst, operands), operands)
                if id(inst) in self.facts.divided_products:
                    run = integer_instructions.checking_overflow(run, inst, operands)
                insts.append((inst, run, dead))
            if end and (inst := end).opcode in WAITS:
                self.waits[block] = SyncPoint(end, operands)
            elif end and (end.guard or end.opcode == "brx"):
                condition = (end.guard, "pred") if end.guard else (end.operands[0], "u32")
                choice = operands.reader(*condition)
        except (NotModelled, KeyError, ValueError) as lack:  # an unknown name, type or form
            what = str(lack) if isinstance(lack, NotModelled) else ""
            insts.append((inst, _refusal(what or f"The instruction `{inst}`", inst), []))
        written = dict.fromkeys(name for inst in block.body for name in written_by(inst))
        live_out = [name for name in written if name in self.live_in]
        stores = not self._may_merge and any(map(is_visible_write, block.body))
        return Code(insts, live_out, choice, stores)

    def _noting_uses(self, inst: Instruction, handler: Handler, operands: Operands) -> Handler:
        """If `inst` selects the value of a speculative load, tell the log which threads did."""
        uses = self.facts.speculation.used_by.get(id(inst), [])
        readers = [(load, operands.reader(predicate, "pred")) for load, predicate in uses]

        def select(group: ThreadGroup) -> None:
            if recorder := group.batch.recorder:
                for load, is_chosen in readers:
                    recorder.use(load, group.ids[group.spread(is_chosen(group))])
            handler(group)

        return select if uses else handler


def _refusal(what: str, instruction: Instruction) -> Handler:
    def refuse(group: ThreadGroup) -> None:
        raise NeedsGPU(
            f"{what} needs a GPU. NVIDIA's compiler found no error in the code.\n"
            f"    {instruction.where}"
        )

    return refuse


@implements(["call"])
def _call(inst: Instruction, operands: Operands) -> Handler:
    """A call that linking could not replace with the function's code."""
    name = next(operand for operand in inst.operands if isinstance(operand, str))
    if name in operands.sizes:
        raise NotModelled("A call through a pointer")
    defined = "recursive" in inst.modifiers
    raise NotModelled("A function that calls itself" if defined else f"Calling `{name}`")


def _itemsize(variable: Variable, body: list[Instruction]) -> int:
    """The size of a shared array's elements, or 0 if unknown. PTX keeps only their alignment."""
    text = "".join(
        line for file in {s.where.file for s in body} for line in linecache.getlines(file)
    )
    name = re.escape(short_name(variable.name))
    if re.search(rf"__shared__\s+(u?int4|float4|double2|u?longlong2)\b[^;]*\b{name}\b", text):
        return 16
    return variable.align if variable.size and variable.align <= 8 else 0


def _span(file: str, body: list[Instruction]) -> list[str]:
    numbers = [inst.where.number for inst in body if inst.where.file == file]
    return linecache.getlines(file)[max(min(numbers) - 1, 0) : max(numbers)]


def _dead_after(block: BasicBlock, live_in: set[str]) -> list[list[str]]:
    later = set(read_by(block.end)) if block.end else set()
    dead = []
    for inst in reversed(block.body):
        names = {*read_by(inst), *written_by(inst)} - later
        dead.append([name for name in names if name not in live_in])
        later |= names
    return dead[::-1]
