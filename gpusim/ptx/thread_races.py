"""The access log of a CUDA C++ launch, its races, and its reads of unwritten shared memory.

`happens_before` says what puts two accesses in order. The threads of a warp are not taken to run
in lockstep. Two stores of the same value do not race, since either order gives the same result.

`dataflow` says which loads count as atomic. A volatile store counts as atomic for those loads. For
other writes it does only if the word is a flag, which some thread waits on.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import astuple
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gpusim.core.access_log import AccessLog, Findings, Layout, Site, Step
from gpusim.core.faults import Undefined
from gpusim.core.grid import LaunchConfig, position_at, position_name, thread_name
from gpusim.core.hardware import WARP_SIZE
from gpusim.core.memory import Memory
from gpusim.core.races import Example, Touches, describe
from gpusim.core.source import Line
from gpusim.ptx.dataflow import Semantics
from gpusim.ptx.happens_before import ClockTable, HappensBefore, Timestamps
from gpusim.ptx.spaces import DeclaredArray

Array = np.ndarray
_MOST_RACES = 16  # in one array
_ADVICE = {
    "threads": "The threads of a warp are not promised to run in step. Put __syncthreads() "
    "between the two, or __syncwarp() if no input can involve a second warp.",
    "warps": "Warps run in no fixed order. Put __syncthreads() between the two.",
    "blocks": "Blocks run in no fixed order, and no barrier joins them. Give each its own "
    "elements, or use an atomic, or a second launch.",
    "atomic": "Other threads may change it at any moment. Use the value that the atomic returns, "
    "or read it when all updates are done: after a barrier, or in a second launch.",
    "line": "Threads run in no fixed order. If each was meant to have an element of its own, check "
    "the index. If not, use an atomic, or make two steps with a barrier between them.",
    "scope": "An atomic whose scope is one block, such as atomicAdd_block, is not atomic for other "
    "blocks. Use the one for the whole card, such as atomicAdd.",
}


class Entry(NamedTuple):
    """A step of the log, with what the race detector knows about it."""

    step: Step
    semantics: Semantics
    time: int
    values: list[Array]  # what a store stored, with one array for each element of a vector
    stamps: Timestamps
    used: Array | None = None  # of a speculative load: which threads went on to use the value
    served: Array | None = None  # of an awaited atomic: its threads' positions, in serving order

    def effective(self) -> "Entry":
        """With only the threads for which it counts, in the order in which they were served."""
        if (keep := self.served if self.used is None else self.used) is None:
            return self
        stamps = Timestamps(*(column[keep] for column in self.stamps))
        return Entry(self.step.where(keep), self.semantics, self.time, [], stamps)


class ThreadLog(AccessLog):
    def __init__(
        self, kernel: str, config: LaunchConfig, memory: Memory, arrays: Sequence[DeclaredArray]
    ) -> None:
        super().__init__(kernel, config.grid, config.block, memory)
        self.config, self.arrays = config, arrays  # the shared and local arrays
        self.entries: list[Entry] = []  # one for each step that happened
        self.table = ClockTable()
        self.barriers = 0  # the most that one block has passed
        self.passed: list[dict[Line, Array]] = []  # `passes`, for each batch of blocks
        self.fault: Undefined | None = None  # that stopped the launch
        # For each line that reads a thread's own unwritten variable or array: the length of the
        # log when the value was first used, and the fault.
        self.unwritten: dict[Line, tuple[int, Undefined]] = {}
        self.itemsizes: dict[str, int] = {}  # the smallest element read or written, by shared array

    def passes(self) -> dict[Line, Array]:
        """For each line with a barrier, how often each thread of the grid has passed it."""
        return {at: np.concatenate([part[at] for part in self.passed]) for at in self.passed[0]}

    @cached_property
    def shared(self) -> dict[str, Layout]:
        layouts = {}
        for array in (a for a in self.arrays if a.space == "shared"):
            itemsize = array.itemsize or self.itemsizes.get(array.name, 4)
            count = array.nbytes // itemsize
            layouts[array.name] = Layout(array.base, (count,), (1,), itemsize, count)
        return layouts

    def details(self) -> dict[str, Any]:
        shared = {name: astuple(layout) for name, layout in self.shared.items()}
        return {"shared": shared, "barriers": self.barriers}

    def findings(self) -> Findings:
        races, unwritten = [], list(self.unwritten.values())
        for numbers in self._by_storage():
            search = _Search(self, numbers)
            unwritten += search.unwritten() if search.shared else []
            races += search.races()
        unwritten.sort(key=lambda read: read[0])
        first_race = min(map(self._takes_effect, races), default=len(self.steps))
        return Findings(
            sorted(races, key=lambda race: max(race["steps"])),
            [*(fault for _, fault in unwritten), *filter(None, [self.fault])],
            unwritten_first=any(number < first_race for number, _ in unwritten),
        )

    def _takes_effect(self, race: dict[str, Any]) -> int:
        """The step from which a value can depend on the race: its read, or its second store."""
        reads = [number for number in race["steps"] if self.entries[number].semantics.reads]
        return min(reads, default=max(race["steps"]))

    def _by_storage(self) -> Iterator[list[int]]:
        """The entries that need a search, in groups that cannot touch each other's memory."""
        storage = {r.name: r.tensor.untyped_storage().data_ptr() for r in self.memory.regions}
        groups = defaultdict(list)
        for number, (site, *_) in enumerate(entry.step for entry in self.entries):
            memory = site.array if site.space == "shared" else storage[site.array]
            groups[site.space, memory].append(number)
        for (space, _), numbers in groups.items():
            entries = [self.entries[number] for number in numbers]
            writes = any(entry.step.site.kind != "load" for entry in entries)
            atomic = all(e.semantics.scope == "card" and not e.semantics.volatile for e in entries)
            if space == "shared" or (writes and not atomic):
                yield numbers


