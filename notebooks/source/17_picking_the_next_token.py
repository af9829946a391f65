# %% [markdown]
"""
# 17 · Picking the next token

**A language model has scored 128,256 possible next words. Must we sort them to pick one?**

A language model writes one **token** at a time: a word, or a piece of one. At each step it gives a
score to every token in its **vocabulary**. Then a few kernels turn the scores into probabilities,
throw away the unlikely tokens, and draw one of the rest at random. The usual code begins with a
sort. Ours will leave over 99% of the scores unsorted. This lesson is an elective. It needs lessons
00 to 08, and no machine learning.

After this lesson you will be able to:

- write a fused softmax, for rows of any length;
- find the largest few values of a long row in one read, with no sort of the row;
- choose a tolerance that lets rounding through and stops bugs;
- make a kernel into a PyTorch operator with a gradient, and time it against `torch.compile`.

Allow about 180 minutes for all of it. The core path takes about 100: sections 1, 2, 4 and 5, with
exercises 1, 3 and 4. The rest is marked *optional*, and you can skip its cells.
"""

# %%
import helpers
import torch
import triton
import triton.language as tl
from helpers.figures import lesson17 as figures
from helpers.kernels.bitonic import bitonic_sort
from helpers.kernels.ordered_keys import to_ordered_with_ties

lesson = helpers.lesson("17")
helpers.show_setup()

# %% [markdown]
r"""
## 1. From scores to probabilities

The scores are called **logits**. They can be any numbers, and a larger one means a likelier token.
The **softmax** turns them into probabilities. It makes each one positive with `exp`, which gives a
*power* of e. Then it divides by the total, so that they add up to 1:

$$p_i = \frac{e^{x_i}}{\sum_j e^{x_j}}$$

Always taking the likeliest token gives dull text, and drawing from all of them can give nonsense.
So there are three controls, which we apply in this order:

- The logits are divided by a **temperature**. Below 1, it favours the likely tokens even more.
- **Top-k** keeps only the `k` likeliest tokens, and scales their probabilities to add up to 1 again.
- **Top-p** keeps the fewest of those whose probabilities add up to at least `p`.

Here are some made-up logits for twelve tokens. Lower the temperature. Why does top-p now keep fewer
tokens? Does any setting change their order?
"""

# %%
figures.explore_sampling()

# %% [markdown]
"""
At a low temperature, one or two tokens hold nearly all the probability, so top-p stops early. The
order never changes.

> **Predict.** Adding 100 to every logit multiplies the top and the bottom of the fraction by the
> same number. So what will the second line print?
"""

# %%
for x in (torch.tensor([0.0, 1, 2]), torch.tensor([100.0, 101, 102])):
    print(x.exp() / x.exp().sum())

# %% [markdown]
"""
In float32, `exp` overflows just above 88, and infinity divided by infinity is a NaN. But the same
freedom gives us the fix: subtract the largest logit from all of them. Then the largest power is
exactly 1, and none can overflow.

A server works on many texts at once, called a **batch**, so the logits are a matrix with one row
for each text. Here is the obviously right softmax of each row. (`detach` is for section 6.)
"""


# %%
def plain_softmax(x):
    largest = x.detach().amax(1, keepdim=True)
    powers = (x - largest).exp()
    return powers / powers.sum(1, keepdim=True)


plain_softmax(torch.tensor([[100.0, 101, 102]]))

# %% [markdown]
"""
That is five operations. The maximum and the sum each read the matrix, and the other three read and
write it: 32 bytes per logit. One fused kernel would move 8.

### Exercise 1 · A fused softmax

`short_softmax(x, temperature)` returns the softmax of each row of `x / temperature`, for float32
rows of 1 to 64 logits and a positive temperature. A banned token has a logit of minus infinity, but
no row is all banned. So `[5, -inf, 5]` gives `[0.5, 0, 0.5]`. Write the kernel, with `tl.exp`.

Your budget is **one read and one write** for each logit.
"""


# %%
@triton.jit
def short_softmax_kernel(x_ptr, out_ptr, n, temperature, BLOCK: tl.constexpr):
    # BEGIN SOLUTION
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * n + columns
    x = tl.load(x_ptr + offsets, mask=columns < n, other=float("-inf"))
    powers = tl.exp((x - tl.max(x, axis=0)) / temperature)
    tl.store(out_ptr + offsets, powers / tl.sum(powers, axis=0), mask=columns < n)
    # END SOLUTION


def short_softmax(x, temperature):
    rows, n = x.shape
    out = torch.empty_like(x)
    short_softmax_kernel[(rows,)](x, out, n, temperature, BLOCK=64)
    return out


# %%
lesson.check("short_softmax", short_softmax)

# %% [markdown] tags=["solution"]
"""
**Solution.** The padding goes through two reductions, and must be harmless in both. Minus infinity
is the identity of a maximum, and `exp` turns it into 0, the identity of a sum. So a spare lane is
just one more banned token. The row stays in registers from the load to the store.
"""

