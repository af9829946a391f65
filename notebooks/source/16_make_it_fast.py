# %% [markdown]
"""
# 16 · Make it fast

**Your sort moves fewer bytes than CUB's, and takes longer. Can small changes turn that around?**

They can, if we find the right ones. We will keep a **worklog**: make one change, measure it, and
write down what happened. At the end, about 350 lines of plain C++ are ahead of NVIDIA's library, on a
million keys and on a hundred million.

After this lesson you will be able to:

- read a report of Nsight Compute, and find the unit that limits a kernel;
- make a kernel twice as fast, by changes that you choose;
- weigh bytes, occupancy and registers against each other;
- have a sort of your own judged, and enter it on a leaderboard.

You need lesson 15. Allow about 140 minutes, with a break after exercise 2. The core path takes about
100, and leaves out the parts marked *optional*: run their cells, and go on. As before, the sort
borrows our answer for each exercise that you have not solved. No check needs a GPU.
"""

# %%
import functools
import math
import random
from pathlib import Path

import helpers
import torch
from helpers.bench.peers import bare_cubs
from helpers.course import standalone
from helpers.course.check import judge
from helpers.figures import lesson16 as figures
from helpers.kernels import cub_sort
from helpers.kernels.sort_parts import PLAIN, bits_of, plan
from helpers.kernels.sort_program import Settings
from helpers.kernels.tuned_sort import TUNED

lesson = helpers.lesson("16")
helpers.show_setup()

# %% [markdown]
"""
## 1. Start a worklog

We start from *your* program: lesson 15's, with each answer that its checks have accepted in this
folder. `swap` gives a program with some parts changed, and leaves the old one as it is. If a part that
you solved is "borrowed", run its check in lesson 15 once more.
"""

# %%
plain = PLAIN.swap(**lesson.passed_in("15"))
figures.Listing(plain)

# %% [markdown]
"""
Every version is measured in the same way. A sweep verifies it, and times it beside CUB. A timeline
then says which kernels took that time. We do so on four inputs, since a change that suits one may harm
another. "Rows" keys are nearly in order, and a sawtooth counts from 0 to 8,190 again and again.

Without a GPU, the times are recorded from our answers, and a version with any other answer is marked
"not your code". That is no verdict. The counts and estimates are always of your own code.
"""


# %%
def measured(program):
    """For each input: the times beside CUB's, and a profile."""
    sort, most, results = program.build(), helpers.fit(10**8, bytes_each=48), []
    for kind, n in (("normal", most), ("rows", most), ("sawtooth", 10**7), ("normal", 10**6)):
        problem = helpers.problems.sort(kind)
        times = helpers.sweep({"ours": sort, "cub_sort": cub_sort}, [n], problem)
        assert not times.wrong, times.wrong
        (x,) = problem.make(n)
        results.append((kind, times, helpers.timeline(lambda x=x: sort(x))))
    return results


def answer(name):
    """Yours if its check has accepted it, and otherwise ours."""
    return lesson.passed.get(name, TUNED.parts[name])


@helpers.experiment
def the_starting_point():
    return measured(plain)


log = figures.Worklog()
log.add("lesson 15's sort", the_starting_point())

# %% [markdown]
"""
The green line is the time to beat. On normal keys the split is the longest part, and we begin there.

A timeline says how long a kernel takes, but not why. NVIDIA's profiler **Nsight Compute** reads the
counters in each unit of the GPU. Here is the first section of its report on our split. NVIDIA calls
it **speed of light**: how busy each unit was, as a share of the most that it can do.

> **Predict.** Which will be nearest to 100%: device memory ("DRAM"), the L2 cache, the arithmetic
> ("Compute"), or the unit that serves both the L1 cache and shared memory ("L1/TEX")?
"""

# %%
figures.report("GPU Speed Of Light")

# %% [markdown]
"""
Always look for the largest percentage first. Device memory is mostly idle, and L1/TEX is as busy as it
can be. That unit is the **bottleneck**: only less work for *it* can make this kernel faster. Do not be
misled by "Memory Throughput", which includes the caches, and here only follows L1/TEX.

To make such a report on your own GPU, install Nsight Compute, and put `ncu` before any program that
launches the kernel. Section 8 writes such a program, `my_sort.py`:

```sh
ncu --kernel-name split --launch-count 1 --set full python my_sort.py
```

If `ncu` says `ERR_NVGPUCTRPERM`, follow the link in its message to allow the counters.

## 2. Search once

Most of that unit's work is the search, and the split searches three times for each key. It needs the
bucket to take a ticket, to find the key's run, and to write it out. And `count` has just done the same
search.

So let `count` write down its answer. A bucket's number fits in one byte, an `unsigned char`, which we
call the key's **label**. The split then reads the labels, and never searches.
"""