class Recorder(HappensBefore):
    """Writes the accesses of one batch of blocks to the log."""

    def __init__(self, log: ThreadLog, first: int, blocks: int) -> None:
        super().__init__(log.table, first, blocks, log.pitch)
        self.log = log
        self._barriers = np.zeros(blocks, int)
        # For each speculative load and thread: the entry whose value it holds and has not used.
        self._unused: dict[int, Array] = defaultdict(lambda: np.full(blocks * log.pitch, -1))

    def barrier(self, blocks: Array) -> None:
        super().barrier(blocks)
        self._barriers[blocks] += 1
        self.log.barriers = max(self.log.barriers, int(self._barriers.max()))

    def add_step(
        self, site: Site, itemsize: int, ids: Array, offsets: Array, happened: bool = True
    ) -> Step:
        if site.space == "shared":
            sizes = self.log.itemsizes
            sizes[site.array] = min(itemsize, sizes.get(site.array, itemsize))
        threads = ids + self.first * self.pitch
        if not self.log.add(
            step := Step(site, threads, offsets, np.ones_like(ids, bool), happened)
        ):
            raise ValueError(
                f"this run makes more loads and stores than a trace holds. Use a smaller input, "
                f"or look for a loop that never ends.\n    {site.where}"
            )
        return step

    def access(self, step: Step, semantics: Semantics, ids: Array, values: list[Array]) -> None:
        """Note what is known about the order of `step`, which has just been added."""
        self.log.entries.append(Entry(step, semantics, self.tick(), values, self.stamps(ids)))
        self._latest_ids = ids
        if semantics.scope and step.site.kind != "atomic":
            self.served(np.arange(len(ids)), np.full(len(ids), step.site.kind == "store"))

    def until_used(self, load: int) -> None:
        """Let the latest access count only for the threads that are later given to `use`."""
        entries, ids = self.log.entries, self._latest_ids
        entries[-1] = entries[-1]._replace(used=np.zeros(len(ids), bool))
        self._unused[load][ids] = len(entries) - 1

    def use(self, load: int, ids: Array) -> None:
        numbers = self._unused[load][ids]
        for number in np.unique(numbers[numbers >= 0]):
            entry, users = self.log.entries[number], ids[numbers == number]
            assert entry.used is not None
            entry.used[np.searchsorted(entry.step.threads, users + self.first * self.pitch)] = True
        self._unused[load][ids] = -1

    def served(self, order: Array, changed: Array) -> None:
        """Call this with the order in which the threads of the latest access had their turns,
        and whether each turn changed the memory.
        """
        entry = self.log.entries[-1]
        site, _, offsets, *_ = entry.step
        if site.kind == "atomic" and entry.semantics.awaited:
            self.log.entries[-1] = entry._replace(served=order)
        words = (site.array, site.space == "shared", offsets[order])
        self.acquire_and_release(self._latest_ids[order], *words, site.kind != "store", changed)


