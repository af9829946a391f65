"""The rules that need a trace: they show whether a kernel's values were right only by luck.

The simulator enforces other rules while the code runs: a kernel must be valid Triton, its tensors
must be on the card, and streams and graph captures must be used safely.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from gpusim import worker
from gpusim.core import launching
from gpusim.core.faults import OutOfBounds, Undefined
from gpusim.core.pytrees import same_bits, tensors_in
from helpers import compiling
from helpers.compare import Mismatch
from helpers.exercises.answer import Answer
from helpers.exercises.failures import Wrong
from helpers.exercises.rules.calls import Case
from helpers.tracing import Race, Trace

_LUCKY_ORDER = (
    "It came out right once, but a GPU serves atomics in any order, and in another it is wrong."
)
# Values for masked-off lanes, which the simulator otherwise fills with 0. It takes both, since a
# maximum ignores a NaN, and a product with 0 hides any other number.
JUNK = (101, math.nan)


def first_fault(trace: Trace) -> OutOfBounds | Race | Undefined | None:
    """The fault that a verdict reports. Of several, it is the one that may have caused the rest."""
    if trace.out_of_bounds and not trace.undefined:
        return trace.out_of_bounds[0]
    fatal = [fault for fault in trace.undefined if fault.kind != "unwritten"]
    if fatal and not trace.out_of_bounds:
        return fatal[0]
    # A race and a read of unwritten memory can each cause the other, so take the earlier.
    for launch in trace.launches:
        if launch.unwritten_first:
            break
        if launch.races:
            return launch.races[0]
    return trace.undefined[0] if trace.undefined else None


def check_trace(trace: Trace) -> None:
    """Raise Wrong for an access out of bounds, a race, or anything else that is undefined."""
    fault = first_fault(trace)
    if fault is None:
        return
    if isinstance(fault, OutOfBounds):
        raise Wrong("Your kernel went out of bounds.", str(fault), trace=trace)
    detail = str(fault)
    if trace.out_of_bounds:  # an undefined value has probably been used as an index
        detail += f"\n\nAfter that: {trace.out_of_bounds[0]}"
    if isinstance(fault, Race):
        raise Wrong("Your kernel has a race.", detail, trace=trace)
    message = "Your kernel does something for which CUDA promises no result."
    raise Wrong(message, detail, trace=trace)


def check_traced_calls(answer: Answer) -> None:
    """Raise Wrong if an answer that gave the right values might not give them on a GPU."""
    for _, trace in answer.traced:
        check_trace(trace)
    # Running again is slow, so take only three calls with masks, and each new specialisation.
    masked = [trace for _, trace in answer.traced if _has_masked_loads(trace)]
    compiled: set[str] = set()
    for case, trace in answer.traced:
        if trace in masked[:2] + masked[-1:] or trace.specialisations - compiled:
            _run_again(answer, case, trace)
            compiled |= trace.specialisations


def check_atomic_orders(
    answer: Answer, case: Case, trace: Trace, mismatch: Callable[[Any], Mismatch | None]
) -> None:
    """Raise Wrong if the result is wrong when the atomics of CUDA C++ come in another order."""
    if any(x.atomics or x.shared_atomics for x in trace.launches if not x.is_triton):
        for order in (1, 2):
            if wrong := mismatch(answer.call(*case, atomic_order=order)):
                raise Wrong(f"{_LUCKY_ORDER} {wrong.reason}", wrong.detail)


def trials_change_the_result(answer: Answer) -> bool:
    """Whether the latest traced call gives another result when autotuners make no trial runs."""
    for case, trace in answer.traced[-1:]:
        if not trace.out_of_bounds:
            return not _as_traced(answer.with_configuration().probe(_call_with, case, {}), trace)
    return False


def _has_masked_loads(trace: Trace) -> bool:
    in_triton = (launch for launch in trace.launches if launch.is_triton)
    accesses = (access for launch in in_triton for access in launch.accesses)
    return any(access.kind == "load" and not access.active.all() for access in accesses)


def _call_with(fn: Callable[..., Any], case: Case, settings: dict[str, Any]) -> Any:
    with launching.using(**settings):
        return tensors_in((fn(*case), case))


def _as_traced(tensors: list[torch.Tensor], trace: Trace) -> bool:
    """Whether another run left the same result and arguments as the traced one."""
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
