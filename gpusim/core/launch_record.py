"""One recorded launch, its accesses, and the traffic that they add up to."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from gpusim.core.memory import program_name, span
from gpusim.core.source import Line
from gpusim.triton_ir.access_analysis import Instruction
from helpers import units

SECTOR = 32  # bytes: the least that a GPU moves to or from its memory


@dataclass(frozen=True)
class Layout:
    """Where a tensor's elements were."""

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
        """Each element's distance from the first, in elements, in the tensor's shape."""
        axes = np.indices(self.shape, sparse=True)
        steps = (axis * stride for axis, stride in zip(axes, self.strides, strict=True))
        return sum(steps, np.zeros(self.shape, np.int64))


@dataclass(frozen=True, eq=False, repr=False)
class Access:
    """One tl.load, tl.store or atomic, as one program ran it."""

    kind: str  # "load", "store" or "atomic"
    program: tuple[int, ...]  # one number for each axis of the grid
    tensor: str  # the kernel's parameter
    where: Line
    offsets: np.ndarray  # of every lane, masked or not, in bytes from the tensor's start
    active: np.ndarray  # the mask
    width: int  # bytes a lane
    happened: bool  # False for the access that was stopped
    instruction: Instruction
    barriers: int  # how many times the program's threads had waited for each other
    changed: bool  # whether it is an atomic that left some element different

    @property
    def indices(self) -> np.ndarray:
        """Each lane's offset in elements."""
        return self.offsets // self.width

    def __repr__(self) -> str:
        lanes = f"{self.active.sum()} of {units.plural(self.active.size, 'lane')}"
        return f"<{program_name(self.program)}: {self.kind} {self.tensor}, {lanes}>"


class Lanes(NamedTuple):
    """The active lanes of some accesses, side by side."""

    access: np.ndarray  # a position in `Launch.accesses`
    address: np.ndarray
    width: np.ndarray


@dataclass(eq=False, repr=False)
class Launch:
    unit: ClassVar[str] = "program"  # what the grid is made of

    kernel: str
    module: str
    grid: tuple[int, ...]
    constants: dict[str, Any]  # the tl.constexpr arguments
    options: dict[str, Any]  # num_warps, and whatever else was given
    tensors: dict[str, Layout]  # by the kernel's names for them
    accesses: list[Access] = field(default_factory=list)

    @classmethod
    def unpacked(cls, data: dict[str, Any]) -> "Launch":
        facts = {name: data[name] for name in ("kernel", "module", "grid", "constants", "options")}
        tensors = {name: Layout(*at) for name, at in data["tensors"].items()}
        launch = cls(**facts, tensors=tensors)
        sites = [(Line(*line), *rest) for line, *rest in data["sites"]]
        offsets, active, rows = data["offsets"].numpy(), data["active"].numpy(), data["rows"]
        stop = 0
        for number, (changed, barriers, site, *program) in enumerate(rows.tolist(), start=1):
            where, kind, tensor, width, shape, instruction = sites[site]
            start, stop = stop, stop + math.prod(shape)
            lanes = offsets[start:stop].reshape(shape), active[start:stop].reshape(shape)
            access = Access(
                kind,
                tuple(program),
                tensor,
                where,
                *lanes,
                width,
                happened=not (data["stopped"] and number == len(rows)),
                instruction=Instruction(*instruction),
                barriers=barriers,
                changed=bool(changed),
            )
            launch.accesses.append(access)
        return launch

    @property
    def programs(self) -> int:
        return math.prod(self.grid)

    def lanes(self, kind: str) -> Lanes:
        return self._lanes[kind]

    @cached_property
    def _lanes(self) -> dict[str, Lanes]:
        return {kind: self._gather(kind) for kind in ("load", "store", "atomic")}

    def _gather(self, kind: str) -> Lanes:
        chosen = [(i, a) for i, a in enumerate(self.accesses) if a.kind == kind and a.happened]
        addresses = [a.offsets[a.active] + self.tensors[a.tensor].address for _, a in chosen]
        counts = np.array([len(part) for part in addresses], np.int64)
        return Lanes(
            np.array([i for i, _ in chosen], np.int64).repeat(counts),
            np.concatenate([np.empty(0, np.int64), *addresses]),
            np.array([a.width for _, a in chosen], np.int64).repeat(counts),
        )

    def programs_of(self, kind: str) -> np.ndarray:
        """The number of the program that each of `lanes(kind)` is in."""
        numbers = [np.ravel_multi_index(a.program, self.grid, order="F") for a in self.accesses]
        return np.array(numbers, np.int64)[self.lanes(kind).access]

    def _sectors(self, kind: str) -> int:
        access, address, _ = self.lanes(kind)
        sector = address // SECTOR
        order = np.lexsort((sector, access))
        changes = (np.diff(access[order]) != 0) | (np.diff(sector[order]) != 0)
        return int(changes.sum()) + 1 if len(order) else 0

    @property
    def bytes_read(self) -> int:
        return int(self.lanes("load").width.sum())

    @property
    def bytes_written(self) -> int:
        return int(self.lanes("store").width.sum())

    @cached_property
    def sectors_read(self) -> int:
        return self._sectors("load")

    @cached_property
    def sectors_written(self) -> int:
        return self._sectors("store")

    @property
    def atomics(self) -> int:
        return len(self.lanes("atomic").address)

    def __repr__(self) -> str:
        constants = "".join(f", {name}={value}" for name, value in self.constants.items())
        return f"{self.kernel}: {units.plural(self.programs, 'program')}{constants}"
