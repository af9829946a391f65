"""One recorded launch of a CUDA C++ kernel, its races, and what it cost."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gpusim.core import costs
from gpusim.core.faults import Position, Undefined, position_name, thread_name
from gpusim.core.hardware import WARP_SIZE
from gpusim.core.launch_record import Access, Lanes, Launch, Layout
from gpusim.core.source import Line
from gpusim.ptx.machine import pitch_of
from gpusim.ptx.thread_races import Site, position_at
from gpusim.triton_ir.access_analysis import Instruction
from gpusim.triton_ir.program_races import Race
from helpers import units

_VERBS = {"load": "loads", "store": "stores to", "atomic": "atomically updates"}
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


@dataclass(frozen=True, eq=False, repr=False)
class ThreadRace(Race):
    """The elements of one array at which two lines race. `programs` are the example's blocks."""

    space: str  # "global" or "shared"
    between: str  # "threads" of one warp, "warps" of one block, or "blocks"
    threads: tuple[Position, Position]
    example: int  # the index at which those two meet
    skipped: tuple[Position, Line] | None  # a barrier between the lines, and who missed it
    sites: tuple[Site, Site]

    @property
    def index(self) -> int:
        return self.example

    @property
    def parties(self) -> tuple[str, str]:
        one, two = map(thread_name, self.programs, self.threads)
        return one, two if self.between == "blocks" else f"thread {position_name(self.threads[1])}"

    def __repr__(self) -> str:
        (writer, other), (one, two) = self.accesses, self.parties
        place = f"{self.tensor}[{self.index}]" + " in shared memory" * (self.space == "shared")
        again = "loads it" if other.kind == "load" else f"{_VERBS[other.kind]} it too"
        if other.tensor != writer.tensor:
            again += f" (through {other.tensor}, which shares that memory)"
        lines = "".join(f"\n    {line}" for line in dict.fromkeys((writer.where, other.where)))
        cause = "line" if writer.where == other.where and self.between != "blocks" else self.between
        cause = "atomic" if (writer.kind, other.kind) == ("atomic", "load") else cause
        scopes = {site.scope for site in self.sites}
        if self.between == "blocks" and "block" in scopes and "" not in scopes:
            cause = "scope"
        extent = f" In all, {len(self.indices):,} elements race." if len(self.indices) > 1 else ""
        advice = _ADVICE[cause] + extent
        if self.skipped and self.between != "blocks":
            thread, barrier = self.skipped
            advice = (
                f"Thread {position_name(thread)} misses the barrier below. Look for a "
                f"`return` or a condition that takes it past.{extent}\n    {barrier}"
            )
        elif any(site.volatile for site in self.sites):
            advice += " `volatile` makes no update atomic, and makes no thread wait."
        return (
            f"In {self.kernel}, {one} {_VERBS[writer.kind]} {place}, and {two} {again}.{lines}\n"
            f"{advice}"
        )


