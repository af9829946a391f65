"""Exercises for "Sums and histograms"."""

import math
from collections import Counter, defaultdict
from typing import Any

import torch
from helpers import compare, units
from helpers.exercises import Answer, Case, Clue, Control, Mistakes, Wrong, exercise
from helpers.exercises.authorship import COPIES
from helpers.exercises.cases import INT_MAX, INT_MIN, fresh, fresh_ints
from helpers.exercises.kernel_checks import (
    accesses_of,
    check_backwards,
    check_kernel,
    check_lanes,
    check_shared_out,
    programs_that_load,
)
from helpers.exercises.long_inputs import check_grid_grows, check_long
from helpers.exercises.torch_traffic import filled_and_copied
from helpers.exercises.value_checks import Expected, check_predictions
from helpers.tracing import Launch, Trace

# `where_largest` is tried on a million elements only if it makes at most this many loads, stores
# and atomics on 70,000. An answer with smaller blocks would take too long to simulate.
_MOST_ACCESSES = 400


@exercise(
    "Count the stages",
    "In the picture, 14 elements in blocks of 4 became 4 and then 1. Do the same with 5,000,000.",
    "A launch has `triton.cdiv(length, 1024)` programs, and each stores one value. Those values "
    "are the next launch's input. Stop when one is left.",
)
def stage_counts(answer: Answer) -> str:
    expected = {
        "launches": Expected(
            3,
            "Each launch divides the length by 1,024, until one value is left.",
            {2: "The first launch leaves more partial sums than one block can hold."},
        ),
        "programs in the second launch": Expected(
            5,
            "How many blocks do the first launch's partial sums fill?",
            {4: "That rounds down.", 4883: "That is the first launch."},
        ),
        "values stored": Expected(
            4889,
            "Every program of every launch stores one value.",
            {4888: "The final sum is stored too.", 4883: "That is the first launch alone."},
        ),
    }
    check_predictions(answer, expected)
    return "5,000,000 → 4,883 → 5 → 1. Nearly all the work is in the first launch."


def _check_atomics(trace: Trace, budget: int) -> None:
    if trace.atomics > budget:
        programs = sum(launch.programs for launch in trace.launches)
        idle = programs - sum(map(programs_that_load, trace.launches))
        raise Wrong(
            f"It is right, but {units.plural(programs, 'program')} made {trace.atomics:,} atomic "
            f"updates, and the budget is {budget:,}."
            + (f" {idle:,} of those programs had no element to work on." if idle else "")
        )


def _dot_budget(trace: Trace, case: Case) -> None:
    if len(trace.launches) > 1:
        raise Wrong(f"That took {len(trace.launches)} launches. An atomic can do it in one.")
    if (most := int(max(trace.reads(0).max(), trace.reads(1).max()))) > 1:
        raise Wrong(f"An element was loaded {most} times, and once is enough.")
    _check_atomics(trace, math.ceil(len(case[0]) / 64))


@exercise(
    "A dot product",
    "Start from `atomic_sum_kernel`. What does each lane have to do before `tl.sum`?",
    "Load both blocks with `other=0`. The wrapper must start the total at zero: `a.new_zeros(())`.",
    'The last line is `tl.atomic_add(total_ptr, tl.sum(a * b, axis=0), sem="relaxed")`.',
)
def dot(answer: Answer) -> str:
    def pair(n: int) -> Case:
        return fresh(n, low=1, high=10), fresh(n, low=1, high=10) - 4.5

    # These fit one block, whatever its size, so that a mistake gives one known result.
    cases = [pair(2), pair(1), pair(64), (torch.rand(7) - 2, torch.rand(7) + 1)]
    mistakes = {"Multiply first, and then sum.": lambda a, b: a.sum() * b.sum()}
    short, *_ = check_kernel(answer, cases, torch.dot, mistakes=mistakes, also=_dot_budget)
    cases = [pair(n) for n in (1025, 4097, 40_000)]
    *_, trace = check_kernel(answer, cases, torch.dot, also=_dot_budget)
    check_shared_out(trace)
    check_backwards(answer, cases[-1], torch.dot)
    if (extra := filled_and_copied(answer, cases[-1])) >= cases[-1][0].nbytes:
        raise Wrong(
            f"It is right, but torch moves {extra:,} bytes to fill or copy memory for your kernel. "
            "Only the total needs a value to start from."
        )
    check_grid_grows(answer, [short, trace], lambda n: (torch.ones(n), torch.ones(n)), torch.dot)
    updates = units.plural(trace.atomics, "atomic update")
    return f"One launch, no race, and {updates} for {len(cases[-1][0]):,} elements."


def _widths_written(trace: Trace) -> set[int]:
    return {access.width for access in accesses_of(trace, "store", "atomic")}


def _stays_narrow(trace: Trace, case: Case) -> None:
    if not trace.reads(0).any():
        raise Wrong(
            "Your kernel reads a copy of `x`. Making it costs more bytes than the sum does: load "
            "the float16 values, and widen them in the kernel."
        )


