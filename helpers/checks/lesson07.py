"""Exercises for "Sorting in a block"."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from gpusim.core import launching
from gpusim.core.poison import is_poison
from gpusim.triton_ir import triton_internals
from helpers import compare
from helpers.compare import Mismatch
from helpers.exercises import Answer, Case, Clue, Control, Mistakes, Wrong, exercise
from helpers.exercises.cases import fresh
from helpers.exercises.kernel_checks import check_bytes, check_kernel
from helpers.tracing import Trace

INF = float("inf")


def _unless_blank(stages: Any) -> Any:
    return None if "Ellipsis" in repr(stages) else stages


def _is_pair(pair: Any) -> bool:
    wires = pair if isinstance(pair, list | tuple) else ()
    return len(wires) == 2 and all(type(wire) is int and 0 <= wire < 4 for wire in wires)


@exercise(
    "Finish the network",
    "After the first stage, which two wires could hold the smallest key? Which could hold the "
    "largest?",
    "One stage can settle both the smallest and the largest key. What is left for the last stage?",
)
def network_of_four(answer: Answer) -> str:
    stages = answer.probe(_unless_blank)
    if stages is None:
        raise Wrong("A stage is still blank.")
    if not isinstance(stages, list | tuple) or not all(
        isinstance(stage, list | tuple) and all(map(_is_pair, stage)) for stage in stages
    ):
        raise Wrong("Each stage is a list of pairs of wires from 0 to 3, such as `[(0, 3)]`.")
    for number, stage in enumerate(stages, start=1):
        if len({wire for pair in stage for wire in pair}) < 2 * len(stage):
            raise Wrong(f"Stage {number} uses a wire twice, so its arrows cannot run at once.")
    for start in itertools.permutations(range(1, 5)):
        keys = list(start)
        for low, high in itertools.chain(*stages):
            keys[low], keys[high] = sorted((keys[low], keys[high]))
        if keys != sorted(keys):
            raise Wrong(f"It turns `{list(start)}` into `{keys}`. Draw it with those keys.")
    if len(stages) > 3:
        raise Wrong(f"It sorts, but in {len(stages)} stages. Three are enough.")
    return "It sorts all 24 orders of four keys, in three stages."


def _medians(x: torch.Tensor, padding: float = INF, later: int = 0) -> torch.Tensor:
    length = x.shape[1]
    padded = torch.nn.functional.pad(x, (0, 2 ** length.bit_length() - length), value=padding)
    return padded.sort().values[:, length // 2 + later]


def _argsort(x: torch.Tensor) -> torch.Tensor:
    return compare.sort_order(x).argsort(stable=True)


# Replaces the keys by small, distinct, positive ones that have the same stable order.
_RANKED = Control(lambda x: (_argsort(x).argsort().float() + 1,))


def _foreign_value(trace: Trace, case: Case) -> float | None:
    """The first wrong median, if the kernel wrote a value there that is not a key of that row."""
    (x,), got = case, trace.result
    if compare.form_mismatch(got, right := _medians(x)):
        return None
    row = int((got != right).nonzero()[0])
    return None if is_poison(got[row]) or got[row] in x[row] else float(got[row])


_NOT_A_KEY = {
    "No key is a NaN, but arithmetic can make one: infinity times 0, for example.": Clue(
        lambda trace, case: math.isnan(_foreign_value(trace, case) or 0)
    ),
    "That is not one of the row's keys.": Clue(
        lambda trace, case: _foreign_value(trace, case) is not None
    ),
}


def _one_read_and_one_write(trace: Trace, case: Case) -> None:
    (x,) = case
    check_bytes(trace, x.nbytes, 4 * len(x), "The medians are right")


@exercise(
    "The median of each row",
    "Row `r` starts at `r * length`. Load it with a mask. The masked-off lanes get sorted too, so "
    "what should they hold?",
    "Once the row is sorted, with the padding at the end, the median is in lane `length // 2`.",
    "To pick out lane `i` of `x`, use `tl.sum(tl.where(lanes == i, x, 0.0), axis=0)`.",
)
def row_medians(answer: Answer) -> str:
    def check(matrices: list[torch.Tensor], mistakes: Mistakes) -> None:
        check_kernel(
            answer,
            [(x,) for x in matrices],
            _medians,
            mistakes={**_NOT_A_KEY, **mistakes},
            mismatch=compare.equal_mismatch,
            also=_one_read_and_one_write,
        )

    # Distinct and positive, so that padding of zero and a neighbouring lane both show.
    shapes = ((3, 5), (3, 9), (2, 33), (2, 63))
    rows = [fresh(*shape, low=1, high=9).cumsum(1)[:, torch.randperm(shape[1])] for shape in shapes]
    mistakes: Mistakes = {
        "The padding sorted ahead of the real keys, and pushed them along.": partial(
            _medians, padding=-INF
        ),
        "The padding held 0 in this run, and sorted ahead of these keys. It holds what `other=` "
        "says, and is undefined without that.": partial(_medians, padding=0),
        "That is the key after the median. Lanes count from 0.": partial(_medians, later=1),
        "That is the middle of the row as it came, unsorted.": lambda x: x[:, x.shape[1] // 2],
    }
    check([torch.tensor([[7.0, 1.0, 4.0]]), *rows], mistakes)
    check([fresh(2, 1), fresh(2, 5, high=0), fresh(3, 9, low=-1, high=2), torch.randn(3, 7)], {})
    extremes = [[[3e38, 1.0, 2e38]], [[INF, -INF, 4.0], [INF, INF, 1.0], [-INF, 2.0, -INF]]]
    check(
        [torch.tensor(x) for x in extremes],
        {"It is right on small keys in this order, but keys can be huge or infinite.": _RANKED},
    )
    return "Right for rows of 1 to 63 keys, and the sorted rows never touch memory."


def _library_functions_used(fn: Callable[..., Any], *args: Any) -> list[str]:
    """In the worker: the functions of `helpers.kernels` that the kernels of `fn(*args)` use."""
    used = []

    class Noting(launching.Observer):
        def launch(self, run: launching.Run) -> None:
            used.extend(triton_internals.reachable([run.kernel]))

    with launching.observed_by(Noting()):
        fn(*args)
    return [x.__name__ for x in used if x.__module__.startswith("helpers.kernels.")]


def _misordered(keys: torch.Tensor, x: torch.Tensor) -> Mismatch | None:
    """What is wrong with `keys` as distinct integers that order as the floats `x` do."""
    if problem := compare.form_mismatch(keys, x.view(torch.int16)):
        return problem

    def clash(i: Any, j: Any, advice: str = "The smaller needs the smaller key.") -> Mismatch:
        first, second = (f"{compare.number(x[k])} gets the key {int(keys[k])}" for k in (i, j))
        return Mismatch(f"{first} and {second}. {advice}")

    positions = torch.arange(len(x))
    one, two, infinity = (positions[x == value][0] for value in (1, 2, INF))
    numbers = positions[x.isfinite()][x[x.isfinite()].argsort()]
    wrong = (keys[numbers[:-1]] >= keys[numbers[1:]]) & (x[numbers[:-1]] < x[numbers[1:]])
    lowest, highest = numbers[0], numbers[-1]
    minus_one, minus_two, minus_infinity = (positions[x == v][0] for v in (-1, -2, -INF))
    if keys[one] >= keys[two]:
        return clash(one, two)
    if (keys[numbers[x[numbers] < 0]].int().diff() % 2**16 == 2**16 - 1).all():
        return clash(minus_two, minus_one, "The negative floats are still backwards.")
    # The keys may be in order except that they wrap around, from the largest int16 to the least.
    around = (keys[numbers].int() - keys[minus_infinity]) % 2**16
    in_order = ((around.diff() > 0) | (x[numbers].diff() == 0)).all()
    if in_order and keys[minus_infinity] > keys[highest]:
        return clash(minus_infinity, highest, "The order is right, but numbers wrapped around too.")
    if wrong.any():
        first = int(wrong.nonzero()[0])
        return clash(numbers[first], numbers[first + 1])
    for low, high in ((minus_infinity, lowest), (highest, infinity)):
        if keys[low] >= keys[high]:
            return clash(low, high)
    if len(early := positions[x.isnan() & (keys <= keys[infinity])]):
        return clash(early[0], infinity, f"NaNs that are not yet last: {len(early):,}.")
    order = keys.argsort()
    if len(ties := (keys[order].diff() == 0).nonzero()):
        first = int(ties[0])
        return clash(order[first], order[first + 1], "With a shared key there is no way back.")
    return None


@exercise(
    "A key for float16",
    "Follow `to_key`, starting with a bitcast to `tl.int16`. Both of its constants have to change.",
    "The first constant has a one in every bit of the magnitude. The second is the number of NaNs "
    "that have the sign bit set: one for every fraction but zero.",
    "Fifteen ones are `0x7FFF`, and ten ones are `0x3FF`.",
)
def half_keys(answer: Answer) -> str:
    every = torch.arange(-(2**15), 2**15).to(torch.int16).view(torch.float16)
    # Many sets of keys are right. So the reference is the floats, whose order the keys must have.
    check_kernel(answer, [(every[torch.randperm(len(every))],)], torch.clone, mismatch=_misordered)
    if borrowed := answer.probe(_library_functions_used, every[:8].clone()):
        raise Wrong(f"`{borrowed[0]}` is the course's function. This exercise asks for your own.")
    return "All 65,536 bit patterns have keys of their own, in order, with the NaNs last."


def _filled_up(x: torch.Tensor) -> tuple[torch.Tensor]:
    """Rows whose length is a power of two, by repeating the last key."""
    missing = 2 ** (x.shape[1] - 1).bit_length() - x.shape[1]
    return (torch.cat([x, x[:, -1:].repeat(1, missing)], dim=1),)


@exercise(
    "Where each key came from",
    "Dates written as 20240131 sort by year first, then by month, then by day. What would you put "
    "in the high digits of a number, and what in the low ones?",
    "`(keys.to(tl.int64) << 32) + lanes` holds a key above its column. Sort those, then keep the "
    "low bits with `&`.",
    "Padding has to sort behind the NaNs too, so set it after `to_key`: "
    "`tl.where(mask, keys, 0x7FFFFFFF)`.",
)
def row_argsort(answer: Answer) -> str:
    def check(matrices: list[torch.Tensor], mistakes: Mistakes) -> None:
        check_kernel(answer, [(x,) for x in matrices], _argsort, mistakes=mistakes)

    # Each group has one difficulty that those before it lack.
    shuffled = [torch.rand(shape).argsort().float() + 1 for shape in ((2, 8), (1, 64))]
    inverse = "That is where each key goes. List where each sorted key came from."
    check(
        [torch.tensor([[5.0, 2.0, 7.0, 1.0]]), *shuffled],
        {inverse: lambda x: _argsort(x).argsort()},
    )
    check(
        [torch.tensor([[-1.0, 3.0, -5.0, -2.0]]), shuffled[0] - 9],
        {"It is right on positive keys in this order, but not on negative ones.": _RANKED},
    )
    close = "It is right on keys in this order that are far apart. All 32 bits have to count."
    check([1 + torch.randperm(16)[None] * 2.0**-23], {close: _RANKED})
    check(
        [fresh(2, 8, low=1, high=4), fresh(1, 64, low=-9, high=0)],
        {"It is right without ties. Equal keys must be listed from left to right.": _RANKED},
    )
    # This NaN has the largest key of all.
    last_nan = torch.tensor([-0x7FFFFF], dtype=torch.int32).view(torch.float32)
    holes = torch.tensor([[torch.nan, 1, INF, -INF, 3], [2, 0, INF, -1, 2]])
    holes[1, 1:2] = last_nan
    check(
        [holes[:, :4].contiguous()],
        {"It is right on finite keys in this order. Here some are infinite or NaN.": _RANKED},
    )
    padding = (
        "It is right when the length is a power of two. At other lengths, every key still needs "
        "a lane, and the spare lanes have to sort behind them all, NaNs included."
    )
    ragged = [fresh(*shape, low=1) for shape in ((2, 3), (2, 1))]
    check([*ragged, torch.randn(3, 33), holes], {padding: Control(_filled_up)})
    return "Right for rows of 1 to 64 keys, with ties in order and NaNs last."