# %%
figures.labels()

# %% tags=["%%cuda"]
LABEL_TILE = r"""
// Labels and counts up to TILE floats.
__device__ void label_tile(const int* in, int count, int* sizes, unsigned char* labels) {
  for (int p = threadIdx.x; p < count; p += THREADS) {
    int b = search(to_key(in[p]));
    labels[p] = b;
    atomicAdd(&sizes[b], 1);
  }
}
"""

# %% [markdown]
"""
That takes a new `count` and a new `split`. While we are at it, we make two smaller savings. Each block
now gets exactly one tile, however uneven the segments are. You can skim how `my_tile` finds it.
"""

# %%
figures.tiles([6, 3, 7], tile=4)

# %% tags=["%%cuda"]
MY_TILE = r"""
{{#include helpers/kernels/csrc/lessons/lesson16.cuh:MY_TILE}}
"""

# %% [markdown]
"""
And torch's scan goes, because scans can be added. Two tiles with the sizes 2, 1, 1 and 0, 3, 1 have the
scans 0, 2, 3 and 0, 0, 3. Their sum, 0, 2, 6, is where the buckets begin. (`c ? a : b` is Python's
`a if c else b`, and `auto [a, b, c] = ...` unpacks a struct.)
"""

# %% tags=["%%cuda"]
COUNT_AND_LABEL = r"""
{{#include helpers/kernels/csrc/lessons/lesson16.cuh:COUNT_AND_LABEL}}
"""

# %% [markdown]
"""
The split has the steps of lesson 14's. A thread has to remember a bucket and a ticket for each of its
keys. To save registers, it packs both into one **tag**: `ticket * BUCKETS + bucket`.
"""

# %% tags=["%%cuda"]
TAKE_TICKET_ALONE = r"""
__device__ int take_ticket(int* counts, int b) { return atomicAdd(&counts[b], 1); }
"""

# %% tags=["%%cuda"]
SPLIT_BY_LABEL = r"""
{{#include helpers/kernels/csrc/lessons/lesson16.cuh:SPLIT_BY_LABEL}}
"""

# %% [markdown]
"""
### Exercise 1 · Deliver without searching

Write `deliver`, which regroups the tile in shared memory, and then writes its runs to `out`. A key of
bucket `b` has the place `p = run_starts[b] + ticket` in the regrouped tile, and goes to
`out[p + shifts[b]]`. The thread that writes place `p` has never seen its key. How can it learn the
bucket?

Your budget is **5 bytes of shared memory** for each key of the `TILE`.
"""

# %% tags=["%%cuda"]
DELIVER = r"""
{{#include helpers/kernels/csrc/lessons/lesson16.cuh:DELIVER}}
"""

# %%
lesson.check("DELIVER", DELIVER)

# %% [markdown] tags=["solution"]
"""
**Solution.** The bucket travels with the key, in a second array of bytes. One more store and one
more load replace a search of eight loads.
"""

# %% [markdown]
"""
The host's part changes to match. `figures.counts` traces a split, and gives its work for each 32 keys.
"""


# %%
def sort_with_labels(kernels, settings, x, out=None):
    """{{#include helpers/kernels/tuned_sort.py:sort_with_labels}}"""


labelled = plain.swap("BUCKET_OF", LABEL_TILE=LABEL_TILE).with_host(sort_with_labels)
labelled = labelled.swap("COUNT", MY_TILE=MY_TILE, COUNT_AND_LABEL=COUNT_AND_LABEL)
labelled = labelled.swap("SPLIT_TILE", TAKE_TICKET=TAKE_TICKET_ALONE, DELIVER=answer("DELIVER"))
labelled = labelled.swap("SPLIT", SPLIT_BY_LABEL=SPLIT_BY_LABEL)
figures.counts({"plain": plain, "labelled": labelled})

