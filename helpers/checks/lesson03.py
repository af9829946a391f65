"""Exercises for "How fast is it?"."""

import inspect
import itertools
import math
import os
import random
import sys
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from gpusim import fake_torch_cuda, worker
from gpusim.core.libraries import is_library
from helpers import device, inputs, units
from helpers.exercises import Answer, Case, Clue, Control, Mistakes, Wrong, exercise
from helpers.exercises.cases import fresh
from helpers.exercises.kernel_checks import check_kernel
from helpers.exercises.long_inputs import check_grid_grows
from helpers.exercises.torch_traffic import FILLS
from helpers.exercises.value_checks import Expected, check_predictions
from helpers.tracing import Trace

MOST_CALLS = 1000
# A learner's timer is tried on simulated work whose true times are known. The GPU time of each call
# is multiplied by the next of these factors. Their median is 1, unlike their mean, least and most.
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


def _time_it(answer: Answer, truth: float, *workload: float) -> tuple[dict[str, Any], str]:
    """What the timer saw, and a sentence about its error, or "" if it has none."""
    seen = answer.probe(run_timer, *workload)
    seconds = seen["seconds"]
    if not isinstance(seconds, int | float):
        raise Wrong(f"Return a plain Python number of seconds, not `{type(seconds).__name__}`.")
    if math.isclose(seconds, truth, rel_tol=0.02):
        return seen, ""
    for unit, in_a_second in (("milliseconds", 1e3), ("microseconds", 1e6), ("nanoseconds", 1e9)):
        if math.isclose(seconds, in_a_second * truth, rel_tol=0.02):
            raise Wrong(f"That is in {unit}. Return seconds.")
    return seen, f"the truth is {units.seconds(truth)}, and you said {units.seconds(seconds)}."


def _check_every_phase(answer: Answer, host: float, kernel: float, with_host: bool) -> None:
    """Raise Wrong if the timer is right only when the unusual calls come at lucky places."""
    base = host * with_host
    runs = [_time_it(answer, base + kernel, 1, host, kernel, phase) for phase in PHASES]
    wrong = [(seen["seconds"], error) for seen, error in runs if error]
    if len(wrong) in (0, len(runs)):
        return
    seconds, error = wrong[0]
    message = f"It depends on which calls are the unusual ones. In one run, {error}"
    for kind, factor in STRAYS.items():
        if math.isclose(seconds, base + factor * kernel, rel_tol=0.01):
            message += (
                f" That is the time of one unusually {kind} call. Time many calls, and take their "
                "median, which is the middle one once they are sorted."
            )
    raise Wrong(message)


# The keys are those of `summaries`.
_NOT_THE_MEDIAN = {
    "launch": "You timed the launch only. Wait for the GPU before you stop.",
    "least": "That is the luckiest call, and we want the typical one.",
    "mean": "That is the mean, which a few slow calls pull up.",
}


@exercise(
    "An honest stopwatch",
    "The loop in `two_hundred_calls` is most of it. What did we say about the first calls, and "
    "about turning many times into one?",
    "Each timed call needs `torch.cuda.synchronize()` between `fn()` and the second clock reading.",
    "Collect the times in a list, and return `statistics.median` of it.",
)
def call_time(answer: Answer) -> str:
    for host, kernel in ((20e-6, 900e-6), (30e-6, 10e-6), (10e-6, 5e-3)):
        kernel *= random.uniform(1, 2)
        seen, error = _time_it(answer, host + kernel, 1, host, kernel)
        if seen["calls"] < 10:
            raise Wrong(f"Call `fn` at least 10 times, not {seen['calls']}.")
        _check_every_phase(answer, host, kernel, with_host=True)
        if error:
            fitting = [
                _NOT_THE_MEDIAN[name]
                for name, values in summaries(seen["calls"], host, kernel).items()
                if any(math.isclose(seen["seconds"], value, rel_tol=0.01) for value in values)
            ]
            raise Wrong(f"Here {error} {fitting[0] if len(fitting) == 1 else ''}".strip())
    return "Right on three simulated GPUs, in spite of their slow starts and stray calls."


@exercise(
    "Referee a claim",
    "A float16 takes 2 bytes, and an add reads two and writes one. A GB is 10⁹ bytes.",
    "B and C are both above the limit. Add up the bytes of each: would they fit in the cache?",
)
def referee(answer: Answer) -> str:
    def bandwidth(value: float) -> Expected:
        mistakes = {
            value * 2: "These are float16: 2 bytes each.",
            value / 3: "Count all three vectors.",
            value * 2 / 3: "Count the write as well as the two reads.",
        }
        return Expected(value, "Divide the bytes moved by the time.", mistakes, within=0.02)

    choices = 'Choose "fine", "warm cache" or "no sync".'
    expected = {
        "A, in GB/s": bandwidth(937.5),
        "B, in GB/s": bandwidth(2000.0),
        "C, in GB/s": bandwidth(200_000.0),
        "explanation of B": Expected(
            "warm cache",
            choices,
            {
                "fine": "It is above the copy limit, and that needs explaining.",
                "no sync": "Possibly, but look at how many megabytes B moves.",
            },
        ),
        "explanation of C": Expected(
            "no sync",
            choices,
            {"warm cache": "Would C's vectors fit in 40 MB?", "fine": "Look at the limit."},
        ),
    }
    check_predictions(answer, expected)
    return "One believable result, one warm cache, and one launch timed in place of a kernel."