# %% [markdown]
"""
## 2. A row that does not fit

From here on a row has 128,256 logits, the size of Llama 3's vocabulary. Random numbers stand in for
the scores. The softmax of the whole row is needed in training, and whenever top-k is off.
"""

# %%
VOCABULARY = 128_256


def random_logits(rows, n=VOCABULARY):
    return 3 * torch.randn(rows, n, device=helpers.DEVICE)


# %% [markdown]
r"""
One such row takes 513 kB, and all the registers of an SM hold about half of that. A program could
loop over the row. But a batch of one would then use one SM, and leave the others idle. So we cut
each row into blocks, as we did for the sum in lesson 05.

That seems to need three launches: find the maximum, add up the powers, and divide. The second
cannot start without the maximum. Or can it? Let each block subtract *its own* maximum $m$, and
store that beside its total. When the row's maximum $M$ is known, one multiplication corrects the
whole total, because

$$e^{x - M} = e^{x - m} \cdot e^{m - M}$$
"""

# %%
figures.summaries([1, 3, 0, 2, 5, 2, 4, 5, 4, 1, 3, 0], block=4)

# %% [markdown]
"""
Two numbers tell us all that we need to know about a block. This trick is the **online softmax**.

The first kernel stores those two numbers. There is one trap. If every token of a block is banned,
its maximum is minus infinity, and `-inf - -inf` is a NaN. So we never let the maximum go below the
lowest finite float. The grid has two axes: the block, and the row.
"""

# %%
LOWEST = tl.constexpr(torch.finfo(torch.float32).min)


@triton.jit
def my_block(n, BLOCK: tl.constexpr):
    """This program's offsets in a matrix with rows of n, and their mask."""
    columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    return tl.program_id(1) * n + columns, columns < n


@triton.jit
def summarise_kernel(x_ptr, maxima_ptr, totals_ptr, n, BLOCK: tl.constexpr):
    offsets, mask = my_block(n, BLOCK)
    x = tl.load(x_ptr + offsets, mask=mask, other=float("-inf"))
    largest = tl.maximum(tl.max(x, axis=0), LOWEST)
    cell = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    tl.store(maxima_ptr + cell, largest)
    tl.store(totals_ptr + cell, tl.sum(tl.exp(x - largest), axis=0))


# %% [markdown]
"""
With blocks of 4,096, a row has only 32 of these pairs. Merging them is not worth a launch. Every
program of the second kernel does it for itself, and then writes its block of probabilities.
"""


# %%
@triton.jit
def load_cells(table_ptr, other):
    """What the blocks of this program's row have stored. There are at most 64."""
    blocks, lanes = tl.num_programs(0), tl.arange(0, 64)
    return tl.load(table_ptr + tl.program_id(1) * blocks + lanes, mask=lanes < blocks, other=other)


