# %% [markdown]
"""
# 13 · Faster than CUB

**CUB's sort has been tuned for years by the people who make the GPU. How could we possibly beat
it?**

Not by doing the same thing better. We will notice that CUB keeps a promise which we do not need,
give that promise up, and follow the consequences. They lead to a different algorithm, `fast_sort`,
which is just as exact and works on any keys. This lesson is its design, and in the next three you
build one.

After this lesson you will be able to:

- start from a byte budget and a profile, and find where a library can be beaten;
- explain a **sample sort**, and the five ideas that make this one fast;
- make a stable sort from an unstable one;
- say where CUB still wins, and choose the right sort for a job.

Allow about 100 minutes.
"""

# %%
import bisect
import random

import helpers
import torch
import triton
import triton.language as tl
from helpers import compare, inputs, units
from helpers.figures import lesson13 as figures
from helpers.kernels import cub_sort, fast_sort, radix_sort, sort
from helpers.kernels.fast import plan, sort_with_plan

lesson = helpers.lesson("13")
helpers.show_setup()

# %% [markdown]
"""
## 1. Where CUB's time goes

In lesson 10 we found that Onesweep makes nine trips through memory: one read to count, then four
passes that each read and write. We also found that on a card with fast memory a pass takes much
longer than a copy. We profile the finished `fast_sort` too, and will uncover that profile one idea
at a time.
"""


# %%
@helpers.experiment
def profile_both_sorts():
    x = torch.randn(helpers.fit(100_000_000, bytes_each=48), device="cuda")
    assert torch.equal(fast_sort(x), cub_sort(x))
    copy = helpers.measure(lambda: x.clone()).device.median
    return (
        len(x),
        copy,
        helpers.timeline(lambda: cub_sort(x)),
        helpers.timeline(lambda: fast_sort(x)),
    )


stages = figures.Stages(*profile_both_sorts())
stages.budget()

# %% [markdown]
"""
So there are two things to attack: the number of trips, and the work that makes each one slow.

## 2. Idea one: give up stability

What makes a pass slow is the ranking. Of two keys with the same digit, the earlier must stay
earlier, so each key has to find out how many of its kind come before it, in its warp, in its block
and in all earlier blocks. That is the promise: **stability**.

But we are sorting bare keys, with no values attached. If two equal keys change places, the result is
just as sorted. Without that promise, ranking is lesson 09's trick:
`atomicAdd` on a counter in shared memory returns a ticket, and the ticket is your place. One
instruction.
"""

# %%
figures.stable_or_not()

# %% [markdown]
"""
> **Predict.** A kernel that groups keys this way, "split" in the plot, moves the same bytes as a
> pass of CUB's. How close does it come to a copy?
"""

# %%
stages.pass_or_split()

# %% [markdown]
"""
Much closer. (Idea four helps it too.)

But lesson 08 showed the catch. With unstable passes, a radix sort that starts from the *lowest*
digit does not sort at all.

So we turn it around, and start from the top, as an MSD radix sort does. We **split** the keys into
**buckets**, so that everything in one bucket is smaller than everything in the next. The order
inside a bucket does not matter, since we are about to sort each bucket anyway.

## 3. Idea two: finish on the chip

Starting from the top has a second reward. The buckets are independent, and they shrink fast. Once
one fits in a block's shared memory, about ten thousand keys, that block can **finish** it, sorting
it completely with one last read and write.
"""

# %%
figures.split_then_finish()

# %% [markdown]
"""
One round of splitting is a **level**, and the number of buckets that it makes from each one is its
**fanout**, at most 256. The list of levels is the **plan**, and it depends only on the number of
keys:
"""

# %%
helpers.table(
    ["keys", "fanout of each level", "trips through memory"],
    [
        (
            units.count(n),
            " × ".join(str(level.fanout) for level in plan(n)) or "–",
            2 * len(plan(n)) + 2,
        )
        for n in (10**4, 10**5, 10**6, 10**7, 10**8, 10**9)
    ],
)

# %% [markdown]
"""
CUB makes nine trips at every one of these sizes. (The plan makes spare buckets, for uneven keys and
to keep more SMs busy.)

How does a block finish? There is a quicker way than lesson 07's network. A bucket is a thin slice
of all the keys, and within a thin slice nearly any distribution is close to flat. So how large a
key is tells us roughly where it belongs. We take the keys as lesson 07's ordered integers, cut the
range from the lowest to the highest into thousands of equal bins, and group the keys by bin, with
tickets again. Now every key is within a few places of its own, and small sorting networks
**polish** the result.
"""