@exercise(
    "Find the bug",
    "Follow one value from the load to the result, and write down its dtype at every step.",
    "`tl.sum` returns the dtype that it is given. `x.new_zeros` returns the dtype of `x`.",
    "Convert `x` before `tl.sum`, and allocate the total with `dtype=torch.float32`.",
)
def half_sum(answer: Answer) -> str:
    def total(x: torch.Tensor) -> torch.Tensor:
        return x.sum(dtype=torch.float32)

    # Two neighbours share a block, whatever its size, and have only one order to be added in.
    pairs = [(3, 4), (2048, 1), (60_000, 60_000), (-1024, -0.25)]
    cases = [(torch.tensor(pair, dtype=torch.float16),) for pair in pairs]
    mistakes: Mistakes = {
        "The total in memory is only 2 bytes wide.": Clue(
            lambda trace, _: 2 in _widths_written(trace)
        ),
        "The total in memory is wide enough.": Clue(lambda trace, _: bool(_widths_written(trace))),
        "The sum was rounded to float16 on its way.": lambda x: total(x).half().float(),
    }
    check_kernel(answer, cases, total, mistakes=mistakes, also=_stays_narrow)
    # These whole numbers add up exactly in float32, in any order.
    cases = [(fresh(n, high=2000, dtype=torch.float16),) for n in (1, 257, 3000)]
    check_kernel(answer, cases, total, mismatch=compare.equal_mismatch, also=_stays_narrow)
    return "Right past 2,048 and past 65,504, and it still reads 2 bytes per element."


def _digit_counts(keys: torch.Tensor, shift: int) -> torch.Tensor:
    return torch.bincount((keys >> shift) & 255, minlength=256)


def _counted_padding(trace: Trace, case: Case) -> bool | dict[str, Any]:
    """Whether one count is too high by the number of masked-off lanes."""
    if compare.form_mismatch(trace.result, right := _digit_counts(*case)):
        return False
    loads = accesses_of(trace, "load")
    extra, padding = trace.result - right, sum(int((~x.active).sum()) for x in loads)
    return bool(extra.count_nonzero() == 1 and extra.sum() == padding) and {"lanes": padding}


def _counted_each_load(trace: Trace, case: Case) -> bool | dict[str, Any]:
    """Whether the wrong counts come from counting each key as often as it was loaded."""
    (keys, shift), reads = case, trace.reads(0)
    as_loaded = _digit_counts(keys.repeat_interleave(reads), shift)
    if not reads.any() or compare.equal_mismatch(trace.result, as_loaded):
        return False
    first = int((reads != 1).nonzero()[0])
    return {"key": first, "times": units.plural(int(reads[first]), "time")}