# %% [markdown]
"""
> **Predict.** Labels are written once and read once, so a level now moves 14 bytes per key, where it
> moved 12. What will that do to the time?
"""


# %%
@helpers.experiment
def with_labels():
    return measured(labelled)


log.add("search once", with_labels())

# %% [markdown]
"""
More bytes, and far less time. We spent what we had plenty of, which was device memory's time, to spare
the bottleneck.

## 3. Smaller tiles, or larger?

The report on the old split had another section, with a tempting promise at its end.
"""

# %%
figures.report("Occupancy")

# %% [markdown]
"""
Registers limit the occupancy, and most of them hold a thread's keys and tags. So let's halve the keys
for each thread, and the buckets too. We also try the opposite.

> **Predict.** Which of the two will be faster?
"""

# %%
SMALL = Settings(capacity=2048, bins=2048, items=8)
LARGE = Settings(capacity=6144, bins=4096, items=24)
smaller, larger = labelled.with_settings(SMALL), labelled.with_settings(LARGE)
figures.occupancy({"smaller": smaller, "as now": labelled, "larger": larger}, "split")


# %%
@helpers.experiment
def with_other_tiles():
    return measured(smaller), measured(larger)


with_smaller, with_larger = with_other_tiles()
log.add("smaller tiles", with_smaller)
log.add("larger tiles", with_larger)

# %% [markdown]
"""
It depends on the input. On many keys, more occupancy made it *slower*. A tile makes one global atomic
for each bucket, however few keys it has. And the smaller buckets can take a third level. A profiler's
advice looks at one cause alone, and cannot know what a change would cost elsewhere.

But a million keys make only 163 large tiles, about one for each SM, so nothing hides a block's waits.
There the small tiles win. So we compile both, and the host chooses by the number of keys.
"""

# %%
sized = labelled.with_settings(LARGE, few_keys=SMALL)

# %% [markdown]
"""
## 4. Your turn: `count`

On normal keys, the two counts now take longest, though they move the fewest bytes. Here are two leads.

The 32 lanes of a warp search for 32 different keys. At the first step, they all read the same
splitter. At the second they read one of two, then one of four, and so on. Go through the steps, and
watch the banks.
"""

# %%
figures.explore_the_search()

# %% [markdown]
"""
And the loop loads one key, searches, stores a label, and only then loads the next key. The compiler may
not load early: for all it knows, `labels` could point into `in`.
"""

# %%
figures.loads_first()

# %% [markdown]
"""
### Exercise 2 · Twice as fast

This is the search and the loop of `count`. Change them in any way that you like: only these functions
use `table`. You have `padded` and `is_aligned`.

Your budget is **85 µs** for 30 million keys, about half of the present time, by the estimate for an
H100. The picture below the check follows your code, so make one change at a time. You will need more
than one.
"""

# %% tags=["%%cuda"]
QUICK_LABELS = r"""
{{#include helpers/kernels/csrc/lessons/lesson16.cuh:QUICK_LABELS}}
"""

# %%
lesson.check("QUICK_LABELS", QUICK_LABELS)

# %%
figures.against_the_starter(QUICK_LABELS)

# %% [markdown] tags=["solution"]
"""
**Solution.** The splitters of one step lie a power of two apart, so they share very few banks. Padding
spreads them out, and gains the most. `step` is a constant in the unrolled loop, so the compiler works
out `padded(step)`, and one division at the end takes the padding out again.

Once one limit is lifted, the next one shows: here, the waiting. So a thread asks for all its keys at
once, with wide loads, and stores four labels at a time. Another way to spare the banks is to store the
splitters step by step, as in a heap, and to go from `table[i]` to `table[2 * i]` or its neighbour.
"""

# %%
quick = sized.swap("SEARCH", "LABEL_TILE", QUICK_LABELS=answer("QUICK_LABELS"))


@helpers.experiment
def with_a_new_count():
    return measured(quick)


log.add("a quicker count", with_a_new_count())

# %% [markdown]
"""
## 5. Leave equal keys alone

None of this has helped the sawtooth. Each of its values comes over a thousand times, and in the finish
each key compares itself with all the others of its bin. Prices, ages and grey levels are just as
unkind. Yet a bin of equal keys is in order already.
"""

# %%
figures.crowded_bins()