@triton.jit
def normalise_kernel(x_ptr, maxima_ptr, totals_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets, mask = my_block(n, BLOCK)
    x = tl.load(x_ptr + offsets, mask=mask)
    maxima, totals = load_cells(maxima_ptr, LOWEST), load_cells(totals_ptr, 0.0)
    largest = tl.max(maxima, axis=0)
    total = tl.sum(totals * tl.exp(maxima - largest), axis=0)
    tl.store(out_ptr + offsets, tl.exp(x - largest) / total, mask=mask)


def softmax(x, block=4096):
    """For a contiguous float32 matrix of up to 8,192 rows, each of up to 64 blocks."""
    rows, n = x.shape
    blocks, out = triton.cdiv(n, block), torch.empty_like(x)
    assert blocks <= 64 and rows <= 8192
    maxima, totals = x.new_empty(rows, blocks), x.new_empty(rows, blocks)
    summarise_kernel[(blocks, rows)](x, maxima, totals, n, BLOCK=block)
    normalise_kernel[(blocks, rows)](x, maxima, totals, out, n, BLOCK=block)
    return out


# %% [markdown]
"""
We verify it against a softmax in float64, on ordinary logits, on huge ones, and on rows in which
whole blocks are banned. `helpers.verify_kernel` takes a function, a reference and a list of cases.
A result may be a little off, because of rounding. It is accepted if its error is at most `atol`, a
fixed amount, plus `rtol` times the size of the right value. Section 3 explains how we chose these
two.
"""

# %%
TOLERANCE = {"rtol": 3e-5, "atol": 1e-37}


def exact_softmax(x):
    return x.double().softmax(1).float()


banned = random_logits(2)
banned[:, :10_000] = -torch.inf
cases = [(random_logits(2),), (100 * random_logits(2),), (banned,), (random_logits(3, 4097),)]
helpers.verify_kernel(softmax, exact_softmax, cases, **TOLERANCE).require()

# %% [markdown]
"""
> **Predict.** Our softmax reads each logit twice and writes it once, which is 12 bytes against 32.
> How much faster than `plain_softmax` will it be on a large batch? PyTorch's own `torch.softmax` is
> fused too, and gives each row to one SM. At which batch sizes will that matter?
"""

# %%
BATCHES = [1, 4, 16, 64, 256]


@helpers.experiment
def three_softmaxes():
    contenders = {
        "plain_softmax": plain_softmax,
        "torch.softmax": lambda x: torch.softmax(x, 1),
        "our softmax": softmax,
    }
    problem = helpers.problems.custom(
        "softmax", lambda rows: (random_logits(rows),), exact_softmax, axis="rows", **TOLERANCE
    )
    return helpers.sweep(contenders, BATCHES, problem)


helpers.plot_times(three_softmaxes(), title="Softmax of rows of 128,256 logits")

# %% [markdown]
"""
On a large batch the bytes decide, and ours is a few times faster than `plain_softmax`. On a small
batch, what counts is how much of the GPU has work to do. The curve of `torch.softmax` starts nearly
flat: a few more rows cost little, because they go to SMs that were idle. Ours shares even one row
among 32 programs.

## 3. How close is close enough? (optional)

Two right softmaxes differ in their last digits, so a test needs a tolerance. It has two parts, an
**absolute tolerance** `atol` and a **relative tolerance** `rtol`. A value is accepted if

```python
abs(got - expected) <= atol + rtol * abs(expected)
```

For float32, `torch.testing` and `verify_kernel` use `atol=1e-5` and `rtol=1.3e-6` unless you say
otherwise. Let's try those on a softmax with a bad bug: it gives 0 for every small probability.

> **Predict.** Will the test notice? Think about the average of 128,256 numbers that add up to 1.
"""


# %%
def loses_the_tail(x):
    probs = softmax(x)
    return torch.where(probs < 5e-6, 0.0, probs)


logits = random_logits(1)
print(f"{(loses_the_tail(logits) == 0).float().mean():.0%} of the probabilities are lost.")
helpers.verify_kernel(loses_the_tail, exact_softmax, [(logits,)])

# %% [markdown]
"""
It does not. The default tolerance is made for values near 1. Most of ours are smaller than `atol`
itself, so for them the test checks nothing. Work out a better tolerance in four steps.

*First, use a better reference.* Ours computes in float64, so nearly all of a difference is the
kernel's own error.

*Second, estimate the rounding.* The step from 1 to the next float is the **machine epsilon**, or
`eps`. For float32 it is 1.2e-7, and one rounding changes a value by at most half an `eps` of its
size. Follow one probability through the kernel:

| Step | Relative error, at most about |
|:--|:--|
| The gap `x - largest` is rounded twice: once here, and once inside `exp`. So a gap of 20 can be off by 20 `eps`, and `exp` turns that into a relative error. Beyond a gap of 87, the result is too small to matter. | 87 `eps` |
| The sum: a tree of positive numbers, about 17 additions deep. | 17 `eps` |
| The rest: `exp` and division are approximate on a GPU. | 5 `eps` |

That makes 109 `eps`, or 1.3e-5. We double it and round up, which gives `rtol=3e-5`.

*Third, ask which values are too small to matter.* Below 1.2e-38, a float32 starts to lose digits,
and a GPU may give 0. So `atol=1e-37` excuses those values and no others.

*Fourth, test the test.* It must accept the right kernel with room to spare, and refuse a wrong one.
"""

# %%
assert not helpers.verify_kernel(loses_the_tail, exact_softmax, [(logits,)], **TOLERANCE).passed
results = {"our softmax": softmax(logits), "loses_the_tail": loses_the_tail(logits)}
figures.errors(results, logits.double().softmax(1), **TOLERANCE)

# %% [markdown]
"""
A test accepts a result when all its marks lie under the test's line. The default line climbs as the
probabilities get smaller, and lets even an error of 100% through. Ours stays level, safely above
the real rounding errors and far below the bug.

### Exercise 2 · A tolerance for float16 (optional)

To save bytes, a softmax computes in float32 and stores its result as float16. We compare that
result with the unrounded float64 reference. Choose a tolerance that accepts this kernel, and
refuses each of these three:

- one whose total is 0.3% too large;
- one that rounds to bfloat16 on the way, whose `eps` is 2⁻⁷;
- one that gives 0 for every probability below 1e-6.

The `eps` of float16 is 2⁻¹⁰. Below 2⁻¹⁴, its values are evenly spaced, 2⁻²⁴ apart.
"""

# %%
half_tolerance = {
    # BEGIN SOLUTION
    "rtol": 1e-3,
    "atol": 6e-8,
    # STARTER
    # "rtol": ...,
    # "atol": ...,
    # END SOLUTION
}

# %%
lesson.check("half_tolerance", half_tolerance)

# %% [markdown] tags=["solution"]
"""
**Solution.** The last rounding is now far larger than all the others. It moves a value by half a
step. That is up to 2⁻¹¹ of a large value, and up to 2⁻²⁵ for a small one, however small. Double
each, and you have `rtol=1e-3` and `atol=6e-8`. There is little room above that: the error of 0.3%
is only six times the rounding. A test in a narrow dtype cannot see small bugs, so test the same
kernel with a float32 result too.
"""

# %% [markdown]
"""
## 4. Selecting, not sorting

Now for top-k, with `k = 64`. The softmax keeps the order, so we can work on the logits themselves.
The obviously right way is to sort each row, and keep the front. We want to know *which* tokens won,
so the result is their columns.
"""


# %%
def top_k_by_sorting(x, k=64):
    return x.argsort(dim=1, descending=True, stable=True)[:, :k]


few_logits = torch.tensor([[3.0, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 0, 2, 7, 8, 3]])
top_k_by_sorting(few_logits, k=2)

# %% [markdown]
"""
That puts 128,192 losers in perfect order, and then throws them away. Finding the winners without
that work is called **selection**.

Start with a row that fits in a block, where lesson 07's network is cheap. A network moves one
number in each lane, and we need two: the logit and its column. So we pack both into an int64, a
**tag**. The top 32 bits hold the logit's integer key, with a minus sign, so that the largest logit
sorts first. The bottom 32 bits hold the column, so of two equal logits the left one wins. (`to_ordered_with_ties` is
like lesson 07's `to_key`, but gives −0.0 and 0.0 the same key.)
"""


# %%
@triton.jit
def to_tag(x, columns):
    return (-to_ordered_with_ties(x).to(tl.int64) << 32) + columns


@triton.jit
def column_of(tag):
    return tag & 0x7FFFFFFF


# %% [markdown]
"""
### Exercise 3 · Top-k of a short row

`short_top_k(x, k)` returns what `top_k_by_sorting(x, k)` does, for float32 rows of `n` logits
without NaNs, where `1 <= k <= n <= 32`. So `[2, 7, 1, 7]` with `k = 3` gives `[1, 3, 0]`. Logits
can be minus infinity. Write the kernel, with `to_tag`, `column_of` and `tl.sort`.
"""


# %%
@triton.jit
def short_top_k_kernel(x_ptr, out_ptr, n, k, BLOCK: tl.constexpr):
    # BEGIN SOLUTION
    row, lanes = tl.program_id(0), tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * n + lanes, mask=lanes < n, other=float("-inf"))
    tags = tl.sort(to_tag(x, lanes))
    tl.store(out_ptr + row * k + lanes, column_of(tags), mask=lanes < k)
    # END SOLUTION