def _chores(wrapper: Callable[..., Any], a: torch.Tensor, b: torch.Tensor) -> list[str]:
    """In the worker: which chores the learner's own code does in one call."""
    seen: list[str] = []
    signature = inspect.signature

    def spy(*args: Any, **kwargs: Any) -> Any:
        if not is_library(sys._getframe(1).f_code.co_filename):
            seen.append("signature")
        return signature(*args, **kwargs)

    def note(work: fake_torch_cuda.Work) -> None:
        if work.kind == "wait":
            seen.append("wait")

    with (
        mock.patch.dict(os.environ),
        mock.patch.object(inspect, "signature", spy),
        fake_torch_cuda.watched_by(note),
    ):
        os.environ.pop("CUBLAS_WORKSPACE_CONFIG", None)
        wrapper(a, b)
        return seen + ["cuBLAS"] * ("CUBLAS_WORKSPACE_CONFIG" in os.environ)


_CHORES = {
    "cuBLAS": "It still changes a cuBLAS setting, though it never calls cuBLAS.",
    "signature": "It still inspects a signature, which is the same on every call.",
    "wait": "It still synchronises. Later work queues behind this kernel anyway.",
}


@exercise(
    "Clean up a wrapper",
    "Ask of each line: if I delete it, is there an input for which the caller is worse off?",
    "Two lines that look needless guard against bugs from lesson 02. One line that looks "
    "harmless launches a kernel of torch's.",
    "Keep the shape check, `.contiguous()`, an allocation that writes nothing, and one launch.",
)
def tidy_add(answer: Answer) -> str:
    def lean(trace: Trace, case: object) -> None:
        if trace.printed:
            raise Wrong("It still prints.", trace.printed[:200])
        if len(trace.launches) > 1:
            raise Wrong(f"It launches {len(trace.launches)} kernels, and one is enough.")
        if FILLS.intersection(trace.torch_ops):
            raise Wrong("It fills the result before the kernel overwrites it: one more launch.")

    def strided_result(trace: Trace, case: Case) -> bool | dict[str, Any]:
        result = trace.result
        strided = isinstance(result, torch.Tensor) and not result.is_contiguous()
        return strided and {"strides": result.stride()}

    cases = [(fresh(n), fresh(n)) for n in (3, 1)]
    cases += [(fresh(3, dtype=t), fresh(3, dtype=t)) for t in (torch.int64, torch.float64)]
    cases.append((torch.randn(1025), torch.randn(1025)))
    traces = check_kernel(answer, cases, torch.add, also=lean, allow=(), say_race=False)
    check_grid_grows(answer, traces, lambda n: (fresh(n), fresh(n)), torch.add)
    for chore in answer.probe(_chores, fresh(3), fresh(3)):
        raise Wrong(_CHORES[chore])
    views = [(inputs.strided(fresh(4, low=1)), fresh(4)), (fresh(3, 5), fresh(5, 3).t())]
    views.append((torch.arange(15.0).view(5, 3).t(), torch.randn(3, 5)))
    strides = "It is right when the same values are contiguous. Something has to deal with strides."
    mistakes: Mistakes = {
        "The result has the strides {strides}, so it is not contiguous.": Clue(strided_result),
        strides: Control(lambda a, b: (a.contiguous(), b.contiguous())),
    }
    check_kernel(answer, views, torch.add, mistakes=mistakes, say_race=False)
    # `b` is never smaller than `a`. So no load is out of bounds, and only a shape check can raise.
    for a, b in (((4,), (5,)), ((2, 3), (3, 2)), ((2, 3), (2, 5)), ((2, 3, 4), (2, 4, 3))):
        try:
            answer.call(fresh(*a), fresh(*b))
        except worker.Raised:
            continue
        raise Wrong(f"It now accepts the shapes {a} and {b}. The shape check was doing a job.")
    return "One allocation and one launch, and it still guards against strides and shapes."


@exercise(
    "Device time, for any function",
    "Start from `between_events` in section 3. Its stall is fixed, at two milliseconds here.",
    "Just after `end.record()`, `start.query()` is true if the stall has already ended. What does "
    "that say about this measurement?",
    "Loop until you have enough good samples. When the stall was too short, double it and keep "
    "nothing. `elapsed_time` is in milliseconds.",
)
def device_time(answer: Answer) -> str:
    _check_every_phase(answer, 20e-6, 5e-6, with_host=False)
    for launches, host in ((1, 20e-6), (8, 30e-6), (50, 1e-3), (10, 0.09)):
        kernel = random.uniform(3e-6, 6e-6)
        seen, error = _time_it(answer, launches * kernel, launches, host, kernel)
        when = f"For a function that takes the host {units.seconds(launches * host)}:"
        if error:
            if not seen["stall"]:
                error += " With no stall, the launch gaps are between your events."
            elif seen["stall"] < launches * host:
                error += " Your stall ended before the host had queued everything."
            raise Wrong(f"{when} {error}")
        if seen["stall"] > (most := 100 * max(launches * host, 1e-4)):
            with_quick_start = answer.probe(run_timer, launches, host, kernel, 0, False)
            advice = "Make it adapt to what the function needs."
            if with_quick_start["stall"] <= most:
                advice = "Make it adapt to the typical call, which the first one is not."
            raise Wrong(f"{when} you stalled for {units.seconds(seen['stall'])}. {advice}")
    return "No launch gaps, for hosts from microseconds to nearly a second."
