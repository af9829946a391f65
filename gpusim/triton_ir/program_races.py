"""Find the accesses whose outcome depends on an order that a GPU does not promise.

Two accesses race when they touch one address, one of them writes, they are not both atomic for
each other, and nothing puts them in order. Between programs only a lock, a flag or a counter does
that, and between the lanes of one program a barrier. Two lanes of one store race when they hit one
address. The guess with which a compare-and-swap loop starts counts as an atomic load.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from gpusim.core.launch_record import Access, Launch
from gpusim.core.memory import program_name
from helpers.tracing.ordering import Ordering

_VERBS = {"load": "loads", "store": "stores to", "atomic": "atomically updates"}


@dataclass(frozen=True, eq=False, repr=False)
class Race:
    """All the elements of one tensor that race in one way in one launch, with an example."""

    # "write-write" or "read-write" between programs, "release" between programs whose lock or flag
    # lacks a barrier, "barrier" between two accesses of one program, "lanes" within one store
    kind: str
    kernel: str
    launch: int  # a position in `Trace.launches`
    tensor: str
    indices: np.ndarray  # ascending
    accesses: tuple[Access, Access]  # two that meet at `index`; the first one writes

    @property
    def index(self) -> int:
        return int(self.indices[0])

    @property
    def programs(self) -> tuple[tuple[int, ...], ...]:
        return tuple(access.program for access in self.accesses)

    @property
    def parties(self) -> tuple[str, str]:
        """Who made each of the two accesses, in words."""
        one, two = map(program_name, self.programs)
        return (f"one lane of {one}", "another lane") if one == two else (one, two)

    def __repr__(self) -> str:
        writer, other = self.accesses
        one, two = map(program_name, self.programs)
        place = f"{self.tensor}[{self.index}]"
        if self.kind == "lanes":
            event = f"several lanes of one store in {one} write to {place}"
            outcome = "Only one of their values survives, and nothing says which."
        elif self.kind == "barrier":
            again = "loads it" if other.kind == "load" else f"{_VERBS[other.kind]} it too"
            cure = "Give each element one writer."
            if other.kind == "load":
                cure = "Store in another tensor, or put tl.debug_barrier() between the two."
            event = f"one lane of {one} {_VERBS[writer.kind]} {place}, and another lane {again}"
            outcome = (
                "A program's lanes are spread over threads that do not wait for each other, so "
                f"nothing promises which comes first. {cure}"
            )
        elif other.kind != "load":
            event = f"{one} {_VERBS[writer.kind]} {place}, and {two} {_VERBS[other.kind]} it too"
            outcome = "Programs run in no fixed order, so either write can wipe out the other."
            if writer.kind == other.kind == "atomic":
                outcome = 'With `scope="cta"`, an update is atomic only within its own program.'
        else:
            event = f"{one} {_VERBS[writer.kind]} {place}, and {two} loads it"
            outcome = "Programs run in no fixed order, so the load may get either value."
        if self.kind == "release":
            outcome = (
                "The lock or flag does not put them in order: one thread releases it, and the "
                "others may not be done yet. Put tl.debug_barrier() before that atomic."
            )
        if other.tensor != writer.tensor:
            event += f" (through {other.tensor}, which shares that memory)"
        lines = "".join(f"\n    {line}" for line in dict.fromkeys((writer.where, other.where)))
        extent = f" In all, {len(self.indices):,} elements race." if len(self.indices) > 1 else ""
        return f"In {self.kernel}, {event}.{lines}\n{outcome}{extent}"


class _Touches(NamedTuple):
    """The active lanes of some accesses, sorted by address and then by time."""

    address: np.ndarray
    access: np.ndarray
    lane: np.ndarray

    def where(self, keep: np.ndarray) -> "_Touches":
        return _Touches(*(column[keep] for column in self))

    def bounds(self, addresses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the touches of each of `addresses` start and stop."""
        starts = np.searchsorted(self.address, addresses)
        return starts, np.searchsorted(self.address, addresses, side="right")


