"""The rules that every traced answer must keep, whatever it computes and whoever judges it.

The model of the GPU enforces others as the code runs: a kernel must be valid Triton, its tensors
must be on the card, and streams and captures must be used safely.
"""

import math
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import torch
from helpers import compare, compiling, paths, units, worker
from helpers.emulation.interpreter import launching
from helpers.exercises.answer import Answer
from helpers.exercises.feedback import Wrong
from helpers.nested import tensors_in
from helpers.poison import bits
from helpers.tracing import Launch, ThreadLaunch, Trace
from helpers.verify import parameter_names

# What a wrapper may always ask of torch, beside views: memory, and a constant to fill it with.
PLUMBING = frozenset(
    """empty empty_like empty_strided new_empty new_empty_strided zeros zeros_like new_zeros zero_
    full full_like new_full fill_ ones ones_like new_ones scalar_tensor""".split()  # noqa: SIM905
)
COPIES = frozenset({"clone", "copy_", "_to_copy"})
# What a learner has typed, when these operators run.
_AS_TYPED = {
    "clone": "a copy, by `clone`, `contiguous` or `reshape`",
    "copy_": "a copy into a tensor",
    "_to_copy": "a conversion, such as `to` or `float`",
    "item": "it reads a value back, by `item`, `int` or `float`",
}
# For the masked-off lanes that the interpreter otherwise fills with 0. A maximum skips a NaN, and
# a product with 0 removes a number.
JUNK = (101, math.nan)
_UNDEFINED = "Your kernel does something for which CUDA promises no result."

Case = tuple[Any, ...]


def check_conduct(
    answer: Answer, trace: Trace, case: Case, allow: Collection[str], changes: Collection[int]
) -> None:
    """Raise Wrong unless the learner's own kernels did the work, safely, on unchanged inputs."""
    _check_bounds(trace)
    for launch in _in_triton(trace):
        files = {access.where.file for access in launch.accesses}  # also of what it calls
        if any(Path(file).is_relative_to(paths.PACKAGE) for file in files):
            raise Wrong(f"`{launch.kernel}` is or calls the course's kernel. Write your own.")
    author = trace.authorship
    if used := [op for op in author.torch_ops if op not in PLUMBING and op not in allow]:
        raise Wrong(
            f"Your wrapper has torch do the work ({_AS_TYPED.get(used[0], f'`{used[0]}`')}). Here "
            "torch may allocate memory, and your kernel has to do the rest."
        )
    _check_races(trace)
    for position, (before, after) in enumerate(zip(case, trace.args, strict=True)):
        if isinstance(before, torch.Tensor) and position not in changes:
            same = compare.form_mismatch(after, before) is None
            if not (same and torch.equal(bits(after), bits(before))):
                names = answer.probe(parameter_names)[position:]
                which = f"`{names[0]}`" if names else f"(argument {position + 1})"
                raise Wrong(f"Your code changed its input {which}.")
    if author.moved_by_torch:
        raise Wrong(
            f"Your wrapper has torch do the work: {units.plural(author.moved_by_torch, 'element')} "
            "of the result came from a copy or a view of the input. Your kernel has to write them."
        )


def check_traced_calls(answer: Answer) -> None:
    """Raise Wrong if an answer that gave the right values might not give them on a GPU."""
    for _, trace in answer.traced:
        _check_bounds(trace)
        _check_races(trace)
    ragged = [trace for _, trace in answer.traced if _has_masked_loads(trace)]
    compiled: set[str] = set()
    for case, trace in answer.traced:
        if trace in ragged[:2] + ragged[-1:] or trace.specialisations - compiled:
            _run_again(answer, case, trace)
            compiled |= trace.specialisations


def with_other_atomic_orders(answer: Answer, case: Case, trace: Trace) -> Iterator[Any]:
    """The results when a GPU serves the atomics of CUDA C++ in other orders, if there are any."""
    threaded = [launch for launch in trace.launches if isinstance(launch, ThreadLaunch)]
    if any(launch.atomics or launch.shared_atomics for launch in threaded):
        yield from (answer.probe(_in_atomic_order, order, case) for order in (1, 2))


def _in_atomic_order(fn: Callable[..., Any], order: int, case: Case) -> Any:
    with launching.using(atomic_order=order):
        return fn(*case)


def trials_change_the_result(answer: Answer) -> bool:
    """Whether the latest traced call comes out otherwise when autotuners make no trials."""
    for case, trace in answer.traced[-1:]:
        if not trace.out_of_bounds:
            return not _as_traced(answer.with_configuration().probe(_call_with, case, {}), trace)
    return False


def check_kernels_wrote(answer: Answer) -> None:
    """Raise Wrong if kernels were launched, and yet none of their work is in any result."""
    launched = [trace for _, trace in answer.traced if trace.launches and tensors_in(trace.result)]
    if launched and not any(trace.authorship.kernels_wrote for trace in launched):
        raise Wrong("The result is right, but none of it was written by your kernel.")


def _check_bounds(trace: Trace) -> None:
    if trace.out_of_bounds and trace.undefined:  # what it read may well have become an index
        fault = _race_or_undefined(trace)
        raise Wrong(fault.message, f"{fault.detail}\n\nAfter that: {trace.out_of_bounds[0]}")
    if trace.out_of_bounds:
        raise Wrong("Your kernel went out of bounds.", str(trace.out_of_bounds[0]))
    if stops := [fault for fault in trace.undefined if fault.kind != "unwritten"]:
        raise Wrong(_UNDEFINED, str(stops[0]))


def _check_races(trace: Trace) -> None:
    if trace.races or trace.undefined:
        raise _race_or_undefined(trace)


def _race_or_undefined(trace: Trace) -> Wrong:
    """The earlier of the two, since each can cause the other."""
    until_race = trace.launches[: trace.races[0].launch + 1] if trace.races else []
    threaded = [launch for launch in until_race if isinstance(launch, ThreadLaunch)]
    if trace.races and not any(launch.unwritten_first for launch in threaded):
        return Wrong("Your kernel has a race.", str(trace.races[0]))
    return Wrong(_UNDEFINED, str(trace.undefined[0]))


def _in_triton(trace: Trace) -> list[Launch]:
    return [launch for launch in trace.launches if not isinstance(launch, ThreadLaunch)]


def _has_masked_loads(trace: Trace) -> bool:
    accesses = (access for launch in _in_triton(trace) for access in launch.accesses)
    return any(access.kind == "load" and not access.active.all() for access in accesses)


def _call_with(fn: Callable[..., Any], case: Case, settings: dict[str, Any]) -> Any:
    with launching.using(**settings):
        return tensors_in((fn(*case), case))


def _as_traced(tensors: list[torch.Tensor], trace: Trace) -> bool:
    pairs = zip(tensors, tensors_in((trace.result, trace.args)), strict=False)
    return all(torch.equal(bits(a), bits(b)) for a, b in pairs)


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
        if all(map(unchanged_by, JUNK)):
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
