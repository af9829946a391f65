"""Work whose true times are known, against which a learner's timing code is marked."""

import itertools
from collections.abc import Callable
from typing import Any

from gpusim import fake_torch_cuda
from helpers import device

MOST_CALLS = 1000
# By which each call's GPU work is multiplied. The median is 1, unlike the mean, least or greatest.
_PATTERN = (1, 1, 0.5, 1, 1, 30, 1, 1, 1)
PHASES = range(len(_PATTERN))
STRAYS = {"quick": min(_PATTERN), "slow": max(_PATTERN)}
_COMPILING, _EARLIER_WORK = 2.0, 0.3  # seconds


def run_timer(
    timer: Callable[..., Any],
    launches: int,
    host_seconds: float,
    kernel_seconds: float,
    phase: int = 0,
    slow_start: bool = True,
) -> dict[str, Any]:
    """In the worker: what `timer` says of a function that makes these launches, and what it did.

    `phase` is one of `PHASES`, and moves the unusual calls to other places.
    """
    calls, factors, stalls = 0, itertools.cycle(_PATTERN[phase:] + _PATTERN[:phase]), [0.0]

    def workload() -> None:
        nonlocal calls
        if (calls := calls + 1) > MOST_CALLS:
            raise RuntimeError(
                f"fn was called more than {MOST_CALLS:,} times. If your loop waits for good "
                "samples, can it ever get one? After synchronising, every `query()` is true."
            )
        fake_torch_cuda.clock.spend(_COMPILING if calls == 1 and slow_start else 0.0)
        factor = next(factors)
        for _ in range(launches):
            fake_torch_cuda.clock.spend(host_seconds)
            fake_torch_cuda.keep_busy(kernel_seconds * factor)

    def note(work: fake_torch_cuda.Work) -> None:
        if work.kind == "stall":
            stalls.append(work.seconds)

    with fake_torch_cuda.clock.simulating(), fake_torch_cuda.watched_by(note):
        fake_torch_cuda.keep_busy(_EARLIER_WORK)  # somebody else's work is still in the queue
        seconds = timer(workload)
    if calls and isinstance(seconds, float) and seconds > 0 and not fake_torch_cuda.clock.readings:
        raise device.NeedsGPU("A clock other than `time`, `timeit` and CUDA events needs a GPU.")
    return {"seconds": seconds, "calls": calls, "stall": max(stalls)}


def summaries(calls: int, host_seconds: float, kernel_seconds: float) -> dict[str, list[float]]:
    """The values that each other way of summing up `calls` calls of one launch can give."""
    factors = itertools.islice(itertools.cycle(_PATTERN), calls)
    times = [host_seconds + kernel_seconds * factor for factor in factors]
    means = [sum(times[warm:]) / (calls - warm) for warm in range(1, calls - 1)]
    means += [(sum(times) + _COMPILING + wait) / calls for wait in (0, _EARLIER_WORK)]
    return {"launch": [host_seconds], "least": [min(times)], "mean": means}