class _Meetings(NamedTuple):
    """Racing addresses, in ascending order, each with two accesses that race there."""

    address: np.ndarray
    writer: np.ndarray
    other: np.ndarray

    def where(self, keep: np.ndarray) -> "_Meetings":
        return _Meetings(*(column[keep] for column in self))


def find_races(launch: Launch, number: int) -> Iterator[Race]:
    accesses = launch.accesses
    if not (found := _touches(launch)):
        return
    tensor = np.array([access.tensor for access in accesses])
    for kind, meetings in _meetings(launch, found):
        for name in np.unique(tensor[meetings.writer]).tolist():
            at, writer, other = meetings.where(tensor[meetings.writer] == name)
            layout = launch.tensors[name]
            indices = np.unique((at - layout.address) // layout.itemsize)
            pair = accesses[writer[0]], accesses[other[0]]
            yield Race(kind, launch.kernel, number, name, indices, pair)


def _touches(launch: Launch) -> _Touches | None:
    """The lanes in memory that the launch writes, cut into equal pieces so that widths mix."""
    accesses = launch.accesses
    written = [launch.tensors[name] for name in {a.tensor for a in accesses if a.kind != "load"}]
    exposed = {name for name, at in launch.tensors.items() if any(map(at.overlaps, written))}
    chosen = {i: a for i, a in enumerate(accesses) if a.tensor in exposed and a.happened}
    if not chosen:
        return None
    grain, parts = min(access.width for access in chosen.values()), []
    for i, access in chosen.items():
        lanes = np.flatnonzero(access.active)
        addresses = access.offsets.ravel()[lanes] + launch.tensors[access.tensor].address
        for piece in range(0, access.width, grain):
            parts.append((addresses + piece, np.full(len(lanes), i), lanes))
    touches = _Touches(*map(np.concatenate, zip(*parts, strict=True)))
    return touches.where(np.argsort(touches.address, kind="stable"))


def _meetings(launch: Launch, touches: _Touches) -> Iterator[tuple[str, _Meetings]]:
    kinds = np.array([list(_VERBS).index(access.kind) for access in launch.accesses])
    loads, stores, atomics = (touches.where(kinds[touches.access] == i) for i in range(3))
    ordering, reported = Ordering(launch), np.empty(0, np.int64)
    narrow = np.array([access.instruction.narrow for access in launch.accesses])
    is_guess = np.array([access.instruction.is_guess for access in launch.accesses])
    plain_loads = loads.where(~is_guess[loads.access])
    # An address is reported once, under the first pair of writers and others that fits.
    for kind, writers, others in (
        ("write-write", stores, stores),
        ("write-write", _until_last_ticket(stores, atomics, ordering), atomics),
        ("write-write", atomics.where(narrow[atomics.access]), atomics),
        ("read-write", stores, loads),
        ("read-write", atomics, _until_last_ticket(plain_loads, atomics, ordering)),
    ):
        found = _between_programs(writers, others, ordering)
        found = found.where(~np.isin(found.address, reported))
        nearly = ordering.holds(found.writer, found.other, barriers=False)
        yield kind, found.where(~nearly)
        yield "release", found.where(nearly)
        reported = np.concatenate([reported, found.address])

    address, access, _ = stores
    twice = np.flatnonzero((np.diff(address) == 0) & (np.diff(access) == 0))
    yield "lanes", _Meetings(address[twice], access[twice], access[twice])

    found = _within_programs(launch.accesses, touches, kinds, ordering.program)
    yield "barrier", found.where(~np.isin(found.address, np.append(reported, address[twice])))


def _until_last_ticket(touches: _Touches, atomics: _Touches, ordering: Ordering) -> _Touches:
    """Without what a program does to a counter after it has drawn the last ticket from it.

    That comes after every atomic on the counter, whatever their `sem`.
    """
    if not (len(atomics.address) and ordering.is_ticket.any()):
        return touches
    last = atomics.bounds(touches.address)[1] - 1
    ticket, program = atomics.access[last], ordering.program
    after = (atomics.address[last] == touches.address) & (ticket < touches.access)
    after &= ordering.is_ticket[ticket] & (program[ticket] == program[touches.access])
    return touches.where(~after)


def _between_programs(writers: _Touches, others: _Touches, ordering: Ordering) -> _Meetings:
    written, met = (at[np.diff(at, prepend=-1) != 0] for at in (writers.address, others.address))
    at, program = np.intersect1d(written, met, assume_unique=True), ordering.program
    (start, stop), (other_start, other_stop) = writers.bounds(at), others.bounds(at)
    # Programs ran in turn, so if two differ anywhere, an earliest and a latest one do.
    shared = program[writers.access[start]] != program[others.access[other_stop - 1]]
    shared |= program[writers.access[stop - 1]] != program[others.access[other_start]]

    examples: dict[tuple[bytes, bytes], tuple[int, int] | None] = {}
    found = []
    for i in np.flatnonzero(shared).tolist():
        mine = writers.access[start[i] : stop[i]]
        theirs = others.access[other_start[i] : other_stop[i]]
        if (key := (mine.tobytes(), theirs.tobytes())) not in examples:
            examples[key] = _first_unordered(np.unique(mine), np.unique(theirs), ordering)
        if example := examples[key]:
            found.append((at[i], *example))
    return _Meetings(*np.array(found, np.int64).reshape(-1, 3).T)


def _first_unordered(
    writers: np.ndarray, others: np.ndarray, ordering: Ordering
) -> tuple[int, int] | None:
    for writer in writers:
        rivals = others[ordering.program[others] != ordering.program[writer]]
        if len(rivals := rivals[~ordering.holds(writer, rivals)]):
            return writer, rivals[0]
    return None


def _within_programs(
    accesses: list[Access], touches: _Touches, kinds: np.ndarray, program: np.ndarray
) -> _Meetings:
    """Each touch is compared with the nearest loads and stores of its address, before and after."""
    load, store, _ = range(3)
    barriers = np.array([access.barriers for access in accesses])
    stretch = np.cumsum((np.diff(program, prepend=0) != 0) | (np.diff(barriers, prepend=0) != 0))
    address, access, lane = touches
    kind, positions = kinds[access], np.arange(len(access))
    group = np.cumsum(
        (np.diff(address, prepend=0) != 0) | (np.diff(stretch[access], prepend=0) != 0)
    )
    # A lane stays in one thread only among blocks of one shape, though a lane that was loaded moves
    # with its value. Lane 0 is always in thread 0, but every thread makes a load of a single value.
    all_threads = np.array([a.kind == "load" and a.offsets.size == 1 for a in accesses])
    shapes: dict[tuple[int, ...], int] = {}
    shape = np.array([shapes.setdefault(a.offsets.squeeze().shape, len(shapes)) for a in accesses])

    found = []
    for wanted in (store, load):
        marked = np.flatnonzero(kind == wanted)
        for shift in (-1, 0) if len(marked) else ():
            nearest = marked[
                np.clip(np.searchsorted(marked, positions) + shift, 0, len(marked) - 1)
            ]
            one, two = np.minimum(positions, nearest), np.maximum(positions, nearest)
            racing = (group[one] == group[two]) & (access[one] != access[two])
            racing &= (kind[one] != load) | (kind[two] != load)
            reshaped = (shape[access[one]] != shape[access[two]]) & (kind[one] != load)
            reshaped &= (lane[one] != 0) | all_threads[access[two]]
            racing &= (lane[one] != lane[two]) | reshaped
            found.append(np.stack([address[one], access[one], access[two]], axis=1)[racing])
    rows = np.concatenate([np.empty((0, 3), np.int64), *found])
    pairs, pair_of = np.unique(rows[:, 1:], axis=0, return_inverse=True)
    waits = [accesses[a].instruction.number in accesses[b].instruction.follows for a, b in pairs]
    rows = rows[~np.array(waits, bool)[pair_of.ravel()]]
    at, earlier, later = rows[np.argsort(rows[:, 0], kind="stable")].T
    swap = kinds[earlier] == load
    return _Meetings(at, np.where(swap, later, earlier), np.where(swap, earlier, later))
