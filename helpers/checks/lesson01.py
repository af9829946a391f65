"""Exercises for "Vector add"."""

import torch
from helpers import compare
from helpers.exercises import Answer, Control, Mistakes, exercise
from helpers.exercises.cases import fresh
from helpers.exercises.kernel_checks import check_kernel, check_lanes
from helpers.exercises.long_inputs import check_grid_grows
from helpers.exercises.value_checks import Expected, check_predictions


@exercise(
    "Count the lanes",
    "Set the explorer to `n` = 10 and `BLOCK` = 4, and answer the same three questions there.",
    "Programs are counted by rounding up, and numbered from 0. Program `pid` starts at "
    "`pid * BLOCK`. Every lane that has no element is masked off.",
)
def lane_counts(answer: Answer) -> str:
    expected = {
        "programs": Expected(
            4,
            "How many blocks of 256 does it take to cover 1,000 elements?",
            {3: "That rounds down, and leaves the last elements without a program."},
        ),
        "first offset of the last program": Expected(
            768,
            "A program starts at `pid * BLOCK`.",
            {1024: "Program ids count from 0, so the last is one less than their number."},
        ),
        "lanes masked off": Expected(
            24,
            "Count all the programs' lanes, and take away those that have an element.",
            {232: "That is how many lanes of the last program are on."},
        ),
    }
    check_predictions(answer, expected)
    return "Four programs have 1,024 lanes, and the mask turns the last 24 off."


@exercise(
    "Scale a vector",
    "Ask the three questions of `add_kernel`: which program am I, which elements are mine, and "
    "which of those exist?",
    "After `offsets` and `mask`, you need one `tl.load` and one `tl.store`. Both take `mask=mask`.",
    "The last line is `tl.store(out_ptr + offsets, x * factor, mask=mask)`.",
)
def scale(answer: Answer) -> str:
    cases = [(fresh(n, low=3), 2.5 - i) for i, n in enumerate((1, 5, 128, 129, 300))]
    cases += [(torch.randn(1000), 1.1), (fresh(5), 1)]
    mistakes: Mistakes = {
        "That is `x` unchanged: multiply before you store.": lambda x, factor: x,
        "That is `x + factor`.": torch.add,
    }
    check_kernel(answer, cases, torch.mul, mistakes=mistakes, say_race=False)
    return f"Right at {len(cases)} lengths, with every access in bounds."


@exercise(
    "Find the bug",
    "Which lanes of the last block take part in `tl.max`? What do they hold?",
    "Try `[-3.0, -1.0]` on paper. The padding has to be a value that can never win.",
    'Python spells minus infinity `float("-inf")`, and that works in a kernel too.',
)
def block_maxima(answer: Answer) -> str:
    def maxima(x: torch.Tensor, padding: float = float("-inf")) -> torch.Tensor:
        return torch.nn.functional.pad(x, (0, -len(x) % 8), value=padding).view(-1, 8).amax(1)

    def filled_up(x: torch.Tensor) -> tuple[torch.Tensor]:
        return (torch.cat([x, x[-1:].repeat(-len(x) % 8)]),)

    vectors = [fresh(n, high=0) for n in (2, 8, 13)] + [fresh(100), torch.randn(203)]
    vectors += [torch.tensor([value]) for value in (-1e30, float("-inf"))]
    vectors.append(fresh(19, low=1).cumsum(0).flip(0))  # any element of another block would win
    check_kernel(
        answer,
        [(x,) for x in vectors],
        maxima,
        mistakes={
            "No element is 0: that value came from a masked-off lane.": lambda x: maxima(x, 0),
            "A masked-off lane won. It must never win.": lambda x: maxima(x, float("inf")),
            "It is right whenever the last block is full, so the masked-off lanes are the trouble. "
            "They must not win, however low the elements are.": Control(filled_up),
        },
        mismatch=compare.equal_mismatch,
        say_race=False,
    )
    return "The padding can no longer win, however low the real values are."


@exercise(
    "Differences between neighbours",
    "Give each lane one element of the *result*. How many are there? That number belongs in the "
    "allocation, the grid and the mask.",
    "A lane needs two values, so load twice: from `x_ptr + offsets`, and from one element further.",
    "With `mask = offsets < n - 1`, both loads and the store are safe. "
    "`x.new_empty(len(x) - 1)` makes the result.",
)
def differences(answer: Answer) -> str:
    vectors = [fresh(n, low=1, high=9).cumsum(0) for n in (2, 4, 1)]
    vectors += [fresh(n) for n in (17, 129, 257, 1025, 1026)] + [torch.randn(2500)]
    traces = check_kernel(
        answer,
        [(x,) for x in vectors],
        torch.diff,
        mistakes={"The sign is wrong: take `x[i]` from `x[i + 1]`.": lambda x: -torch.diff(x)},
        also=lambda trace, case: check_lanes(trace, kind="store"),
        say_race=False,
    )
    check_grid_grows(answer, traces, lambda n: (fresh(n),), torch.diff)
    return f"Right at {len(vectors)} lengths, across the edges of blocks too."