def _cause(writer: Entry, other: Entry, between: str) -> str:
    """The key of the advice for a race."""
    one, two = writer.step.site, other.step.site
    scopes = {writer.semantics.scope, other.semantics.scope}
    if between == "blocks" and "block" in scopes and "" not in scopes:
        return "scope"
    if (one.kind, two.kind) == ("atomic", "load"):
        return "atomic"
    return "line" if one.where == two.where and between != "blocks" else between


class _Search:
    """The touches of some entries of the log, sorted by address and then by time.

    A "row" is a position in that order, in each of the arrays here.
    """

    def __init__(self, log: ThreadLog, numbers: list[int]) -> None:
        self.log, self.pitch = log, log.pitch
        self._entries = entries = [log.entries[number].effective() for number in numbers]
        steps = [entry.step for entry in entries]
        self.shared = steps[0].site.space == "shared"
        self.layouts = log.shared if self.shared else log.tensors
        granule = min(8, *(step.site.width for step in steps))
        address, own, thread = Touches.of(steps, self.layouts, granule)
        # Each block has shared memory of its own.
        place = address + (thread // self.pitch << 32) if self.shared else address
        order = np.argsort(place, kind="stable")
        self.place, self.address, self.thread, self._own = (
            column[order] for column in (place, address, thread, own)
        )
        columns = zip(*(_granules(entry, granule) for entry in entries), strict=True)
        self.value, *stamps = (np.concatenate(column)[order] for column in columns)
        self.stamps = Timestamps(*stamps)
        self.entry = np.array(numbers)[self._own]

    def _of_entries(self, fact: Callable[[Entry], Any]) -> Array:
        return np.array([fact(entry) for entry in self._entries])[self._own]

    def _index(self, rows: Array, array: str) -> Array:
        return (self.address[rows] - self.layouts[array].address) // self.layouts[array].itemsize

    def unwritten(self) -> list[tuple[int, Undefined]]:
        """A fault for each line that reads an element before any thread of the block has written
        it. Each comes with the position of that read in the log.

        A read that races with a later write is left out: what is missing there is a barrier.
        """
        first = np.diff(self.place, prepend=-1) != 0
        first[self._racing.ravel()] = False
        rows = np.flatnonzero(first & self._of_entries(lambda entry: entry.semantics.reads))
        rows = rows[np.argsort(self.entry[rows], kind="stable")]
        found: dict[Line, tuple[int, Undefined]] = {}
        for row in rows[np.diff(self.entry[rows], prepend=-1) != 0]:
            site = self.log.steps[self.entry[row]].site
            block, thread = divmod(int(self.thread[row]), self.pitch)
            verb = "loads" if site.kind == "load" else "atomically updates"
            message = (
                f"{verb} {site.array}[{self._index(row, site.array)}] before any thread has "
                f"written it.\n    {site.where}\nShared memory does not start as zeros. It holds "
                f"whatever an earlier block left there.{self._about_returns(block)}"
            )
            who = position_at(block, self.log.grid), position_at(thread, self.log.block)
            fault = Undefined("unwritten", self.log.kernel, *who, site.where, message)
            found.setdefault(site.where, (int(self.entry[row]), fault))
        return list(found.values())

    def races(self) -> list[dict[str, Any]]:
        """One race for each pair of lines, with an example whose threads are the furthest apart."""
        return self._described(*self._racing)

    @cached_property
    def _racing(self) -> Array:
        """Pairs of touches, in two rows. The first of each pair writes."""
        writes = self._of_entries(lambda entry: entry.step.site.kind != "load")
        rows = self._contested(writes)
        if not len(rows):
            return np.empty((2, 0), np.intp)
        stores = self._of_entries(lambda entry: entry.step.site.kind == "store")
        plain = self._of_entries(lambda entry: not entry.semantics.scope)
        block_scope = self._of_entries(lambda entry: entry.semantics.scope == "block")
        awaited = self._of_entries(lambda entry: entry.semantics.awaited)
        volatile_data = stores & self._of_entries(lambda entry: entry.semantics.volatile)
        volatile_data[volatile_data] = ~np.isin(self.place[volatile_data], self.place[awaited])
        atomic, any_two = writes & ~plain, (1, WARP_SIZE, self.pitch)
        found = [np.empty((2, 0), np.intp)]
        for targets, seekers, units in (
            (writes & plain, np.ones_like(writes), any_two),
            (atomic, plain & ~writes, any_two),
            (volatile_data, atomic, any_two),
            (atomic & block_scope, ~plain, (self.pitch,)),
            (atomic, block_scope, (self.pitch,)),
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
        known = Timestamps(*(column[two] for column in self.stamps))
        facts = self.thread[one], self._time[one], self.thread[two], known
        return self.log.table.holds(self.pitch, *facts)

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
        if self.shared:  # here, accesses on two sides of a barrier cannot race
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
        """Pair each seeker with the nearest targets at its address, one earlier and one later.

        A target must be from another group of threads, for each group size in `units`. If the
        nearest targets are in order with the seeker, then so are all the further ones.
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
        line = self._of_entries(lambda entry: numbers.setdefault(entry.step.site[:3], len(numbers)))
        low, high = np.minimum(line[writer], line[other]), np.maximum(line[writer], line[other])
        pair, races = low * len(numbers) + high, []
        one, two = self.thread[writer], self.thread[other]
        apart = np.sum([one // unit != two // unit for unit in (WARP_SIZE, self.pitch)], axis=0)
        for which in np.unique(pair)[:_MOST_RACES]:
            mine = np.flatnonzero(pair == which)
            chosen = mine[np.lexsort((self.place[writer[mine]], -apart[mine]))[0]]
            between = ("threads", "warps", "blocks")[apart[chosen]]
            races.append(self._race([writer[chosen], other[chosen]], between, writer[mine]))
        return races

    def _race(self, rows: list[Any], between: str, all_writers: Array) -> dict[str, Any]:
        """The race whose example is the two touches in `rows`."""
        log, steps = self.log, tuple(self.entry[rows].tolist())
        entries = writer, other = [log.entries[number] for number in steps]
        blocks, numbers = (tuple(a.tolist()) for a in np.divmod(self.thread[rows], self.pitch))
        threads = [position_at(number, log.block) for number in numbers]
        one, two = map(thread_name, (position_at(block, log.grid) for block in blocks), threads)
        parties = one, two if between == "blocks" else f"thread {position_name(threads[1])}"
        advice, postscript = _ADVICE[_cause(writer, other, between)], ""
        if between != "blocks" and (skipped := self._skipped_barrier(rows)):
            advice = (
                f"Thread {position_name(threads[skipped[0]])} misses the barrier below. Look for a "
                "`return` or a condition that takes it past."
            )
            postscript = f"\n    {skipped[1]}"
        elif any(entry.semantics.volatile for entry in entries):
            postscript = " `volatile` makes no update atomic, and makes no thread wait."
        array = writer.step.site.array
        example = Example(steps, blocks, parties, int(self._index(rows[0], array)))
        kind = "read-write" if other.step.site.kind == "load" else "write-write"
        indices = np.unique(self._index(all_writers, array))
        return describe(log, kind, between, indices, example, advice, postscript)

    def _skipped_barrier(self, rows: list[Any]) -> tuple[int, Line] | None:
        """If the source has a barrier between two racing accesses, and one of the two threads
        missed it: which thread (0 or 1), and the barrier's line.
        """
        if self.log.fault or not self.log.steps[-1].happened:
            return None  # the launch was stopped, perhaps on the way to that barrier
        lines = [self.log.steps[number].site.where for number in self.entry[rows]]
        passes = self.log.passes()
        for above, other in (lines, lines[::-1]):
            end = other.number if other.file == above.file else math.inf
            in_file = (line for line in passes if line.file == above.file)
            if between := [line for line in in_file if above.number < line.number < end]:
                barrier = min(between, key=lambda line: line.number)
                theirs = passes[barrier][self.thread[rows]]
                if theirs.min() < max(theirs.max(), 1):
                    return int(theirs.argmin()), barrier
        return None

    def _about_returns(self, block: int) -> str:
        """A sentence if some threads of the block ended while others went on to a barrier."""
        threads = block * self.pitch + np.arange(math.prod(self.log.block))
        passes = sum((n[threads] for n in self.log.passes().values()), np.zeros_like(threads))
        if not (gone := np.count_nonzero(passes < passes.max())):
            return ""
        return (
            f"\n{gone:,} of that block's threads returned before a barrier that the others passed. "
            "Was one of them meant to write it?"
        )


def _granules(entry: Entry, granule: int) -> list[Array]:
    """The stored value and the timestamps, for each granule that each thread touched."""
    count = entry.step.site.width // granule
    value = np.zeros(len(entry.step.threads) * count, np.uint64)
    if entry.values:
        value[:] = np.stack(entry.values, axis=1).view(f"u{granule}").ravel()
    return [value, *(column.repeat(count) for column in entry.stamps)]