# %%
figures.bins_then_polish()

# %% [markdown]
"""
If the keys are not flat, some bins are crowded. The block then groups them again, with narrower
bins where the keys are dense. And the polish checks its own work, and falls back on a merge sort if
need be.

> **Predict.** After two levels CUB has two passes to go, and we have one finish. How do they
> compare?
"""

# %%
stages.the_finish()

# %% [markdown]
"""
The finish has more to do than a split. But it makes two trips through memory where those passes
make four, and all the rest of its work stays on the SM.

### Exercise 1 · The new budget

Take float32 keys, a fanout of 128 at every level, and blocks that finish up to 10,000 keys. Assume
that the buckets come out equal, and count only the keys' own reads and writes.
"""

# %%
new_budget = {
    # BEGIN SOLUTION
    "bytes a key with two levels": 24,
    "most keys that two levels can sort": 163_840_000,
    "levels for a billion keys": 3,
    # STARTER
    # "bytes a key with two levels": ...,
    # "most keys that two levels can sort": ...,
    # "levels for a billion keys": ...,
    # END SOLUTION
}

# %%
lesson.check("new_budget", new_budget)

# %% [markdown] tags=["solution"]
"""
**Solution.** Two levels and the finish each read and write 4 bytes: 24, against CUB's 36. Two
levels make 128 × 128 buckets of 10,000 keys. A third multiplies that by 128 again, and costs 32
bytes per key. So the bytes alone promise at most 1.5× at this size, and the rest has to come from
splits that are cheaper than passes.
"""

# %% [markdown]
"""
## 4. Idea three: let the keys choose the buckets

That exercise assumed equal buckets, and everything depends on it. If we split by the top bits, as a
radix sort would, real keys give very unequal buckets: the top bits of a float are its sign and
exponent, and most keys share a few of those.

So we ask the keys. We draw a random **sample**, sort it, and take evenly spaced values from it as
**splitters**, the boundaries between buckets. A sort that does this is a **sample sort**.

Below, 50,000 keys are split both ways. Try each kind of keys. ("Rows" is our standard input: a
matrix of floats, flattened, whose rows each vary around a mean of their own. The means are in the
thousands, and close together.) Then see how many samples per bucket it takes to keep every bar
under the line. That number is the **oversampling factor**.
"""

# %%
figures.explore_buckets()

# %% [markdown]
"""
The top bits suit only keys that are spread evenly over the bit patterns. The sample suits them all,
and its odds are the same for any distinct keys: with *k* samples per bucket, the sizes typically
vary by about 1/√*k* of their average. That holds only if the sample is *random*. Take every
thousandth key, and some input with a period of a thousand will fool you.

Chance can still make a bucket too large for its block. That block then sorts it the slow way, in
pieces, so bad luck costs time and never correctness. `sort_with_plan` lets us invite bad luck on
purpose.

> **Predict.** How much slower is the sort with 2 samples per bucket than with 64?
"""


# %%
@helpers.experiment
def samples_for_each_bucket():
    x = torch.randn(10_000_000, device="cuda")
    expected, timings = cub_sort(x), {"cub_sort": helpers.measure(lambda: cub_sort(x))}
    for k in (2, 4, 16, 64):
        levels = [level._replace(samples=k * level.fanout) for level in plan(len(x))]
        assert torch.equal(sort_with_plan(x, levels), expected)
        timings[f"{k} samples per bucket"] = helpers.measure(lambda p=levels: sort_with_plan(x, p))
    return timings


helpers.plot_times(samples_for_each_bucket(), title="Ten million keys, with more and more samples")

# %% [markdown]
"""
The whole sort waits for its slowest block, so a few oversize buckets spoil it. Looking at about one
key in a hundred prevents that.

### Exercise 2 · Choose the splitters

Write `choose_splitters(key_at, n, buckets)`. It returns `buckets - 1` ascending splitters for `n`
distinct keys, which you can see only by calling `key_at(i)`, **at most 64 times per bucket**. No
bucket may get more than twice its share. The check has an opponent in it, who watches where you
look and arranges the next input accordingly.
"""


