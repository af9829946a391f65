"""How lesson 15's checks put an answer among the course's own parts of the sort."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from helpers.checks.whole_sort import check_whole_sort
from helpers.exercises import Answer, check_cuda
from helpers.exercises.cuda_checks import compiled
from helpers.exercises.kernel_checks import Case
from helpers.kernels.sort_parts import PARTS, Settings, constants, sample_sort
from helpers.tracing import Trace

Tensor = torch.Tensor
THREADS, INT_MIN, INT_MAX = 256, -(2**31), 2**31 - 1
SMALL = Settings(capacity=1024, bins=512, items=8)  # none of these is a full-size number
TILE = THREADS * SMALL.items


def around(name: str, settings: Settings) -> tuple[str, str]:
    """The course's own C++ before the part `name`, and after it."""
    at, texts = list(PARTS).index(name), list(PARTS.values())
    return constants(settings) + "".join(texts[:at]), "".join(texts[at + 1 :])


def check_part(
    answer: Answer,
    name: str,
    run: Callable[..., Any],
    cases: list[Case],
    reference: Callable[..., Any],
    words: Callable[..., str],
    harness: str = "",
    **options: Any,
) -> list[Trace]:
    """`check_cuda` after the earlier parts. `words(*case)` describes a case to the learner."""
    before, _ = around(name, SMALL)
    options |= {"before": before, "after": harness, "words": lambda case: words(*case)}
    return check_cuda(answer, run, cases, reference, **options)


def lengths(starts: Tensor) -> str:
    return ", ".join(f"{n:,}" for n in starts.diff().tolist())


def check_in_the_sort(answer: Answer, name: str) -> None:
    """At full size, among all the other parts, and through two levels."""
    settings = Settings(fanout=4)
    whole = compiled(answer, partial(_sort, settings=settings), *around(name, settings))
    check_whole_sort(whole, 9000)


def _sort(kernels: Any, x: Tensor, settings: Settings) -> Tensor:
    return sample_sort(kernels, settings, x)


def ints(*values: int) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)
