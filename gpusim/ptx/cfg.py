"""Cut a kernel into basic blocks, in an order in which threads that part will meet again.

The machine always runs the earliest basic block that threads are ready for. So a place where
paths join must come after all those paths, and the code after a loop after all of the loop.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from gpusim.ptx.ptx_parser import Instruction

WAITS = ("bar", "barrier", "shfl", "vote", "match", "redux")
_JUMPS = ("bra", "brx", "ret", "exit")
_NO_RESULT = ("st", "red", "nanosleep", "prefetch", "prefetchu", "call", "vprintf", "__assertfail")


@dataclass(eq=False)
class BasicBlock:
    """Instructions that run straight through, and then perhaps one that jumps or waits."""

    body: list[Instruction] = field(default_factory=list)
    end: Instruction | None = None
    successors: list["BasicBlock"] = field(default_factory=list)  # a branch's target comes first
    number: int = 0  # in the order of running
    closes_loop: bool = False  # an empty block through which every way back to a loop's top goes
    polls: bool = False  # that loop may be waiting for another thread's write

    @property
    def steps(self) -> list[Instruction]:
        return [*self.body, self.end] if self.end else self.body

    def inputs(self) -> set[str]:
        """The registers whose values come from outside, or are needed after a wait has begun."""
        at_end = set(read_by(self.end)) if self.end else set()
        needed = set(at_end)
        for step in reversed(self.body):
            needed.difference_update(written_by(step))
            needed.update(read_by(step))
        return needed | at_end if self.end and self.end.opcode in WAITS else needed


def written_by(step: Instruction) -> list[str]:
    silent = step.opcode in (*_NO_RESULT, *_JUMPS) or not step.operands
    if silent or (step.opcode in ("bar", "barrier") and "red" not in step.modifiers):
        return []
    return [*step.mentions[0]]


def read_by(step: Instruction) -> list[str]:
    return [name for names in step.mentions[bool(written_by(step)) :] for name in names]


def sees_other_threads(step: Instruction) -> bool:
    """Whether it reads memory in a way that the compiler may not cache."""
    ordered = {"volatile", "relaxed", "acquire", "cv"}.intersection(step.modifiers)
    return step.opcode == "atom" or (step.opcode == "ld" and bool(ordered))


class Flow:
    def __init__(self, body: list[Instruction]) -> None:
        blocks = _reverse_postorder(_cut(body))
        place = {block: i for i, block in enumerate(blocks)}
        loops = _loops(blocks, place)
        self.loops: list[set[BasicBlock]] = []  # the basic blocks of each
        keys: dict[BasicBlock, tuple[float, ...]] = {
            block: (*(place[top] for top, inside in loops.items() if block in inside), place[block])
            for block in blocks
        }
        for top, inside in loops.items():
            steps = [step for block in inside for step in block.steps]
            where = min(inside, key=lambda b: (top not in b.successors, -place[b]))
            back = Instruction("bra", (), (), (where.end or steps[-1]).where)
            last = BasicBlock([], back, [top], closes_loop=True, polls=_polls(steps))
            self.loops.append(inside | {last})
            for block in inside:
                block.successors = [last if s is top else s for s in block.successors]
            keys[last] = (*keys[top][:-1], math.inf)
        self.blocks = sorted(keys, key=keys.__getitem__)
        for number, block in enumerate(self.blocks):
            block.number = number
        self._inevitable: dict[tuple[BasicBlock, BasicBlock], bool] = {}

    def always_follows(self, first: BasicBlock, later: BasicBlock) -> bool:
        """Whether every way from `first` to the kernel's end goes through `later`."""
        if (first, later) not in self._inevitable:
            seen, waiting = {first, later}, [first]
            while waiting and (block := waiting.pop()).successors:
                waiting += [s for s in block.successors if s not in seen]
                seen.update(block.successors)
            self._inevitable[first, later] = bool(block.successors)
        return self._inevitable[first, later]


def _cut(body: list[Instruction]) -> BasicBlock:
    """The first basic block."""
    blocks, labelled = [BasicBlock()], {}
    tables = {step.operands[0]: step.operands[1] for step in body if step.opcode == "targets"}
    wanted = {step.operands[0] for step in body if step.opcode == "bra"}.union(*tables.values())
    for step in body:
        if step.opcode == "label" and step.operands[0] in wanted:
            if blocks[-1].body or len(blocks) == 1:
                blocks.append(BasicBlock())
            labelled[step.operands[0]] = blocks[-1]
        elif step.opcode in (*_JUMPS, *WAITS):
            blocks[-1].end = step
            blocks.append(BasicBlock())
        elif step.opcode not in ("label", "targets"):
            blocks[-1].body.append(step)
    for block, following in zip(blocks, blocks[1:], strict=False):
        if (end := block.end) is None or end.opcode in WAITS:
            block.successors = [following]
        elif end.opcode == "bra":
            block.successors = [labelled[end.operands[0]], *[following] * bool(end.guard)]
        elif end.opcode == "brx":
            block.successors = [labelled[label] for label in tables[end.operands[1]]]
    return blocks[0]


def _reverse_postorder(first: BasicBlock) -> list[BasicBlock]:
    order, seen, stack = [], {first}, [(first, iter(first.successors))]
    while stack:
        block, rest = stack[-1]
        if following := next((s for s in rest if s not in seen), None):
            seen.add(following)
            stack.append((following, iter(following.successors)))
        else:
            order.append(stack.pop()[0])
    return order[::-1]


def _loops(
    blocks: list[BasicBlock], place: dict[BasicBlock, int]
) -> dict[BasicBlock, set[BasicBlock]]:
    """The basic blocks of each loop, by its top. An outer loop comes before those in it."""
    predecessors = defaultdict(list)
    for block in blocks:
        for successor in block.successors:
            predecessors[successor].append(block)
    loops = {}
    for top in blocks:
        if waiting := [block for block in predecessors[top] if place[block] >= place[top]]:
            inside = loops[top] = {top}
            while waiting:
                if (block := waiting.pop()) not in inside and place[block] > place[top]:
                    inside.add(block)
                    waiting += predecessors[block]
    return loops


def _polls(steps: list[Instruction]) -> bool:
    """Whether a branch among a loop's `steps` depends on what other threads write meanwhile."""
    if any(step.opcode in ("membar", "fence", "nanosleep") for step in steps):
        return True
    fresh = {name for step in steps if sees_other_threads(step) for name in written_by(step)}
    size = 0
    while size != (size := len(fresh)):
        fresh.update(*(written_by(step) for step in steps if fresh.intersection(read_by(step))))
    return any(step.guard.removeprefix("!") in fresh for step in steps)
