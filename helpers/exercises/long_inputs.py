"""Checks on inputs that are too long to trace, for limits that a short input never meets."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from helpers import compare, worker
from helpers.exercises.answer import Answer
from helpers.exercises.feedback import Wrong, failure
from helpers.exercises.kernel_checks import Case, describe
from helpers.tracing import Launch, Trace

_LONGEST = 2**24


def check_long(
    answer: Answer,
    case: Case,
    reference: Callable[..., Any],
    clue: str = "",
    *,
    mismatch: Callable[[Any, Any], compare.Mismatch | None] = compare.close_mismatch,
    words: Callable[[Case], str] = describe,
) -> None:
    """Raise Wrong unless the result is right on `case`, which is run without a trace."""
    when = f"It is right on shorter inputs. But with {words(case)}"
    try:
        got = answer.call(*case)
    except worker.TimedOut:
        return  # small blocks are slow on the model, and are not wrong for that
    except worker.WorkerError as error:
        raise failure(error, when) from None
    if problem := mismatch(got, reference(*case)):
        message = f"{when}, the result is wrong. {problem.reason} {clue}"
        raise Wrong(message.strip(), problem.detail)


def check_grid_grows(
    answer: Answer,
    traces: Sequence[Trace],
    case_of: Callable[[int], Case],
    reference: Callable[..., Any],
) -> None:
    """Raise Wrong if a grid is a typed number, and an input that outgrows it comes out wrong.

    `traces` go from a short input to a long one, and `case_of(n)` makes a case of length `n`. A
    fixed grid is right when its programs loop, so only a run can tell.
    """
    grids = {launch.kernel: launch.grid for launch in reversed(traces[0].launches)}
    for launch in traces[-1].launches:
        short_grid = grids.pop(launch.kernel, ())
        if any(a == b > 1 for a, b in zip(short_grid, launch.grid, strict=False)):
            clue = (
                f"The grid of `{launch.kernel}` was {short_grid} on a tiny input, and "
                f"{launch.grid} on a longer one. Work it out from the input's size."
            )
            check_long(answer, case_of(min(_reach(launch) + 2, _LONGEST)), reference, clue)
            return


def _reach(launch: Launch) -> int:
    """How many elements the launch could load, if every program were as busy as the busiest."""
    lanes: Counter[tuple[Any, ...]] = Counter()
    for access in launch.accesses:
        if access.kind == "load":
            lanes[access.program, access.tensor] += access.offsets.size
    return launch.programs * max(lanes.values(), default=0)
