"""Detect contention: other processes that use the card, and make a measured time too long.

Processes that share a card get time slices of about 2 ms. A steady neighbour slows every sample
alike, so the samples cannot show it. Instead we run a *watch*: a row of equal stall kernels that
lasts longer than a time slice. If a stall takes longer than its neighbours by the GPU's own clock,
our process was preempted. This needs no list of processes, which a container hides, and neither an
idle neighbour nor a slow host affects it. docs/benchmarks.md has measurements.
"""

import itertools
import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import torch

STALLS, STALL_CYCLES = 36, 200_000  # one watch, which takes 3.7 ms at 2 GHz
MIN_PREEMPTION = 50e-6  # seconds; a switch to another process and back takes several times that
WATCH_EVERY = 0.025  # seconds, while samples are being taken
RETRY_SECONDS = 0.5  # that one measurement may spend on waiting and trying again

# A time is disturbed if this share of the watches was preempted. A median stays right until half of
# its samples are hit.
MAX_PREEMPTED_SHARE = 1 / 3
# A sample longer than this many seconds is also hit by rare preemptions that most watches miss. It
# is disturbed if the watches lost more than this share of their time.
LONG_SAMPLE, MAX_LOST_SHARE = 2e-3, 0.05

EXPLANATION = (
    "Other work was taking turns on the card. A time that it disturbed is too long by an unknown "
    "amount, so do not compare it with another. Measure again when the card is free."
)


class DisturbanceWarning(UserWarning):
    """A measurement shared the card with other work."""


def warn(what: str) -> None:
    """Warn at the user's own line, since they may work out ratios from the times themselves."""
    warnings.warn(f"{what} was disturbed. {EXPLANATION}", DisturbanceWarning, stacklevel=3)


@dataclass(frozen=True)
class Watch:
    """What the GPU's clock showed during one row of stalls, in seconds."""

    length: float
    lost: float  # to other processes
    time_slice: float  # until the first preemption, or infinity if there was none

    @classmethod
    def of(cls, stalls: Sequence[float], late: Sequence[bool]) -> "Watch":
        """From the length of each stall, and whether the host queued it too late to count."""
        lost, time_slice = 0.0, math.inf
        for i, stall in enumerate(stalls):
            # Compare with the stalls on either side, so that a change of clock speed is ignored.
            extra = stall - max([*stalls[max(i - 1, 0) : i], *stalls[i + 1 : i + 2]])
            if extra > MIN_PREEMPTION and not late[i]:
                lost, time_slice = lost + extra, min(time_slice, sum(stalls[:i]))
        return cls(sum(stalls), lost, time_slice)


def watch() -> Watch:
    """Keep the current GPU busy for a few milliseconds, and see whether we are preempted."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(STALLS + 1)]
    late = []
    torch.cuda.synchronize()
    torch.cuda._sleep(STALL_CYCLES)
    events[0].record()
    for start, end in itertools.pairwise(events):
        torch.cuda._sleep(STALL_CYCLES)
        end.record()
        late.append(start.query())
    events[-1].synchronize()
    return Watch.of([a.elapsed_time(b) / 1000 for a, b in itertools.pairwise(events)], late)


def is_disturbed(watches: Sequence[Watch], sample: float, queued: float = math.inf) -> bool:
    """Whether samples of `sample` seconds, taken among these watches, cannot be trusted.

    If each sample's work was all queued before it began, and was timed by the GPU, give the seconds
    of that work as `queued`. Work that fits well within a time slice is never preempted.
    """
    if queued < min(one.time_slice for one in watches) / 2:
        return False
    if sum(one.lost > 0 for one in watches) / len(watches) >= MAX_PREEMPTED_SHARE:
        return True
    lost = sum(one.lost for one in watches) / sum(one.length for one in watches)
    return sample > LONG_SAMPLE and lost > MAX_LOST_SHARE


class _Result(Protocol):
    @property
    def disturbed(self) -> bool: ...


Result = TypeVar("Result", bound=_Result)


class ContentionMonitor:
    """Runs watches before, between and after the samples of one measurement."""

    def __init__(self) -> None:
        self._watches: list[Watch] = []
        self._seconds_left = RETRY_SECONDS
        self._watch()

    def _watch(self) -> None:
        self._watches.append(watch())
        self._due = time.perf_counter() + WATCH_EVERY

    def between_samples(self) -> None:
        if time.perf_counter() >= self._due:
            self._watch()

    def collect(self) -> list[Watch]:
        """Watch once more. Returns the watches from the end of the previous `collect` to now."""
        self._watch()
        watches, self._watches = self._watches, self._watches[-1:]
        return watches

    def retry_if_disturbed(self, attempt: Callable[[], Result]) -> Result:
        """Call `attempt()`. While its result is disturbed, call it again when the card looks free.

        After `RETRY_SECONDS` in all, return the last result even if it is disturbed.
        """
        result = attempt()
        while result.disturbed and self._seconds_left > 0:
            start = time.perf_counter()
            if not self.collect()[-1].lost:
                result = attempt()
            self._seconds_left -= time.perf_counter() - start
        return result