# %% [markdown]
"""
### Exercise 3 · Leave equal keys alone

This is lesson 15's `write_sorted`. Change it so that a bin which is in order, like the first and third
in the picture, costs next to nothing.

Your budget is **20 loads from shared memory for each key**, on a bucket with 50 copies each of 40
values. Two of those values share a bin.
"""

# %% tags=["%%cuda"]
WRITE_CROWDED = r"""
{{#include helpers/kernels/csrc/lessons/lesson16.cuh:WRITE_CROWDED}}
"""

# %%
lesson.check("WRITE_CROWDED", WRITE_CROWDED)

# %% [markdown] tags=["solution"]
"""
**Solution.** Each key looks only at its left neighbour. If that is larger, their bin is out of order,
and gets a mark. After a barrier, only the keys of marked bins compare themselves with the others. A
`bool` for each bin does as well as our bits, and takes a little more shared memory.
"""

# %% [markdown]
"""
Ordinary keys should not pay for those extra steps, so `write_sorted` first looks at what it has. If
`shift` is 0, each bin holds one value, and there is nothing to do. And a *very* large bin that is out of
order would still take far too long, so then it falls back on lesson 07's network.

> **Predict.** Will any input but the sawtooth notice?
"""

# %% tags=["%%cuda"]
NETWORK = r"""
{{#include helpers/kernels/csrc/lessons/lesson16.cuh:NETWORK}}
"""

# %% tags=["%%cuda"]
WRITE_SORTED = r"""
{{#include helpers/kernels/csrc/lessons/lesson16.cuh:WRITE_SORTED}}
"""

# %%
new_parts = {"NETWORK": NETWORK, "WRITE_CROWDED": answer("WRITE_CROWDED")}
crowded = quick.swap(**new_parts, WRITE_SORTED=WRITE_SORTED)


@helpers.experiment
def with_crowded_bins():
    return measured(crowded)


log.add("leave equal keys alone", with_crowded_bins())

# %% [markdown]
"""
The sawtooth gains most, but both large inputs gain too. A bucket of theirs holds a few thousand
neighbours out of a hundred million floats. There are often not that many different floats between its
lowest key and its highest, so `shift` is 0.

## 6. Read each bucket once (optional)

The finish reads each key three times: for the lowest and the highest, to count it, and to place it.
The second and third reads come from the L1 cache, and we know by now that those are not free.

A thread could keep its keys in registers. Their number has to be a constant, so the function
becomes a template. Most buckets fill about half of a block, so we make it in two sizes.
"""

# %% tags=["%%cuda"]
SORT_BLOCK = r"""
{{#include helpers/kernels/csrc/lessons/lesson16.cuh:SORT_BLOCK}}
"""

# %% [markdown]
"""
### Exercise 4 · Keep the keys in registers (optional)

This `sort_slots` is right, and reads three times. Change it to keep an array of `SLOTS` keys for each
thread, in registers. With 300 keys, thread 43 has two of them, and thread 44 has one.

Your budget is **one read of each key**.
"""

# %% tags=["%%cuda"]
SORT_SLOTS = r"""
{{#include helpers/kernels/csrc/lessons/lesson16.cuh:SORT_SLOTS}}
"""

# %%
lesson.check("SORT_SLOTS", SORT_SLOTS)

# %% [markdown] tags=["solution"]
"""
**Solution.** Three unrolled loops over the slots. A slot past the end reads the last key again. That
changes neither the lowest key nor the highest, and with no `if` in the way, all the loads can be on
their way together. The other two loops do need the `if`.
"""

# %% [markdown]
"""
The price is registers, and a small change in your answer can cost two blocks on each SM. **Launch
bounds** prevent that. These ask the compiler to leave room for four blocks, even if it has to spill. On
a card whose shared memory holds fewer, they gain nothing, so read the table's "limited by".

> **Predict.** A third of the loads, for more registers. Is that a good trade?
"""

# %% tags=["%%cuda"]
LAUNCH_BOUNDS = r"""
{{#include helpers/kernels/csrc/lessons/lesson16.cuh:LAUNCH_BOUNDS}}
"""

# %%
unbounded = crowded.swap(SORT_BLOCK=SORT_BLOCK, SORT_SLOTS=answer("SORT_SLOTS"))
once = unbounded.swap(SORT_SLOTS=answer("SORT_SLOTS"), LAUNCH_BOUNDS=LAUNCH_BOUNDS)
figures.occupancy({"three reads": crowded, "one read": unbounded, "with bounds": once}, "finish")