def short_top_k(x, k):
    rows, n = x.shape
    out = x.new_empty(rows, k, dtype=torch.int64)
    short_top_k_kernel[(rows,)](x, out, n, k, BLOCK=32)
    return out


# %%
lesson.check("short_top_k", short_top_k)

# %% [markdown] tags=["solution"]
"""
**Solution.** Sort the tags, and store the first `k` lanes. The rows of the result are `k` apart,
not `n`. The padding ties with a banned token, but its column is larger, so it still sorts behind.
No two tags are equal, so it does not matter that a network is not stable.
"""

# %% [markdown]
"""
For a long row, we could do that in every block, and then again on the blocks' winners. But then
every logit still goes through a network, and lesson 07 showed that a long network is compute-bound.
We would like to reject most logits with a single comparison.

So hold a **tournament**. Cut the row into small groups, and find the maximum of each. Keep the `k`
groups with the best maxima. *All the top `k` logits are in those groups.* A logit in any other
group has already lost to `k` different logits: the maxima of the groups that we kept.

Why must we look inside the groups again, and not simply return their maxima? Try the row in which
the best logits are neighbours.
"""

# %%
figures.explore_tournament()

# %% [markdown]
"""
The second best logit can hide behind the best, in the same group. So we need two kernels. One finds
the maximum of each group, and is a reduction along one axis of a tile.
"""


# %%
@triton.jit
def group_maxima_kernel(x_ptr, maxima_ptr, n, GROUP: tl.constexpr, BLOCK: tl.constexpr):
    row, count = tl.program_id(1), tl.cdiv(n, GROUP)
    groups = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    columns = groups[:, None] * GROUP + tl.arange(0, GROUP)[None, :]
    x = tl.load(x_ptr + row * n + columns, mask=columns < n, other=float("-inf"))
    tl.store(maxima_ptr + row * count + groups, tl.max(x, axis=1), mask=groups < count)


# %% [markdown]
"""
The other is your exercise with a different load: it takes only the members of `K` chosen groups.
With 64 groups of 16, that is 1,024 lanes. It sorts them with `bitonic_sort`, the library's tuned
version of lesson 07's network. `LOG` is the base-2 logarithm of the length, and the 3 is a tuning
number.
"""


