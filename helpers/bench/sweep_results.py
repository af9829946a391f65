"""The result of a sweep: its times, its gaps, and the ratios and tables that come from them.

These dataclasses are stored in recordings and run files, so do not rename a field.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, get_args

from helpers import units
from helpers.bench import disturbance
from helpers.bench.timing import Cache, Clock, Positive, Quantiles, Timing
from helpers.show.display import Table
from pydantic import PositiveInt

_DISTURBED = "disturbed by other work"


@dataclass(frozen=True)
class Point:
    contender: str
    size: PositiveInt
    timing: Timing


@dataclass(frozen=True)
class Gap:
    """A contender and size with no time, and why."""

    contender: str
    size: int
    cause: Literal["wrong", "out of memory"]
    detail: str = ""


@dataclass(frozen=True)
class Workload:
    """What one size asks of the card: the least bytes to move, and the arithmetic."""

    size: int
    bytes: float
    flops: float | None = None


@dataclass(frozen=True)
class MatmulLimit:
    """The rate of a large matrix product in one dtype: about the most that a kernel gets."""

    dtype: str
    flops: Positive  # per second
    disturbed: bool = False


@dataclass(repr=False)
class Sweep:
    """Times of contenders, which are kernels for the same problem, over a range of sizes."""

    problem: str
    unit: str  # "GB/s" or "keys/s"
    bytes_each: Positive | None  # moved for each element; if None, `work` has the bytes
    cache: Cache
    copy_bandwidth: Positive  # bytes a second, on the same card in the same process
    origin: str
    contenders: list[str]
    points: list[Point] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    interrupted: bool = False
    copy_disturbed: bool = False  # if so, `copy_bandwidth` is too low to compare a time with
    axis: str | None = None  # what a size counts, if it is neither elements nor keys
    work: list[Workload] = field(default_factory=list)  # if there are FLOP, or no `bytes_each`
    matmul_limit: MatmulLimit | None = None  # measured if the problem counts its arithmetic

    @property
    def disturbed(self) -> bool:
        """Whether other work on the card disturbed any time here, or a limit."""
        return any(p.timing.disturbed for p in self.points) or bool(self._disturbed_limits())

    def _disturbed_limits(self) -> list[str]:
        matmul = self.matmul_limit is not None and self.matmul_limit.disturbed
        return ["the copy limit"] * self.copy_disturbed + ["the matmul limit"] * matmul

    @property
    def sizes(self) -> list[int]:
        """The sizes at which anything was timed."""
        return sorted({point.size for point in self.points})

    @property
    def wrong(self) -> list[Gap]:
        return [gap for gap in self.gaps if gap.cause == "wrong"]

    def curve(self, contender: str) -> dict[int, Timing]:
        if contender not in self.contenders:
            raise ValueError(f"no contender {contender!r} in this sweep: {self.contenders}")
        return {p.size: p.timing for p in self.points if p.contender == contender}

    def at(self, size: int) -> dict[str, Timing]:
        return {p.contender: p.timing for p in self.points if p.size == size}

    def bytes_at(self, size: int) -> float:
        """The least that must be read and written at this size."""
        return size * self.bytes_each if self.bytes_each else self._work_at(size).bytes

    def amount(self, size: int) -> float:
        """What `unit` counts at this size: bytes, or keys."""
        return self.bytes_at(size) if self.unit == "GB/s" else size

    def flops_at(self, size: int) -> float:
        """The floating-point operations at this size."""
        flops = self._work_at(size).flops if self.work else None
        if not flops:
            raise ValueError(f"{self.problem!r} counts no arithmetic: give the problem `flops=`")
        return flops

    def _work_at(self, size: int) -> Workload:
        for work in self.work:
            if work.size == size:
                return work
        raise ValueError(f"size {size:,} is not in this sweep, which has {self.sizes}")

    def seconds(self, contender: str, size: int, clock: Clock = "device") -> float:
        return self.curve(contender)[size].on(clock).median

    def speedups(self, contender: str, over: str, clock: Clock = "device") -> dict[int, float]:
        """How many times faster `contender` is than `over`, at each size that both ran.

        That is NaN where either time was disturbed.
        """
        ours, theirs = self.curve(contender), self.curve(over)
        sizes = sorted(ours.keys() & theirs.keys())
        return {n: theirs[n].on(clock).trusted / ours[n].on(clock).trusted for n in sizes}

    def share_of_copy(self, contender: str, size: int) -> float:
        """The contender's throughput over the copy limit, or NaN if either was disturbed."""
        seconds = math.nan if self.copy_disturbed else self.curve(contender)[size].device.trusted
        return self.bytes_at(size) / seconds / self.copy_bandwidth

    def missing(self) -> list[str]:
        """What is missing from this sweep, and why."""
        lines = _by_contender((gap.contender, gap.cause, gap.size) for gap in self.gaps)
        return lines + ["interrupted before the end"] * self.interrupted

    def remarks(self, clock: Clock | None = None) -> list[str]:
        """What is missing from this sweep, and what was disturbed on `clock`, or else on either."""
        disturbed = [
            (point.contender, f"{name} time {_DISTURBED}", point.size)
            for name in ([clock] if clock else get_args(Clock))
            for point in self.points
            if point.timing.on(name).disturbed
        ]
        limits = [f"{limit}: {_DISTURBED}" for limit in self._disturbed_limits()]
        return self.missing() + _by_contender(disturbed) + limits

    def table(self, clock: Clock = "device") -> Table:
        cells = {(gap.contender, gap.size): str(gap.cause) for gap in self.gaps}
        for point in self.points:
            cells[point.contender, point.size] = point.timing.on(clock).text
        rows = [
            [units.count(size), *(cells.get((name, size), "") for name in self.contenders)]
            for size in sorted({size for _, size in cells})
        ]
        notes = [f"{self.problem}: median {clock} time, {self.cache} L2, {self.origin}."]
        notes += {g.contender: f"{g.contender} was wrong. {g.detail}" for g in self.wrong}.values()
        notes += disturbance_notes(point.timing.on(clock) for point in self.points)
        notes += ["Interrupted before the end."] * self.interrupted
        return Table(["size", *self.contenders], rows, "\n".join(notes))

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def _by_contender(faults: Iterable[tuple[str, str, int]]) -> list[str]:
    sizes: dict[tuple[str, str], list[str]] = {}
    for who, cause, size in faults:
        sizes.setdefault((who, cause), []).append(units.count(size))
    return [f"{who}: {cause} at {', '.join(at)}" for (who, cause), at in sizes.items()]


def ratio_text(ratio: float, form: str = "{:.2f}×") -> str:
    """A speed-up or a share, for a table. NaN means that one of its times was disturbed."""
    return "disturbed" if math.isnan(ratio) else form.format(ratio)


def disturbance_notes(times: Iterable[Quantiles]) -> list[str]:
    """What to say under a table of these times, if any of them was disturbed."""
    disturbed = any(time.disturbed for time in times)
    return [f"? marks a disturbed time. {disturbance.EXPLANATION}"] if disturbed else []