# %%
@helpers.experiment
def with_one_read():
    return measured(once)


log.add("read a bucket once", with_one_read())

# %% [markdown]
"""
With our answer it is, by a little. A block of the finish goes from barrier to barrier, and while it
waits, only *other blocks* can use the SM. With only two blocks there, less work would take more time.

## 7. One ticket for a whole warp (optional)

Look at the first split in the plot. On "rows" keys it takes much longer than the second. Those keys are
nearly in order, so all lanes of a warp mostly want a ticket for the *same* bucket, and have to take
turns at one counter.

### Exercise 5 · Share an atomic (optional)

Change `take_ticket`, with shuffles and votes. If all 32 lanes want bucket 5, whose counter is 64, they
get the tickets 64 to 95. Your budget for such a warp is **one atomic**.
"""

# %% tags=["%%cuda"]
TAKE_TICKET = r"""
{{#include helpers/kernels/csrc/lessons/lesson16.cuh:TAKE_TICKET}}
"""

# %%
lesson.check("TAKE_TICKET", TAKE_TICKET)

# %% [markdown] tags=["solution"]
"""
**Solution.** A shuffle and a vote say whether any lane differs from lane 0. All lanes get the same
answer, so the `if` causes no divergence. If none differs, lane 0 takes 32 tickets, and a second shuffle
tells the others where those begin. This is called **warp aggregation**.
"""

# %% [markdown]
"""
> **Predict.** Every key now pays for a shuffle and a vote. What will that cost on normal keys?
"""

# %%
final = once.swap(TAKE_TICKET=answer("TAKE_TICKET"))


@helpers.experiment
def with_a_new_ticket():
    return measured(final)


log.add("one ticket per warp", with_a_new_ticket())

# %% [markdown]
"""
Hardly anything, and "rows" gains a good deal. Normal keys alone would never have shown this.

## 8. The result

Here is your sort. Its `count` and `split` are new, and the rest has grown from yours.
"""

# %%
figures.Listing(final, since=plain)

# %% [markdown]
"""
We verify it on awkward keys, and race it against CUB at its best: one bare call, with its workspace
ready. Your sort never waits for the GPU, so it can be captured. We also put it in the graph cache that
you wrote in lesson 12, or else in ours.

> **Predict.** The host makes eight launches from Python. At which sizes will a caller notice?
"""


# %%
CACHE = lesson.passed_in("12").get("graph_cached") or standalone.solution_code("12", "graph_cached")


@helpers.experiment
def the_tuned_sort():
    my_sort, graph_cached = final.build(), standalone.load(CACHE).graph_cached
    cached = helpers.Prepared(lambda x: functools.partial(graph_cached(my_sort), x))
    print(helpers.verify_sort(my_sort).require())
    contenders = {"your sort": my_sort, "in a graph cache": cached, **bare_cubs()}
    sizes = [10**5, 10**6, 10**7, helpers.fit(10**8, bytes_each=48)]
    kinds = ("normal", "rows", "prices", "sawtooth", "256 grey levels")
    return {kind: helpers.sweep(contenders, sizes, helpers.problems.sort(kind)) for kind in kinds}


races = the_tuned_sort()
helpers.plot_times(races["normal"], clock="call", title="Normal keys, by the caller's clock")

# %%
figures.against_cub(races, "your sort", "in a graph cache")

# %% [markdown]
"""
No single change was enough. Together, on a card with fast memory, they beat CUB. With slow memory, expect
a closer finish, since both sorts then wait for their bytes, and we move about as many as CUB.

That is by the GPU's clock. Up to some millions of keys, a caller mostly waits for Python. The graph takes
that wait away. But it pays with a copy in and a copy out, which can use up all of your lead. So use the
cache on small inputs, and call your sort directly on large ones.

The next cell writes the whole program to `my_sort.py`, beside this notebook. Its first lines say which
parts are yours. It never replaces that file, so delete it to get a new one.
"""

# %%
entry = Path("my_sort.py")
if entry.exists():
    print("my_sort.py is there already, and stays as it is.")
else:
    entry.write_text(final.script(), encoding="utf-8")

