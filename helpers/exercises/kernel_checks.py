"""`check_kernel`, which most exercises use, and further checks on how programs share the work."""

import copy
import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import torch
from gpusim import worker
from helpers import compare
from helpers.compare import Mismatch
from helpers.exercises.answer import Answer
from helpers.exercises.authorship import COPIES, check_own_work
from helpers.exercises.cases import describe
from helpers.exercises.failures import Wrong, blaming_the_answer, failure
from helpers.exercises.remarks import (
    Control,
    Mistakes,
    Reruns,
    by_clue,
    check_plain_races,
    describe_mismatch,
    lacks_only_a_barrier,
    races_between_programs,
)
from helpers.exercises.rules.calls import Case, changed_input, parameter_names
from helpers.exercises.rules.traced import check_atomic_orders, check_trace
from helpers.tracing import Access, Launch, Trace
from torch.utils._pytree import tree_map_only

MOST_LANES = 1024
_WHOLE = 64  # an input of up to this many elements is shown in full
_NEEDS_TRIALS = (
    "It is right only in a call in which the autotuner tries its configurations. Later calls skip "
    "those trials, and `reset_to_zero=` does nothing in them."
)


def check_kernel(
    answer: Answer,
    cases: Iterable[Case],
    reference: Callable[..., Any],
    *,
    mistakes: Mistakes | None = None,
    mismatch: Callable[[Any, Any], Mismatch | None] = compare.close_mismatch,
    allow: Collection[str] = COPIES,
    also: Callable[[Trace, Case], None] | None = None,
    say_race: bool = True,
    words: Callable[[Case], str] = describe,
    controls: Mapping[str, Callable[..., Case]] | None = None,
    clue: Callable[[Trace, Case], str] | None = None,
    remark: str = "",
) -> list[Trace]:
    """Raise Wrong unless the answer's own kernels compute `reference(*case)`, safely, on each case.

    Put the smallest case first, since the first that fails is the one reported. At the end, one
    definition of the answer is called on the first cases and the largest in a row.

    - `mistakes` maps a remark to the evidence for it. See `helpers.exercises.remarks`.
    - `mismatch(result, expected)` compares results. The default allows rounding.
    - `allow` names torch operators that the wrapper may use beside allocation and views.
    - `also(trace, case)` can raise Wrong for anything more, such as a budget.
    - `say_race=False` is for learners who have not met the word "race".
    - `words(case)` names a case in feedback, where the arguments' shapes do not say enough.

    The course's own checks give every remark through `mistakes`. Private exercises may also use:

    - `controls={remark: change}`, which means `mistakes={remark: Control(change)}`.
    - `clue(trace, case)`, which returns a sentence about a wrong result, or "".
    - `remark`, which is said without evidence when no wrong function or control fits.
    """
    cases = list(cases)
    traces: list[Trace] = []
    mistakes = mistakes or {}
    with_controls = {**mistakes, **{said: Control(x) for said, x in (controls or {}).items()}}

    def differs(expected: Any, result: Any) -> Mismatch | None:
        return mismatch(result, expected)

    def agree(trace: Trace, expected: Any) -> bool:
        return not trace.out_of_bounds and not mismatch(trace.result, expected)

    def wrong_result(trace: Trace, case: Case, problem: Mismatch) -> Wrong:
        reruns = Reruns(answer.trace, cases, [*traces, trace])
        sentences = [
            describe_mismatch(trace, problem),
            clue(trace, case) if clue else "",
            by_clue(mistakes, trace, case),
            reruns.by_function(mistakes, agree)
            or reruns.by_control(with_controls, reference, agree)
            or remark,
        ]
        shown = _input_lines(case, answer.probe(parameter_names), trace.result, problem)
        return Wrong(" ".join(filter(None, sentences)), "\n".join([*shown, problem.detail]).strip())

    for case in cases:
        when = f"With {words(case)}"
        try:
            trace = answer.trace(*case)
            if lacks_only_a_barrier(trace):
                # Advice to add a barrier would mislead if programs race with each other too. It
                # takes a longer input, with several programs, to show that.
                longest = max(cases, key=_size)
                when = f"With {words(longest)}"
                if races_between_programs(longer := answer.trace(*longest)):
                    case, trace = longest, longer
                when = f"With {words(case)}"
            expected = reference(*case)
            if isinstance(expected, torch.Tensor) and isinstance(trace.result, int | float):
                kind = type(trace.result).__name__
                raise Wrong(f"Your function returned a Python `{kind}`. Return a tensor.")
            check_plain_races(trace, say_race)
            check_trace(trace)
            check_own_work(trace, allow)
            if changed := changed_input(case, trace.args):
                names = answer.probe(parameter_names)[changed[0] :]
                which = f"`{names[0]}`" if names else f"(argument {changed[0] + 1})"
                raise Wrong(f"Your code changed its input {which}.")
            if problem := mismatch(trace.result, expected):
                raise wrong_result(trace, case, problem)
            check_atomic_orders(answer, case, trace, functools.partial(differs, expected))
            if not trace.launches and isinstance(expected, torch.Tensor) and _has_data(case):
                raise Wrong("Your function launched no kernel.")
            if also:
                also(trace, case)
        except worker.WorkerError as error:
            raise failure(error, when) from None
        except Wrong as fault:
            message = f"{when}: {_lower(fault.message)}"
            raise Wrong(message, fault.detail, trace=fault.trace) from None
        traces.append(trace)
    row = [*cases[:2], *cases[:1]]
    if cases and _size(largest := max(cases, key=_size)) > max(map(_size, row)):
        row.append(largest)  # it may outgrow a configuration or a buffer kept from a small call
    _check_in_a_row(answer, row, reference, mismatch, words)
    return traces