# %%
@triton.jit(do_not_specialize=["n"])  # one compiled kernel for every length
def best_in_groups_kernel(
    x_ptr, groups_ptr, out_ptr, n, K: tl.constexpr, GROUP: tl.constexpr, LOG: tl.constexpr
):
    row, lanes = tl.program_id(0), tl.arange(0, K * GROUP)
    groups = tl.load(groups_ptr + row * K + lanes // GROUP).to(tl.int32)
    columns = groups * GROUP + lanes % GROUP
    x = tl.load(x_ptr + row * n + columns, mask=columns < n, other=float("-inf"))
    tags = bitonic_sort(to_tag(x, columns), LOG, 3)  # 2**LOG tags, 2**3 to a thread
    tl.store(out_ptr + row * K + lanes, column_of(tags), mask=lanes < K)


# %% [markdown]
"""
Who chooses the groups? Finding the `k` best maxima is top-k again, on a row that is 16 times
shorter. So the function calls itself, as `reduce_then_scan` did in lesson 06. Our rows shrink from
128,256 to 8,016, and then to 501, which fits in one block.
"""


# %%
def top_k(x, k=64, group=16):
    """The columns of the k largest logits of each row, best first.

    For a contiguous float32 matrix without NaNs, of up to 8,192 rows of k to 2**18 logits.
    k and group are powers of two, from 2 up, and their product is at most 1,024.
    """
    rows, n = x.shape
    count = triton.cdiv(n, group)
    if count <= k:  # keep all the groups. The mask removes those that do not exist
        groups = torch.arange(k, device=x.device).repeat(rows, 1)
    else:
        maxima = x.new_empty(rows, count)
        group_maxima_kernel[(triton.cdiv(count, 256), rows)](x, maxima, n, group, BLOCK=256)
        groups = top_k(maxima, k, group)
    out = torch.empty_like(groups)
    best_in_groups_kernel[(rows,)](x, groups, out, n, k, group, LOG=(k * group).bit_length() - 1)
    return out


trace = helpers.trace(top_k, few_logits, k=2, group=4)
print(trace.result.tolist())
trace.draw(launch=-1)

# %% [markdown]
"""
That last launch loads two groups, and never touches the other two.

Selection only moves values, so the test needs no tolerance. We try the rows that are hardest for a
tournament: all the winners side by side at the very end, many ties, and fewer than `k` tokens that
are not banned.
"""

# %%
nearly_all_banned = torch.full((1, VOCABULARY), -torch.inf, device=helpers.DEVICE)
nearly_all_banned[:, ::5000] = 1.0
rising = random_logits(1).sort().values
hard_rows = [random_logits(2), rising, random_logits(2).round(), nearly_all_banned]
cases = [(x,) for x in [*hard_rows, random_logits(3, 1025)]]
helpers.verify_kernel(top_k, top_k_by_sorting, cases).require()

# %% [markdown]
"""
Now the timings. PyTorch has a selection of its own, `torch.topk`, which is the fair rival. It does
not promise which of two equal logits wins, so here all three return the winning logits.

> **Predict.** A radix sort of float32 keys makes four passes, and each moves every key and its
> position. Our `top_k` reads each logit once, and then sorts three blocks per row. How far apart
> will they be with 64 rows?
"""


# %%
@helpers.experiment
def selecting_against_sorting():
    def by_sorting(x):
        return torch.sort(x, descending=True).values[:, :64]

    contenders = {
        "torch.sort": by_sorting,
        "torch.topk": lambda x: torch.topk(x, 64).values,
        "our top_k": lambda x: x.gather(1, top_k(x)),
    }
    problem = helpers.problems.custom(
        "top 64", lambda rows: (random_logits(rows),), by_sorting, rtol=0, atol=0, axis="rows"
    )
    return helpers.sweep(contenders, BATCHES, problem)


selections = selecting_against_sorting()
helpers.plot_times(selections, title="The 64 best of 128,256 logits in each row")

# %%
selections.table()

# %% [markdown]
"""
With 64 rows or more, selecting beats sorting several times over. With one row the gap is smaller,
because most of our time is then the fixed cost of several small launches. And these are device
times. `selections.table("call")` shows that our `top_k` is launch-bound on small inputs, and can
lose there.

`torch.topk` uses another method, **radix select**. It makes a histogram of the keys' top digit,
which shows the bin that holds the `k`-th largest. It does the same for the next digit, among the
keys of that bin, and so on. That reads the row several times, but it works for any `k`. Our
tournament needs `k` groups to fit in one block.

## 5. Top-p, and the draw

We are down to 64 tokens in each row, best first. Their softmax is a short one, as in exercise 1.
The other 128,192 logits never need an `exp`.

Both remaining steps come from one scan. Lay the probabilities end to end, as we laid out items in
lesson 06. The exclusive scan says where each token starts. Top-p keeps the tokens that start before
`p`, which are called the **nucleus**. To draw one, take a random number `u` from 0 to 1, and
multiply it by the length of the nucleus. That gives a point, and we take the token that lies there.
"""

# %%
figures.nucleus([0.36, 0.22, 0.14, 0.10, 0.07, 0.05, 0.04, 0.02], p=0.8, u=0.75)


# %% [markdown]
"""
In torch, we find that token by counting: if three tokens start at or before the point, it is the
third. And `tokens.gather(1, places)` looks up the given places in each row.
"""


# %%
def plain_draw(probs, tokens, p, u):
    starts = probs.cumsum(1) - probs
    kept = starts < p
    point = u * (probs * kept).sum(1)
    place = (kept & (starts <= point[:, None])).sum(1) - 1  # the last to start by that point
    return tokens.gather(1, place[:, None])[:, 0]


def next_tokens(logits, temperature, p):
    tokens = top_k(logits)
    probs = plain_softmax(logits.gather(1, tokens) / temperature)
    return plain_draw(probs, tokens, p, torch.rand(len(logits), device=logits.device))


logits = random_logits(1)
print("the best five:", top_k(logits)[0, :5].tolist())
for temperature in (0.1, 1.0, 3.0):
    drawn = [next_tokens(logits, temperature, p=0.9).item() for _ in range(5)]
    print(f"temperature {temperature}:", drawn)

# %% [markdown]
"""
That is the whole job. A low temperature stays with the best tokens, and a high one wanders.

Without top-k, the probabilities come from section 2's softmax of the whole row. Selection still
helps: if the best 64 add up to `p`, the nucleus is among them.

### Exercise 4 · Top-p in one kernel

`plain_draw` makes about ten launches, each for a few hundred bytes per row. Fuse them.
`draw_tokens(probs, tokens, p, u)` returns what `plain_draw` does, for rows of `K` tokens,
`0 < p <= 1`, and one `u` for each row, with `0 <= u < 1`. In the picture above, it draws the third
token. Your budget is **one write for each row**.
"""


# %%
@triton.jit
def draw_tokens_kernel(probs_ptr, tokens_ptr, u_ptr, out_ptr, p, K: tl.constexpr):
    # BEGIN SOLUTION
    row, lanes = tl.program_id(0), tl.arange(0, K)
    probs = tl.load(probs_ptr + row * K + lanes)
    starts = tl.cumsum(probs, axis=0) - probs
    kept = starts < p
    point = tl.load(u_ptr + row) * tl.sum(tl.where(kept, probs, 0.0), axis=0)
    place = tl.max(tl.where(kept & (starts <= point), lanes, 0), axis=0)
    tl.store(out_ptr + row, tl.load(tokens_ptr + row * K + place))
    # END SOLUTION


def draw_tokens(probs, tokens, p, u):
    rows, k = probs.shape  # k is a power of two
    out = tokens.new_empty(rows)
    draw_tokens_kernel[(rows,)](probs, tokens, u, out, p, K=k)
    return out


# %%
lesson.check("draw_tokens", draw_tokens)

# %% [markdown] tags=["solution"]
"""
**Solution.** It takes one scan and two reductions. "The last lane where..." is a maximum over lane
numbers. The scan has to be exclusive: with the inclusive one, a first token whose probability is
above `p` would leave the nucleus empty. We never divide the kept probabilities by their total,
since multiplying `u` by it does the same job. Notice that `u` is an argument. A kernel that is
given its random numbers can be tested exactly.
"""

# %% [markdown]
r"""
That ends the core path: go on to *Check yourself*.

## 6. An operator with a gradient (optional)

A softmax is also used in training. There, the model's outputs go into one number that says how
wrong it was, the loss. For each value on the way, we need to know how fast the loss changes with
it: its **gradient**. PyTorch's **autograd** records each operation, and then goes through them in
reverse (the field says "backward pass"). Each has a **backward function**, which turns the gradient
of its output into that of its input. But autograd cannot see what a kernel does through a pointer:
"""

# %%
x = random_logits(2).requires_grad_()
print("plain_softmax is recorded:", plain_softmax(x).requires_grad)
print("our softmax is recorded:  ", softmax(x).requires_grad)

# %% [markdown]
r"""
There is no error. Whatever comes before our softmax would simply learn nothing through it. So we
must write the backward function ourselves. Raising one logit raises its own probability, and lowers
all the others. If $g$ is the gradient of the probabilities $p$, the gradient of logit $i$ is

$$p_i \, \Big(g_i - \sum_j p_j \, g_j\Big)$$

That has the same shape as the softmax itself: a reduction over the row, and then a step for each
element. The reduction is lesson 05's dot product.
"""


# %%
@triton.jit
def dots_kernel(probs_ptr, grad_ptr, dots_ptr, n, BLOCK: tl.constexpr):
    offsets, mask = my_block(n, BLOCK)
    probs = tl.load(probs_ptr + offsets, mask=mask, other=0.0)
    grad = tl.load(grad_ptr + offsets, mask=mask, other=0.0)
    cell = tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)
    tl.store(dots_ptr + cell, tl.sum(probs * grad, axis=0))