# %% [markdown]
"""
## 9. Go further (optional)

`judge` verifies an entry on fresh keys, and with a GPU it times it beside the others. It also looks for
**hazards**: the mistakes from this course that a leaderboard would never notice.
"""

# %%
judge(entry, "sort", quick=True)

# %% [markdown]
"""
Its complaint about the leaderboard is expected, and we deal with it below. For all five sizes, run
`add2sort check my_sort.py --problem sort` in a terminal.

**The challenge:** go on with the worklog, and beat `fast_sort` at any one size. Open `my_sort.py`, make
one change, and judge it again. `fast_sort` is the same method, taken further:

| Yours | `fast_sort` |
|:--|:--|
| counts, and then splits: eight trips, and the labels | leaves each tile's runs in place: six trips, and no global atomic |
| makes five or eight launches from Python | makes three or five from C++, and lets them overlap |
| keeps to 48 kB of shared memory | asks for more, so it has larger tiles and fewer buckets |
| votes, to avoid a crowded counter | gives each lane counters of its own |
| has bins of equal width, which crowd if a bucket's keys have both signs | then cuts the crowded bins again |
"""

# %% [markdown]
"""
### Enter it on a leaderboard

Our standard problems come from **GPU MODE**, a community that runs entries on its own cards, and ranks
them. So you can get real times without having a GPU. An entry has to be one file that needs nothing from
this course. `export` writes one, or says which of the leaderboard's rules your file breaks.

1. Make the entry: `add2sort export my_sort.py --problem sort --out submission.py`
2. Install GPU MODE's `popcorn` command and register, as its README describes (see the sources).
3. Try it: `popcorn submit --leaderboard sort_v2 --gpu A100 --mode test submission.py`
4. When that works, use `--mode benchmark` for the times, and `--mode leaderboard` to be ranked.

The course itself submits nothing, and we have not tried an entry on that service. Its check also allows
a tolerance, as lesson 13 showed, so an entry above yours is not always an exact sort.
"""

# %% [markdown]
"""
## Check yourself

Answer first, then unfold.
"""

# %% [markdown]
"""
<details><summary>1. A report says DRAM 90%, L1/TEX 35% and Compute 20%. Would it help to store labels, and save a search?</summary>

No, it would do harm. Device memory is the bottleneck here, and labels add bytes to spare a unit
that has time left.

</details>
"""

# %% [markdown]
"""
<details><summary>2. An SM has 65,536 registers. A kernel uses 80 for each of 256 threads. How many blocks fit, and what would one more take?</summary>

Three, at 20,480 registers each. A fourth needs 64 per thread. Launch bounds can force that, but the
compiler may spill, so measure it.

</details>
"""

# %% [markdown]
"""
<details><summary>3. A split has 256 buckets. Its tile grows from 2,048 keys to 8,192. What does it gain, and what does it pay?</summary>

Its runs grow from about 8 keys to 32, and it makes a quarter of the global atomics. It pays in
registers and shared memory, so fewer blocks fit.

</details>
"""

# %% [markdown]
"""
## Recap

- Keep a **worklog**: one change, one prediction, one measurement, on more than one input.
- Find the **bottleneck** first. Nsight Compute's **speed of light** section names it.
- More bytes can be faster, if they spare the bottleneck. More occupancy can be slower.
- Small inputs, large inputs and repeated keys each have a slow path of their own. Time them all.
"""

# %%
lesson.summary()

# %% [markdown]
"""
**Next:** you began with a vector add, and have ended ahead of a library that was tuned for years. Does
the same method work on the kernels of machine learning?
[17 · Picking the next token](17_picking_the_next_token.ipynb) and
[18 · When arithmetic is the limit](18_when_arithmetic_is_the_limit.ipynb)

### Sources

- NVIDIA, [Kernel Profiling Guide](https://docs.nvidia.com/nsight-compute/2021.3/pdf/ProfilingGuide.pdf) for Nsight Compute, on the sections of a report, and on how a launch is replayed.
- NVIDIA's forum on [Optimized Filtering with Warp-Aggregated Atomics](https://forums.developer.nvidia.com/t/cuda-pro-tip-optimized-filtering-with-warp-aggregated-atomics/148425). The compiler does this by itself when it can see that all lanes use one address.
- GPU MODE, [popcorn-cli](https://github.com/gpu-mode/popcorn-cli), on registering and submitting.
"""
