"""What a picture of a launch shows: one panel for each tensor and kind of access."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from gpusim.core.launch_record import Access, Launch, Layout
from gpusim.triton_ir.program_races import Race
from helpers import units


@dataclass(frozen=True)
class Marks:
    """Distinct pairs of an element's index and a program's number, sorted in that order."""

    index: np.ndarray
    program: np.ndarray

    def where(self, keep: np.ndarray) -> "Marks":
        return Marks(self.index[keep], self.program[keep])

    def by_index(self) -> dict[int, list[int]]:
        programs: dict[int, list[int]] = {}
        for index, program in zip(self.index.tolist(), self.program.tolist(), strict=True):
            programs.setdefault(index, []).append(program)
        return programs


@dataclass(frozen=True)
class Panel:
    title: str
    cost: str
    layout: Layout
    grid: tuple[int, ...]
    touched: Marks
    masked: Marks
    stray: np.ndarray  # the indices that are out of bounds
    racing: np.ndarray
    by_others: np.ndarray  # touched by the programs that are not shown
    reach: tuple[int, int]  # the lowest and highest index of any lane of any program
    unit: str = "program"  # what the marks tell apart, and `grid` is made of
    per_colour: int = 1  # how many of those in a row have one colour
    scope: str = ""  # for the key, where other panels are marked differently
    counted: bool = False  # a mark is how many programs read an element, not which

    @property
    def pitch(self) -> int | None:
        """For a matrix, the distance in memory between its rows, or its columns if greater."""
        axes = zip(self.layout.strides, self.layout.shape, strict=True)
        long = sorted((stride, size) for stride, size in axes if size > 1)
        return long[1][0] if len(long) == 2 and long[1][0] >= long[0][0] * long[0][1] > 0 else None

    @property
    def column_major(self) -> bool:
        axes = zip(self.layout.strides, self.layout.shape, strict=True)
        return self.pitch != next(stride for stride, size in axes if size > 1)


def number_of(program: tuple[int, ...], grid: tuple[int, ...]) -> int:
    """Programs are numbered with axis 0 changing fastest."""
    return int(np.ravel_multi_index(program, grid, order="F"))


def program_at(number: int, grid: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(int(part) for part in np.unravel_index(number, grid, order="F"))


def panels_of(launch: Launch, races: list[Race], program: int | None) -> list[Panel]:
    """In the order in which the kernel first made each access. With `program`, only its lanes."""
    groups: dict[tuple[str, str], list[Access]] = {}
    for access in launch.accesses:
        groups.setdefault((access.kind, access.tensor), []).append(access)
    return [_panel(launch, accesses, races, program) for accesses in groups.values()]


def reuse_panels(panels: list[Panel]) -> list[Panel]:
    """The loads of global memory, with each element marked by how many programs read it."""
    loads = (p for p in panels if p.title.startswith("load ") and not p.scope)
    return [_counted(panel) for panel in loads if len(panel.touched.index)]


def _counted(panel: Panel) -> Panel:
    index, readers = np.unique(panel.touched.index, return_counts=True)
    fewest, most, nothing = int(readers.min()), int(readers.max()), _joined([])
    return dataclasses.replace(
        panel,
        cost=f"read by {f'{fewest:,} to ' * (fewest < most)}{units.plural(most, panel.unit)}",
        grid=(most + 1,),
        touched=Marks(index, readers),
        masked=Marks(nothing, nothing),
        racing=nothing,
        counted=True,
    )


def _panel(launch: Launch, accesses: list[Access], races: list[Race], only: int | None) -> Panel:
    kind, name = accesses[0].kind, accesses[0].tensor
    layout = launch.tensors[name]
    numbers = [number_of(access.program, launch.grid) for access in accesses]
    index = _joined(access.offsets.ravel() // layout.itemsize for access in accesses)
    active = np.concatenate([access.active.ravel() for access in accesses])
    program = np.repeat(numbers, [access.active.size for access in accesses])
    inside = (index >= 0) & (index < layout.span)
    shown = np.ones(len(index), bool) if only is None else program == only

    def marks(keep: np.ndarray) -> Marks:
        found = Marks(index[keep], program[keep])
        order = np.lexsort((found.program, found.index))
        found = found.where(order)
        repeats = np.flatnonzero((np.diff(found.index) == 0) & (np.diff(found.program) == 0))
        return found.where(np.delete(np.arange(len(order)), repeats))

    mine = [access for access, n in zip(accesses, numbers, strict=True) if only in (None, n)]
    racing = [
        race.indices + (launch.tensors[race.tensor].address - layout.address) // layout.itemsize
        for race in races
        if launch.tensors[race.tensor].overlaps(layout)
        and (race.kind != "lanes" or kind == "store")
    ]
    touched = marks(shown & active & inside)
    return Panel(
        title=f"{kind} {name}",
        cost=_cost(dataclasses.replace(launch, accesses=mine), kind),
        layout=layout,
        grid=launch.grid,
        touched=touched,
        masked=marks(shown & ~active),
        stray=np.unique(index[shown & active & ~inside]),
        racing=np.intersect1d(_joined(racing), touched.index) if racing else _joined([]),
        by_others=np.unique(index[~shown & active & inside]),
        reach=(int(index.min()), int(index.max())),
    )


def _joined(parts: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, np.int64), *parts])


def _cost(part: Launch, kind: str) -> str:
    if kind == "atomic":
        return units.plural(part.atomics, "update")
    nbytes, sectors = part.bytes_read + part.bytes_written, part.sectors_read + part.sectors_written
    return f"{units.plural(nbytes, 'byte')}, {units.plural(sectors, 'sector')}"