@triton.jit
def gradient_kernel(probs_ptr, grad_ptr, dots_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets, mask = my_block(n, BLOCK)
    probs, grad = tl.load(probs_ptr + offsets, mask=mask), tl.load(grad_ptr + offsets, mask=mask)
    dot = tl.sum(load_cells(dots_ptr, 0.0), axis=0)
    tl.store(out_ptr + offsets, probs * (grad - dot), mask=mask)


# %% [markdown]
"""
An **operator** is a function that PyTorch knows by name, as it knows `torch.softmax`. The decorator
`torch.library.custom_op` makes one. It reads the type annotations, and `mutates_args=()` promises
that the inputs stay unchanged. We make one for each direction.

Other people's code will call these, so they cannot assume contiguous tensors. Autograd itself often
sends a gradient with a stride of 0.
"""


# %%
@torch.library.custom_op("add2sort::softmax", mutates_args=())
def softmax_op(x: torch.Tensor) -> torch.Tensor:
    assert x.dtype == torch.float32
    return softmax(x.contiguous())


@torch.library.custom_op("add2sort::softmax_backward", mutates_args=())
def softmax_backward_op(probs: torch.Tensor, grad: torch.Tensor) -> torch.Tensor:
    probs, grad = probs.contiguous(), grad.contiguous()
    rows, n = probs.shape
    blocks = triton.cdiv(n, 4096)
    dots, out = probs.new_empty(rows, blocks), torch.empty_like(probs)
    dots_kernel[(blocks, rows)](probs, grad, dots, n, BLOCK=4096)
    gradient_kernel[(blocks, rows)](probs, grad, dots, out, n, BLOCK=4096)
    return out


# %% [markdown]
"""
PyTorch needs to be told two more things.

- `register_autograd` says what to save on the way forward, and what to call on the way back.
- `torch.compile` first runs your code on **fake tensors**, which have shapes and no data. A kernel
  cannot run on those, so `register_fake` says what the result would look like.

`torch.library.opcheck` tests that these pieces fit together.
"""


# %%
def save_probs(ctx, inputs, output):
    ctx.save_for_backward(output)


def backward(ctx, grad):
    return softmax_backward_op(*ctx.saved_tensors, grad)


softmax_op.register_autograd(backward, setup_context=save_probs)
softmax_op.register_fake(lambda x: x.new_empty(x.shape))
softmax_backward_op.register_fake(lambda probs, grad: probs.new_empty(probs.shape))

torch.library.opcheck(softmax_op, (x,))

# %% [markdown]
"""
It does not test that our formula is right. For that, we compare with autograd's own gradient in
float64.

This needs a new tolerance. Where `grad` and `dot` are nearly equal, their difference is tiny, but
its error is as large as ever. This is **cancellation**, and no `rtol` can cover it. We need an
`atol` that suits the size of what was subtracted, and that differs from token to token. So we
divide both results by the probabilities. What is left is `grad - dot`. With a `grad` of size about
1, we can use 3e-5 for both parts.
"""


# %%
def gradient(fn, x, grad):
    """Forward through fn, and backward again."""
    return torch.autograd.grad(fn(x), x, grad)[0]


def check_gradient(fn, x, grad):
    probs = x.double().softmax(1)
    (exact,) = torch.autograd.grad(probs, x, grad.double())
    torch.testing.assert_close(fn(x).detach(), probs.detach().float(), **TOLERANCE)
    got, probs = gradient(fn, x, grad), probs.detach()
    torch.testing.assert_close(got / probs, exact / probs, rtol=3e-5, atol=3e-5)


check_gradient(softmax_op, x, torch.randn_like(x))
check_gradient(softmax_op, x, torch.randn_like(x[:1]).expand_as(x))  # a stride of 0

# %% [markdown]
"""
`torch.compile(plain_softmax)` writes fused Triton kernels for both directions, from three lines of
Python. Its first call takes some seconds, and is not timed.

> **Predict.** Our operator moves 12 bytes per logit forward, and 20 backward. Put the four in
> order: `plain_softmax` in eager mode, the same function compiled, `torch.softmax`, and ours. Will
> the order be the same on both clocks?
"""

# %%
import warnings

warnings.filterwarnings("ignore", module="torch._inductor")  # the compiler's notes on its choices


@helpers.experiment
def softmax_forward_and_backward():
    x = random_logits(helpers.fit(64, bytes_each=128 * VOCABULARY)).requires_grad_()
    grad = torch.randn_like(x)
    contenders = {
        "plain_softmax, eager": plain_softmax,
        "plain_softmax, compiled": torch.compile(plain_softmax),
        "torch.softmax": lambda x: torch.softmax(x, 1),
        "our operator": softmax_op,
    }
    times = {}
    for name, fn in contenders.items():
        check_gradient(fn, x, grad)
        times[name] = helpers.measure(lambda fn=fn: gradient(fn, x, grad))
    return len(x), times


rows, times = softmax_forward_and_backward()
helpers.plot_times(times, clock="both", title=f"Softmax forward and backward, on {rows} rows")

# %% [markdown]
"""
Read the device times first. Eager mode is the slowest, since every small step goes through memory.
The compiler removes much of that, for one line of code. The order of the three fused versions
depends on the card and on the shape.

Now the call times. Our operator and the compiled function are launch-bound, and can take as
long as eager mode. Both go through layers of Python to launch their Triton kernels, in each
direction, and the compiled function first checks that its inputs still suit its code.
`torch.softmax` stays in C++, and has little such cost. In a large model, the host does this work
while the GPU is busy with earlier kernels.

So if PyTorch has the operation, call it. If not, try `torch.compile` on the whole model, so that
many steps share the cost of one call. Write a kernel when you know a better *method*: no compiler
turns a sort into section 4's tournament. As an operator, it can be part of a compiled model.

### Exercise 5 · A softmax that is never stored (optional)

A challenge. Training needs only one probability from each row: that of the token which really came
next. It takes the logarithm, which is `x[token] - largest - log(total)`.

Write the kernel of `log_probs(x, tokens)`, for float32 rows of any length `n`. For `[0, 0, -inf]`
and token 1, it gives log 0.5. Whole blocks can be banned, but the chosen token never is. Each row
gets one program, which loops over blocks of up to 128 lanes: `for start in range(0, n, BLOCK)`. You
have `LOWEST` and `tl.log`.

Your budget is **one read of each row**, plus the chosen logit.
"""


# %%
@triton.jit
def log_probs_kernel(x_ptr, tokens_ptr, out_ptr, n, BLOCK: tl.constexpr):
    # BEGIN SOLUTION
    row = tl.program_id(0)
    largest, total = LOWEST, 0.0
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + row * n + columns, mask=columns < n, other=float("-inf"))
        new = tl.maximum(largest, tl.max(x, axis=0))
        total = total * tl.exp(largest - new) + tl.sum(tl.exp(x - new), axis=0)
        largest = new
    chosen = tl.load(x_ptr + row * n + tl.load(tokens_ptr + row))
    tl.store(out_ptr + row, chosen - largest - tl.log(total))
    # END SOLUTION


