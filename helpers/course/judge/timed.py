"""Have a worker time a submission at each size, and gather what came of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpusim.worker import Crashed, TimedOut, Worker, WorkerError
from helpers.bench import records
from helpers.bench.sweep_results import Sweep
from helpers.course.judge import times
from helpers.course.judge.standard import PROBLEMS

BUILD_SECONDS = 900  # for the course's own contenders


@dataclass
class Timed:
    times: Sweep | None = None  # its first contender is the submission
    caveats: list[str] = field(default_factory=list)  # about those times
    unchecked: dict[str, str] = field(default_factory=dict)  # what was not timed, and why
    wrong: str | None = None  # what it got wrong when it was called again and again
    stopped: tuple[WorkerError, str] | None = None  # the error that it ended in, and when


def time_submission(
    worker: Worker, run: Callable[..., Any], name: str, sizes: Sequence[int]
) -> Timed:
    """The submission's times at `sizes`. `run(step, *args)` runs a step on it in `worker`."""
    problem, timed, caveats = PROBLEMS[name], Timed(), set()
    try:
        worker.call(times.warm_up, name, timeout=BUILD_SECONDS)
    except WorkerError as error:
        return Timed(unchecked={"times": f"The course's own contenders did not run. {error}"})
    for n in sizes:
        size = problem.describe(n)
        when = f"At {size}, when called again and again to be timed"
        try:
            data, restored = run(times.measure_at, name, n)
            measured = records.from_fields(Sweep, data)
        except TimedOut:
            timed.unchecked[f"times from {size}"] = "Timing took too long."
            break
        except WorkerError as error:
            return Timed(stopped=(error, when))
        except ValueError as error:
            return Timed(stopped=(Crashed(f"It sent times that cannot be: {error}"), when))
        for gap in measured.wrong:
            if gap.contender == times.SUBMISSION:
                return Timed(wrong=f"{when}: {gap.detail}")
        if not (own := measured.curve(times.SUBMISSION)):
            timed.unchecked[f"times at {size}"] = "There is too little free memory on the GPU."
            continue
        if restored:
            caveats.add("It changes its input, so each timed call includes a copy to restore it.")
        if own[n].waits:
            caveats.add("It waits for the GPU, so its device time includes the host's gaps.")
        if timed.times:
            timed.times.points += measured.points
            timed.times.gaps += measured.gaps
        else:
            timed.times = measured
    timed.caveats = sorted(caveats)
    return timed