class Step(NamedTuple):
    """One load, store or atomic, as many threads ran it together."""

    site: Site
    threads: np.ndarray  # ascending: `pitch` × the block's number + the thread's
    offsets: np.ndarray  # in bytes from the array's start
    happened: bool  # False for the one that was out of bounds

    @property
    def warps(self) -> int:
        """How many warps ran it. It takes a turn for each, however few lanes want it."""
        return len(np.unique(self.threads // 32))

    def where(self, keep: np.ndarray | slice) -> "Step":
        return self._replace(threads=self.threads[keep], offsets=self.offsets[keep])


class ThreadLaunch(Launch):
    """`accesses`, bytes, sectors and `atomics` are those of global memory."""

    unit = "block"

    def __init__(self, data: dict[str, Any]) -> None:
        self.kernel, self.module, self.constants, self.options = data["kernel"], "", {}, {}
        self.grid, self.block = data["grid"], data["block"]
        self.threads, self.pitch = math.prod(self.block), pitch_of(self.block)
        self.tensors, self.shared = (
            {name: Layout(*at) for name, at in data[key].items()} for key in ("tensors", "shared")
        )
        self.barriers: int = data["barriers"]  # the most that one block passed
        self.undefined = [
            Undefined(**fields | {"where": Line(**fields["where"])}) for fields in data["undefined"]
        ]
        # Whether it read unwritten memory before any race could have had an effect.
        self.unwritten_first: bool = data["unwritten_first"]
        sites = [Site(Line(*where), *rest) for where, *rest in data["sites"]]
        numbers, counts = data["rows"].numpy().T
        parts = (np.split(data[key].numpy(), np.cumsum(counts)) for key in ("threads", "offsets"))
        stray = len(numbers) - 1 if data["stopped"] else None
        self.steps = [
            Step(sites[number], threads, offsets, i != stray)
            for i, (number, threads, offsets) in enumerate(zip(numbers, *parts, strict=False))
        ]
        self._races = data["races"]

    @property
    def shared_bytes(self) -> int:
        """Of one block, static and dynamic."""
        return sum(layout.span * layout.itemsize for layout in self.shared.values())

    @cached_property
    def accesses(self) -> list[Access]:  # type: ignore[override]
        return [a for step in self.steps if step.site.space == "global" for a in self._split(step)]

    @cached_property
    def shared_accesses(self) -> list[Access]:
        return [a for step in self.steps if step.site.space == "shared" for a in self._split(step)]

    def _split(self, step: Step) -> Iterator[Access]:
        """The step as each block ran it, with a lane for each of its threads."""
        block, thread = np.divmod(step.threads, self.pitch)
        blocks, row = np.unique(block, return_inverse=True)
        offsets = np.zeros((len(blocks), self.threads), np.int64)
        active = np.zeros(offsets.shape, bool)
        offsets[row, thread], active[row, thread] = step.offsets, True
        where, kind, array, _, width, *_ = step.site
        places = zip(*np.array(np.unravel_index(blocks, self.grid, "F")).tolist(), strict=True)
        for place, *lanes in zip(places, offsets, active, strict=True):
            rest = (width, step.happened, Instruction(0), 0, False)
            yield Access(kind, place, array, where, lanes[0], lanes[1], *rest)

    def _global_steps(self, kind: str) -> list[Step]:
        wanted = (kind, "global", True)
        return [s for s in self.steps if (s.site.kind, s.site.space, s.happened) == wanted]

    def programs_of(self, kind: str) -> np.ndarray:
        threads = (step.threads for step in self._global_steps(kind))
        return np.concatenate([np.empty(0, np.int64), *threads]) // self.pitch

    def _gather(self, kind: str) -> Lanes:
        chosen = self._global_steps(kind)
        counts = np.array([len(step.threads) for step in chosen], np.int64)
        addresses = (step.offsets + self.tensors[step.site.array].address for step in chosen)
        return Lanes(
            np.arange(len(chosen)).repeat(counts),  # of a step, here
            np.concatenate([np.empty(0, np.int64), *addresses]),
            np.array([step.site.width for step in chosen], np.int64).repeat(counts),
        )

    def cost_of(self, step: Step) -> Counter[str]:
        """By the names that a `Trace` has for the counts."""
        site, count = step.site, len(step.threads)
        if not (step.happened and count):
            return Counter()
        if site.space == "shared":
            how = site.width, site.kind, site.in_turn
            conflicts = costs.bank_conflicts(step.threads, step.offsets, *how)
            return Counter(bank_conflicts=conflicts, shared_atomics=count * (site.kind == "atomic"))
        if site.kind == "atomic":
            return Counter(atomics=count)
        sectors = costs.sectors(step.threads, step.offsets + self.tensors[site.array].address)
        verb = "read" if site.kind == "load" else "written"
        return Counter({f"bytes_{verb}": count * site.width, f"sectors_{verb}": sectors})

    @cached_property
    def costs(self) -> dict[Line, Counter[str]]:
        """The counts of each line of the source."""
        lines: dict[Line, Counter[str]] = {}
        for step in self.steps:
            lines.setdefault(step.site.where, Counter()).update(self.cost_of(step))
        return dict(sorted(lines.items(), key=lambda item: (item[0].file, item[0].number)))

    def _total(self, count: str) -> int:
        return sum(counts[count] for counts in self.costs.values())

    def _sectors(self, kind: str) -> int:
        return self._total("sectors_read" if kind == "load" else "sectors_written")

    @property
    def bank_conflicts(self) -> int:
        return self._total("bank_conflicts")

    @property
    def shared_atomics(self) -> int:
        return self._total("shared_atomics")

    def races(self, number: int) -> Iterator[Race]:
        """`number` is this launch's position in the trace."""
        for race in self._races:
            steps, (one, two) = [self.steps[i] for i in race["entries"]], race["threads"]
            writer, other = (
                next(self._split(step.where(step.threads // self.pitch == thread // self.pitch)))
                for step, thread in zip(steps, race["threads"], strict=True)
            )
            between = "threads" if one // WARP_SIZE == two // WARP_SIZE else "warps"
            threads = (
                position_at(one % self.pitch, self.block),
                position_at(two % self.pitch, self.block),
            )
            skipped = race["skipped"] and (threads[race["skipped"][0]], Line(*race["skipped"][1]))
            yield ThreadRace(
                "read-write" if other.kind == "load" else "write-write",
                *(self.kernel, number, writer.tensor, race["indices"].numpy(), (writer, other)),
                steps[0].site.space,
                between if writer.program == other.program else "blocks",
                threads,
                race["index"],
                skipped,
                (steps[0].site, steps[1].site),
            )

    def __repr__(self) -> str:
        blocks, threads = units.plural(self.programs, "block"), units.plural(self.threads, "thread")
        return f"{self.kernel}: {blocks} of {threads}"
