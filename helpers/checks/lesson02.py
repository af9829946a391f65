"""Exercises for "Is it right?"."""

import mmap
from collections.abc import Callable
from typing import Any

import torch
from gpusim import fake_torch_cuda, worker
from helpers import compare, inputs
from helpers.exercises import Answer, Control, Wrong, exercise
from helpers.exercises.cases import fresh
from helpers.exercises.kernel_checks import check_kernel
from helpers.exercises.value_checks import Expected, check_predictions

_MAP_NORESERVE = 0x4000  # Linux's value, which `mmap` names only from Python 3.13


@exercise(
    "Follow the strides",
    "Write the numbers 0 to 19 in four rows of five. How much does the number grow when you step "
    "down? And when you step right?",
    "A transpose swaps the strides. A column keeps the stride of the dimension that is left. A "
    "tuple with one item is written `(7,)`.",
    "The kernel is given the address of the view's first element, and reads on from there in "
    "steps of one.",
)
def stride_facts(answer: Answer) -> str:
    in_elements = "Strides count elements, not bytes."
    expected = {
        "m.stride()": Expected(
            (5, 1),
            "How far apart in memory are `m[0, 0]` and `m[1, 0]`? And `m[0, 0]` and `m[0, 1]`?",
            {(20, 4): in_elements, (4, 1): "Stepping down skips a whole row, of five."},
        ),
        "m.t().stride()": Expected(
            (1, 5),
            "The memory is the same, and the two indices have changed places.",
            {(4, 1): "That would be a new, contiguous matrix. A transpose copies nothing."},
        ),
        "m[:, 2].stride()": Expected(
            (5,),
            "How far apart in memory are two neighbours in a column?",
            {5: "The number is right. `stride()` gives a tuple, so write `(5,)`."},
        ),
        "the 4 values that add_kernel reads from m[:, 2]": Expected(
            [2, 3, 4, 5],
            "Where does the column start, and what step does the kernel take?",
            {
                (2, 7, 12, 17): "That is what it should read, but it knows no strides.",
                (0, 1, 2, 3): "The pointer does go to the view's own first element.",
            },
        ),
    }
    check_predictions(answer, expected)
    return "The kernel starts in the right place, and takes the wrong steps."


@exercise(
    "Add a vector to every row",
    "Start from `copy_matrix_kernel`. What is missing is one more load.",
    "Element `j` of `v` is at `v_ptr + j * v_stride`. It depends on the column alone, and so does "
    "its mask.",
    "`tl.load(v_ptr + cols * v_stride, mask=cols < width)` is one row, and `x + v` broadcasts it.",
)
def add_to_rows(answer: Answer) -> str:
    cases = [(fresh(*shape), fresh(shape[1])) for shape in ((2, 3), (3, 2), (1, 1), (8, 8))]
    cases.append((torch.randn(9, 17), torch.randn(17)))
    views = [inputs.transposed(fresh(2, 3)), fresh(5, 12)[:, :9], inputs.strided(fresh(19, 10))]
    views.append(fresh(1, 9).expand(10, 9))
    strided_x = [(x, fresh(x.shape[1])) for x in views]
    vectors = [inputs.strided(fresh(n, low=1)) for n in (2, 11)] + [fresh(1).expand(9)]
    strided_v = [(fresh(3, len(v)), v) for v in vectors]
    remark = "It is right when the same values are contiguous, so look at the strides of `{}`."
    for group, mistakes in (
        (cases, {}),
        (strided_x, {remark.format("x"): Control(lambda x, v: (x.contiguous(), v))}),
        (strided_v, {remark.format("v"): Control(lambda x, v: (x, v.contiguous()))}),
    ):
        check_kernel(answer, group, torch.add, mistakes=mistakes, allow=(), say_race=False)
    return "Right with two tails, a transposed matrix, gaps between rows, and a strided vector."


def _on_far_rows(fn: Callable[..., Any], rows: torch.Tensor) -> Any:
    # Memory that is never touched is never committed, so this takes a page a row and not 5 GB.
    memory = mmap.mmap(-1, len(rows) << 30, mmap.MAP_PRIVATE | _MAP_NORESERVE)
    far = fake_torch_cuda.place(torch.frombuffer(memory, dtype=torch.uint8))
    return fn(far.as_strided(rows.shape, (2**30, 1)).copy_(rows))


