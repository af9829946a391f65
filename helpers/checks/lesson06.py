"""Exercises for "Prefix sums"."""

from collections.abc import Callable
from typing import Any

import torch
from gpusim.core import launching
from helpers.exercises import Answer, Case, Clue, Mistakes, Wrong, exercise
from helpers.exercises.cases import fresh, fresh_ints
from helpers.exercises.kernel_checks import (
    accesses_of,
    check_backwards,
    check_kernel,
    check_shared_out,
)
from helpers.exercises.long_inputs import check_grid_grows
from helpers.exercises.torch_traffic import filled_and_copied
from helpers.exercises.value_checks import Expected, check_predictions
from helpers.tracing import Trace

EMPTY, AGGREGATE, PREFIX = 0, 1, 2
WINDOW = 32


@exercise(
    "Scan by hand",
    "Go from left to right with a running total. The inclusive scan notes it after each element, "
    "and the exclusive scan before.",
    "Both lists have five entries, and the exclusive one starts with 0. A program writes where the "
    "results of all the earlier ones end.",
)
def by_hand(answer: Answer) -> str:
    inclusive, exclusive = (2, 2, 5, 6, 10), (0, 2, 2, 5, 6)
    expected = {
        "inclusive": Expected(
            inclusive,
            "Entry `i` is the sum of the elements from 0 to `i`.",
            {exclusive: "That leaves each element out of its own total."},
        ),
        "exclusive": Expected(
            exclusive,
            "Entry `i` is the sum of the elements before `i`.",
            {(0, *inclusive): "A scan is as long as its input: the grand total is left out."},
        ),
        "program 3 writes at": Expected(
            5,
            "How many results do programs 0, 1 and 2 have in all?",
            {6: "That is where its results end, and those of program 4 begin."},
        ),
    }
    check_predictions(answer, expected)
    return "The exclusive scan is where each program starts, and the inclusive where it ends."


