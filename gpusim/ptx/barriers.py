"""Threads that wait for others: at a barrier for their block, or for some lanes of their warp.

A thread that has returned holds up no one.
"""

from collections import defaultdict
from typing import TYPE_CHECKING, NoReturn

import numpy as np
from gpusim.core.faults import position_name
from gpusim.core.hardware import WARP_SIZE
from gpusim.core.source import Line
from gpusim.ptx import shuffle_taint
from gpusim.ptx.cfg import BasicBlock, read_by, written_by
from gpusim.ptx.instruction_table import Array, Group, NotModelled, Operands, only
from gpusim.ptx.ptx_parser import Instruction
from gpusim.ptx.warp_collectives import COLLECTIVES, LANE_BITS, Meeting, Warps, bits_of

if TYPE_CHECKING:
    from gpusim.ptx.machine import Machine


class Wait:
    """An instruction that waits, made ready to run."""

    def __init__(self, step: Instruction, operands: Operands) -> None:
        self.step, modifiers = step, step.modifiers
        self.for_block = step.opcode in ("bar", "barrier") and "warp" not in modifiers
        results = written_by(step)
        sources, self.mask = step.operands[bool(results) :], None
        if self.for_block:
            only(step, "cta", "sync", "aligned", "red", "popc", "and", "or")
            if len(sources) != 1 + len(results):
                raise NotModelled("A barrier for only some warps")
            sources, types = sources[1:], ["pred"]
        else:
            if "sync" not in modifiers or "f32" in modifiers:
                raise NotModelled
            sources, self.mask = sources[:-1], operands.reader(sources[-1], "b32")
            types = ["pred"] if step.opcode == "vote" else [modifiers[-1]] * 3
        self.readers = [operands.reader(*pair) for pair in zip(sources, types, strict=False)]
        self.writers = [
            operands.writer(name, "pred" if operands.sizes.get(name) == 0 else "b32")
            for name in results
        ]
        self.results = [name for name in results if name != "_"]
        self.name = "__syncthreads()" if self.for_block else _NAMES[step.opcode]
        self.rule = _BLOCK_RULE if self.for_block else _WARP_RULE


_BLOCK_RULE = "Every thread of a block must reach the same __syncthreads()."
_WARP_RULE = "Every lane that the mask names must take part, with the same mask."
_EXCUSED = "A `return` from the kernel excuses it, but one from a device function does not."
_NAMES = {
    "shfl": "a shuffle",
    "vote": "a vote",
    "match": "a match",
    "redux": "a reduction",
    "bar": "__syncwarp()",
}


