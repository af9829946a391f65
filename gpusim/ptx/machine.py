"""Run some whole blocks together, as if they were all on the card at once."""

import math
import time
import zlib
from typing import TYPE_CHECKING

import numpy as np
from gpusim.core import source
from gpusim.core.faults import OutOfTime, Position, Undefined, thread_name
from gpusim.core.hardware import WARP_SIZE
from gpusim.core.memory import KernelFault, Region
from gpusim.ptx import shuffle_taint
from gpusim.ptx.barriers import Waiting
from gpusim.ptx.cfg import BasicBlock
from gpusim.ptx.instruction_table import POISON, UNSIGNED, Array, Group, Registers
from gpusim.ptx.program import Program
from gpusim.ptx.ptx_parser import Instruction
from gpusim.ptx.spaces import Spaces, Target, elements_of
from gpusim.ptx.thread_races import position_at
from gpusim.ptx.thread_state import SPECIALS

if TYPE_CHECKING:
    from gpusim.ptx.launching import ThreadRun

SECONDS = 10  # of the CPU's time, for the blocks of one machine
_FIRST_LOOK, _LOOKS = 64, 8  # for a state that repeats: after how many laps, and on how many


def pitch_of(block: tuple[int, ...]) -> int:
    """The threads of a block, with the lanes that its last warp lacks."""
    return -(-math.prod(block) // WARP_SIZE) * WARP_SIZE


class Machine:
    """The blocks from `first` on. A thread's id is `pitch` × its block here + its own number."""

    def __init__(
        self, program: Program, run: "ThreadRun", given: dict[str, Array], first: int, blocks: int
    ) -> None:
        self.program, self.blocks = program, blocks
        self.run: ThreadRun = run
        self.first: int = first
        self.pitch = pitch_of(run.block)
        self.size = blocks * self.pitch
        self.block_of: Array = np.arange(blocks).repeat(self.pitch)
        self.alive = np.tile(np.arange(self.pitch) < math.prod(run.block), blocks)
        self.registers = Registers(self.size, self._initial)
        self.registers.values |= given
        self.spaces = Spaces(run.memory, run.arrays, blocks, self.size)
        self.order = run.log.order_for(first, blocks, self.pitch) if run.log else None
        self.waiting = Waiting(self)
        self.doubted: list[Instruction] = []  # those that have read an undefined value
        for name, step in program.unset_registers.items() if self.order else ():
            self.registers.values[shuffle_taint.shadow(name)] = np.array([self.doubt(step)])
        self._ready: dict[int, list[Array]] = {}  # threads, by the basic block that they need next
        self._polling: list[tuple[BasicBlock, Array]] = []  # those that let the others go first
        self._random = np.random.default_rng([run.settings.atomic_order // 2, first])
        self._laps, self._look_at = 0, _FIRST_LOOK
        self._states: set[tuple] = set()
        self._deadline = time.thread_time() + SECONDS

    def finish(self) -> None:
        """Run until every thread has returned."""
        blocks = self.program.flow.blocks
        self.send(blocks[0], np.flatnonzero(self.alive))
        while self._ready or self._polling:
            if not self._ready:
                turns, self._polling = self._polling, []
                for block, ids in turns:
                    self.send(block, ids)
            number = min(self._ready)
            first, *rest = self._ready.pop(number)
            ids = np.sort(np.concatenate([first, *rest]), kind="stable") if rest else first
            self._run(blocks[number], ids)
        if self.waiting.at:
            self.waiting.give_up()

    def send(self, block: BasicBlock, ids: Array) -> None:
        if len(ids):
            self._ready.setdefault(block.number, []).append(ids)

    def _run(self, block: BasicBlock, ids: Array) -> None:
        code, group = self.program.code[block.number], Group(self, ids)
        if code.stores and self.waiting.at:
            self.waiting.note_store(block, ids)
        if self.order:
            for load in self.program.speculation.used_in.get(block, ()):
                self.order.use(load, ids)
        for instruction, step, finished in code.steps:
            if self.doubted:
                shuffle_taint.follow(group, instruction)
            step(group)
            for name in finished:
                group.pop(name, None)
        group.keep(
            [*code.kept, *map(shuffle_taint.shadow, code.kept)] if self.doubted else code.kept
        )
        if block in self.program.waits:
            self.waiting.arrive(block, ids)
        elif not block.successors:
            self.waiting.leave(ids)
        elif code.choice:
            if self.doubted and block.end:
                shuffle_taint.follow(group, block.end)
            self._branch(block.successors, ids, code.choice(group))
        elif block.closes_loop:
            self._lap(block, ids)
        else:
            self.send(block.successors[0], ids)

    def _branch(self, targets: list[BasicBlock], ids: Array, choice: Array) -> None:
        if choice.dtype != bool:
            for number in np.unique(choice):
                self.send(targets[number], ids if len(choice) == 1 else ids[choice == number])
        elif (taken := np.count_nonzero(choice)) in (0, len(choice)):
            self.send(targets[0 if taken else 1], ids)
        else:
            self.send(targets[0], ids[choice])
            self.send(targets[1], ids[~choice])

    def _lap(self, block: BasicBlock, ids: Array) -> None:
        """Send threads around their loop again, unless it has no end."""
        assert block.end
        self.reach(block.end)
        if self.waiting.at:
            self.waiting.note_lap(block, ids)
        if block.polls:
            self._polling.append((block.successors[0], ids))
        else:
            self.send(block.successors[0], ids)
        self._laps += 1
        if self._laps >= self._look_at and self._repeats():
            fault = KernelFault
            event = "is in a loop that never ends: each time around, nothing changes"
            if block.polls:
                event = "waits in a loop for a write that never comes"
                if self.first + self.blocks < math.prod(self.run.grid):
                    event += ". A block cannot wait for a later one, which may not have started"
        elif self._laps % 16 == 0 and time.thread_time() > self._deadline:
            fault = OutOfTime
            event = f"was still in this loop after {SECONDS} s. Does it ever end? If it does, "
            event += "give it less work: a CPU is running it"
        else:
            return
        who = thread_name(*self.position(ids[0]))
        raise fault(f"In {self.program.name}, {who} {event}.", block.end.where)

    def _repeats(self) -> bool:
        """Whether the machine has been in just this state before. It looks ever more rarely."""
        if self._laps >= self._look_at + _LOOKS:
            self._look_at *= 4
            self._states.clear()
        state: tuple = (
            *((number, *map(_digest, parts)) for number, parts in sorted(self._ready.items())),
            *((at.number, _digest(ids)) for at, ids in [*self._polling, *self.waiting.at.items()]),
            *map(_digest, [self.alive, *self.registers.values.values()]),
        )
        if state in self._states:  # only now is it worth the time to read all memory
            targets: list[Target] = [*self.spaces.copies.values(), *self.run.memory.regions]
            state += tuple(_digest(elements_of(t, 1)) for t in targets if t.nbytes) or (0,)
            if state in self._states:
                return True
        self._states.add(state)
        return False

    def _initial(self, name: str) -> Array:
        if name.startswith("?"):
            return shuffle_taint.NO_DOUBT
        if name in SPECIALS:
            size, value = SPECIALS[name]
            return np.array(value(self), ndmin=1).astype(UNSIGNED[size])
        return POISON[self.program.sizes[name]]

    def reach(self, step: Instruction) -> None:
        source.running.line = step.where.file, step.where.number

    def announce(self, kind: str, region: Region, offsets: Array, width: int) -> None:
        for observer in self.run.observers:
            observer.access(self.run, kind, region, offsets, np.ones(len(offsets), bool), width)

    def shuffled(self, count: int) -> Array:
        """An order in which to serve that many atomic updates."""
        return self._random.permutation(count)[:: -1 if self.run.settings.atomic_order % 2 else 1]

    def doubt(self, step: Instruction) -> np.uint32:
        """The number that stands for an undefined value that `step` reads."""
        if step not in self.doubted:
            self.doubted.append(step)
        return np.uint32(self.doubted.index(step) + 1)

    def position(self, thread: int) -> tuple[Position, Position]:
        """The thread's block in the grid, and its own place in that block."""
        block, number = divmod(int(thread), self.pitch)
        return position_at(self.first + block, self.run.grid), position_at(number, self.run.block)

    def undefined(self, kind: str, thread: int, step: Instruction, message: str) -> Undefined:
        return Undefined(kind, self.program.name, *self.position(thread), step.where, message)


def _digest(values: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(values).data)