def _digit_budget(trace: Trace, case: Case) -> None:
    check_lanes(trace)
    _check_atomics(trace, len(case[0]) // 32 + 256)


def _without_higher_bits(keys: torch.Tensor, shift: int) -> Case:
    return keys & min(2 ** (shift + 8) - 1, INT_MAX), shift


@exercise(
    "Count a digit",
    "Start from `private_kernel`. If a program makes 256 atomic updates, how many keys must it "
    "count to stay within the budget?",
    "Begin with `table = tl.zeros((256,), tl.int32)`. Loop over `ROUNDS` blocks, adding each one's "
    "`tl.histogram` to the table, and make the atomic update after the loop.",
    "Round `i` starts at `(tl.program_id(0) * ROUNDS + i) * BLOCK`, and the grid has one program "
    "for every `ROUNDS * BLOCK` keys. Eight rounds of 1,024 are enough.",
)
def digit_counts(answer: Answer) -> str:
    def keys(n: int, low: int = 0) -> torch.Tensor:
        return fresh_ints(n, low, INT_MAX)

    cases = [(torch.tensor([0x305, 0x1FF, 0x4205], dtype=torch.int32), 0), (keys(200), 8)]
    cases += [(keys(1), 1), (keys(1).repeat(700), 0), (keys(1025), 24), (keys(8193), 5)]
    cases.append((keys(70_000), 16))
    mistakes: Mistakes = {
        "The {lanes:,} masked-off lanes were counted too. `tl.histogram` takes a mask.": Clue(
            _counted_padding
        ),
        "Key {key:,} was loaded {times}. Each key must go to exactly one program, once.": Clue(
            _counted_each_load
        ),
        "That is the lowest digit, whatever `shift` is.": lambda x, _: _digit_counts(x, 0),
        "It is right when the bits above the digit are all 0. Those bits have to be dropped "
        "before the digit is counted.": Control(_without_higher_bits),
    }
    short, *_, trace = check_kernel(
        answer, cases, _digit_counts, mistakes=mistakes, also=_digit_budget
    )
    negative = torch.tensor([-1, 7, -300, INT_MIN], dtype=torch.int32)
    signed = [(negative, 0), (negative, 4), (keys(200, INT_MIN), 24), (keys(1100, INT_MIN), 9)]
    mistakes = {
        "It is right when no key is negative. `>>` and `&` work on the bits of any key, but "
        "`//`, `%` and `tl.abs` treat a negative key differently.": Control(
            lambda x, shift: (x & INT_MAX, shift)
        )
    }
    check_kernel(answer, signed, _digit_counts, mistakes=mistakes, also=_digit_budget)
    check_shared_out(trace)
    check_backwards(answer, cases[-1], _digit_counts)
    check_grid_grows(answer, [short, trace], lambda n: (keys(n), 8), _digit_counts)
    return f"{len(cases[-1][0]):,} keys counted with {trace.atomics:,} atomic updates."


def _raise_the_first(x: torch.Tensor) -> Case:
    """The same vector, but its first largest value is above zero and above all the others."""
    return (x.index_fill(0, x.argmax(), max(int(x.max()), 0) + 1),)


def _gave_the_lane(trace: Trace, case: Case) -> bool | dict[str, Any]:
    """Whether the result is the largest value's place in its block, and not in the vector."""
    index = int(case[0].argmax())
    lanes = next((access.offsets.size for access in accesses_of(trace)), 1)
    # A result of 0 has too many other causes.
    gave_lane = type(trace.result) is int and trace.result == index % lanes != 0
    return gave_lane and index >= lanes and {"lanes": lanes}


def _updates_two_shared_addresses(launch: Launch) -> bool:
    updated = defaultdict(set)
    accesses, _, addresses, _ = launch.lanes("atomic")
    for access, address in zip(accesses, addresses, strict=True):
        updated[launch.accesses[access].program].add(address)
    programs = Counter(address for mine in updated.values() for address in mine)
    return any(sum(programs[address] > 1 for address in mine) > 1 for mine in updated.values())


def _largest_rules(trace: Trace, case: Case) -> None:
    check_lanes(trace)
    if trace.torch_ops.count("item") > 1:
        raise Wrong("Your wrapper fetches more than one number. Let the kernels do the searching.")
    if any(map(_updates_two_shared_addresses, trace.launches)):
        raise Wrong(
            "One program updates two shared addresses. Each update is atomic, but on a GPU another "
            "program can come between them, and leave its value beside this one's index."
        )


@exercise(
    "Where is the largest?",
    "There are two ways. Use the end of a launch as a meeting place: first the value, then the "
    "index. Or find a single number that holds both.",
    "An int64 has room for two int32s. If the value is in the high half, the largest word belongs "
    "to the largest value. What must the low half hold for the *first* index to win a tie?",
    "Take the `tl.max` of `(x.to(tl.int64) << 32) + (2**31 - 1 - offsets)`, and `tl.atomic_max` "
    "it into a word that starts at `-2**63`. In the wrapper, `word % 2**32` is the low half.",
)
def where_largest(answer: Answer) -> str:
    def first(x: torch.Tensor) -> int:
        return int(x.argmax())

    def ints(n: int, low: int = INT_MIN, high: int = INT_MAX) -> torch.Tensor:
        return fresh_ints(n, low, high)

    def peak(x: torch.Tensor, index: int, value: int) -> torch.Tensor:
        return x.index_fill(0, torch.tensor(index), value)

    def check(vectors: list[torch.Tensor], remark: str = "") -> list[Trace]:
        """`remark` is for an answer that is right once the first largest value is raised."""
        lane = "That is its lane in a block of {lanes:,}, and not its index in the whole vector."
        control = {remark: Control(_raise_the_first)} if remark else {}
        mistakes: Mistakes = {lane: Clue(_gave_the_lane), **control}
        cases, allow = [(x,) for x in vectors], {*COPIES, "item"}
        return check_kernel(
            answer, cases, first, mistakes=mistakes, allow=allow, also=_largest_rules
        )

    # Each group has one difficulty that those before it lack. No luck decides where a peak is.
    small = [torch.tensor(x, dtype=torch.int32) for x in ([3, 9, 4], [5], [8, 2], [-9, 2, 4, -3])]
    check(small + [peak(ints(n, -99, 99), i, 99) for n, i in ((3000, 2061), (1025, 1024))])
    check(
        [torch.tensor([-7, -2, -5]).int(), peak(ints(1500, high=-(10**9)), 1100, -(10**9))],
        "Every value is negative, and it is right once the largest is made positive.",
    )
    tied = ints(5000, -99, 99)
    tied[1900::700] = 99
    check(
        [torch.tensor([1, 8, 8, 2]).int(), tied],
        "It is right when the largest value occurs once. Here it is tied, and the first must win.",
    )
    lowest = torch.full((1100,), INT_MIN, dtype=torch.int32)
    rising = 2**30 + torch.arange(3000, dtype=torch.int32)  # too close for a float32
    far = peak(ints(70_000), int(ints(1, 66_000, 70_000)), INT_MAX)
    short, *_, trace = check([lowest[:3], peak(lowest, 1050, INT_MIN + 1), rising, far])
    check_shared_out(trace)
    check_backwards(answer, (tied,), first)

    def peak_at_the_end(n: int) -> Case:
        return (peak(ints(n), n - 1, INT_MAX),)

    check_grid_grows(answer, [short, trace], peak_at_the_end, first)
    # This index needs more than 20 bits, and the blocks' results fill more than one block.
    if len(accesses_of(trace)) <= _MOST_ACCESSES:
        check_long(answer, peak_at_the_end(2**20 + 5), first)
    return "Right on ties and on negative values, whichever program comes first."
