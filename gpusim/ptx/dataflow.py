"""Static analysis: what the flow of values between registers says about a kernel's instructions.

In the sets and dicts here, an instruction is known by its `id`.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from gpusim.ptx.cfg import (
    WAITS,
    BasicBlock,
    ControlFlowGraph,
    read_by,
    sees_other_threads,
    written_by,
)
from gpusim.ptx.ptx_parser import Function, Instruction, names_in

_ARITHMETIC = ("add", "sub", "mul", "mad", "fma", "min", "max", "and", "or", "xor", "setp")
_ON_THE_WAY = ("mov", "cvt", "add", "sub", "shl", "mul", "mad")  # from a product to a division


class Semantics(NamedTuple):
    """What the race detector needs to know about one load, store or atomic."""

    scope: str  # for whom it is atomic: the "block", the "card", or "" for a plain access
    volatile: bool
    awaited: bool  # its thread acts on the value as on a flag: see `Synchronisation`
    reads: bool  # it depends on what the memory held


class Dataflow:
    """All the facts about one kernel. Those that only a trace needs are found on first use."""

    def __init__(self, function: Function, cfg: ControlFlowGraph, variables: set[str]) -> None:
        self._function, self._cfg = function, cfg
        self._fixed = _fixed_addresses(function.body, variables)
        self._read = {name for inst in function.body for name in read_by(inst)}
        self.speculation = Speculation(cfg.blocks, self._fixed)
        self.divided_products = _divided_products(function.body)

    @cached_property
    def unset_registers(self) -> dict[str, Instruction]:
        return _unset_registers(self._cfg, self._function.registers)

    @cached_property
    def _synchronisation(self) -> "Synchronisation":
        return Synchronisation(self._cfg)

    def semantics(self, access: Instruction) -> Semantics:
        blind_exchange = "exch" in access.modifiers and self._is_unused(access)
        return Semantics(
            scope=self._synchronisation.scope_of(access),
            volatile="volatile" in access.modifiers,
            awaited=id(access) in self._synchronisation.awaited,
            reads=access.opcode != "st" and not blind_exchange,
        )

    def is_serialised(self, atomic: Instruction) -> bool:
        """Whether threads that update one word of shared memory need a pass each.

        They do not if the address is fixed, or if they add 1 and do not use the result: then
        ptxas has one update stand for all of them.
        """
        fixed = atomic.operands[atomic.opcode == "atom"].base in self._fixed
        adds_one = "add" in atomic.modifiers and atomic.operands[-1] == "1" and "32" in str(atomic)
        return not (fixed or adds_one and self._is_unused(atomic))

    def _is_unused(self, inst: Instruction) -> bool:
        return self._read.isdisjoint(written_by(inst))


def _fixed_addresses(body: list[Instruction], variables: set[str]) -> set[str]:
    """The variables, and the registers that only ever hold one address in one of them."""
    fixed, writes = set(variables), Counter(name for inst in body for name in written_by(inst))
    for inst in body:
        if inst.opcode in ("mov", "add", "cvta") and inst.operands[1] in fixed:
            constant = all(operand.lstrip("-").isdigit() for operand in inst.operands[2:])
            fixed.update(name for name in written_by(inst) if constant and writes[name] == 1)
    return fixed


def _unset_registers(cfg: ControlFlowGraph, registers: Collection[str]) -> dict[str, Instruction]:
    """The registers that arithmetic reads before anything has written them, such as a sum with no
    first value. Each comes with an instruction that reads the register, or a copy of it.
    """
    unset = {name: name for name in registers}  # each with the register that it is a copy of
    found: dict[str, Instruction] = {}
    for inst in (inst for block in cfg.blocks for inst in block.insts):
        originals = [unset[name] for name in read_by(inst) if name in unset]
        if inst.opcode in _ARITHMETIC:
            found = dict.fromkeys(originals, inst) | found
        for name in written_by(inst):
            if name in unset and inst.opcode == "mov" and inst.operands[1] in unset:
                unset[name] = originals[0]
            else:
                unset.pop(name, None)
    return found


def _divided_products(body: list[Instruction]) -> set[int]:
    """The 32-bit multiplications from which a dividend is computed, as in `n * block / blocks`.

    Other products may wrap around and do no harm, as a hash does. A quotient is different, since
    it depends on the high bits that were lost.
    """
    writers = defaultdict(list)
    for inst in body:
        for name in written_by(inst) if inst.opcode in _ON_THE_WAY else ():
            writers[name].append(inst)
    names, found = [inst.operands[1] for inst in body if inst.opcode == "div"], set()
    while names:
        for inst in writers.pop(names.pop(), ()):
            names += read_by(inst)
            if inst.modifiers in (("lo", "s32"), ("lo", "u32")):
                found.add(id(inst))
    return found


_SINKS = ("ld", "st", "atom", "red", "bra", "brx", *WAITS)


class Speculation:
    """Finds the loads that the compiler may have hoisted out of a condition.

    `if (i < warp) sum += totals[i]` can become a load by every thread, and then a select. The
    address is fixed, so that is safe on a card. In a thread that throws the value away, the load is
    no race and no read of unwritten memory. So it counts only for the threads that use the value.
    """

    def __init__(self, blocks: list[BasicBlock], fixed: Collection[str]) -> None:
        self.loads: set[int] = set()
        self.used_in: dict[BasicBlock, list[int]] = defaultdict(list)  # the loads that it uses
        # For each select: the loads that it may use, each with the predicate that is true if so.
        self.used_by: dict[int, list[tuple[int, str]]] = defaultdict(list)
        live_in = {block: block.live_in() for block in blocks}
        self._live_in = set().union(*live_in.values())
        for block in blocks:
            for i, load in enumerate(block.body):
                if load.opcode != "ld" or load.operands[1].base not in fixed:
                    continue
                carriers, choices = self._follow(block.insts[i + 1 :], set(written_by(load)))
                if carriers is None or carriers & live_in[block]:
                    continue
                for other in (other for other in blocks if carriers & live_in[other]):
                    left, more = self._follow(other.insts, set(carriers))
                    choices += more
                    if left is None or left - carriers:
                        self.used_in[other].append(id(load))
                self.loads.add(id(load))
                for choice, predicate in choices:
                    self.used_by[id(choice)].append((id(load), predicate))

    def _follow(
        self, insts: list[Instruction], carriers: set[str]
    ) -> tuple[set[str] | None, list[tuple[Instruction, str]]]:
        """The registers that carry the value beyond `insts`, or None if it is surely used there,
        and the choices that it goes into.
        """
        choices: list[tuple[Instruction, str]] = []
        for inst in insts:
            conditions = conditions_of(inst)
            needed = carriers.intersection(read_by(inst)) - conditions.keys()
            if needed and inst.opcode in _SINKS:
                return None, choices
            choices += [(inst, conditions[name]) for name in carriers & conditions.keys()]
            carriers.difference_update(written_by(inst))
            carriers.update(written_by(inst) if needed else ())
        return carriers & self._live_in, choices


def conditions_of(inst: Instruction) -> dict[str, str]:
    """For each operand that may not matter, the predicate that is true if it does."""
    if inst.opcode == "selp" and inst.operands[1] != inst.operands[2]:
        _, first, second, choice = inst.operands
        return {first: choice, second: "!" + choice}
    if inst.opcode in ("and", "or") and inst.modifiers == ("pred",):
        _, first, second = inst.operands
        if first[0] == second[0] == "%":
            unless = "!" * (inst.opcode == "or")
            return {first: unless + second, second: unless + first}
    return {}


_ATOMIC = {"relaxed", "acquire", "release", "acq_rel"}


class Synchronisation:
    """Tells the accesses by which threads signal to each other from those that move plain data.

    An atomic is such an access. Two kinds of load may safely meet another thread's write too:

    - A volatile load of a flag: a loop waits for its value, or the value does nothing but choose a
      branch. Any other volatile load is plain, as in `*total = *total + 1`.
    - The first guess of a compare-and-swap loop. If it is stale, the loop goes around again.

    Both are found from the flow of values between registers, whatever the order of instructions.
    """

    def __init__(self, cfg: ControlFlowGraph) -> None:
        insts = [inst for block in cfg.blocks for inst in block.insts]
        self._writers: dict[str, list[Instruction]] = defaultdict(list)
        for inst in insts:
            for name in _variable(inst) if inst.opcode == "st" else written_by(inst):
                self._writers[name].append(inst)
        self._predecessors: dict[BasicBlock, list[BasicBlock]] = defaultdict(list)
        for block in cfg.blocks:
            for successor in block.successors:
                self._predecessors[successor].append(block)

        polls = {id(inst): inst for loop in cfg.loops for inst in self._polls(loop)}
        deciding = self._reads_behind(inst.guard for inst in insts)
        writes = [s for s in insts if s.opcode in ("st", "red", "atom") and not _variable(s)]
        shared = (inst for inst in writes if inst.opcode == "st" and "shared" in inst.modifiers)
        told = self._reads_behind(name for inst in shared for name in names_in(inst.operands[1]))
        # The loads that a loop waits for, and the atomics whose results choose a branch. An atomic
        # whose result is stored in a shared array counts too, since it cannot be followed there.
        self.awaited = {*polls, *(i for i, s in (deciding | told).items() if s.opcode == "atom")}
        data = self._reads_behind(name for inst in writes for name in read_by(inst))
        self._flags = polls.keys() | deciding.keys() - data.keys()
        swaps = (inst for inst in polls.values() if "cas" in inst.modifiers)
        self._guesses = self._reads_behind(inst.operands[2] for inst in swaps)

    def scope_of(self, inst: Instruction) -> str:
        """For whom an access is atomic: the "block", the "card", or "" for no one."""
        if inst.opcode in ("atom", "red") or not _ATOMIC.isdisjoint(inst.modifiers):
            return "card" if {"cta", "cluster"}.isdisjoint(inst.modifiers) else "block"
        flag = "volatile" in inst.modifiers and (inst.opcode == "st" or id(inst) in self._flags)
        return "card" if flag or id(inst) in self._guesses else ""

    def _polls(self, loop: set[BasicBlock]) -> list[Instruction]:
        """The reads with which a loop polls for another thread's write, if it does.

        Those are the reads that decide whether the loop starts or ends, and any others in the same
        basic block as one that ends it.
        """
        exits = [b.end.guard for b in loop if b.end and not loop.issuperset(b.successors)]
        deciding = self._reads_behind(exits)
        reads = ([*filter(sees_other_threads, block.body)] for block in loop)
        polls = [inst for some in reads if deciding.keys() & map(id, some) for inst in some]
        first = self._reads_behind(self._entries(loop) if polls else ()).values()
        return [*polls, *filter(sees_other_threads, first)]

    def _entries(self, loop: set[BasicBlock]) -> Iterator[str]:
        """The conditions of the last branches before the loop."""
        waiting, seen = list(loop), set(loop)
        while waiting:
            for block in set(self._predecessors[waiting.pop()]) - seen:
                seen.add(block)
                if block.end and block.end.guard:
                    yield block.end.guard
                else:
                    waiting.append(block)

    def _reads_behind(self, names: Iterable[str]) -> dict[int, Instruction]:
        """The loads and atomics from whose results those registers are computed."""
        waiting = [*names_in(tuple(names))]
        found, seen = {}, set(waiting)
        while waiting:
            for inst in self._writers[waiting.pop()]:
                sources = read_by(inst)
                if inst.opcode in ("ld", "ldu", "atom"):
                    found[id(inst)] = inst
                    sources = _variable(inst)
                waiting += set(sources) - seen
                seen.update(sources)
        return found


def _variable(access: Instruction) -> list[str]:
    """A name for the shared variable or the argument that `access` touches, if its address is
    fixed. A value is followed through such a variable, as one thread may broadcast a value there.
    """
    address = access.operands[access.opcode in ("ld", "ldu", "atom")]
    fixed = {"shared", "param"}.intersection(access.modifiers) and address.base[0] != "%"
    return [str(address)] if fixed else []
