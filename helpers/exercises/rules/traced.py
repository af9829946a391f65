"""What only a trace can show of a right kernel: that it is not right by luck.

The model of the GPU enforces others as the code runs: a kernel must be valid Triton, its tensors
must be on the card, and streams and captures must be used safely.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from gpusim import worker
from gpusim.core.pytrees import same_bits, tensors_in
from gpusim.triton_ir import launching
from helpers import compiling
from helpers.compare import Mismatch
from helpers.exercises.answer import Answer
from helpers.exercises.failures import Wrong
from helpers.exercises.rules.calls import Case
from helpers.tracing import ThreadLaunch, Trace

_LUCKY_ORDER = (
    "It came out right once, but a GPU serves atomics in any order, and in another it is wrong."
)
# For the masked-off lanes that the interpreter otherwise fills with 0. A maximum skips a NaN, and
# a product with 0 removes a number.
JUNK = (101, math.nan)
_UNDEFINED = "Your kernel does something for which CUDA promises no result."


def check_trace(trace: Trace) -> None:
    """Raise Wrong for an access out of bounds, a race, or anything else that is undefined."""
    if trace.out_of_bounds and trace.undefined:  # what it read may well have become an index
        fault = _race_or_undefined(trace)
        raise Wrong(fault.message, f"{fault.detail}\n\nAfter that: {trace.out_of_bounds[0]}")
    if trace.out_of_bounds:
        raise Wrong("Your kernel went out of bounds.", str(trace.out_of_bounds[0]))
    if stops := [fault for fault in trace.undefined if fault.kind != "unwritten"]:
        raise Wrong(_UNDEFINED, str(stops[0]))
    if trace.races or trace.undefined:
        raise _race_or_undefined(trace)


def check_traced_calls(answer: Answer) -> None:
    """Raise Wrong if an answer that gave the right values might not give them on a GPU."""
    for _, trace in answer.traced:
        check_trace(trace)
    ragged = [trace for _, trace in answer.traced if _has_masked_loads(trace)]
    compiled: set[str] = set()
    for case, trace in answer.traced:
        if trace in ragged[:2] + ragged[-1:] or trace.specialisations - compiled:
            _run_again(answer, case, trace)
            compiled |= trace.specialisations


def check_atomic_orders(
    answer: Answer, case: Case, trace: Trace, mismatch: Callable[[Any], Mismatch | None]
) -> None:
    """Raise Wrong if the result is wrong when the atomics of CUDA C++ come in another order."""
    threaded = [launch for launch in trace.launches if isinstance(launch, ThreadLaunch)]
    if any(launch.atomics or launch.shared_atomics for launch in threaded):
        for order in (1, 2):
            if wrong := mismatch(answer.probe(_in_atomic_order, order, case)):
                raise Wrong(f"{_LUCKY_ORDER} {wrong.reason}", wrong.detail)


def _in_atomic_order(fn: Callable[..., Any], order: int, case: Case) -> Any:
    with launching.using(atomic_order=order):
        return fn(*case)


def trials_change_the_result(answer: Answer) -> bool:
    """Whether the latest traced call comes out otherwise when autotuners make no trials."""
    for case, trace in answer.traced[-1:]:
        if not trace.out_of_bounds:
            return not _as_traced(answer.with_configuration().probe(_call_with, case, {}), trace)
    return False


def _race_or_undefined(trace: Trace) -> Wrong:
    """The earlier of the two, since each can cause the other."""
    until_race = trace.launches[: trace.races[0].launch + 1] if trace.races else []
    threaded = [launch for launch in until_race if isinstance(launch, ThreadLaunch)]
    if trace.races and not any(launch.unwritten_first for launch in threaded):
        return Wrong("Your kernel has a race.", str(trace.races[0]))
    return Wrong(_UNDEFINED, str(trace.undefined[0]))


def _has_masked_loads(trace: Trace) -> bool:
    in_triton = (launch for launch in trace.launches if not isinstance(launch, ThreadLaunch))
    accesses = (access for launch in in_triton for access in launch.accesses)
    return any(access.kind == "load" and not access.active.all() for access in accesses)


def _call_with(fn: Callable[..., Any], case: Case, settings: dict[str, Any]) -> Any:
    with launching.using(**settings):
        return tensors_in((fn(*case), case))


def _as_traced(tensors: list[torch.Tensor], trace: Trace) -> bool:
    return same_bits(tensors, (trace.result, trace.args))


def _run_again(answer: Answer, case: Case, trace: Trace) -> None:
    """Repeat a call, compiling each launch to machine code and with junk in masked-off lanes."""

    def again(**settings: Any) -> list[torch.Tensor]:
        call = (_call_with, answer.thing, case, settings)
        return answer.worker.call(*call, timeout=compiling.TIMEOUT)

    def unchanged_by(junk: float) -> bool:
        return _as_traced(again(compile=True, masked_lanes=junk), trace)

    try:
        if not _has_masked_loads(trace):
            again(compile=True)
            return
        # A result that also differs when nothing is changed depends on random numbers instead.
        if all(map(unchanged_by, JUNK)) or not unchanged_by(0):
            return
    except worker.Raised:
        try:
            again(compile=True)
        except worker.Raised as error:
            message = "It is right in the interpreter, but would not compile for a GPU."
            raise Wrong(message, error.message) from None
    raise Wrong(
        "It came out right, but only because masked-off lanes happened to hold 0. Their value is "
        "undefined: say what they should hold, with `other=`."
    )