def _size(case: Case) -> int:
    return sum(x.numel() for x in case if isinstance(x, torch.Tensor))


def _call_in_a_row(fn: Callable[..., Any], cases: list[Case]) -> list[tuple[Any, Any]]:
    """In the worker: each call's result as it was at once, and as it is after the last call."""
    results = (fn(*case) for case in cases)
    return [(tree_map_only(torch.Tensor, torch.clone, result), result) for result in results]


def _check_in_a_row(
    answer: Answer,
    cases: list[Case],
    reference: Callable[..., Any],
    mismatch: Callable[[Any, Any], Mismatch | None],
    words: Callable[[Case], str],
) -> None:
    """Raise Wrong if one call spoils another through state that the answer keeps.

    No other step can find that, since the worker defines the answer anew for each call.
    """
    alone = "Each call is right on its own. But"
    with blaming_the_answer(f"{alone} when it was called several times in a row"):
        results = answer.probe(_call_in_a_row, [copy.deepcopy(case) for case in cases])
    for number, (case, (at_once, _)) in enumerate(zip(cases, results, strict=True), start=1):
        if problem := mismatch(at_once, expected := reference(*case)):
            why = f"{problem.reason} Something is left over from an earlier call."
            if answer.tuned:  # a later call also differs from a first one in having no trials
                trace = answer.with_configuration().trace(*case)
                if fault := mismatch(trace.result, expected):
                    why = f"{describe_mismatch(trace, fault)} {_NEEDS_TRIALS}"
            raise Wrong(
                f"{alone} of several in a row, call {number}, with {words(case)}, is wrong. {why}",
                problem.detail,
            )
    for case, (_, kept) in zip(cases, results, strict=True):
        if problem := mismatch(kept, reference(*case)):
            raise Wrong(
                f"{alone} a later call overwrites the result of an earlier one. Allocate a new "
                "result in each call.",
                problem.detail,
            )


def _input_lines(case: Case, names: list[str], result: Any, problem: Mismatch) -> Iterator[str]:
    """A line for each tensor of the case, with the part that bears on the wrong element."""
    first = result[0] if isinstance(result, tuple | list) and result else result
    shape = first.shape if isinstance(first, torch.Tensor) else ()
    position = problem.position or 0
    labels = names + ["input"] * len(case)
    tensors = [(x, name) for x, name in zip(case, labels, strict=False) if torch.is_tensor(x)]
    for x, name in tensors:
        if not x.numel() or (problem.position is None and x.numel() > _WHOLE):
            continue
        label = name if len(tensors) > 1 else "input"
        if x.shape == shape:
            part = compare.excerpt(x, position)
        elif x.ndim == 2 and x.shape[:1] == shape:
            label = f"{name}[{position}]" if len(tensors) > 1 else f"row {position}"
            part = compare.excerpt(x[position], shown=_WHOLE)
        elif x.numel() <= _WHOLE:
            part = compare.excerpt(x, shown=_WHOLE)
        else:
            part = compare.excerpt(x, position * x.numel() // max(math.prod(shape), 1))
        yield f"{label:<8} {part}"


def _has_data(case: Case) -> bool:
    """Whether the case is large enough that a right answer has to launch a kernel."""
    tensors = [x for x in case if isinstance(x, torch.Tensor)]
    return bool(tensors) and all(x.numel() > 1 for x in tensors)


def _lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:] if sentence[1:2].islower() else sentence


def check_backwards(answer: Answer, case: Case, reference: Callable[..., Any]) -> None:
    """Raise Wrong if a case that has passed fails with the programs in the opposite order.

    Atomics never race, yet what they return can depend on which program comes first.
    """
    when = f"With {describe(case)}, and the programs of each launch run from last to first"
    with blaming_the_answer(when):
        got = answer.call(*case, backwards=True)
    if problem := compare.close_mismatch(got, reference(*case)):
        advice = "It is right from first to last, but a GPU may run them in any order."
        raise Wrong(f"{when}, the result is wrong. {problem.reason} {advice}", problem.detail)


def accesses_of(trace: Trace, *kinds: str) -> list[Access]:
    """The accesses to global memory in all launches: those of these `kinds`, if any is given."""
    accesses = (access for launch in trace.launches for access in launch.accesses)
    return [access for access in accesses if not kinds or access.kind in kinds]


def check_lanes(trace: Trace, most: int = MOST_LANES, kind: str = "load") -> None:
    """Raise Wrong if an access has too many lanes.

    This keeps an answer from taking the whole input as one block, in one program.
    """
    for access in accesses_of(trace, kind):
        if (lanes := access.offsets.size) > most:
            message = f"One {kind} has {lanes:,} lanes, and the limit is {most:,}."
            raise Wrong(message, str(access.where))


def check_one_launch(trace: Trace, case: Case) -> None:
    if len(trace.launches) != 1:
        raise Wrong(f"It takes {len(trace.launches)} launches, and has to take one.")


def check_bytes(trace: Trace, read: int, written: int, right: str = "The result is right") -> None:
    if trace.bytes_read > read or trace.bytes_written > written:
        message = f"{right}, but the budget is to read {read:,} bytes and write {written:,}."
        raise Wrong(message, trace.traffic())


def programs_that_load(launch: Launch) -> int:
    return len({x.program for x in launch.accesses if x.kind == "load" and x.active.any()})


def check_shared_out(trace: Trace) -> None:
    """Raise Wrong if, on a long input, no launch has two programs that load something."""
    if all(programs_that_load(launch) < 2 for launch in trace.launches):
        raise Wrong(
            "The result is right, but a single program does all the work, on a single SM. "
            "Share it out among several."
        )