class Waiting:
    def __init__(self, machine: "Machine") -> None:
        self.machine, self.waits = machine, machine.program.waits
        self.at: dict[BasicBlock, Array] = {}  # the threads at the end of each basic block
        # For a thread that has gone on to later work while others wait for it: where they wait.
        self._skipped = np.full(machine.size, -1)
        self._any_skipped = False
        barriers = (wait.step.where for wait in self.waits.values() if wait.for_block)
        self._passed: dict[Line, Array] = {line: np.zeros(machine.size, int) for line in barriers}
        if machine.order:
            machine.order.log.passed.append(self._passed)

    def arrive(self, block: BasicBlock, ids: Array) -> None:
        self.at[block] = np.sort(np.concatenate([self.at[block], ids])) if block in self.at else ids
        if self._any_skipped:
            self._skipped[ids] = -1
        self._release(block)

    def note_store(self, block: BasicBlock, ids: Array) -> None:
        """Call this before threads run a basic block that writes to memory."""
        for place in self.at:
            awaited = ids[self._awaited(place)[ids]]
            if len(awaited) and self.machine.program.flow.always_follows(place, block):
                self._skipped[awaited], self._any_skipped = place.number, True

    def note_lap(self, last: BasicBlock, ids: Array) -> None:
        """Call this for threads that go around the loop that `last` closes."""
        for place in self.at:
            if last.successors[0].number <= place.number < last.number:
                self._skipped[ids[self._awaited(place)[ids]]] = place.number
                self._any_skipped = True

    def leave(self, ids: Array) -> None:
        """Call this for threads that have reached the kernel's end."""
        # The compiler may send a thread straight here from a loop in which it has no more to do.
        for place in () if self.machine.program.has_return else self.at:
            wait = self.waits[place]
            before = ids[self._passed[wait.step.where][ids] > 0] if wait.for_block else ids[:0]
            if len(before) and len(culprits := before[self._awaited(place)[before]]):
                self._disagree(place, int(culprits[0]), "no longer comes to it")
        for place in self.at if self._any_skipped else ():
            culprits = ids[self._awaited(place)[ids] & (self._skipped[ids] == place.number)]
            if len(culprits):
                self._disagree(place, int(culprits[0]), "went past it and worked on")
        self.machine.alive[ids] = False
        for place in list(self.at):
            if place in self.at:
                self._release(place)

    def give_up(self) -> NoReturn:
        """Raise, when every live thread waits."""
        place = min(
            self.at, key=lambda b: (self.waits[b].for_block, self.waits[b].step.where.number)
        )
        absent = self._awaited(place)
        absent[self.at[place]] = False
        for other, ids in self.at.items():
            if absent[ids].any():
                wait = self.waits[other]
                doing = f"waits at {'another ' * (wait.name == self.waits[place].name)}{wait.name}"
                doing = doing.replace("another a ", "another ")
                self._disagree(place, int(ids[absent[ids]][0]), doing, wait)
        ids, masks = self.at[place], self._masks(place)
        odd = masks != masks[np.searchsorted(ids, ids - ids % WARP_SIZE)]
        self._disagree(place, int(ids[odd.argmax()]), "came with another mask")

    def _masks(self, place: BasicBlock) -> Array:
        group, mask = Group(self.machine, self.at[place]), self.waits[place].mask
        assert mask
        return group.spread(mask(group))

    def _awaited(self, place: BasicBlock) -> Array:
        """For each thread, whether some thread that waits at `place` needs it there."""
        machine, ids = self.machine, self.at[place]
        if self.waits[place].for_block:
            counts = np.bincount(machine.block_of[ids], minlength=machine.blocks)
            return (counts > 0).repeat(machine.pitch) & machine.alive
        named = np.zeros(machine.size // WARP_SIZE, np.uint32)
        np.bitwise_or.at(named, ids // WARP_SIZE, self._masks(place))
        return (named[:, None] & LANE_BITS != 0).ravel() & machine.alive

    def _disagree(
        self, place: BasicBlock, absent: int, doing: str, there: Wait | None = None
    ) -> NoReturn:
        machine, wait, ids = self.machine, self.waits[place], self.at[place]
        unit = machine.pitch if wait.for_block else WARP_SIZE
        waits = [wait, *filter(None, [there])]
        lines = "".join(f"\n    {line}" for line in dict.fromkeys(one.step.where for one in waits))
        rule = " ".join([*dict.fromkeys(one.rule for one in waits), _EXCUSED])
        other = position_name(machine.position(absent)[1])
        message = f"waits at {wait.name}, but thread {other} {doing}.{lines}\n{rule}"
        waiter = ids[np.searchsorted(ids, absent - absent % unit)]
        raise machine.undefined("barrier" if wait.for_block else "warp", waiter, wait.step, message)

    def _go_on(self, place: BasicBlock, ready: Array, results: list[Array], doubt: Array) -> None:
        """Give the `ready` ones of the threads at `place` their results, and let them run."""
        ids, wait = self.at.pop(place), self.waits[place]
        if not ready.all():
            ids, self.at[place] = ids[ready], ids[~ready]
        if len(ids):
            group = Group(self.machine, ids)
            for write, value in zip(wait.writers, results, strict=False):
                write(group, value)
            group.keep(wait.results)
            for name in wait.results[:1] if self.machine.doubted else ():
                self.machine.registers.write(shuffle_taint.shadow(name), ids, doubt)
            self.machine.send(place.successors[0], ids)

    def _release(self, place: BasicBlock) -> None:
        if self.waits[place].for_block:
            self._release_blocks(place)
        else:  # lanes may meet at different instructions, if those are of one kind
            kind = str(self.waits[place].step)
            self._release_lanes([p for p in self.at if str(self.waits[p].step) == kind])

    def _release_blocks(self, place: BasicBlock) -> None:
        machine, wait, ids = self.machine, self.waits[place], self.at[place]
        block = machine.block_of[ids]
        live = np.count_nonzero(machine.alive.reshape(machine.blocks, -1), axis=1)
        complete = (np.bincount(block, minlength=machine.blocks) == live) & (live > 0)
        ready, results = complete[block], []
        for read in wait.readers:
            group = Group(machine, ids)
            yes = np.bincount(block[group.spread(read(group))], minlength=machine.blocks)
            outcome = {"popc": yes, "and": yes == live, "or": yes > 0}[wait.step.modifiers[-2]]
            results.append(outcome[block[ready]])
        self._passed[wait.step.where][ids[ready]] += 1
        if machine.order and complete.any():
            machine.order.barrier(np.flatnonzero(complete))
        self._go_on(place, ready, results, shuffle_taint.NO_DOUBT)

    def _release_lanes(self, places: list[BasicBlock]) -> None:
        machine, step = self.machine, self.waits[places[0]].step
        ids = np.concatenate([self.at[place] for place in places])
        masks, warps = np.concatenate([self._masks(place) for place in places]), Warps(ids)
        ends = np.cumsum([len(self.at[place]) for place in places])
        if (left_out := masks & LANE_BITS[warps.lane] == 0).any():
            first = int(left_out.argmax())
            wait = self.waits[places[np.searchsorted(ends, first, "right")]]
            message = (
                f"takes part in {wait.name} whose mask, {masks[first]:#010x}, leaves it out.\n"
                f"    {wait.step.where}\nIt is lane {warps.lane[first]}, so that bit must be set."
            )
            raise machine.undefined("warp", ids[first], wait.step, message)
        members = masks & bits_of(machine.alive)[warps.warp]
        ready = members & ~warps.peers(masks) == 0
        if not ready.any():
            return
        columns = defaultdict(list)  # the operands, and last the doubt about the first of them
        for place in places:
            group, wait = Group(machine, self.at[place]), self.waits[place]
            names = read_by(wait.step)[:1] if machine.doubted else []
            values = [*(read(group) for read in wait.readers), shuffle_taint.doubt_of(group, names)]
            for i, value in enumerate(values):
                columns[i].append(group.spread(value))
        *inputs, doubt = (np.concatenate(column) for column in columns.values())
        meeting = Meeting(warps, members)
        results = COLLECTIVES[step.opcode](step, meeting, *inputs)
        if meeting.source is not None:
            doubt = meeting.fetch(doubt) if machine.doubted else doubt
            if (stood_up := meeting.stood_up & ready).any():
                doubt = np.where(stood_up, machine.doubt(step), doubt)
        if step.opcode == "bar" and machine.order:
            machine.order.sync_warps(ids[ready], masks[ready])
        for place, start, stop in zip(places, [0, *ends], ends, strict=False):
            mine = ready[start:stop]
            shares = [result[start:stop][mine] for result in results]
            self._go_on(place, mine, shares, doubt[start:stop][mine])
