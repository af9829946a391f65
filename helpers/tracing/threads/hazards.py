"""Find races, and reads of shared memory that nothing has written.

Two accesses race when they touch one byte, one of them writes, they are not both atomic for each
other, and nothing puts them in order. The threads of a warp are not taken to be in step. Two
stores of the same value do not race, since either order gives the same result.

`synchronisation` says which loads count as atomic. A volatile store does for those loads. For
other writes it does only if the word is a flag, which some thread awaits.
"""

import dataclasses
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from gpusim.core.faults import Undefined
from gpusim.core.hardware import WARP_SIZE
from gpusim.core.launch_record import Layout
from gpusim.core.source import Line
from gpusim.ptx.happens_before import Stamps
from gpusim.ptx.launching import ThreadRun
from gpusim.ptx.machine import pitch_of
from gpusim.ptx.thread_races import Entry, Log, position_at

Array = np.ndarray
_MOST_RACES = 16  # in one memory


class Touches:
    """Some entries of a log, cut into equal pieces, and sorted by address and then by time."""

    def __init__(
        self, run: ThreadRun, log: Log, numbers: list[int], layouts: dict[str, Layout]
    ) -> None:
        self.run, self.log, self.layouts, self.pitch = run, log, layouts, pitch_of(run.block)
        entries = [log.entries[number].counted() for number in numbers]
        self.shared = entries[0].site.space == "shared"
        self.grain = min(8, *(entry.site.width for entry in entries))
        counts = [len(entry.threads) * entry.site.width // self.grain for entry in entries]
        pieces = map(self._pieces, entries)
        address, *columns = map(np.concatenate, zip(*pieces, strict=True))
        # Each block has shared memory of its own.
        place = address + (columns[0] // self.pitch << 32) if self.shared else address
        order = np.argsort(place, kind="stable")
        self.place, self.address = place[order], address[order]
        self.thread, self.value, *stamps = (column[order] for column in columns)
        self.stamps = Stamps(*stamps)
        self._own = np.arange(len(entries)).repeat(counts)[order]
        self.entry = np.array(numbers)[self._own]
        self._entries = entries

    def _pieces(self, entry: Entry) -> list[Array]:
        count = entry.site.width // self.grain
        starts = entry.offsets + self.layouts[entry.site.array].address
        address = (starts[:, None] + self.grain * np.arange(count)).ravel()
        value = np.zeros(len(address), np.uint64)
        if entry.values:
            value[:] = np.stack(entry.values, axis=1).view(f"u{self.grain}").ravel()
        thread, *stamps = (column.repeat(count) for column in (entry.threads, *entry.stamps))
        return [address, thread, value, *stamps]

    def _of_entries(self, fact: Any) -> Array:
        return np.array([fact(entry) for entry in self._entries])[self._own]

    def _index(self, rows: Array, array: str) -> Array:
        return (self.address[rows] - self.layouts[array].address) // self.layouts[array].itemsize

    def unwritten(self) -> list[tuple[int, Undefined]]:
        """One for each line that reads an element before any thread of the block has written it,
        with the number of its entry in the log.

        A read that races with a later write is left out: what is missing there is a barrier.
        """
        first = np.diff(self.place, prepend=-1) != 0
        first[self._racing.ravel()] = False
        rows = np.flatnonzero(first & self._of_entries(lambda entry: entry.site.reads))
        rows = rows[np.argsort(self.entry[rows], kind="stable")]
        found: dict[Line, tuple[int, Undefined]] = {}
        for row in rows[np.diff(self.entry[rows], prepend=-1) != 0]:
            site = self.log.entries[self.entry[row]].site
            block, thread = divmod(int(self.thread[row]), self.pitch)
            verb = "loads" if site.kind == "load" else "atomically updates"
            message = (
                f"{verb} {site.array}[{self._index(row, site.array)}] before any thread has "
                f"written it.\n    {site.where}\nShared memory does not start as zeros. It holds "
                f"whatever an earlier block left there.{self._about_returns(block)}"
            )
            who = position_at(block, self.run.grid), position_at(thread, self.run.block)
            fault = Undefined("unwritten", self.run.kernel.__name__, *who, site.where, message)
            found.setdefault(site.where, (int(self.entry[row]), fault))
        return list(found.values())

    def races(self) -> list[dict[str, Any]]:
        """One for each pair of lines, with an example whose threads are the furthest apart."""
        return self._described(*self._racing)

    @cached_property
    def _racing(self) -> Array:
        """Pairs of touches, in two rows. The first of each pair writes."""
        writes = self._of_entries(lambda entry: entry.site.kind != "load")
        rows = self._contested(writes)
        if not len(rows):
            return np.empty((2, 0), np.intp)
        stores = self._of_entries(lambda entry: entry.site.kind == "store")
        plain = self._of_entries(lambda entry: not entry.site.scope)
        narrow = self._of_entries(lambda entry: entry.site.scope == "block")
        awaited = self._of_entries(lambda entry: entry.site.awaited)
        no_flag = stores & self._of_entries(lambda entry: entry.site.volatile)
        no_flag[no_flag] = ~np.isin(self.place[no_flag], self.place[awaited])
        atomic, any_two = writes & ~plain, (1, WARP_SIZE, self.pitch)
        found = [np.empty((2, 0), np.intp)]
        for targets, seekers, units in (
            (writes & plain, np.ones_like(writes), any_two),
            (atomic, plain & ~writes, any_two),
            (no_flag, atomic, any_two),
            (atomic & narrow, ~plain, (self.pitch,)),
            (atomic, narrow, (self.pitch,)),
        ):
            pairs = self._neighbours(rows[targets[rows]], rows[seekers[rows]], units)
            for writer, other in pairs:
                one, two = np.minimum(writer, other), np.maximum(writer, other)
                safe = self._in_order(one, two)
                safe |= stores[one] & stores[two] & (self.value[one] == self.value[two])
                if len(seen := np.flatnonzero(~safe & atomic[one])):
                    safe[seen] = self._observed(one[seen], two[seen], rows[awaited[rows]])
                pair = np.where(stores[other], [one, two], [writer, other])
                found.append(pair[:, ~safe])
        return np.concatenate(found, axis=1)

    @cached_property
    def _time(self) -> Array:
        return self._of_entries(lambda entry: entry.time)

    def _in_order(self, one: Array, two: Array) -> Array:
        """Whether each touch is sure to come before the later one that it is paired with."""
        known = Stamps(*(column[two] for column in self.stamps))
        facts = self.thread[one], self._time[one], self.thread[two], known
        return self.log.knowledge.holds(self.pitch, *facts)

    def _observed(self, one: Array, two: Array, readers: Array) -> Array:
        """Whether each atomic write `one` was seen by a reader that is sure to come before `two`.

        That needs no fence, as all agree on the order of the writes to one word. So the thread
        that draws the last ticket may reset the counter.
        """
        seen, everyone = np.zeros(len(one), bool), int(self.thread.max()) + 1
        for unit in (1, self.pitch, everyone) if len(readers) else ():
            # The latest reader before `two`: in its thread, then in its block, then anywhere.
            keys = np.sort(self.thread[readers] // unit << 32 | readers)
            before = np.searchsorted(keys, self.thread[two] // unit << 32 | two) - 1
            reader = keys[before] & 2**32 - 1
            seen |= (one <= reader) & (reader < two) & self._in_order(reader, two)
        return seen

    def _contested(self, writes: Array) -> Array:
        """The touches of places that are written, and that several threads touch."""
        if not len(writes):
            return np.empty(0, np.intp)
        new = np.diff(self.place, prepend=-1) != 0
        if self.shared:  # here a barrier settles everything
            new |= np.diff(self.stamps.block, prepend=-1) != 0
        starts = np.flatnonzero(new)
        several = np.minimum.reduceat(self.thread, starts) < np.maximum.reduceat(
            self.thread, starts
        )
        contested = several & np.logical_or.reduceat(writes, starts)
        return np.flatnonzero(contested[np.cumsum(new) - 1])

    def _neighbours(
        self, targets: Array, seekers: Array, units: tuple[int, ...]
    ) -> Iterator[tuple[Array, Array]]:
        """For each seeker, the nearest targets at its place: before it and after it, and from
        another group of threads, for each size in `units`. If those are in order with it, so are
        the further ones.
        """
        if not len(targets) or not len(seekers):
            return
        for unit in dict.fromkeys(units):
            theirs, mine = self.thread[targets] // unit, self.thread[seekers] // unit
            new = np.diff(theirs, prepend=-1) != 0
            run_of, edges = np.cumsum(new) - 1, np.append(np.flatnonzero(new), len(targets))
            before = np.searchsorted(targets, seekers) - 1
            after = np.searchsorted(targets, seekers, side="right")
            for nearest, beyond in ((before, edges[run_of] - 1), (after, edges[run_of + 1])):
                at = nearest.clip(0, len(targets) - 1)
                nearest = np.where((at == nearest) & (theirs[at] == mine), beyond[at], nearest)
                at = nearest.clip(0, len(targets) - 1)
                valid = (at == nearest) & (self.place[targets[at]] == self.place[seekers])
                yield targets[at[valid]], seekers[valid]

    def _described(self, writer: Array, other: Array) -> list[dict[str, Any]]:
        if not len(writer):
            return []
        numbers: dict[tuple, int] = {}
        line = self._of_entries(lambda entry: numbers.setdefault(entry.site[:3], len(numbers)))
        low, high = np.minimum(line[writer], line[other]), np.maximum(line[writer], line[other])
        pair, races = low * len(numbers) + high, []
        one, two = self.thread[writer], self.thread[other]
        apart = np.sum([one // unit != two // unit for unit in (WARP_SIZE, self.pitch)], axis=0)
        for which in np.unique(pair)[:_MOST_RACES]:
            mine = np.flatnonzero(pair == which)
            chosen = mine[np.lexsort((self.place[writer[mine]], -apart[mine]))[0]]
            rows = [writer[chosen], other[chosen]]
            array = self.log.entries[self.entry[rows[0]]].site.array
            races.append(
                {
                    "entries": self.entry[rows].tolist(),
                    "threads": self.thread[rows].tolist(),
                    "skipped": self._skipped_barrier(rows),
                    "index": int(self._index(rows[0], array)),
                    "indices": np.unique(self._index(writer[mine], array)),
                }
            )
        return races

    def _skipped_barrier(self, rows: list[Any]) -> tuple[int, tuple] | None:
        """Which of two racing threads missed a barrier that the text has between their accesses,
        and that barrier's line.
        """
        if self.log.stray or self.log.fault:
            return None  # the launch was stopped, perhaps on the way there
        lines = [self.log.entries[entry].site.where for entry in self.entry[rows]]
        passes = self.log.passes()
        for above, other in (lines, lines[::-1]):
            end = other.number if other.file == above.file else math.inf
            in_file = (line for line in passes if line.file == above.file)
            if between := [line for line in in_file if above.number < line.number < end]:
                barrier = min(between, key=lambda line: line.number)
                theirs = passes[barrier][self.thread[rows]]
                if theirs.min() < max(theirs.max(), 1):
                    return int(theirs.argmin()), dataclasses.astuple(barrier)
        return None

    def _about_returns(self, block: int) -> str:
        """A sentence if some threads of the block ended while others went on to a barrier."""
        threads = block * self.pitch + np.arange(math.prod(self.run.block))
        passes = sum((n[threads] for n in self.log.passes().values()), np.zeros_like(threads))
        if not (gone := np.count_nonzero(passes < passes.max())):
            return ""
        return (
            f"\n{gone:,} of that block's threads returned before a barrier that the others passed. "
            "Was one of them meant to write it?"
        )
