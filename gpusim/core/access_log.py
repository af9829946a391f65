"""The log of one launch's loads, stores and atomics. It is kept only during a trace.

Both back ends write the same kind of entry, a `Step`. Each back end extends `AccessLog` with what
it knows about the order of the steps, and finds races by its own rules.
"""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from gpusim.core.faults import Undefined
from gpusim.core.grid import Position, pitch_of, program_name
from gpusim.core.hardware import WARP_SIZE
from gpusim.core.memory import Memory, span
from gpusim.core.source import Line
from gpusim.core.text import plural


@dataclass(frozen=True)
class Layout:
    """Where an array's elements were."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int
    span: int  # elements from the first to the last, the gaps of a view included

    @classmethod
    def of(cls, x: torch.Tensor) -> "Layout":
        return cls(x.data_ptr(), tuple(x.shape), x.stride(), x.itemsize, span(x))

    @property
    def end(self) -> int:
        return self.address + self.span * self.itemsize

    def overlaps(self, other: "Layout") -> bool:
        return max(self.address, other.address) < min(self.end, other.end)

    def offsets(self) -> np.ndarray:
        """Each element's distance from the first, in elements, in the array's shape."""
        axes = np.indices(self.shape, sparse=True)
        steps = (axis * stride for axis, stride in zip(axes, self.strides, strict=True))
        return sum(steps, np.zeros(self.shape, np.int64))


class Site(NamedTuple):
    """What one instruction of the kernel does to one array."""

    where: Line
    kind: str  # "load", "store" or "atomic"
    array: str
    space: str  # "global" or "shared"
    width: int  # bytes for each lane
    shape: tuple[int, ...] = ()  # in Triton: the shape of the block of pointers
    serialised: bool = False  # an atomic that serves the threads at one word one after another


class Step(NamedTuple):
    """One execution of a site: by one Triton program, or by many CUDA threads together."""

    site: Site
    threads: np.ndarray  # ascending: `pitch` × the block's or program's number + the lane's
    offsets: np.ndarray  # in bytes from the array's start
    active: np.ndarray  # Triton's mask
    happened: bool = True  # False for the step that was out of bounds

    @property
    def warps(self) -> int:
        """How many warps ran it. Each takes a whole turn, however few of its lanes take part."""
        return len(np.unique(self.threads // WARP_SIZE))

    def where(self, keep: np.ndarray) -> "Step":
        threads, offsets, active = self.threads[keep], self.offsets[keep], self.active[keep]
        return Step(self.site, threads, offsets, active, self.happened)


class Findings(NamedTuple):
    """What a back end finds in its log."""

    races: list[dict[str, Any]]  # made by `races.describe`
    undefined: Sequence[Undefined] = ()
    # Whether unwritten memory was read before any race could have had an effect.
    unwritten_first: bool = False


def joined(parts: Sequence[np.ndarray], dtype: type = np.int64) -> np.ndarray:
    """`np.concatenate`, also for no parts."""
    return np.concatenate([np.empty(0, dtype), *parts])


class AccessLog:
    def __init__(self, kernel: str, grid: Position, block: Position, memory: Memory) -> None:
        self.kernel, self.grid, self.block, self.pitch = kernel, grid, block, pitch_of(block)
        # This keeps the launch's tensors alive, so no later tensor can take their addresses.
        self.memory = memory
        self.recording = False
        self.room = 0  # for how many more lanes; negative once the log is full
        self.tensors: dict[str, Layout] = {}
        self.steps: list[Step] = []

    def start(self, room: int) -> None:
        """Record this launch, up to `room` lanes."""
        self.recording, self.room = True, room
        self._note_tensors()

    def add(self, step: Step) -> bool:
        """Append `step`, and return whether there was room for it."""
        self.room -= len(step.threads) * step.happened
        if self.room >= 0:
            self.steps.append(step)
            if len(self.tensors) < len(self.memory.regions):  # the kernel has read an address
                self._note_tensors()
        return self.room >= 0

    def _note_tensors(self) -> None:
        for region in self.memory.regions:
            self.tensors.setdefault(region.name, Layout.of(region.tensor))

    def findings(self) -> Findings:
        raise NotImplementedError

    def details(self) -> dict[str, Any]:
        """The fields of a `Launch` that only this back end has."""
        raise NotImplementedError

    def packed(self) -> dict[str, Any]:
        """The launch as plain data, which `Launch.unpacked` reads in another process."""
        steps, (races, undefined, unwritten_first) = self.steps, self.findings()
        sites = {site: i for i, site in enumerate(dict.fromkeys(step.site for step in steps))}
        rows = [(sites[step.site], len(step.threads), step.happened) for step in steps]
        return self.details() | {
            "kernel": self.kernel,
            "grid": self.grid,
            "block": self.block,
            "tensors": {name: astuple(layout) for name, layout in self.tensors.items()},
            "sites": [(astuple(where), *rest) for where, *rest in sites],
            "rows": np.array(rows, np.int64).reshape(-1, 3),
            "threads": joined([step.threads for step in steps]),
            "offsets": joined([step.offsets for step in steps]),
            "active": joined([step.active for step in steps], bool),
            "races": races,
            "undefined": [asdict(fault) for fault in undefined],
            "unwritten_first": unwritten_first,
        }


@dataclass(frozen=True, eq=False, repr=False)
class Access:
    """One load, store or atomic, as one program or block ran it."""

    kind: str  # "load", "store" or "atomic"
    program: Position
    tensor: str  # the kernel's parameter, or a shared array
    where: Line
    offsets: np.ndarray  # of every lane, masked or not, in bytes from the array's start
    active: np.ndarray  # the mask
    width: int  # bytes for each lane
    happened: bool  # False for the access that was out of bounds

    @property
    def indices(self) -> np.ndarray:
        """Each lane's offset in elements."""
        return self.offsets // self.width

    def __repr__(self) -> str:
        lanes = f"{self.active.sum()} of {plural(self.active.size, 'lane')}"
        return f"<{program_name(self.program)}: {self.kind} {self.tensor}, {lanes}>"