def log_probs(x, tokens):
    rows, n = x.shape
    out = x.new_empty(rows)
    log_probs_kernel[(rows,)](x, tokens, out, n, BLOCK=128)
    return out


# %%
lesson.check("log_probs", log_probs)

# %% [markdown] tags=["solution"]
"""
**Solution.** Carry the maximum so far, and the total that goes with it. When a block raises the
maximum, the old total is corrected by the factor of section 2. Starting from `LOWEST` keeps a
banned first block from making a NaN. This loop is why the trick is called *online*. It moves 4
bytes per logit, and no matrix of probabilities ever exists. FlashAttention uses the same loop to
avoid storing the largest matrix in a language model.
"""

# %% [markdown]
"""
## Check yourself

Answer first, then unfold.
"""

# %% [markdown]
"""
<details><summary>1. One block has the maximum 5 and the total 2. The row's other block has the maximum 3 and the total 4. What is the row's total, after the correction?</summary>

2 + 4e⁻², or about 2.54. The second block subtracted 3 where it should have subtracted 5, so its
powers are e² times too large.

</details>
"""

# %% [markdown]
"""
<details><summary>2. A tournament with <code>k = 2</code> has the groups <code>[1, 9, 8]</code>, <code>[7, 0, 3]</code> and <code>[5, 6, 2]</code>. Which does it keep, and who wins?</summary>

It keeps the first two, whose maxima are 9 and 7. Looking inside them finds the winners, 9 and 8.

</details>
"""