@exercise(
    "Where each one starts",
    "Compare `[0, 3, 4, 8]` with the inclusive scan of `[3, 1, 4]`.",
    "Start from `scan_blocks_kernel`, and store one place further on. Who writes `out[0]`?",
    "A store of one value takes a mask too: `tl.store(out_ptr, 0, mask=pid == 0)`.",
)
def starts(answer: Answer) -> str:
    def edges(lengths: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.pad(lengths.cumsum(0), (1, 0)).int()

    def without_carries(lengths: torch.Tensor) -> torch.Tensor:
        scans = [block.cumsum(0) for block in lengths.split(128)]
        return torch.nn.functional.pad(torch.cat(scans), (1, 0)).int()

    cases = [(fresh_ints(n, 1, 10),) for n in (3, 1, 127, 128, 129, 256)]
    cases += [(fresh_ints(n, 0, high),) for n, high in ((300, 2), (999, 2**21))]
    no_carry = "Each block starts again from 0. It needs the carry of the blocks before it."
    check_kernel(answer, cases, edges, mistakes={no_carry: without_carries})
    check_backwards(answer, cases[-1], edges)
    return "Right across blocks, and when the last block is exactly full."


def _walk(flags: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """The look-back from the last lane to the nearest prefix: its sum, or -1 if it must wait."""
    total = 0
    for flag, value in zip(flags.flip(0).tolist(), values.flip(0).tolist(), strict=True):
        total = -1 if flag == EMPTY else total + value
        if flag != AGGREGATE:
            break
    return torch.tensor(total, dtype=torch.int32)


def _window(prefixes: tuple[int, ...] = (), empties: tuple[int, ...] = ()) -> Case:
    """Flags and values. Every lane holds an aggregate, except for the lanes that are named."""
    flags = torch.full((WINDOW,), AGGREGATE, dtype=torch.int32)
    flags[list(prefixes)], flags[list(empties)] = PREFIX, EMPTY
    return flags, fresh_ints(WINDOW, 1, 100) * (flags != EMPTY)


def _lanes_by_flag(trace: Trace, case: Case) -> dict[str, Any]:
    prefixes, empties = ((case[0] == flag).nonzero().flatten().tolist() for flag in (PREFIX, EMPTY))
    return {"prefixes": prefixes, "empties": empties}


def _from_the_farthest(flags: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    later = (flags == PREFIX) & ((flags == PREFIX).cumsum(0) > 1)
    return _walk(flags.masked_fill(later, AGGREGATE), values)


def _without_the_prefix(flags: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    return _walk(flags, values * (flags != PREFIX))


_WRONG_WAITS: Mistakes = {
    "That never waits. An empty status on the way has to give −1.": lambda flags, values: _walk(
        flags.masked_fill(flags == EMPTY, AGGREGATE), values
    ),
    "That waits for an empty status beyond the nearest prefix, where the walk never goes.": (
        lambda flags, values: _walk(flags, values).masked_fill((flags == EMPTY).any(), -1)
    ),
    "A block can add up to zero. Only the flag says whether a status is empty.": (
        lambda flags, values: _walk(flags.masked_fill(values == 0, EMPTY), values)
    ),
}


def _one_trip(trace: Trace, case: Case) -> None:
    loads = len(accesses_of(trace, "load"))
    if loads > 2:
        raise Wrong(f"That took {loads} loads. Work on the two blocks that are already loaded.")


@exercise(
    "Look back through a window",
    "Ask three questions, each of which is one reduction. Where is the nearest prefix? Is any lane "
    "from there on empty? What do those lanes add up to?",
    "`tl.max(tl.where(flags == PREFIX, lanes, 0), axis=0)` is the lane of the nearest prefix, or 0 "
    "if there is none. The lanes that you need are those from there on.",
    "Count the needed lanes that are `EMPTY` with `tl.sum`, and choose between −1 and the sum of "
    "the needed values with `tl.where`.",
)
def window_sum(answer: Answer) -> str:
    far, near = int(fresh(1, low=2, high=12)), int(fresh(1, low=16, high=30))
    flags, values = _window((near,))

    def check(cases: list[Case], mistakes: Mistakes) -> None:
        lanes = "The `PREFIX` lanes are {prefixes}, and the `EMPTY` lanes are {empties}."
        mistakes = {lanes: Clue(_lanes_by_flag), **mistakes}
        check_kernel(answer, cases, _walk, mistakes=mistakes, also=_one_trip)

    # Each group has one difficulty that those before it lack.
    check(
        [_window((lane,)) for lane in (near, WINDOW - 1, 0)],
        {"That leaves out the prefix's own value.": _without_the_prefix},
    )
    check(
        [_window(), _window((0, far, near)), _window((far, near, near + 1))],
        {"That starts from the farthest prefix. Stop at the nearest.": _from_the_farthest},
    )
    cases = [
        _window((far,), (near,)),
        _window((near,), (WINDOW - 1,)),
        _window((), (0,)),
        _window((far,), (far + 1, near)),
        _window((near,), (near - 1,)),
        _window((0, near), (far, far + 1)),
        _window((far, near), (far + 1,)),
        (flags, values.index_fill(0, torch.tensor([near, near + 1]), 0)),
        (flags, values.index_fill(0, torch.tensor([near]), 2**30)),  # too large for a float32
        (flags, torch.zeros_like(values)),
    ]
    check(cases, _WRONG_WAITS)
    return "It stops at the nearest prefix, and waits only when it has to."


def _split_budget(trace: Trace, case: Case, by_torch: int = 0) -> None:
    n, moved = len(case[0]), trace.bytes_read + trace.bytes_written + by_torch
    moved += 2 * sum(int(launch.lanes("atomic").width.sum()) for launch in trace.launches)
    if moved > 13 * n + 1000:
        of_keys = 4 * int(trace.reads(0).sum() + trace.writes("result").sum())
        raise Wrong(
            f"The split is right, but moves {moved / n:.1f} bytes per key, and the budget is 13. "
            f"Loading the keys and storing the result take {of_keys / n:.1f} of those."
            + (f" Torch's fills and copies take {by_torch / n:.1f}." if by_torch > n else ""),
            trace.traffic(),
        )


def _counts_in_float32(fn: Callable[..., Any], keys: torch.Tensor, bit: int) -> bool:
    """In the worker: whether a kernel got float32 counts that grow with the number of keys."""
    given: list[torch.Tensor] = []

    class Noting(launching.Observer):
        def launch(self, run: launching.Run) -> None:
            given.extend(region.tensor for region in run.memory.regions)

    with launching.observed_by(Noting()):
        fn(keys, bit)
    tables = [x for x in given if x.dtype == torch.float32 and x.numel() < len(keys)]
    return any(((x > len(keys) / 4) & (x <= len(keys))).any() for x in tables)


@exercise(
    "A stable split, on a budget",
    "Reading the keys twice and writing them once is 12 bytes, so nothing else that is as long as "
    "the keys may go to memory. Which three steps did `reduce_then_scan` take?",
    "One kernel stores each block's number of ones. `reduce_then_scan` turns those into carries. A "
    "second kernel loads the keys again, finds `ones_before` from its carry and `tl.cumsum`, and "
    "scatters.",
    "`ones_before` is `carry + tl.cumsum(marks, axis=0) - marks`. The last carry is the number of "
    "all the ones, and `all_zeros` is `n` minus that. Choose each lane's place with `tl.where`.",
)
def split(answer: Answer) -> str:
    def by_bit(keys: torch.Tensor, bit: int, first: int = 0) -> torch.Tensor:
        front = (keys >> bit) & 1 == first
        return torch.cat([keys[front], keys[~front]])

    def ones_reversed(keys: torch.Tensor, bit: int) -> torch.Tensor:
        ones = (keys >> bit) & 1 == 1
        return torch.cat([keys[~ones], keys[ones].flip(0)])

    small = torch.tensor([5, 2, 7, 4, 1, 6], dtype=torch.int32)
    cases = [(small, 0), (small, 1), (small[:1], 2)]
    cases += [(fresh_ints(100) | 8, 3), (fresh_ints(100) * 2, 0)]
    cases += [(fresh_ints(n), bit) for n, bit in ((1024, 31), (2049, 7), (9000, 12), (40_000, 20))]
    mistakes: Mistakes = {
        "The keys marked 0 go first.": lambda keys, bit: by_bit(keys, bit, first=1),
        "The ones are in reverse order, which is not stable.": ones_reversed,
        "That splits by the lowest bit, whatever `bit` is.": lambda keys, _: by_bit(keys, 0),
    }
    traces = check_kernel(answer, cases, by_bit, mistakes=mistakes, allow=(), also=_split_budget)
    check_shared_out(traces[-1])
    check_backwards(answer, cases[-1], by_bit)
    _split_budget(traces[-1], cases[-1], filled_and_copied(answer, cases[-1]))
    check_grid_grows(answer, traces, lambda n: (fresh_ints(n), 5), by_bit)
    if answer.probe(_counts_in_float32, *cases[-1]):
        raise Wrong(
            "It is right on these keys, but it keeps running counts in float32, which holds whole "
            "numbers exactly only up to 2**24. Count in integers."
        )
    each = (traces[-1].bytes_read + traces[-1].bytes_written) / len(cases[-1][0])
    return f"Stable, whichever program comes first, in {each:.2f} bytes per key."
