"""The bytes that torch moves for a wrapper. A trace counts only those of the kernels."""

import math
from collections.abc import Callable
from typing import Any

from gpusim import fake_torch_cuda
from gpusim.fake_torch_cuda.placement import TensorBytes
from helpers.exercises.answer import Answer
from helpers.exercises.authorship import ALLOCATIONS, COPIES
from helpers.exercises.rules.calls import Case

FILLS = frozenset(op for op in ALLOCATIONS if "empty" not in op)


def filled_and_copied(answer: Answer, case: Case) -> int:
    """The bytes that torch's fills and copies move, for memory that a kernel uses.

    The fills and copies for an autotuner's trial runs happen only once, and are left out.
    """
    return int(answer.with_configuration().probe(_count, case))


def _count(fn: Callable[..., Any], case: Case) -> int:
    done: list[fake_torch_cuda.Work] = []
    with fake_torch_cuda.watched_by(done.append):
        fn(*case)
    launches = [work for work in done if work.kind == "launch"]
    used = {part.storage for work in launches for part in (*work.reads, *work.writes)}
    moved: list[fake_torch_cuda.StorageBytes] = []
    for work in done:
        if work.name in FILLS | COPIES and any(part.storage in used for part in work.writes):
            moved += [*work.writes, *(work.reads[:1] if work.name in COPIES else ())]
    return sum(math.prod(x.extent.shape) for x in moved if isinstance(x.extent, TensorBytes))
