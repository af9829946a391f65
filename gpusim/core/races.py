"""What a race is, and what the two race detectors share.

Two accesses race when they touch one byte, one of them writes, they are not both atomic for each
other, and nothing puts them in order. What does put them in order differs between the languages.
Those rules are in `triton_ir.program_races` and `ptx.thread_races`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gpusim.core.access_log import Access, AccessLog, Layout, Step, joined
from gpusim.core.grid import Position, position_at, program_name

_VERBS = {"load": "loads", "store": "stores to", "atomic": "atomically updates"}


@dataclass(frozen=True, eq=False, repr=False)
class Race:
    """The elements of one array that race in one way in one launch, with an example."""

    # "write-write" or "read-write". Triton also has "release" for programs whose lock or flag
    # lacks a barrier, "barrier" for two accesses of one program, and "lanes" within one store.
    kind: str
    between: str  # "programs" or "lanes"; or "blocks", "warps" of a block, or "threads" of a warp
    kernel: str
    tensor: str
    space: str  # "global" or "shared"
    indices: np.ndarray  # ascending
    index: int  # the example
    accesses: tuple[Access, Access]  # two that meet at `index`; the first one writes
    parties: tuple[str, str]  # who made each of those accesses, in words
    message: str

    @property
    def programs(self) -> tuple[Position, ...]:
        return tuple(access.program for access in self.accesses)

    def __repr__(self) -> str:
        return self.message


@dataclass(frozen=True)
class Example:
    """Two racing accesses of one element. The first one writes."""

    steps: tuple[int, int]  # positions in the log
    programs: tuple[int, int]  # or blocks
    parties: tuple[str, str]
    index: int


def describe(
    log: AccessLog,
    kind: str,
    between: str,
    indices: np.ndarray,
    example: Example,
    advice: str,
    postscript: str = "",
) -> dict[str, Any]:
    """A `Race` as plain data, with its message."""
    (writer, other), (one, two) = (log.steps[i].site for i in example.steps), example.parties
    place = f"{writer.array}[{example.index}]" + " in shared memory" * (writer.space == "shared")
    again = "loads it" if other.kind == "load" else f"{_VERBS[other.kind]} it too"
    event = f"{one} {_VERBS[writer.kind]} {place}, and {two} {again}"
    if kind == "lanes":
        program = program_name(position_at(example.programs[0], log.grid))
        event = f"several lanes of one store in {program} write to {place}"
    if other.array != writer.array:
        event += f" (through {other.array}, which shares that memory)"
    lines = "".join(f"\n    {line}" for line in dict.fromkeys((writer.where, other.where)))
    extent = f" In all, {len(indices):,} elements race." if len(indices) > 1 else ""
    return vars(example) | {
        "kind": kind,
        "between": between,
        "tensor": writer.array,
        "space": writer.space,
        "indices": indices,
        "message": f"In {log.kernel}, {event}.{lines}\n{advice}{extent}{postscript}",
    }


class Touches(NamedTuple):
    """A table with one row for each granule of memory that an active lane touched."""

    address: np.ndarray
    step: np.ndarray
    thread: np.ndarray

    @classmethod
    def of(cls, steps: Sequence[Step], layouts: Mapping[str, Layout], granule: int) -> "Touches":
        """In order of time. Accesses are cut into `granule` bytes, so that widths can mix."""
        active = joined([step.active for step in steps], bool)
        number = np.arange(len(steps)).repeat([len(step.active) for step in steps])[active]
        address = joined([s.offsets + layouts[s.site.array].address for s in steps])[active]
        thread = joined([step.threads for step in steps])[active]
        count = np.array([step.site.width // granule for step in steps])[number]
        within = np.arange(count.sum()) - (count.cumsum() - count).repeat(count)
        address = address.repeat(count) + granule * within
        return cls(address, number.repeat(count), thread.repeat(count))

    def where(self, keep: np.ndarray) -> "Touches":
        return Touches(*(column[keep] for column in self))
