"""Tell the accesses by which threads signal to each other from those that move plain data.

An atomic is such an access. Two kinds of load may meet another thread's write too:

- A volatile load of a flag: a loop waits for its value, or the value does nothing but choose a
  branch. Any other volatile load is plain, as in `*total = *total + 1`, or in a sum that counts on
  threads being in step.
- The guess with which a compare-and-swap loop starts. If it is stale, the loop goes around again.

Both are found from the flow of values between registers, whatever the order of the instructions.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from gpusim.ptx.cfg import BasicBlock, Flow, read_by, sees_other_threads, written_by
from gpusim.ptx.ptx_parser import Instruction, names_in

_ATOMIC = {"relaxed", "acquire", "release", "acq_rel"}


class Synchronisation:
    """Instructions are known by `id`."""

    def __init__(self, flow: Flow) -> None:
        steps = [step for block in flow.blocks for step in block.steps]
        self._writers: dict[str, list[Instruction]] = defaultdict(list)
        for step in steps:
            for name in _variable(step) if step.opcode == "st" else written_by(step):
                self._writers[name].append(step)
        self._predecessors: dict[BasicBlock, list[BasicBlock]] = defaultdict(list)
        for block in flow.blocks:
            for successor in block.successors:
                self._predecessors[successor].append(block)

        polls = {id(step): step for loop in flow.loops for step in self._polls(loop)}
        deciding = self._reads_behind(step.guard for step in steps)
        writes = [s for s in steps if s.opcode in ("st", "red", "atom") and not _variable(s)]
        shared = (step for step in writes if step.opcode == "st" and "shared" in step.modifiers)
        told = self._reads_behind(name for step in shared for name in names_in(step.operands[1]))
        # The loads that a loop waits for, and the atomics whose results choose a branch. One whose
        # result goes into a shared array may do so too: it cannot be followed there.
        self.awaited = {*polls, *(i for i, s in (deciding | told).items() if s.opcode == "atom")}
        data = self._reads_behind(name for step in writes for name in read_by(step))
        self._flags = polls.keys() | deciding.keys() - data.keys()
        swaps = (step for step in polls.values() if "cas" in step.modifiers)
        self._guesses = self._reads_behind(step.operands[2] for step in swaps)

    def scope_of(self, step: Instruction) -> str:
        """For whom an access is atomic: the "block", the "card", or "" for no one."""
        if step.opcode in ("atom", "red") or not _ATOMIC.isdisjoint(step.modifiers):
            return "card" if {"cta", "cluster"}.isdisjoint(step.modifiers) else "block"
        flag = "volatile" in step.modifiers and (step.opcode == "st" or id(step) in self._flags)
        return "card" if flag or id(step) in self._guesses else ""

    def _polls(self, loop: set[BasicBlock]) -> list[Instruction]:
        """If the loop waits for another thread's write: the reads that decide whether it starts or
        ends, and those that it repeats in the same basic block as one of them.
        """
        exits = [b.end.guard for b in loop if b.end and not loop.issuperset(b.successors)]
        deciding = self._reads_behind(exits)
        reads = ([*filter(sees_other_threads, block.body)] for block in loop)
        polls = [step for some in reads if deciding.keys() & map(id, some) for step in some]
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
            for step in self._writers[waiting.pop()]:
                sources = read_by(step)
                if step.opcode in ("ld", "ldu", "atom"):
                    found[id(step)] = step
                    sources = _variable(step)
                waiting += set(sources) - seen
                seen.update(sources)
        return found


def _variable(access: Instruction) -> list[str]:
    """A name for the shared variable or the argument that it touches, if the address is a fixed
    one. A value is followed through it, as that is how one thread tells its block.
    """
    address = access.operands[access.opcode in ("ld", "ldu", "atom")]
    fixed = {"shared", "param"}.intersection(access.modifiers) and address.base[0] != "%"
    return [str(address)] if fixed else []