# %%
def choose_splitters(key_at, n, buckets):
    # BEGIN SOLUTION
    sample = sorted(key_at(random.randrange(n)) for _ in range(64 * buckets))
    return sample[64::64]
    # END SOLUTION


# %%
lesson.check("choose_splitters", choose_splitters)

# %% [markdown] tags=["solution"]
"""
**Solution.** Sort a random sample, and take every 64th value. Any fixed choice of places, however
clever, has an input that defeats it, and so does a fixed seed. `fast_sort` seeds its sample from
the GPU's clock, so that even a replayed graph looks somewhere new. Chance decides how the work is
shared out, and the result is the same every time.
"""

# %% [markdown]
"""
### Exercise 3 · Find the bucket

With splitters, a key's bucket is no longer a shift and an `&`. It is *the number of splitters that
are smaller than the key*. Write the kernel, for 127 ascending splitters. Comparing with them all
would make the split compute-bound, so use a **binary search**: you may load **at most 7 splitters
per key**.
"""


# %%
@triton.jit
def buckets_kernel(keys_ptr, splitters_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    mask = offsets < n
    keys = tl.load(keys_ptr + offsets, mask=mask, other=0)
    bucket = tl.zeros([BLOCK], tl.int32)
    # BEGIN SOLUTION
    for i in tl.static_range(7):
        step = 64 >> i
        splitter = tl.load(splitters_ptr + bucket + step - 1)
        bucket += tl.where(splitter < keys, step, 0)
    # END SOLUTION
    tl.store(out_ptr + offsets, bucket, mask=mask)


def find_buckets(keys, splitters):
    out = torch.empty_like(keys, dtype=torch.int32)
    buckets_kernel[(triton.cdiv(len(keys), 128),)](keys, splitters, out, len(keys), BLOCK=128)
    return out


# %%
lesson.check("find_buckets", find_buckets)

# %% [markdown] tags=["solution"]
"""
**Solution.** Build the answer one bit at a time, from 64 down to 1. At each step, ask whether there
are at least `bucket + step` smaller splitters, by looking at the last of them. Every lane takes the
same seven steps, which `tl.static_range` has the compiler write out. There is no branch, and so no
divergence. `fast_sort` does the same, with the splitters in shared memory.
"""

# %% [markdown]
"""
## 5. Idea four: never count first

To move a key straight to its bucket we would have to know where that bucket starts, and so how
large all the earlier ones are. That takes a trip to count the keys, and then look-back or global
atomics to share out the places.

`fast_sort` does without. Each block groups its own tile by bucket, writes it back *as one piece*,
and notes where each group begins. A bucket is then not one stretch of memory, but one **run** in
each tile. Whoever reads the bucket next collects its runs.
"""

# %%
figures.runs_in_tiles()

# %% [markdown]
"""
We have moved the scatter from the writing side to the reading side. A run has dozens of keys, so
the reads still use nearly whole sectors. No block waits for another. And the little table of
offsets says where each bucket goes in the result: add up, over all tiles, the keys that come before
its run.

> **Predict.** We have saved CUB's trip for counting, and added the sampling. Is that a gain?
"""

# %%
stages.counting_or_sampling()

# %% [markdown]
"""
Yes, though in microseconds it is the smallest of our gains. Sampling reads very few keys, but at
the first level a single block does it while the rest of the GPU waits. Here are all the stages
together:
"""

# %%
stages.everything()

# %% [markdown]
"""
## 6. Idea five: fewer launches for small inputs

On small inputs bytes do not matter, as we have known since lesson 00. What matters is the number of
kernels that must run one after another, and CUB needs just as many for twenty thousand keys as for
two hundred million. Our plan shrinks with the input: one level is three launches, and up to ten
thousand keys need just one.

> **Predict.** At half a million keys, how much would a needless second level cost?
"""


# %%
@helpers.experiment
def one_level_or_two():
    x = torch.randn(500_000, device="cuda")
    two_levels = [plan(len(x))[0]._replace(fanout=12, samples=12 * 64)] * 2
    assert torch.equal(sort_with_plan(x, two_levels), cub_sort(x))
    assert torch.equal(fast_sort(x), cub_sort(x))
    return {
        "cub_sort": helpers.measure(lambda: cub_sort(x)),
        "with two levels": helpers.measure(lambda: sort_with_plan(x, two_levels)),
        "fast_sort": helpers.measure(lambda: fast_sort(x)),
    }


helpers.plot_times(one_level_or_two(), title="Half a million keys")

# %% [markdown]
"""
A second level is two more launches, and at this size they cost far more than their bytes.

The host's whole part is a sample and a split for each level, and then the finish. On a recent card,
each kernel starts loading while the one before it still runs, which NVIDIA calls **programmatic
dependent launch**. The host never looks at the keys, so the sort never synchronises, and a graph of it
is right for any keys.

## 7. The whole algorithm, small

This model leaves out only the parallelism.
"""


# %%
def model_sort(keys, fanout=8, capacity=64):
    """Sort a list in which no key is very common."""
    if len(keys) <= capacity:
        return sorted(keys)  # the finish, in one block's shared memory
    splitters = sorted(random.choices(keys, k=16 * fanout))[16::16]

    tiles = []
    for start in range(0, len(keys), capacity):  # the split: one block for each tile
        runs = [[] for _ in range(fanout)]
        for key in keys[start : start + capacity]:
            runs[bisect.bisect_left(splitters, key)].append(key)
        tiles.append(runs)

    result = []
    for bucket in range(fanout):  # each bucket collects its runs, and goes on alone
        result += model_sort([key for runs in tiles for key in runs[bucket]], fanout, capacity)
    return result


keys = [random.gauss(0, 1) ** 5 for _ in range(20_000)]
assert model_sort(keys) == sorted(keys)

# %% [markdown]
"""
Note that docstring. No splitter can separate equal keys, so a key that occurs more often than a
block can hold makes a bucket that never shrinks. And inputs that are half zeros are not rare. (In
that code, `bisect_left(splitters, key)` counts the splitters that are smaller than the key.)

### Exercise 4 · Very common keys

Fix `sample_sort` so that it ends on any input. It must still leave the sorting to `finish`, which
takes at most 64 keys. You may call `sorted` only on the sample, of at most 1,024 keys.
"""


# %%
def sample_sort(keys, finish):
    if len(keys) <= 64:
        return finish(keys)
    splitters = sorted(random.choices(keys, k=128))[16::16]
    # BEGIN SOLUTION
    buckets = [[] for _ in range(2 * len(splitters) + 1)]
    for key in keys:
        b = bisect.bisect_left(splitters, key)
        equal = b < len(splitters) and key == splitters[b]
        buckets[2 * b + equal].append(key)
    result = []
    for b, bucket in enumerate(buckets):
        result += bucket if b % 2 else sample_sort(bucket, finish)
    return result
    # STARTER
    # buckets = [[] for _ in range(len(splitters) + 1)]
    # for key in keys:
    #     buckets[bisect.bisect_left(splitters, key)].append(key)
    # result = []
    # for bucket in buckets:
    #     result += sample_sort(bucket, finish)
    # return result
    # END SOLUTION


# %%
lesson.check("sample_sort", sample_sort)

# %% [markdown] tags=["solution"]
"""
**Solution.** Give each splitter a bucket of its own, for the keys that equal it. Such an **equality
bucket** is sorted already, however large it is, and every other bucket is now smaller than the
input. A very common key is almost certain to be picked as a splitter. `fast_sort` does this when it
sees one key chosen twice, and its finish then simply writes that key out the right number of times.
So the worst case turns into one of the best.
"""

# %% [markdown]
"""
## 8. Where CUB still wins

A sort that adapts to its keys needs more than one benchmark. We verify it, and time it on keys that
were chosen to hurt.

> **Predict.** Which is harder for it: keys that are all equal, already sorted, or packed in a tight
> cluster with a few far outliers?
"""


# %%
@helpers.experiment
def hard_keys():
    print(helpers.verify_sort(fast_sort).require())
    contenders = {"cub_sort": cub_sort, "fast_sort": fast_sort}
    sizes = [10**3, 10**4, 10**6, 10**7]
    return {
        name: helpers.sweep(contenders, sizes, helpers.problems.sort(name))
        for name in ("normal", "all equal", "300 values", "sorted", "zipf", "cluster")
    }


figures.against_cub(hard_keys())

# %% [markdown]
"""
Above 1×, `fast_sort` is ahead. Equal keys and sorted keys do it little harm, and on all but the
smallest inputs the cluster is the hard one. Its outliers stretch a block's bins until all the other
keys share a few, and the block has to fall back on merging. Keys with only 300 different values can
crowd the bins too, which hurts most when there are few blocks. ("Zipf" keys are like the words of a
book: a few are very common, and most are rare.)

So it is hard to make CUB win by the choice of keys. What about their type? `fast_sort` takes keys
of 32 and 64 bits, and leaves shorter ones to CUB. Every float16 is also a float32, so we could
widen, sort and narrow again.

> **Predict.** A radix sort needs one pass per byte of the key. Count both byte budgets for float16
> keys. Who wins?
"""


# %%
@helpers.experiment
def short_keys():
    x = torch.randn(helpers.fit(50_000_000, bytes_each=24), dtype=torch.float16, device="cuda")
    assert torch.equal(fast_sort(x.float()).half(), cub_sort(x))
    return {
        "cub_sort": helpers.measure(lambda: cub_sort(x)),
        "widen, fast_sort, narrow": helpers.measure(lambda: fast_sort(x.float()).half()),
    }


helpers.plot_times(short_keys(), title="Sorting float16 keys")

# %% [markdown]
"""
CUB moves 10 bytes per key, and our detour moves 36. A radix sort's work follows the *width* of the
keys, and a sample sort's follows their *number*. So short keys suit CUB, and long ones suit us.

## 9. Getting stability back

Most programs want to know *where* each key came from, and want equal keys to stay in order. Have we
given that up for good?

No. Make each key an ordered integer, as in lesson 07, and join it to its position, with the key in
the high bits. No two of these wider keys are equal,
so there is only one order for them, and any sort will find it. Among equal keys, the position decides.
That is a stable sort, made from an unstable one.
"""

# %%
keys = torch.tensor([7, 2, 7, 5, 2, 7])
joined = keys << 32 | torch.arange(len(keys))
in_order = joined[torch.randperm(len(keys))].sort().values  # the shuffle changes nothing
print("values: ", (in_order >> 32).tolist())
print("indices:", (in_order & 0xFFFFFFFF).tolist())

# %% [markdown]
"""
The library's `sort`, `argsort` and `topk` do that on the way into and out of the same kernels. A float32
becomes a key of 64 bits, and a float64 one of 128. They take any shape and dimension, as PyTorch's do.

> **Predict.** With two levels, `sort` reads a float of 4 bytes, makes four trips with 8, and writes a
> float and an int64. `torch.sort` is CUB with int64 indices, so it reads and writes 12 bytes in each of
> four passes. Add up both budgets. What ratio do you expect?
"""


# %%
@helpers.experiment
def with_indices():
    contenders = {"torch.sort": lambda x: torch.sort(x, stable=True), "sort": sort}
    problem = helpers.problems.sort_with_indices("float32", lambda n: (n,), torch.float32)
    sizes = [10**4, 10**5, 10**6, 10**7, helpers.fit(10**8, bytes_each=100)]
    return helpers.sweep(contenders, sizes, problem)


helpers.plot_times(with_indices(), title="Values and indices, stably")

# %% [markdown]
"""
About two on large inputs, as 96 bytes against 48 promise. Stability has doubled our bytes. But a caller
who wants indices pays for those in CUB too, so our lead stays.

## 10. Every sort on one plot

> **Predict.** In lesson 00 you counted the copies that one `torch.sort` is worth. Six trips are
> three copies. How many will `fast_sort` really take, on the "rows" keys?
"""


# %%
@helpers.experiment
def every_sort():
    contenders = {
        "torch.sort": lambda x: torch.sort(x).values,
        "radix_sort": radix_sort,
        "cub_sort": cub_sort,
        "fast_sort": fast_sort,
    }
    sizes = [10**4, 10**5, 10**6, 10**7, helpers.fit(10**8, bytes_each=48)]
    return helpers.sweep(contenders, sizes, helpers.problems.sort("rows"))


finale = every_sort()
helpers.plot_throughput(finale, title="The course, on one plot")

# %%
largest = finale.sizes[-1]
one_copy = 8 * largest / finale.copy_bandwidth
for name in finale.contenders:
    print(f"{name:<11} takes as long as {finale.seconds(name, largest) / one_copy:4.1f} copies")

# %% [markdown]
"""
That is the gap from lesson 00, and what is left of it. Expect the widest wins on cards with very
fast memory, where CUB is furthest from the limit. On slower memory both sorts should come nearer to
their byte budgets, and so to a ratio of nine to six.

| You have | Use |
|:--|:--|
| a sort that is not your bottleneck | `torch.sort` |
| a need for indices, gradients or stability | `sort`, or `argsort` |
| a need for only the largest or smallest few | `topk` |
| many short rows, and no need for indices | `sort_rows` |
| keys with values of their own | `cub_sort_pairs`, or `argsort` and then indexing |
| bare keys of 32 or 64 bits | `fast_sort` |
| bare keys of 16 bits | `cub_sort` |
| a sort that you want to read and change in Python | `radix_sort` |
| small inputs whose shapes recur | a `GraphCache` around any that takes one tensor |

Here are the course's recorded cards. To add yours, run `add2sort bench` in a terminal, and give
this widget the file that it saves: `helpers.compare_cards("path/to/the-run.json")`.
"""

# %%
helpers.compare_cards()

# %% [markdown]
"""
## 11. Exact, or nearly?

Public leaderboards for sorting often compare floats with a tolerance. Here is why we do not. This
"sort" ignores the low six bits of every key, since for a radix sort fewer bits can mean fewer
passes. The keys are "rows", which come from one such leaderboard.
"""

# %%
keys = inputs.rows(1_000_000, seed=6256, device="cpu")
right = keys.sort().values
nearly = keys[(keys.view(torch.int32) >> 6).argsort(stable=True)]

print("allclose accepts it:", torch.allclose(nearly, right, rtol=1e-5))
print("our judge says:     ", compare.sort_mismatch(nearly, right).reason)

# %% [markdown]
"""
Most of the keys are in the wrong place, and each is close enough to the right one for `allclose` to
accept it. Use that result for a binary search, or to remove duplicates, and you will get nonsense.
A sort has exactly one right answer.
"""

# %% [markdown]
"""
## Check yourself

Answer first, then unfold.
"""

# %% [markdown]
"""
<details><summary>1. The keys are spread evenly from 0 to 1. By bad luck, every splitter is below 0.1. What happens to the result, and to the time?</summary>

The result is still exact. But the last bucket gets over 90% of the keys, so the sort is slow. A
larger sample makes such luck very unlikely.

</details>
"""

# %% [markdown]
"""
<details><summary>2. How many bytes per key does CUB move for float64 keys? And a sample sort with two levels?</summary>

CUB counts once and makes eight passes: 17 trips of 8 bytes, or 136 per key. The sample sort still
makes six trips, or 48 bytes, since its levels follow the number of keys.

</details>
"""

# %% [markdown]
"""
<details><summary>3. To make a sort stable, you join each key to its position, but with the <em>position</em> in the high bits. What comes out?</summary>

The input, unchanged. The high bits decide first, and the positions are in order already.

</details>
"""

# %% [markdown]
"""
## Recap

- To beat a library, find a promise that it keeps and you do not need. Ours was stability.
- An unstable split is cheap. Splitting from the top lets a block finish each bucket on the chip.
- A random sample balances the buckets, and very common keys get **equality buckets**. Chance
  affects the speed, and never the result.
- Joining each key to its position makes any sort stable, and gives the indices.
- The method has been the same since lesson 00: count the bytes, predict, verify, measure, and
  compare the result with the limit.
"""

# %%
lesson.summary()

# %% [markdown]
"""
**Next:** you can explain this sort. What would it take to write its split yourself?
[14 · A block as a team](14_a_block_as_a_team.ipynb)

### Sources

- Adinets and Merrill, [Onesweep: A Faster Least Significant Digit Radix Sort for GPUs](https://arxiv.org/abs/2206.01784) (2022).
- Leischner, Osipov and Sanders, [GPU sample sort](https://arxiv.org/abs/0909.5649) (2009).
- Stehle and Jacobsen, [A Memory Bandwidth-Efficient Hybrid Radix Sort on GPUs](https://arxiv.org/abs/1611.01137) (2017), which gives up stability and finishes on the chip.
- Axtmann, Witt, Ferizovic and Sanders, [In-place Parallel Super Scalar Samplesort](https://arxiv.org/abs/1705.02257) (2017), for buckets of equal keys.
- The standard problem is that of the [GPU MODE](https://github.com/gpu-mode/reference-kernels) practice leaderboard.
"""