@exercise(
    "Find two bugs",
    "Go through every `+` and `*` in the kernel. In which dtype does it happen, and how large can "
    "its result get?",
    "`pairs` adds two uint8 values. `row * row_stride` multiplies two int32 values.",
    "Widen one operand of each, before the operation: one to `tl.int32`, one to `tl.int64`.",
)
def row_means(answer: Answer) -> str:
    def means(x: torch.Tensor) -> torch.Tensor:
        return (x[:, :8].sum(1) // 8).to(torch.uint8)

    def matrix(height: int, width: int, low: int) -> torch.Tensor:
        return fresh(height, width, low=low, high=256, dtype=torch.uint8)

    wrapped = "Two large values were added in 8 bits, and their sum wrapped around."
    check_kernel(
        answer,
        [(matrix(1, 8, 128),), (matrix(5, 11, 0),), (matrix(20, 40, 0),)],
        means,
        mistakes={wrapped: lambda x: ((x[:, :4] + x[:, 4:8]).sum(1) // 8).to(torch.uint8)},
        allow=(),
        say_race=False,
    )
    # The last row starts at 2**32, where an unsigned offset wraps too.
    rows = matrix(5, 8, 0)
    rows[0] //= 4
    rows[-1] |= 128
    when = "It is right on small matrices. But with five rows a gigabyte apart"
    try:
        problem = compare.exact_mismatch(answer.probe(_on_far_rows, rows), means(rows))
    except worker.Raised as error:
        if error.kind != "OutOfBounds":
            raise
        advice = "an offset wrapped around. It has to be widened before the multiplication."
        raise Wrong(f"{when}, {advice}", error.message) from None
    if problem:
        raise Wrong(f"{when}, the result is wrong. {problem.reason}", problem.detail)
    return "Neither the sums nor the offsets wrap around any more."


def _as_flat(x: torch.Tensor) -> torch.Tensor:
    """What a kernel that knows no strides would read. Past the end of memory, it finds NaN."""
    memory = x.new_empty(0).set_(x.untyped_storage())[x.storage_offset() :]
    return torch.cat([memory, torch.full_like(x, torch.nan)])[: len(x)]


def _only_first(n: int, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.where(torch.arange(len(a)) < n, a + b, torch.nan)


# Broken adds. The key describes each one to a learner whose inputs did not catch it.
_BROKEN: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "one that neglects the tail.": lambda a, b: _only_first(len(a) // 64 * 64, a, b),
    "one that launches a single program, of 256 lanes.": lambda a, b: _only_first(256, a, b),
    "one that ignores the strides of `a`.": lambda a, b: _as_flat(a) + b,
    "one that ignores the strides of `b`.": lambda a, b: a + _as_flat(b),
    "one that rounds to float16 on the way.": lambda a, b: (a + b).half().float(),
}


@exercise(
    "Be the tester",
    "Go down the list in section 5. `torch.ones(64)` is too kind in its length, its layout and its "
    "values.",
    "A strided vector of ones hides a stride bug, because the gaps hold ones too.",
    "Use random values, a length of several hundred that is odd, and slices like `[::2]` for both.",
)
def test_inputs(answer: Answer) -> str:
    pairs = answer.call()
    if not isinstance(pairs, list | tuple) or not 1 <= len(pairs) <= 3:
        raise Wrong("Return a list of one to three pairs `(a, b)`.")
    for pair in pairs:
        _check_pair(pair)
    survivors = [
        description
        for description, broken in _BROKEN.items()
        if not any(compare.exact_mismatch(broken(a, b), a + b) for a, b in pairs)
    ]
    if survivors:
        raise Wrong(f"Your inputs caught {5 - len(survivors)} of the 5. They missed {survivors[0]}")
    return "All five are caught: a tail, a grid, two strides and a dtype."


def _check_pair(pair: Any) -> None:
    two = isinstance(pair, list | tuple) and len(pair) == 2
    if not (two and all(isinstance(x, torch.Tensor) for x in pair)):
        raise Wrong("Each item must be a pair of tensors. For a single pair, return `[(a, b)]`.")
    a, b = pair
    if not a.dtype == b.dtype == torch.float32:
        raise Wrong(f"Both vectors must be float32, and one pair holds {a.dtype} and {b.dtype}.")
    if a.ndim != 1 or a.shape != b.shape:
        shapes = f"{tuple(a.shape)} and {tuple(b.shape)}"
        raise Wrong(f"A pair must be two vectors of one length, and one has the shapes {shapes}.")
    if len(a) > 1000:
        raise Wrong(f"One pair has {len(a):,} elements in each vector, and may have 1,000.")
