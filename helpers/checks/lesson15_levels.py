"""What the checks of lesson 15's `count` and `split` share: their inputs, and the steps."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from helpers import compare, units
from helpers.checks.lesson15_parts import (
    INT_MAX,
    SMALL,
    THREADS,
    TILE,
    around,
    check_in_the_sort,
    check_part,
    ints,
    lengths,
)
from helpers.compare import Mismatch
from helpers.exercises import Answer, Wrong, fresh
from helpers.exercises.cuda_checks import check_integers_only, compiled
from helpers.exercises.feedback import adding
from helpers.exercises.kernel_checks import Case
from helpers.exercises.long_inputs import check_long, check_products
from helpers.kernels.sort_parts import to_keys
from helpers.tracing import Trace

Tensor = torch.Tensor
LONG = 270_000  # keys in 4 buckets: at least one gets more than 16 bits can count
_LONG_SECONDS = 60
_SPARE_TILES = 2


def _level(sizes: list[int], fanout: int, blocks: int) -> Case:
    """Floats in segments of these sizes, their starts and splitters, the fanout, and gridDim.x."""
    x = torch.cat([fresh(n, low=-30 + 7 * s, high=30 + 9 * s) for s, n in enumerate(sizes)])
    splitters = to_keys(fresh(len(sizes), fanout, low=-30, high=50).sort().values)
    splitters[:, -1] = INT_MAX
    return x, ints(0, *itertools.accumulate(sizes)), splitters.flatten(), fanout, blocks


def _level_in_words(
    x: Tensor, starts: Tensor, _: Tensor, fanout: int, blocks: int, *rest: Any
) -> str:
    segments = f"{units.plural(len(starts) - 1, 'segment')} of {lengths(starts)} keys"
    return f"{segments}, a fanout of {fanout} and gridDim.x = {blocks}"


def _levels() -> list[Case]:
    return [
        _level([10], 4, 1),
        _level([5, 9], 4, 1),
        _level([2 * TILE + 301], 7, 1),
        _level([3 * TILE + 3, 0, 1, 2 * TILE], 5, 2),
        _level([300, 2], THREADS, 3),
        _level([12 * TILE + 5], 4, 8),  # so many blocks and tiles that an unfair share stands out
    ]


def buckets_of(x: Tensor, starts: Tensor, splitters: Tensor, fanout: int) -> Tensor:
    """The bucket of the float at each place, numbered over all segments."""
    segments = zip(
        splitters.view(-1, fanout), to_keys(x).split(starts.diff().tolist()), strict=True
    )
    return torch.cat(
        [s * fanout + torch.searchsorted(*pair, out_int32=True) for s, pair in enumerate(segments)]
    )


def bucket_sizes(
    x: Tensor, starts: Tensor, splitters: Tensor, fanout: int, blocks: int = 0
) -> Tensor:
    return torch.bincount(buckets_of(x, starts, splitters, fanout), minlength=len(splitters)).int()


def _check_shares(trace: Trace, case: Case) -> None:
    _, starts, _, _, blocks, *_ = case
    (launch,) = trace.launches
    read: Counter[tuple[int, ...]] = Counter()
    for access in launch.accesses:
        if access.tensor == "in":
            read[access.program] += int(access.active.sum()) * access.width // 4
    for (block, segment), keys in read.most_common(1):
        fair = -(-int(starts.diff()[segment]) // blocks)
        if keys > fair + _SPARE_TILES * TILE:
            raise Wrong(
                f"The result is right, but block {block} reads {keys:,} keys, counting any that it "
                f"reads again. A fair share is {fair:,}, and it may read {_SPARE_TILES} tiles "
                f"more. `TILE` is {TILE:,} here."
            )


def check_level(
    answer: Answer,
    name: str,
    run: Callable[..., Any],
    reference: Callable[..., Any],
    prepared: Callable[[Case], Case] = tuple,
    mismatch: Callable[[Any, Any], Mismatch | None] = compare.exact_mismatch,
    **options: Any,
) -> None:
    """For a kernel whose blocks share out the segments. `prepared` adds its further arguments."""
    cases = [prepared(case) for case in _levels()]
    options |= {"also": _check_shares, "mismatch": mismatch}
    unfilled = r"table\[\d+\] before any thread"
    with adding("`load_splitters` fills that table, if all threads call it.", unfilled):
        check_part(answer, name, run, cases, reference, _level_in_words, **options)
    _check_at_length(answer, name, run, reference, prepared, mismatch)
    check_in_the_sort(answer, name)


def _check_at_length(
    answer: Answer,
    name: str,
    run: Callable[..., Any],
    reference: Callable[..., Any],
    prepared: Callable[[Case], Case],
    mismatch: Callable[[Any, Any], Mismatch | None],
) -> None:
    """On segments that are too long to trace, where an index can outgrow its type."""

    def words(case: Case) -> str:
        return _level_in_words(*case)

    before, _ = around(name, SMALL)
    check_integers_only(answer, name.lower(), before)
    alone = dataclasses.replace(compiled(answer, run, before), seconds=_LONG_SECONDS)
    # A prime number of blocks leaves large remainders, which an answer may multiply too.
    x, _, splitters, fanout, _, *rest = prepared(_level([4], 4, 1))
    check_products(alone, (x, ints(0, 10**9), splitters, fanout, 200_003, *rest), words)
    for blocks in (1, 300):
        case = prepared(_level([LONG], 4, blocks))
        check_long(alone, case, reference, mismatch=mismatch, words=words)
