"""Time contenders over a range of sizes. Nothing is timed until its output has been verified."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from gpusim.core.poison import poison_, poisoned_allocations
from gpusim.core.pytrees import copied, real_tensors_in, same_bits, tensors_in
from helpers import compare, device
from helpers.bench import disturbance, timing
from helpers.bench.sweep_results import Gap, MatmulLimit, Point, Sweep, Workload
from helpers.bench.timing import Cache, Timing
from helpers.problems import Problem
from tqdm.auto import tqdm

_copy_limits: dict[int, tuple[float, bool]] = {}  # by card
_matmul_limits: dict[tuple[int, torch.dtype], MatmulLimit] = {}


@dataclass(frozen=True)
class Prepared:
    """A contender with untimed set-up: `prepare(*inputs)` returns the function to be timed."""

    prepare: Callable[..., Callable[[], Any]]


Contender = Callable[..., Any] | Prepared


def sweep(
    contenders: Mapping[str, Contender],
    sizes: Iterable[int],
    problem: Problem,
    cache: Cache = "cold",
) -> Sweep:
    """Verify, then time, every contender at every size.

    A size that cannot fit is left out. A contender that is wrong or runs out of memory leaves a
    gap, and the others go on. An interrupt returns what has been measured so far.
    """
    device.require_gpu("A sweep")
    sizes = sorted(set(sizes))
    limit, limit_disturbed = _copy_limit()
    result = Sweep(
        problem.name,
        problem.unit,
        problem.bytes_each,
        cache,
        limit,
        timing.origin(),
        list(contenders),
        copy_disturbed=limit_disturbed,
        axis=problem.axis,
    )
    total = len(sizes) * len(contenders)
    with tqdm(total=total, desc=problem.name, leave=False, delay=1, disable=None) as progress:
        try:
            for size in sizes:
                _run_size(result, contenders, size, problem, progress.update)
        except KeyboardInterrupt:
            result.interrupted = True
    if result.disturbed:
        disturbance.warn("Part of the sweep")
    return result


def _copy_limit() -> tuple[float, bool]:
    """The current card's copy bandwidth, and whether it was disturbed. If not, it is cached."""
    card = torch.cuda.current_device()
    if card not in _copy_limits or _copy_limits[card][1]:
        _copy_limits[card] = timing.measure_copy()
    return _copy_limits[card]


def _matmul_limit(inputs: tuple[Any, ...]) -> MatmulLimit:
    """The current card's limit in the inputs' first float type. It is cached unless disturbed."""
    floats = (x.dtype for x in tensors_in(inputs) if x.dtype in compare.TOLERANCES)
    key = _, dtype = torch.cuda.current_device(), next(floats, torch.float32)
    if key not in _matmul_limits or _matmul_limits[key].disturbed:
        name = str(dtype).removeprefix("torch.")
        _matmul_limits[key] = MatmulLimit(name, *timing.measure_matmul(dtype))
    return _matmul_limits[key]


def _run_size(
    result: Sweep,
    contenders: Mapping[str, Contender],
    size: int,
    problem: Problem,
    advance: Callable[[], object],
) -> None:
    case = _make_case(problem, size)
    if case and (problem.flops or not problem.bytes_each):
        moved = sum(x.nbytes for x in tensors_in(case))
        result.work.append(Workload(size, moved, problem.flops(size) if problem.flops else None))
    if case and problem.flops:
        result.matmul_limit = result.matmul_limit or _matmul_limit(case[0])
    for name, contender in contenders.items():
        try:
            outcome = _verify_and_time(contender, problem, *case, result.cache) if case else None
        except torch.OutOfMemoryError:
            outcome = None
        if outcome is None:
            result.gaps.append(Gap(name, size, "out of memory"))
        elif isinstance(outcome, Timing):
            result.points.append(Point(name, size, outcome))
        else:
            result.gaps.append(Gap(name, size, "wrong", outcome))
        advance()


def _make_case(problem: Problem, size: int) -> tuple[tuple[Any, ...], Any] | None:
    """The inputs and the right answer, or None if they do not fit."""
    if problem.memory(size) > device.free_memory():
        return None
    try:
        inputs = problem.make(size)
        return inputs, problem.reference(*inputs)
    except torch.OutOfMemoryError:
        return None


def _verify_and_time(
    contender: Contender, problem: Problem, inputs: tuple[Any, ...], expected: Any, cache: Cache
) -> Timing | str:
    """The contender's times, or what is wrong with it."""
    own = copied(inputs)  # so that one contender cannot spoil the next one's input
    if isinstance(contender, Prepared):
        call = contender.prepare(*own)
    else:
        call = functools.partial(contender, *own)

    # Overwrite the first result, so that a contender which reuses its buffer has to fill it again.
    # That catches, for example, a CUDA graph that captured nothing.
    _poison(call(), keep=own)
    with poisoned_allocations():
        got = call()
    if mismatch := problem.mismatch(got, expected):
        return mismatch.reason
    del got
    if not same_bits(own, inputs):
        return "It changed its input, so repeated calls would not time the same work."
    return timing.measure_silently(call, cache)


def _poison(result: Any, keep: Any) -> None:
    """Poison the tensors in `result`, except those that share memory with one in `keep`."""
    kept = {x.untyped_storage().data_ptr() for x in tensors_in(keep)}
    for x in real_tensors_in(result):
        if x.is_contiguous() and x.untyped_storage().data_ptr() not in kept:
            poison_(x)
