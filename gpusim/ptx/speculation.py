"""Find the loads that the compiler may have moved out of a condition.

`if (i < warp) sum += totals[i]` can become a load by every thread, and then a choice. The address
is fixed, so that is safe on a card. But it is no race, and no read of unwritten memory, in a thread
that throws the value away. So such a load counts only for the threads that go on to use it.
"""

from collections import defaultdict
from collections.abc import Collection

from gpusim.ptx.cfg import WAITS, BasicBlock, read_by, written_by
from gpusim.ptx.ptx_parser import Instruction

_SINKS = ("ld", "st", "atom", "red", "bra", "brx", *WAITS)


class Speculation:
    """Instructions are known by `id`, and so is a load in the lists."""

    def __init__(self, blocks: list[BasicBlock], fixed: Collection[str]) -> None:
        self.loads: set[int] = set()
        self.used_in: dict[BasicBlock, list[int]] = defaultdict(list)  # by whoever gets there
        # For a choice: the loads that it may use, each with the predicate that says so.
        self.used_by: dict[int, list[tuple[int, str]]] = defaultdict(list)
        inputs = {block: block.inputs() for block in blocks}
        self._lasting = set().union(*inputs.values())
        for block in blocks:
            for i, load in enumerate(block.body):
                if load.opcode != "ld" or load.operands[1].base not in fixed:
                    continue
                carriers, choices = self._follow(block.steps[i + 1 :], set(written_by(load)))
                if carriers is None or carriers & inputs[block]:
                    continue
                for other in (other for other in blocks if carriers & inputs[other]):
                    left, more = self._follow(other.steps, set(carriers))
                    choices += more
                    if left is None or left - carriers:
                        self.used_in[other].append(id(load))
                self.loads.add(id(load))
                for choice, predicate in choices:
                    self.used_by[id(choice)].append((id(load), predicate))

    def _follow(
        self, steps: list[Instruction], carriers: set[str]
    ) -> tuple[set[str] | None, list[tuple[Instruction, str]]]:
        """The registers that carry the value beyond `steps`, or None if it is surely used there,
        and the choices that it goes into.
        """
        choices: list[tuple[Instruction, str]] = []
        for step in steps:
            conditions = conditions_of(step)
            needed = carriers.intersection(read_by(step)) - conditions.keys()
            if needed and step.opcode in _SINKS:
                return None, choices
            choices += [(step, conditions[name]) for name in carriers & conditions.keys()]
            carriers.difference_update(written_by(step))
            carriers.update(written_by(step) if needed else ())
        return carriers & self._lasting, choices


def conditions_of(step: Instruction) -> dict[str, str]:
    """For each operand that may not matter, the predicate that is true if it does."""
    if step.opcode == "selp" and step.operands[1] != step.operands[2]:
        _, first, second, choice = step.operands
        return {first: choice, second: "!" + choice}
    if step.opcode in ("and", "or") and step.modifiers == ("pred",):
        _, first, second = step.operands
        if first[0] == second[0] == "%":
            unless = "!" * (step.opcode == "or")
            return {first: unless + second, second: unless + first}
    return {}
