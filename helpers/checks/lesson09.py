"""Exercises for "The same ideas in CUDA C++"."""

import re
from typing import Any

import torch
from helpers import compare, units
from helpers.compare import Mismatch
from helpers.exercises import ANY_FAILURE, Answer, Case, Clue, Fault, Mistakes, Wrong, exercise
from helpers.exercises.cases import fresh
from helpers.exercises.cuda_checks import (
    Budget,
    check_cuda,
    faulty_lines,
    most_by_one_thread,
    source_of,
)
from helpers.tracing import Trace
from torch import Tensor

BINS = 256


class LaunchShape(tuple[int, int]):
    """The number of blocks, and of threads in each. Feedback shows it in words."""

    def __repr__(self) -> str:
        return f"{units.plural(self[0], 'block')} of {units.plural(self[1], 'thread')}"


def _quarters(*shape: int) -> Tensor:
    """Floats that are not all whole, and whose sums are still exact."""
    return fresh(*shape) / 4


def _one_element_a_thread(trace: Trace, case: Case) -> bool | dict[str, Any]:
    """Whether the kernel read as many elements as there are threads, and `x` has more."""
    x, (blocks, threads) = case
    read = int(trace.reads(0).count_nonzero())
    return read == blocks * threads < len(x) and {"threads": read}


_NO_LOOP = {
    "The grid has {threads:,} threads, and only that many elements of `x` were read.": Clue(
        _one_element_a_thread
    )
}


