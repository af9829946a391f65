"""What a picture of a CUDA C++ launch shows: one panel for each array and kind of access.

Global memory is marked by block, or by thread if one block is chosen. Shared memory is always one
block's. There, colours tell warps apart, and a box has its thread's number.
"""

import dataclasses
from collections import Counter

import numpy as np
from gpusim.core.costs import BANKS, WORD
from gpusim.core.faults import position_name
from gpusim.core.hardware import WARP_SIZE
from gpusim.ptx.thread_races import position_at
from gpusim.triton_ir.program_races import Race
from helpers import units
from helpers.tracing.elements import MAX_BOXES
from helpers.tracing.panels import Marks, Panel, number_of
from helpers.tracing.threads.launches import Step, ThreadLaunch, ThreadRace

_NOTHING = np.empty(0, np.int64)


def subtitle(launch: ThreadLaunch, block: int | None, warp: int | None) -> str:
    blocks, threads = (
        units.plural(shape[0], noun)
        if len(shape) == 1
        else f"{' × '.join(map(str, shape))} {noun}s"
        for shape, noun in ((launch.grid, "block"), (launch.block, "thread"))
    )
    text = f"{blocks} of {threads}"
    if (block or 0) >= launch.programs or (warp or 0) * WARP_SIZE >= launch.threads:
        return f"has only {text}"
    if block is not None and (launch.programs > 1 or warp is not None):
        part = "" if warp is None else f"warp {warp} of "
        text = f"only {part}{_block_name(launch, block)} of the {text}"
    stops = [step.threads[0] // launch.pitch for step in launch.steps if not step.happened]
    return ", ".join([text, *(f"stopped in {_block_name(launch, stop)}" for stop in stops)])


def _block_name(launch: ThreadLaunch, number: int) -> str:
    return f"block {position_name(position_at(number, launch.grid))}"


def panels_of(
    launch: ThreadLaunch, races: list[Race], block: int | None, warp: int | None
) -> list[Panel]:
    """In the order in which the kernel first made each access."""
    groups: dict[tuple[str, str, str], list[Step]] = {}
    for step in launch.steps:
        groups.setdefault((step.site.space, step.site.kind, step.site.array), []).append(step)
    own = [race for race in races if isinstance(race, ThreadRace)]
    faulty = [int(step.threads[0]) // launch.pitch for step in launch.steps if not step.happened]
    faulty += [number_of(race.programs[0], launch.grid) for race in own if race.space == "shared"]
    sample = [*faulty, 0][0] if block is None else block
    if sample >= launch.programs:
        return []
    panels = []
    for (space, *_), steps in groups.items():
        panel = _panel(launch, steps, own, sample if space == "shared" else block, warp)
        differs = space == "shared" and block is None
        panels.append(dataclasses.replace(panel, scope=" in shared memory" * differs))
    return panels


def _panel(
    launch: ThreadLaunch,
    steps: list[Step],
    races: list[ThreadRace],
    block: int | None,
    warp: int | None,
) -> Panel:
    _, kind, name, space, *_ = steps[0].site
    layouts = launch.shared if space == "shared" else launch.tensors
    layout, title = layouts[name], f"{kind} {name}"

    def is_shown(threads: np.ndarray) -> np.ndarray:
        shown = np.full(len(threads), True) if block is None else threads // launch.pitch == block
        return shown if warp is None else shown & (threads % launch.pitch // WARP_SIZE == warp)

    if space == "shared":
        steps = [step.where(step.threads // launch.pitch == block) for step in steps]
    parts = [np.arange(max(step.site.width // layout.itemsize, 1)) for step in steps]
    pairs = list(zip(steps, parts, strict=True))
    index = np.concatenate([(s.offsets[:, None] // layout.itemsize + p).ravel() for s, p in pairs])
    thread = np.concatenate([step.threads.repeat(len(part)) for step, part in pairs])
    shown, inside = is_shown(thread), (index >= 0) & (index < layout.span)

    unit, grid, who = "block", launch.grid, thread // launch.pitch
    if block is not None and (layout.span <= MAX_BOXES or warp is not None):
        unit, grid, who = "thread", launch.block, thread % launch.pitch
    elif block is not None:
        unit, grid, who = "warp", (launch.pitch // WARP_SIZE,), thread % launch.pitch // WARP_SIZE
    many = int(who.max(initial=0)) + 1
    touched = Marks(*np.divmod(np.unique((index * many + who)[shown & inside]), many))
    racing = [
        race.indices + (layouts[race.tensor].address - layout.address) // layout.itemsize
        for race in races
        if race.space == space and layouts[race.tensor].overlaps(layout)
    ]
    counts: Counter[str] = Counter()
    for step in steps:
        counts.update(launch.cost_of(step.where(is_shown(step.threads))))
    if space == "shared" and layout.span > MAX_BOXES:  # in rows, so that a bank is a column
        columns = BANKS * WORD // layout.itemsize
        shape = (-(-layout.span // columns), columns)
        layout = dataclasses.replace(layout, shape=shape, strides=(columns, 1))
    return Panel(
        title=title,
        cost=_cost(counts, kind, _block_name(launch, block or 0) if space == "shared" else ""),
        layout=layout,
        grid=grid,
        touched=touched,
        masked=Marks(_NOTHING, _NOTHING),
        stray=np.unique(index[shown & ~inside]),
        racing=np.intersect1d(np.concatenate([_NOTHING, *racing]), touched.index),
        by_others=np.unique(index[~shown & inside]),
        reach=(int(index.min(initial=0)), int(index.max(initial=0))),
        unit=unit,
        per_colour=WARP_SIZE if unit == "thread" and warp is None else 1,
    )


def _cost(counts: Counter[str], kind: str, shared_in: str) -> str:
    if shared_in:
        return f"shared, {shared_in}: {units.plural(counts['bank_conflicts'], 'conflict')}"
    if kind == "atomic":
        return units.plural(counts["atomics"], "update")
    verb = "read" if kind == "load" else "written"
    nbytes, sectors = counts[f"bytes_{verb}"], counts[f"sectors_{verb}"]
    return f"{units.plural(nbytes, 'byte')}, {units.plural(sectors, 'sector')}"