# %% [markdown]
"""
<details><summary>3. The probabilities are 0.5, 0.3, 0.15 and 0.05. With <code>p = 0.7</code> and <code>u = 0.6</code>, which token is drawn?</summary>

The first. Only two tokens start before 0.7, so the nucleus has the length 0.8. The point is 0.6 ×
0.8 = 0.48, which is below 0.5.

</details>
"""

# %% [markdown]
"""
## Recap

- A **softmax** subtracts the maximum first. The **online softmax** lets each block use its own.
- **Selection** is easier than sorting: the top `k` lie in the `k` groups with the best maxima.
- **Top-p** and the draw are one exclusive scan.
- (Optional.) Work out a tolerance, and show that it refuses a wrong answer.
- (Optional.) An **operator** needs a **backward function**, and a fake version for `torch.compile`.
"""

# %%
lesson.summary()

# %% [markdown]
"""
**Next:** the logits themselves come from a matrix product, which can do hundreds of operations for
each byte that it moves. What does a fast kernel look like then?
[18 · When arithmetic is the limit](18_when_arithmetic_is_the_limit.ipynb)

### Sources

- Milakov and Gimelshein, [Online normalizer calculation for softmax](https://arxiv.org/abs/1805.02867), the method of section 2 and exercise 5.
- Gaihre and others, [Dr. Top-k: Delegate-Centric Top-k on GPUs](https://arxiv.org/abs/2109.08219), on letting a maximum stand for its group.
- Holtzman and others, [The Curious Case of Neural Text Degeneration](https://arxiv.org/abs/1904.09751), which introduced top-p.
- The PyTorch reference for [`torch.library`](https://docs.pytorch.org/docs/stable/library.html). Its `triton_op` makes an operator whose Triton kernels the compiler can see.
"""
