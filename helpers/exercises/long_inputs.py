"""Checks on inputs that are too long to trace, for limits that a short input never meets."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from gpusim import worker
from gpusim.core import launching
from gpusim.core.faults import OutOfBounds, OutOfTime, Overflow
from helpers import compare
from helpers.exercises.answer import Answer
from helpers.exercises.cases import Case, describe
from helpers.exercises.failures import Wrong, blaming_the_answer
from helpers.tracing import Launch, Trace

_LONGEST = 2**24


@contextmanager
def _trying(described: str) -> Iterator[str]:
    """Turn the worker's errors into Wrong. Yields the words with which a verdict begins."""
    when = f"It is right on shorter inputs. But with {described}"
    # An answer with small blocks is slow to simulate, which does not make it wrong.
    with blaming_the_answer(when), suppress(worker.TimedOut):
        yield when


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
    with _trying(words(case)) as when:
        if problem := mismatch(answer.call(*case), reference(*case)):
            message = f"{when}, the result is wrong. {problem.reason} {clue}"
            raise Wrong(message.strip(), problem.detail)


def check_products(answer: Answer, case: Case, words: Callable[[Case], str] = describe) -> None:
    """Raise Wrong if CUDA C++ divides a product that has overflowed, in its first or last blocks.

    The numbers in `case` can be far too large to run, if its tensors are short: the blocks work out
    where their elements are, and stop when they reach for them, or if it takes them too long.
    """
    with _trying(words(case)) as when:
        for backwards in (False, True):
            if overflow := answer.probe(_overflow_in, case, backwards):
                advice = "Widen a factor first, as in `int64_t(a) * b`, or do without the product."
                raise Wrong(f"{when}, a product overflows. {advice}", overflow)


def _overflow_in(fn: Callable[..., Any], case: Case, backwards: bool) -> str:
    try:
        checking = launching.using(check_products=True, backwards=backwards)
        with checking, suppress(OutOfBounds, OutOfTime):
            fn(*case)
    except Overflow as overflow:
        return str(overflow)
    return ""


def check_grid_grows(
    answer: Answer,
    traces: Sequence[Trace],
    case_of: Callable[[int], Case],
    reference: Callable[..., Any],
) -> None:
    """Raise Wrong if a grid is hard-coded, and an input that outgrows it comes out wrong.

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