def _check_thread_shares(trace: Trace, case: Case) -> None:
    """Raise Wrong if a thread read far more of the input than its share."""
    (x, *_, (blocks, threads)), (launch,) = case, trace.launches
    share = -(-len(x) // (blocks * threads))
    first_argument = next(iter(launch.tensors))
    loads = (access for access in launch.accesses if access.tensor == first_argument)
    if (most := most_by_one_thread(loads)) > 2 * share + 2:
        raise Wrong(
            f"The results are right, but one thread makes {most:,} loads from the input, and its "
            f"share is {share:,}. Every thread runs your code, so each should do only its part."
        )


def _cap(kernels: Any, x: Tensor, limit: float, grid: Any) -> Tensor:
    out = torch.empty_like(x)
    kernels.cap[grid](x, out, limit, len(x))
    return out


@exercise(
    "Cap the values",
    "Begin as `add` does: work out `i`, and do nothing unless `i < n`.",
    "Inside that `if` goes a second one, which compares `x[i]` with `limit`. Both of its sides "
    "store something in `out[i]`.",
    "The inner part is `if (x[i] > limit) { out[i] = limit; } else { out[i] = x[i]; }`.",
)
def CAP_KERNEL(answer: Answer) -> str:
    known = torch.tensor([1.5, 9.0, -7.25, 2.5, 3.0, 0.0, -1.0, 40.0])
    cases = [(known, 2.5, LaunchShape((1, 8))), (known, -0.5, LaunchShape((2, 4)))]
    sizes = [(10, 3, 4), (1, 1, 32), (1000, 5, 256), (2000, 2, 1024)]
    cases += [(_quarters(n), 5.25, LaunchShape(grid)) for n, *grid in sizes]
    cases += [(torch.tensor([1e30, -3.0, torch.inf]), 0.5, LaunchShape((1, 32)))]

    def capped(x: Tensor, limit: float, grid: LaunchShape) -> Tensor:
        return x.clamp(max=limit)

    mistakes: Mistakes = {
        "You raised the values below `limit`. It is those above it that change.": (
            lambda x, limit, _: x.clamp(min=limit)
        ),
        "The values have lost their fractions, as they do in an `int`.": (
            lambda x, limit, _: x.clamp(max=limit).trunc()
        ),
    }
    check_cuda(answer, _cap, cases, capped, mistakes=mistakes, also=_check_thread_shares)
    return "Your first CUDA kernel is right, on grids with and without spare threads."


def _reverse(kernels: Any, x: Tensor, grid: Any) -> Tensor:
    out = torch.empty_like(x)
    kernels.reverse[grid](x, out, len(x))
    return out


@exercise(
    "Any grid, any length",
    "A thread needs two numbers: its own place in the whole grid, and the size of the whole grid. "
    "`ADD_IN_A_LOOP` works out both.",
    "Only the line inside the loop changes. Which element of `x` belongs in `out[0]`? In `out[1]`?",
    "`out[i] = x[n - 1 - i];`",
)
def REVERSE_KERNEL(answer: Answer) -> str:
    sizes = [(4, 1, 4), (3, 1, 4), (8, 2, 4), (10, 1, 4), (19, 2, 4), (1, 5, 2), (4099, 3, 64)]
    cases = [(torch.arange(n) + _quarters(1), LaunchShape(grid)) for n, *grid in sizes]
    advice = "On each turn, neighbouring threads should take neighbouring elements."
    repeats = "Some elements are written more than once. Is the stride the size of the whole grid?"
    budgets = [
        # An answer that swaps pairs writes the middle element of an odd length twice.
        Budget("bytes_written", lambda x, _: x.nbytes + len(x) % 2 * 4, repeats),
        # Twice the least, and room for the short inputs, whose blocks are less than a warp.
        Budget("sectors_read", lambda x, _: len(x) // 4 + 40, advice),
        Budget("sectors_written", lambda x, _: len(x) // 4 + 40, advice),
    ]
    mistakes: Mistakes = {"That is a copy of `x`, in the same order.": lambda x, _: x, **_NO_LOOP}
    traces = check_cuda(
        answer, _reverse, cases, lambda x, _: x.flip(0), mistakes=mistakes, budgets=budgets
    )
    _check_thread_shares(traces[-1], cases[-1])
    return "Right on grids smaller and larger than the data, and coalesced."


def _keep_positive(kernels: Any, x: Tensor, grid: Any) -> tuple[Tensor, Tensor]:
    out, count = torch.empty_like(x), x.new_zeros(1, dtype=torch.int32)
    kernels.keep_positive[grid](x, out, count, len(x))
    return out, count


def _kept_mismatch(got: tuple[Tensor, Tensor], kept: Tensor) -> Mismatch | None:
    """What is wrong with `out` and `count` as the values `kept`, in any order."""
    out, count = got[0], int(got[1])
    detail = f"positive {compare.excerpt(kept)}\nout      {compare.excerpt(out)}"
    if count != len(kept):
        return Mismatch(f"`count[0]` is {count:,}, and should be {len(kept):,}.", detail=detail)
    if not torch.equal(out[:count].sort().values, kept.sort().values):
        reason = "The count is right, but `out` does not start with the positive values."
        return Mismatch(reason, detail=detail)
    return None


@exercise(
    "Keep the positive values",
    "Start from the grid-stride loop of `count_globally`, with an `if` inside it.",
    "A thread that finds a positive value needs a place in `out` that no other thread has. Let it "
    "take a ticket from `count[0]`.",
    "Inside `if (x[i] > 0)`, write `int ticket = atomicAdd(&count[0], 1);` and then store `x[i]` "
    "in `out[ticket]`.",
)
def KEEP_POSITIVE_KERNEL(answer: Answer) -> str:
    sizes = [(64, 2, 32), (100, 1, 32), (300, 2, 256), (0, 1, 32), (1503, 4, 64)]
    cases = [(torch.tensor([3.0, -1.0, 0.0, 5.0, -2.0, 0.5, 5.0, -4.0]), LaunchShape((1, 32)))]
    cases += [(_quarters(n), LaunchShape(grid)) for n, *grid in sizes]
    cases += [((_quarters(40).abs() + 1) * 1e-30, LaunchShape((1, 64)))]

    def kept_zeros(trace: Trace, case: Case) -> bool:
        x = case[0]
        return bool((x == 0).any()) and not _kept_mismatch(trace.result, x[x >= 0])

    def clears_count(trace: Trace) -> bool:
        return any(re.search(r"count(\[0\])? *= *0;", line.text) for line in faulty_lines(trace))

    mistakes: Mistakes = {
        "You kept the zeros too.": Clue(kept_zeros),
        **_NO_LOOP,
        "`count[0]` starts at 0, so do not clear it.": Fault(clears_count),
    }
    check_cuda(
        answer,
        _keep_positive,
        cases,
        lambda x, _: x[x > 0],
        mismatch=_kept_mismatch,
        mistakes=mistakes,
    )
    return "It keeps exactly the positive values, in whatever order the threads run."


def _row_shares(kernels: Any, x: Tensor) -> Tensor:
    out = torch.empty_like(x)
    kernels.row_shares[len(x), x.shape[1]](x, out)
    return out


@exercise(
    "Place the barriers",
    "For each read of `sums`, ask which thread wrote that element, and what makes it sure to have "
    "done so. When you have fixed one bug, the check will point at the other.",
    "Which threads reach the `__syncthreads()` in the loop? And the first step reads what other "
    "threads have only just stored.",
    "Move the barrier out of the `if`, but keep it in the loop. Add another before the loop.",
)
def ROW_SHARES_KERNEL(answer: Answer) -> str:
    cases = [(_quarters(*shape).abs() + 1,) for shape in [(1, 64), (3, 8), (2, 1), (2, 256)]]
    budgets = [Budget("shared_atomics", 0, "Keep the tree, which needs only barriers.")]
    traces = check_cuda(answer, _row_shares, cases, lambda x: x / x.sum(1, True), budgets=budgets)
    (launch,) = traces[-1].launches
    if (most := most_by_one_thread([*launch.accesses, *launch.shared_accesses])) > 60:
        raise Wrong(
            f"The results are right. But in a block of 256, one thread makes {most:,} accesses to "
            "memory. Keep the tree, in which no thread needs more than a few for each step."
        )
    return "No thread can now read a sum too early, and none skips a barrier."


def _count(kernels: Any, x: Tensor, grid: Any) -> Tensor:
    counts = x.new_zeros(BINS, dtype=torch.int32)
    kernels.count_in_shared[grid](x, counts, len(x))
    return counts


@exercise(
    "Count in shared memory",
    "Declare `__shared__ int local[256];`. Then write three loops, to clear, count and add, with "
    "`__syncthreads();` between each and the next.",
    "The middle loop is that of `count_globally`, with `local` in place of `counts`. The other two "
    "are `for (int bin = threadIdx.x; bin < 256; bin += blockDim.x)`.",
    "The bodies of the loops are `local[bin] = 0;`, then `atomicAdd(&local[x[i]], 1);`, and last "
    "`atomicAdd(&counts[bin], local[bin]);`.",
)
def HISTOGRAM_KERNEL(answer: Answer) -> str:
    def some_bytes(n: int) -> Tensor:
        x = fresh(n, low=0, high=BINS, dtype=torch.uint8)
        x[:4] = torch.tensor([0, 255, 7, 7])[:n]
        return x

    def case(n: int, *grid: int) -> Case:
        return some_bytes(n), LaunchShape(grid)

    full = [case(12, 1, BINS), case(512, 2, BINS), case(1000, 2, BINS)]
    cases = [case(300, 2, 96), case(700, 1, 512), case(0, 1, 32)]
    cases += [(some_bytes(6001).clamp(max=200), LaunchShape((3, 128)))]
    budgets = [
        Budget(
            "atomics",
            lambda _, grid: BINS * grid[0],
            "Count in shared memory, and add each of a block's counters to `counts` once.",
        ),
        Budget("bytes_read", lambda x, _: len(x), "Read each byte once."),
    ]

    def counts(x: Tensor, grid: LaunchShape) -> Tensor:
        return torch.bincount(x, minlength=BINS).int()

    mistakes: dict[str, Clue | Fault] = dict(_NO_LOOP)
    if "__shared__" not in source_of(answer):
        own = "Nothing in your kernel is `__shared__`, so an array in it is one thread's own."
        mistakes[own] = ANY_FAILURE
    check_cuda(answer, _count, full, counts, mistakes=mistakes, budgets=budgets)
    mistakes = {**_NO_LOOP, "It is right when a block has exactly 256 threads.": ANY_FAILURE}
    *_, last = check_cuda(answer, _count, cases, counts, mistakes=mistakes, budgets=budgets)
    _check_thread_shares(last, cases[-1])
    updates = units.plural(last.atomics, "atomic update")
    return f"Right on every grid. For {len(cases[-1][0]):,} bytes, global memory saw {updates}."
