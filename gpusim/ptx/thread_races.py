"""The record of a launch's accesses to global and shared memory, which a trace asks for."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from gpusim.core.faults import Position, Undefined
from gpusim.core.source import Line
from gpusim.ptx.happens_before import Knowledge, Order, Stamps

Array = np.ndarray


def position_at(number: int, shape: tuple[int, ...]) -> Position:
    """Blocks and threads are numbered with axis 0 changing fastest."""
    return tuple(int(part) for part in np.unravel_index(number, shape, order="F"))


class Site(NamedTuple):
    """What an instruction does to one array."""

    where: Line
    kind: str  # "load", "store" or "atomic"
    array: str
    space: str  # "global" or "shared"
    width: int  # bytes for each thread
    part: int  # bytes for each element of a vector
    scope: str  # for whom it is atomic: the "block", the "card", or "" for a plain access
    volatile: bool
    awaited: bool  # its thread acts on the value as on a flag: see `synchronisation`
    in_turn: bool  # threads that want one word of shared memory get it one after another
    reads: bool  # it depends on what the memory held


class Entry(NamedTuple):
    """One instruction, as many threads ran it together."""

    site: Site
    time: int
    threads: Array  # ascending; in the whole grid, with each block filled up to whole warps
    offsets: Array  # in bytes
    values: list[Array]  # the parts of what a store stored
    stamps: Stamps
    counts: Array | None = None  # for which of the threads, if not for all: see `speculation`
    turns: Array | None = None  # of an awaited atomic: positions in `threads`, as they were served

    def counted(self) -> "Entry":
        """With only the threads for which it counts, in the order in which they were served."""
        if (keep := self.turns if self.counts is None else self.counts) is None:
            return self
        stamps = Stamps(*(column[keep] for column in self.stamps))
        return Entry(self.site, self.time, self.threads[keep], self.offsets[keep], [], stamps)


class Log:
    def __init__(self, room: int) -> None:
        self.room = room  # for how many more accesses, counted by thread
        self.entries: list[Entry] = []
        self.knowledge = Knowledge()
        self.barriers = 0  # the most that one block has passed
        self.passed: list[dict[Line, Array]] = []  # by machine: how often threads passed a barrier
        self.stray: Entry | None = None  # one block's part of the access that was out of bounds
        self.fault: Undefined | None = None
        # By the line that reads a thread's own unwritten variable or array: how many entries came
        # before the value was first used, and the fault.
        self.unwritten: dict[Line, tuple[int, Undefined]] = {}

    def order_for(self, first: int, blocks: int, pitch: int) -> "Recorder":
        return Recorder(self, first, blocks, pitch)

    def passes(self) -> dict[Line, Array]:
        """For each line with a barrier, how often each thread of the grid has passed it."""
        return {at: np.concatenate([part[at] for part in self.passed]) for at in self.passed[0]}


class Recorder(Order):
    """Writes the accesses of one machine to the log."""

    def __init__(self, log: Log, first: int, blocks: int, pitch: int) -> None:
        super().__init__(log.knowledge, first, blocks, pitch)
        self.log = log
        self._barriers = np.zeros(blocks, int)
        # For each speculative load and thread: the entry whose value it holds and has not used.
        self._unused: dict[int, Array] = defaultdict(lambda: np.full(blocks * pitch, -1))

    def barrier(self, blocks: Array) -> None:
        super().barrier(blocks)
        self._barriers[blocks] += 1
        self.log.barriers = max(self.log.barriers, int(self._barriers.max()))

    def access(self, site: Site, ids: Array, offsets: Array, values: list[Array]) -> None:
        self.log.room -= len(ids)
        if self.log.room < 0:
            raise ValueError(
                f"this run makes more loads and stores than a trace holds. Use a smaller input, "
                f"or look for a loop that never ends.\n    {site.where}"
            )
        self.log.entries.append(self._entry(site, ids, offsets, values))
        self._latest = site, ids, offsets
        if site.scope and site.kind != "atomic":
            self.served(np.arange(len(ids)), np.full(len(ids), site.kind == "store"))

    def until_used(self, load: int) -> None:
        """Let the latest access count only for the threads that are later given to `use`."""
        entries, (_, ids, _) = self.log.entries, self._latest
        entries[-1] = entries[-1]._replace(counts=np.zeros(len(ids), bool))
        self._unused[load][ids] = len(entries) - 1

    def use(self, load: int, ids: Array) -> None:
        numbers = self._unused[load][ids]
        for number in np.unique(numbers[numbers >= 0]):
            entry, users = self.log.entries[number], ids[numbers == number]
            assert entry.counts is not None
            entry.counts[np.searchsorted(entry.threads, users + self.first * self.pitch)] = True
        self._unused[load][ids] = -1

    def served(self, order: Array, changed: Array) -> None:
        """Call this with the order in which the threads of the latest access had their turns,
        and whether each turn changed the memory.
        """
        site, ids, offsets = self._latest
        if site.kind == "atomic" and site.awaited:
            self.log.entries[-1] = self.log.entries[-1]._replace(turns=order)
        words = (site.array, site.space == "shared", offsets[order])
        self.hand_over(ids[order], *words, site.kind != "store", changed)

    def stopped(self, site: Site, ids: Array, offsets: Array) -> None:
        self.log.stray = self._entry(site, ids, offsets, [])

    def _entry(self, site: Site, ids: Array, offsets: Array, values: list[Array]) -> Entry:
        threads = ids + self.first * self.pitch
        return Entry(site, self.tick(), threads, offsets, values, self.stamps(ids))
