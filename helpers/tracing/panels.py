"""What a picture of a launch shows: one panel for each array and kind of access.

An element is marked by the program or block that touched it. If one CUDA block is chosen, it is
marked by thread, and colours tell warps apart. Shared memory is always shown for one block.
"""

import dataclasses
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from gpusim.core.access_log import Layout, Step, joined
from gpusim.core.costs import BANKS, WORD
from gpusim.core.grid import Position, number_of, position_at, position_name
from gpusim.core.hardware import WARP_SIZE
from gpusim.core.launch_record import Launch
from helpers import units

MAX_BOXES = 320  # an array with more elements is drawn as a map


@dataclass(frozen=True)
class Marks:
    """Distinct pairs of an element's index and a program's number, sorted in that order."""

    index: np.ndarray
    program: np.ndarray

    @classmethod
    def of(cls, index: np.ndarray, program: np.ndarray, keep: np.ndarray) -> "Marks":
        index, program = index[keep], program[keep]
        order = np.lexsort((program, index))
        index, program = index[order], program[order]
        repeats = np.flatnonzero((np.diff(index) == 0) & (np.diff(program) == 0))
        return cls(np.delete(index, repeats), np.delete(program, repeats))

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


@dataclass(frozen=True)
class View:
    """All of a launch, or only one `program` (or block), or only one `warp` of that block."""

    launch: Launch
    program: int | None = None
    warp: int | None = None

    def subtitle(self) -> str:
        launch, program, warp = self.launch, self.program, self.warp
        text = _count(launch.grid, launch.unit)
        text += f" of {_count(launch.block, 'thread')}" if launch.block else ""
        if (program or 0) >= launch.programs or (warp or 0) * WARP_SIZE >= launch.threads:
            return f"has only {text}"
        if program is not None and (launch.programs > 1 or warp is not None):
            part = "" if warp is None else f"warp {warp} of "
            text = f"only {part}{self._name(program)} of the {text}"
        constants = [f"{name}={value}" for name, value in launch.constants.items()]
        stops = [f"stopped in {self._name(number)}" for number in self._stopped()]
        return ", ".join([text, *constants[:4], *stops])

    def _name(self, program: int) -> str:
        return f"{self.launch.unit} {position_name(position_at(program, self.launch.grid))}"

    def _stopped(self) -> list[int]:
        """The program that went out of bounds, if one did."""
        launch = self.launch
        return [int(s.threads[0]) // launch.pitch for s in launch.steps[-1:] if not s.happened]

    def panels(self) -> list[Panel]:
        """In the order in which the kernel first made each access."""
        launch, groups = self.launch, defaultdict(list)
        if launch.block and (self.program or 0) >= launch.programs:
            return []
        for step in launch.steps:
            groups[step.site.space, step.site.kind, step.site.array].append(step)
        return [
            self._shared_panel(steps) if space == "shared" else self._panel(steps, launch.tensors)
            for (space, *_), steps in groups.items()
        ]

    def _shared_panel(self, steps: list[Step]) -> Panel:
        """Of the chosen block, or else of one that has a fault, or else of the first."""
        launch = self.launch
        racing = (race.programs[0] for race in launch.races if race.space == "shared")
        faulty = [*self._stopped(), *(number_of(block, launch.grid) for block in racing)]
        block = [*faulty, 0][0] if self.program is None else self.program
        own = [step.where(step.threads // launch.pitch == block) for step in steps]
        panel = View(launch, block, self.warp)._panel(own, launch.shared)
        if (layout := panel.layout).span > MAX_BOXES:  # in rows, so that a bank is a column
            columns = BANKS * WORD // layout.itemsize
            shape = (-(-layout.span // columns), columns)
            layout = dataclasses.replace(layout, shape=shape, strides=(columns, 1))
        scope = " in shared memory" if self.program is None else ""
        return dataclasses.replace(panel, layout=layout, scope=scope)

    def _shows(self, threads: np.ndarray) -> np.ndarray:
        program, thread = np.divmod(threads, self.launch.pitch)
        shown = np.ones_like(threads, bool) if self.program is None else program == self.program
        return shown if self.warp is None else shown & (thread // WARP_SIZE == self.warp)

    def _marked_by(self, threads: np.ndarray, layout: Layout) -> tuple[str, Position, np.ndarray]:
        """The unit that marks tell apart, the grid of those units, and each thread's unit."""
        launch = self.launch
        program, thread = np.divmod(threads, launch.pitch)
        if self.program is None or launch.is_triton:
            return launch.unit, launch.grid, program
        if layout.span <= MAX_BOXES or self.warp is not None:
            return "thread", launch.block, thread
        return "warp", (launch.pitch // WARP_SIZE,), thread // WARP_SIZE

    def _panel(self, steps: list[Step], layouts: dict[str, Layout]) -> Panel:
        _, kind, name, space, *_ = steps[0].site
        layout = layouts[name]
        # A wide access covers several elements.
        pairs = [(step, max(step.site.width // layout.itemsize, 1)) for step in steps]
        index = joined(
            [(s.offsets[:, None] // layout.itemsize + range(n)).ravel() for s, n in pairs]
        )
        thread = joined([step.threads.repeat(n) for step, n in pairs])
        active = joined([step.active.repeat(n) for step, n in pairs], bool)
        shown, inside = self._shows(thread), (index >= 0) & (index < layout.span)
        unit, grid, who = self._marked_by(thread, layout)
        touched = Marks.of(index, who, shown & active & inside)
        racing = [
            race.indices + (layouts[race.tensor].address - layout.address) // layout.itemsize
            for race in self.launch.races
            if race.space == space and layouts[race.tensor].overlaps(layout)
            if race.kind != "lanes" or kind == "store"
        ]
        counts = self.launch.cost_of([step.where(self._shows(step.threads)) for step in steps])
        return Panel(
            title=f"{kind} {name}",
            cost=self._cost(counts, kind, space),
            layout=layout,
            grid=grid,
            touched=touched,
            masked=Marks.of(index, who, shown & ~active),
            stray=np.unique(index[shown & active & ~inside]),
            racing=np.intersect1d(joined(racing), touched.index),
            by_others=np.unique(index[~shown & active & inside]),
            reach=(int(index.min(initial=0)), int(index.max(initial=0))),
            unit=unit,
            per_colour=WARP_SIZE if unit == "thread" and self.warp is None else 1,
        )

    def _cost(self, counts: Counter[str], kind: str, space: str) -> str:
        if space == "shared":
            conflicts = units.plural(counts["bank_conflicts"], "conflict")
            return f"shared, {self._name(self.program or 0)}: {conflicts}"
        if kind == "atomic":
            return units.plural(counts["atomics"], "update")
        verb = "read" if kind == "load" else "written"
        nbytes, sectors = counts[f"bytes_{verb}"], counts[f"sectors_{verb}"]
        return f"{units.plural(nbytes, 'byte')}, {units.plural(sectors, 'sector')}"


def _count(shape: Position, noun: str) -> str:
    if len(shape) == 1:
        return units.plural(shape[0], noun)
    return f"{' × '.join(map(str, shape))} {noun}s"


def reuse_panels(panels: list[Panel]) -> list[Panel]:
    """The loads of global memory, with each element marked by how many programs read it."""
    loads = (p for p in panels if p.title.startswith("load ") and not p.scope)
    return [_counted(panel) for panel in loads if len(panel.touched.index)]


def _counted(panel: Panel) -> Panel:
    index, readers = np.unique(panel.touched.index, return_counts=True)
    fewest, most, nothing = int(readers.min()), int(readers.max()), joined([])
    return dataclasses.replace(
        panel,
        cost=f"read by {f'{fewest:,} to ' * (fewest < most)}{units.plural(most, panel.unit)}",
        grid=(most + 1,),
        touched=Marks(index, readers),
        masked=Marks(nothing, nothing),
        racing=nothing,
        counted=True,
    )
