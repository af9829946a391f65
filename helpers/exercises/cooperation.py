"""Checks for answers whose programs work together on one result."""

from collections.abc import Callable
from typing import Any

from gpusim import worker
from gpusim.triton_ir import launching
from helpers import compare
from helpers.compare import Mismatch
from helpers.exercises.answer import Answer
from helpers.exercises.feedback import Wrong, failure
from helpers.exercises.kernel_checks import Case, describe
from helpers.tracing import Launch, Trace

MOST_LANES = 1024


def check_backwards(
    answer: Answer,
    case: Case,
    reference: Callable[..., Any],
    mismatch: Callable[[Any, Any], Mismatch | None] = compare.close_mismatch,
) -> None:
    """Raise Wrong if a case that has passed fails with the programs in the opposite order.

    Atomics never race, yet what they return can depend on which program comes first.
    """
    when = f"With {describe(case)}, and the programs of each launch run from last to first"
    try:
        got = answer.probe(_call_backwards, case)
    except worker.WorkerError as error:
        raise failure(error, when) from None
    if problem := mismatch(got, reference(*case)):
        advice = "It is right from first to last, but a GPU may run them in any order."
        raise Wrong(f"{when}, the result is wrong. {problem.reason} {advice}", problem.detail)


def _call_backwards(fn: Callable[..., Any], case: Case) -> Any:
    with launching.using(backwards=True):
        return fn(*case)


def check_lanes(trace: Trace, most: int = MOST_LANES, kind: str = "load") -> None:
    """Raise Wrong if an access has too many lanes.

    A block as long as the input would leave the programs nothing to work out together.
    """
    for launch in trace.launches:
        for access in launch.accesses:
            if access.kind == kind and access.offsets.size > most:
                raise Wrong(
                    f"One {kind} has {access.offsets.size:,} lanes, and the limit is {most:,}.",
                    str(access.where),
                )


def programs_that_load(launch: Launch) -> int:
    return len({x.program for x in launch.accesses if x.kind == "load" and x.active.any()})


def check_shared_out(trace: Trace) -> None:
    """Raise Wrong if, on a long input, no launch has two programs that load something."""
    if all(programs_that_load(launch) < 2 for launch in trace.launches):
        raise Wrong(
            "The result is right, but a single program does all the work, on a single SM. "
            "Share it out among several."
        )
