"""The steps in the worker that ask for right answers. Each returns what was wrong, or None."""

from dataclasses import astuple, replace

import torch
from helpers import device
from helpers.exercises.rules.calls import Call, Kernel
from helpers.problems import Problem


def exactness(kernel: Kernel, problem: Problem, n: int) -> tuple | None:
    """Three calls, which catch a remembered answer, remembered addresses, and both together."""
    if device.HAS_GPU and 1.5 * problem.memory(n) > device.free_memory():
        raise torch.OutOfMemoryError
    at, first = f"At {problem.describe(n)}, on", Call(problem, problem.make(n))
    if wrong := _trial(kernel, first, f"{at} the first call"):
        return wrong
    second = Call.fresh(problem, n)  # while the first is alive, so at other addresses
    del first
    if wrong := _trial(kernel, second, f"{at} a second call, with fresh values in new buffers"):
        return wrong
    second.refill(problem.fresh(n))
    when = f"{at} a third call, with fresh values in the second call's buffers"
    return _trial(kernel, second, when)


def once(kernel: Kernel, problem: Problem, n: int) -> tuple | None:
    when = f"At {problem.describe(n)}, on the standard input"
    return _trial(kernel, Call(problem, problem.make(n)), when)


def leaderboard_tests(kernel: Kernel, problem: Problem) -> str | None:
    """Why it would fail the small tests that a leaderboard runs before it times anything."""
    for name, values in problem.tests():
        call = Call(problem, values)
        result = call.run(kernel)
        if wrong := call.mismatch(result, strict=True):
            return f"At {name}: {wrong.reason}"
        if type(result) is not torch.Tensor:
            return f"It must return a plain tensor, and returned a {type(result).__name__}."
    return None


def _trial(kernel: Kernel, call: Call, when: str) -> tuple | None:
    if wrong := call.mismatch(call.run(kernel), strict=True):
        return astuple(replace(wrong, reason=f"{when}: {wrong.reason}"))
    return None
