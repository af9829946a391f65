# %% [markdown]
"""
# Homework · Interleave two vectors

A stereo recording keeps its two channels in one array, turn and turn about: left, right, left,
right. You will write the kernel that makes such an array. It needs lesson 01 and nothing later.

Keep the names that are given, and hand in this notebook.
"""

# %%
import helpers  # this chooses between GPU and no-GPU mode
import torch
import triton
import triton.language as tl
from helpers.exercises import check_kernel, public_check

# %% [markdown]
"""
### Exercise 1 · Where does it go?

`[1, 2, 3]` interleaved with `[10, 20, 30]` is `[1, 10, 2, 20, 3, 30]`. Now let `a` and `b` have 500
elements each, and let each lane of a kernel with `BLOCK` = 128 move one element of `a` and one of
`b`. Replace each `...` with a number.
"""

# %%
places = {
    # BEGIN SOLUTION
    "index of b[70] in the result": 141,
    "programs": 4,
    # STARTER
    # "index of b[70] in the result": ...,
    # "programs": ...,
    # END SOLUTION
}

# %% [markdown]
"""
### Exercise 2 · Interleave

Write the kernel. `a` and `b` are contiguous float32 vectors of one length. It is marked on many
lengths, and has to stay in bounds on all of them.
"""


# %%
@triton.jit
def interleave_kernel(a_ptr, b_ptr, out_ptr, n, BLOCK: tl.constexpr):
    # BEGIN SOLUTION
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    tl.store(out_ptr + 2 * offsets, tl.load(a_ptr + offsets, mask=mask), mask=mask)
    tl.store(out_ptr + 2 * offsets + 1, tl.load(b_ptr + offsets, mask=mask), mask=mask)
    # END SOLUTION


def interleave(a, b, block=128):
    out = a.new_empty(2 * len(a))
    interleave_kernel[(triton.cdiv(len(a), block),)](a, b, out, len(a), BLOCK=block)
    return out


# %% [markdown]
"""
The tracer draws what your kernel does, and says if it goes out of bounds. Try other lengths too.
"""

# %%
left = torch.arange(1.0, 7.0, device=helpers.DEVICE)
helpers.trace(interleave, left, 10 * left, 4)

# %% [markdown]
"""
This check tries one short input. The check that marks your work tries many more.
"""


# %%
def one_short_input(answer):
    a, b = torch.tensor([1.0, 2.0, 3.0]), torch.tensor([10.0, 20.0, 30.0])
    expected = torch.tensor([1.0, 10.0, 2.0, 20.0, 3.0, 30.0])
    check_kernel(answer, [(a, b)], lambda a, b: expected, say_race=False)
    return "Right on the example."


public_check(interleave, one_short_input)

# %% [markdown] tags=["solution"]
"""
**Solution.** Let a lane stand for one element of each input. Then the usual mask guards all four
accesses, and only the addresses of the stores are new.
"""

# %% tags=["check"]
# Students never see this cell. It runs on its own, so it imports what it needs.
import torch
from helpers.compare import equal_mismatch
from helpers.exercises import Expected, check_kernel, check_predictions, exercise, fresh


@exercise("Where does it go?")
def places(answer):
    check_predictions(
        answer,
        {
            "index of b[70] in the result": Expected(
                141, "Where are b[0] and b[1]?", {140: "That is where a[70] goes."}
            ),
            "programs": Expected(
                4, "How many lanes are needed?", {8: "A lane fills two places of the result."}
            ),
        },
    )
    return "Both are right."


def woven(a, b):
    return torch.stack([a, b], dim=1).flatten()


@exercise(
    "Interleave",
    "Let each lane move one element of `a` and one of `b`. Where does each of them land?",
    "It takes two loads and two stores, and one mask serves all four.",
)
def interleave(answer):
    cases = [(fresh(n, low=1), fresh(n, high=0)) for n in (1, 3, 128, 129)]
    cases.append((torch.randn(500), torch.randn(500)))
    check_kernel(
        answer,
        cases,
        woven,
        mistakes={
            "`a` comes first.": lambda a, b: woven(b, a),
            "That puts one after the other.": lambda a, b: torch.cat([a, b]),
        },
        mismatch=equal_mismatch,  # values are only moved, so they may not round
        say_race=False,  # lesson 05 introduces that word
    )
    return f"Right at {len(cases)} lengths, with every access in bounds."
