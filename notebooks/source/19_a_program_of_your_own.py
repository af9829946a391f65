# %% [markdown]
"""
# 19 · A program of your own

**Our keys have always been on the GPU already, and PyTorch has done the chores. What is left of a
fast sort when the keys start on the host, and there is no Python?**

We will write a sorting program in one file of CUDA C++, and find out where its time goes. This
elective needs lessons 00 to 12.

After this lesson you will be able to:

- allocate, copy and check for errors with CUDA's own functions, and build a program with `nvcc`;
- use **Amdahl's law** to choose what to make faster;
- overlap copies with kernels, by **pinned memory** and streams;
- find a bug with `compute-sanitizer`, and read a profile from `nsys`.

Allow about 105 minutes. The core path takes about 70, and leaves out the parts marked *optional*.
All four exercises work without a GPU. Three of them need g++.
"""

# %%
import helpers
import torch
from helpers.exercises.programs import CudaProgram
from helpers.figures import lesson19 as figures
from helpers.kernels import snippets

lesson = helpers.lesson("19")
helpers.show_setup()

# %% [markdown]
"""
## 1. A whole program

The host and the GPU each have their own memory. Between them is a connection called the **bus**, on
most machines PCI Express. So a job has five steps: allocate device memory, **upload** the input,
run the kernels, **download** the result, and free the memory.
"""

# %%
figures.two_memories()

# %% [markdown]
"""
PyTorch has been doing four of those for us, by calling NVIDIA's library, the **CUDA runtime**. We
can call it too.

| PyTorch | The CUDA runtime |
|:--|:--|
| `p = torch.empty(n, device="cuda")` | `cudaMalloc(&p, size)` |
| `target.copy_(source)` | `cudaMemcpy(target, source, size, direction)` |
| the tensor dies | `cudaFree(p)` |
| `torch.cuda.synchronize()` | `cudaDeviceSynchronize()` |

Every `size` is in *bytes*. The `&` gives `cudaMalloc` the address of our variable `p`, so that it
can store the new pointer there. It cannot return the pointer, because each of these functions
returns an error code.

A code that nobody reads is an error that nobody sees. So nearly every CUDA program starts with
something like this. `CHECK` is a **macro**: a rule that rewrites the text before it is compiled.
"""

# %% tags=["%%cuda"]
CHECKING = r"""
{{#include helpers/kernels/csrc/lessons/lesson19.cuh:CHECKING}}
"""

# %% [markdown]
"""
A C++ program starts at the function `main`. This one finds the gaps between neighbouring keys, as
in lesson 01's last exercise. Find the five steps in it.
"""

# %% tags=["%%cuda"]
GAPS = r"""
{{#include helpers/kernels/csrc/lessons/lesson19.cuh:GAPS}}
"""

# %% [markdown]
"""
Nothing there waits for the kernel, and nothing has to. The download joins the same stream, behind
the kernel, and `cudaMemcpy` returns only when the result has reached the host.

`CudaProgram` joins the two cells into the file `gaps.cu`, and gives that to `nvcc`. Building needs no
GPU. In the command, `-O2` optimises the host's code, `-arch` names the kind of card, and `-lineinfo`
keeps the line numbers for NVIDIA's tools.
"""

# %%
gaps = CudaProgram("gaps", {"CHECKING": CHECKING, "GAPS": GAPS})
gaps.build()


# %%
@helpers.experiment
def the_first_program():
    gaps.run()


the_first_program()

# %% [markdown]
"""
## 2. A second opinion

Those are the right seven gaps, and no `CHECK` has complained. But we have planted a bug.

Outside this course there is no tracer. There is **Compute Sanitizer**, which runs a program on the
real GPU and tests every load and store. You put its name before your own command.

> **Predict.** Read `GAPS` again. Which line will the sanitizer name, and which thread?
"""

# %%
figures.report("sanitizer")

# %% [markdown]
"""
Line 13 of the file is the kernel's `if`. There, thread 7 reads `keys[8]`, just after the 32 bytes
that we allocated, and it would go on to write `gaps[7]`. The guard should be `i < n - 1`. Without the
sanitizer both go unnoticed, because a GPU protects its memory only in large pages.

Now look at which `CHECK` failed. The sanitizer stopped the *kernel*, and the error came out of the
*download*. A launch returns before its kernel runs, so `cudaGetLastError` can only say whether the
launch was accepted. A fault inside a kernel is reported by whichever call comes later.

Our tracer finds the same bug, on any machine. Fix the guard in `GAPS`, and run that cell and this
one again.
"""


# %%
def launch_gaps(keys):
    out = keys.new_empty(len(keys) - 1)
    helpers.cuda(GAPS).gaps_between[1, 32](keys, out, len(keys))
    return out


helpers.trace(launch_gaps, torch.arange(1.0, 9.0) ** 2)

# %% [markdown]
"""
The sanitizer can look for other faults too, if you ask.

| Option | Also finds |
|:--|:--|
| `--leak-check full` | a **leak**: memory that is never freed |
| `--tool initcheck` | a read of device memory that nothing has written |
| `--tool racecheck` | a race in shared memory, such as a missing barrier. It misses races in global memory |

The reports in this lesson are saved ones, since the course installs only `nvcc`. The sanitizer and
the profilers `nsys` and `ncu` come with NVIDIA's free
[CUDA Toolkit](https://developer.nvidia.com/cuda-downloads). If you have that and a GPU,
`gaps.save()` writes the file for you to try.

## 3. Keys from the host

Now the sort. This is lesson 10's call of CUB, for floats.
"""

# %% tags=["%%cuda"]
SORT_KEYS = r"""
{{#include helpers/kernels/csrc/lessons/lesson19.cuh:SORT_KEYS}}
"""

# %% [markdown]
"""
### Exercise 1 · Sort the host's keys

`keys` and `out` each point to `n ≥ 1` floats in the *host's* memory. Sort the keys into `out` with
`sort_keys`, so that `{3, 1, 2}` gives `{1, 2, 3}`. The default stream is `0`. Put `CHECK` around
your calls, and leave **no memory allocated**.

The check compiles your C++, and runs it on a model of the CUDA runtime.
"""

# %% tags=["%%cuda"]
SORT_HOST_KEYS = r"""
{{#include helpers/kernels/csrc/lessons/lesson19.cuh:SORT_HOST_KEYS}}
"""

# %%
lesson.check("SORT_HOST_KEYS", SORT_HOST_KEYS)

# %% [markdown] tags=["solution"]
"""
**Solution.** It is the five steps, with three allocations: CUB's input, its output and its
workspace. The first call of `sort_keys` only sets `bytes`. Nothing in C++ tells a pointer to the
host's memory from a pointer to the device's, since both are a `float*`. That is what the `d_` is for.
"""

# %% [markdown]
"""
## 4. Where the time goes

We will need those three allocations again, so let's give them a name. A `struct` is a class that
only holds some variables, and `b.keys` is one of them.
"""

# %% tags=["%%cuda"]
BUFFERS = r"""
{{#include helpers/kernels/csrc/lessons/lesson19.cuh:BUFFERS}}
"""

# %% [markdown]
"""
Our program also needs keys, a stopwatch and a test. A small class, `Job`, has all three, and you
will find it in the finished file.

- `job.keys` holds some lists of random keys, and `job.out` has room for the result.
- `job.time(name, work)` warms up, and prints the median call time of `work`.
- `job.verify()` compares `job.out` with the result of C++'s own `std::sort`, on the host.

With it we can time each **stage** of the job by itself. You can skim the next two cells. `[&] { ... }` is C++'s `lambda: ...`.
"""

# %% tags=["%%cuda"]
STAGES = r"""
{{#include helpers/kernels/csrc/lessons/lesson19.cuh:STAGES}}
"""

# %% [markdown]
"""
`main` reads the command line, and runs each method that is named there. `plain` is your function.
The last two methods are for later in this lesson.
"""

# %% tags=["%%cuda"]
MAIN = r"""
{{#include helpers/kernels/csrc/lessons/lesson19.cuh:MAIN}}
"""

# %% [markdown]
"""
`lesson.passed` holds the answers that their checks have accepted. Until you have written a function,
the program borrows ours. A build takes ten seconds or more, nearly all of it for CUB.
"""

# %%
ours = snippets.solutions("lesson19.cuh", "JOB", "SORT_HOST_KEYS", "SORT_LISTS", "REPLAY_SORTS")


def assemble(answers):
    tools = {"CHECKING": CHECKING, "SORT_KEYS": SORT_KEYS, "BUFFERS": BUFFERS}
    middle = {name: answers.get(name, ours[name]) for name in ours}
    return CudaProgram("my_program", tools | middle | {"STAGES": STAGES, "MAIN": MAIN})


program = assemble(lesson.passed)
program.build()

# %% [markdown]
"""
> **Predict.** We sort 16 million keys. An upload moves each key once, and so does a download. The
> sort makes nine trips. What share of the whole job is the sort? ("Pageable" is the host's ordinary
> memory.)
"""


# %%
@helpers.experiment
def one_list_by_stages():
    return program.run("16000000 1 pageable stages plain")


pageable = one_list_by_stages()
figures.plot_stages({"pageable": pageable}, one_list_by_stages.origin)

# %% [markdown]
"""
The copies take far longer than the sort. Its nine trips stay inside the card, and the bus is tens of
times slower than device memory. `plain` takes about as long as the three stages together, which is
still far ahead of `std::sort` on one core of the host.

Suppose that we now spent a month on a better sort. Most of the job would take as long as before.
This is **Amdahl's law**: *if a stage takes a share `p` of the time, then no work on that stage can
make the whole job more than `1 / (1 - p)` times as fast.*
"""

# %%
share = pageable["sort"] / sum(pageable[stage] for stage in ("upload", "sort", "download"))
print(f"The sort is {share:.1%} of the three stages.")
print(f"If it took no time at all, they would be {1 / (1 - share):.2f} times as fast.")

# %% [markdown]
"""
### Exercise 2 · What is it worth?

On another machine, the upload takes 4 ms, the sort 2 ms and the download 4 ms. A *speed-up* of 2
means that the whole job takes half the time.
"""

# %%
amdahl = {
    # BEGIN SOLUTION
    "speed-up if the sort took no time": 1.25,
    "speed-up if both copies were 4 times as fast": 2.5,
    "the sort's share after that, in percent": 50,
    # STARTER
    # "speed-up if the sort took no time": ...,
    # "speed-up if both copies were 4 times as fast": ...,
    # "the sort's share after that, in percent": ...,
    # END SOLUTION
}

# %%
lesson.check("amdahl", amdahl)

# %% [markdown] tags=["solution"]
"""
**Solution.** Without the sort, 10 ms become 8, a speed-up of 1.25. With faster copies they become
1 + 2 + 1 = 4, a speed-up of 2.5, and the sort is then half of the job. So work on the largest share
first, and then measure again: each gain makes another stage matter more.
"""

# %% [markdown]
"""
## 5. Pinned memory

So we work on the copies. They are made by the GPU's **copy engines**, which read and write the
host's memory while both the CPU and the SMs do other things.

But ordinary memory is **pageable**: at any moment, the operating system may move a page of it, or
put it on the disk. A copy engine can only use memory that is *pinned*, or locked in its place. So
the driver has been copying our keys twice.
"""

# %%
figures.pageable_and_pinned()

# %% [markdown]
"""
We can ask for pinned memory ourselves. `Job` does that if the command says `pinned`.

```c++
float* keys;
CHECK(cudaMallocHost(&keys, size));  // in place of C++'s own `new float[n]`
CHECK(cudaFreeHost(keys));
```

> **Predict.** Which of the three stages will change? And will the sort now be the longest?
"""


# %%
@helpers.experiment
def the_same_list_again():
    return program.run("16000000 1 pinned stages plain")


pinned = the_same_list_again()
figures.plot_stages({"pageable": pageable, "pinned": pinned}, the_same_list_again.origin)

# %% [markdown]
"""
Both copies are faster, and we have not changed a line of them. They now run at about the speed of
the bus, and together they still take longer than the sort.

Pinning has a price. To pin an array takes longer than to copy it, and the rest of the machine cannot
use that memory. So pin a few arrays once, and use them many times. In PyTorch, it is
`torch.empty(n, pin_memory=True)`.

## 6. Three things at once

During an upload, the SMs have nothing to do. During the sort, the bus has nothing to do. For one
list we must live with that, since any key could be the smallest: the download cannot start until
the upload has ended.

But suppose that we have *many* lists, each to be sorted by itself. The bus carries data in both
directions at once. So the GPU can upload one list, sort a second and download a third, all at the
same time. That is a **pipeline**. Work in one stream runs in order, so it takes several streams.

In this model, each list has a number and each stream has a colour. How many streams are worth
having? Then make the sort the longest stage. Which row has no gaps now?
"""

# %%
figures.explore_the_pipeline()

# %% [markdown]
"""
Three streams are enough for three stages. Then the slowest stage never rests, and the others hide
behind it. The time falls from the *sum* of the stages to nearly the *largest* of them.

Here are the functions for that. `cudaMemcpyAsync` only queues a copy, as a launch queues a kernel.

```c++
cudaStream_t stream;
CHECK(cudaStreamCreate(&stream));
CHECK(cudaMemcpyAsync(target, source, size, cudaMemcpyHostToDevice, stream));
CHECK(cudaStreamSynchronize(stream));  // the host waits for this one stream
CHECK(cudaStreamDestroy(stream));      // this does not wait
```

Two of `cudaMemcpy`'s comforts have gone. The host may not touch a copy's memory until it has waited
for the stream. And nothing orders two streams, so they must not write to the same memory.

### Exercise 3 · Overlap the lists

`keys` holds `lists` lists of `n` keys, one after another in pinned memory. Sort each into the same
place in `out`, using `streams` streams. With `n` = 3 and two lists, `{3, 1, 2, 9, 0, 5}` gives
`{1, 2, 3, 0, 5, 9}`. If each stage took 1 ms, 12 lists in 3 streams may take **at most 16 ms**.

You have `Buffers`, `allocate` and `release`. List `i` starts at `keys + i * n`. And
`std::vector<Buffers> all(count);` makes a list of `count` elements, from `all[0]` on. It works for
any type.
"""

# %% tags=["%%cuda"]
SORT_LISTS = r"""
{{#include helpers/kernels/csrc/lessons/lesson19.cuh:SORT_LISTS}}
"""

# %%
lesson.check("SORT_LISTS", SORT_LISTS)

# %% [markdown] tags=["solution"]
"""
**Solution.** Each stream has its own `Buffers`, workspace included. Lists in one stream can share
them, because the next upload stands behind the last download. The middle loop never waits, so the
host soon has every list queued. Only then does it wait, for *every* stream, and only after that does
it free anything.
"""

# %% [markdown]
"""
> **Predict.** We sort 32 lists of two million keys. From the stages that you measured, what can
> three streams gain over one? And what will they gain in pageable memory?
"""

# %%
program = assemble(lesson.passed)
program.build()


# %%
@helpers.experiment
def many_lists():
    methods = "plain streams=1 streams=2 streams=3 streams=4"
    return {kind: program.run(f"2000000 32 {kind} {methods}") for kind in ("pageable", "pinned")}


figures.plot_methods(many_lists(), "Sorting 32 lists of 2M keys", many_lists.origin)

# %% [markdown]
"""
Even one stream beats `plain`, which allocates and frees for every list. In pinned memory, more
streams then bring the time down towards that of the copies in one direction. (A card with only one
copy engine gains less, since its uploads and downloads take turns.)

In pageable memory they gain little or nothing. The driver needs the CPU for its extra copy, so
`cudaMemcpyAsync` holds the host up in spite of its name. There is no error, and the result is right.
Only a measurement shows it.

## 7. Look at the whole program

Did the stages really overlap? `helpers.timeline` can only watch Python. **Nsight Systems**, `nsys`,
makes a timeline of any program:

```sh
nsys profile --trace cuda --output lists ./my_program 4000000 8 pinned streams=3
```

That writes the file `lists.nsys-rep`. You can explore it in `nsys-ui`, or print tables from it with
`nsys stats`. We have drawn its table `cuda_gpu_trace`, which has a line for every copy and kernel.

> **Predict.** From the stages that you measured in pinned memory, for what share of the time will the
> SMs be busy?
"""

# %%
figures.recorded_pipeline()

# %% [markdown]
"""
It is the explorer's picture, on a real card. For most of the time, the bus is busy in both directions.
Each sort is a dozen small kernels and memsets, and the SMs then wait for the next list. A faster sort
would only widen those gaps. The lists need not even go in order, since nothing orders two streams.

Another table shows the host's side: how long each CUDA function took, over the whole program. That
includes all six runs of `job.time`.

> **Predict.** Which function took the most time?
"""

# %%
figures.report("nsys_calls")

# %% [markdown]
"""
`cudaHostAlloc` is the function behind `cudaMallocHost`, and our stopwatch never saw it. Its longer
call was the program's first call of CUDA, so it also paid for starting CUDA up. But even the shorter
one, which only pinned `out`, took many times as long as sorting all eight lists. For a program
that sorts once and ends, pinning does not pay.

Do not read `cudaMemcpyAsync` there as the time of the copies. It only queues them, and the host does
its waiting in `cudaStreamSynchronize`.

### Inside one kernel (optional)

When `nsys` shows that one kernel matters, **Nsight Compute**, `ncu`, says why it takes so long. It
runs that kernel several times, to read the GPU's counters. Here is one pass of CUB's sort.
"""

# %%
figures.report("ncu")

# %% [markdown]
"""
Each percentage says how near one part of the GPU came to its limit. `DRAM` is device memory, and
`Compute` is the SMs. None is near 100, so the kernel spends much of its time waiting, as we found in
lesson 10. Lesson 16 tunes a kernel from such reports. (The two warnings only say that we let the
GPU choose its own clock speed, as it does for any program.)

Use the tools in this order: the sanitizer, to be right; `nsys`, to find the largest share; and `ncu`
only if that share is a kernel.

## 8. A graph without PyTorch (optional)

With a thousand *short* lists, the copies are tiny and the launches count, a dozen for every sort.
Lesson 11's cure was a graph. This is what `torch.cuda.graph` and `replay` do:

```c++
cudaGraph_t graph;
cudaGraphExec_t ready;
CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
// Work that is queued on `stream` here is written down, and does not run.
CHECK(cudaStreamEndCapture(stream, &graph));
CHECK(cudaGraphInstantiate(&ready, graph));

CHECK(cudaGraphLaunch(ready, stream));  // a replay, as often as you like

CHECK(cudaGraphExecDestroy(ready));
CHECK(cudaGraphDestroy(graph));
```

The `graph` is only a description. To **instantiate** it is to turn it into something that the GPU
can launch, which is slow, and is done once. The rules are those of lesson 11: addresses are frozen,
and nothing may wait. There is no private pool here, so `cudaMalloc` has to come before the capture.

### Exercise 4 · Capture it yourself (optional)

Do the job of exercise 3 again, in one stream. However many lists there are, call `sort_keys` for
**only one sort**, and replay that. Decide what belongs in the graph, and what cannot go there.
"""

# %% tags=["%%cuda"]
REPLAY_SORTS = r"""
{{#include helpers/kernels/csrc/lessons/lesson19.cuh:REPLAY_SORTS}}
"""

# %%
lesson.check("REPLAY_SORTS", REPLAY_SORTS)

# %% [markdown] tags=["solution"]
"""
**Solution.** The `Buffers` are the graph's static buffers. The copies stay outside it, since each
has another address on the host: captured, they would move the first list every time. The launch goes
to the same stream as the copies, which keeps the three in order with no wait.
"""

# %% [markdown]
"""
> **Predict.** In lesson 11, a graph made a small sort several times as fast. Will it here?
"""

# %%
program = assemble(lesson.passed)
program.build()


# %%
@helpers.experiment
def many_short_lists():
    return program.run("20000 1000 pinned streams=1 graph streams=4")


short = {"pinned": many_short_lists()}
figures.plot_methods(short, "Sorting 1,000 lists of 20,000 keys", many_short_lists.origin)

# %% [markdown]
"""
Much less than in lesson 11. Most of the gain there was Python's time, and from C++ a launch costs
only a few microseconds. What is left is the GPU's own time for a chain of tiny kernels, which a graph
hardly changes. That is Amdahl's law again.

Each of those kernels uses only a few SMs. So streams usually gain more here, by running several sorts
side by side. Then the host's launches do become the limit, and graphs have something to remove.

## 9. Take it with you

This cell writes the whole program to `my_program.cu`, beside this notebook. It has your accepted
answers, and ours for the rest. The file needs only an `nvcc`, and its last line is the command
that builds it with the one that you have here. No file is ever replaced: when you have solved more, run the
cell again for `my_program-2.cu`.
"""

# %%
assemble(lesson.passed).save()

# %% [markdown]
"""
Some things to try with it:

- Run it under `compute-sanitizer --leak-check full`, with and without one of your `cudaFree` calls.
- Give each of several streams a graph of its own.
- Read the keys from a file. Which stage is the largest now?
"""

# %% [markdown]
"""
## Check yourself

Answer first, then unfold.
"""

# %% [markdown]
"""
<details><summary>1. A program uploads two vectors, adds them, and downloads the sum. The kernel is 50 times as fast as the host's own loop. Is the program faster than that loop?</summary>

Hardly ever. All three vectors have to cross the bus, which is seldom faster than the host's own
memory. A GPU pays when there is much work for each byte, as in a sort, or when the data stays on the
card for many kernels.

</details>
"""

# %% [markdown]
"""
<details><summary>2. A program queues a download with <code>cudaMemcpyAsync</code>, and prints the result at once. It has always been right. You pin its memory, and it prints zeros. Why?</summary>

It never waited for the stream. With pageable memory the call happened to hold the host up until the
copy was done. With pinned memory it returns at once, and the host reads too early.

</details>
"""

# %% [markdown]
"""
<details><summary>3. Each of 100 lists takes 3 ms to upload, 1 ms to sort and 2 ms to download, in three streams. About how long is the job? What would a sort that is twice as fast gain?</summary>

About 300 ms, since the uploads never rest and the other stages hide behind them. The faster sort
would gain almost nothing. Only a faster upload helps, such as one with fewer bytes for each key.

</details>
"""

# %% [markdown]
"""
## Recap

- A job allocates, **uploads**, computes, **downloads** and frees. Sizes are in bytes, and every call
  returns a code to check.
- The **bus** is far slower than device memory. By **Amdahl's law**, work on the largest share.
- **Pinned memory** makes copies faster, and lets them overlap. A **pipeline** needs several streams,
  buffers for each, and a wait before the host reads.
- `compute-sanitizer` finds faults, `nsys` shows the whole program, and `ncu` shows one kernel.
"""

# %%
lesson.summary()

# %% [markdown]
"""
**Next:** the cheapest copy is the one that you never make. Which steps of your own work could stay on
the GPU together? The [contents page](contents.md) has practice problems to try that on.

### Sources

- NVIDIA, [API synchronization behavior](https://docs.nvidia.com/cuda/archive/12.2.0/cuda-runtime-api/api-sync-behavior.html), on which copies make the host wait.
- NVIDIA, [How to Optimize Data Transfers in CUDA Fortran](https://developer.nvidia.com/blog/how-optimize-data-transfers-cuda-fortran/), on the bus and pinned memory. Its advice holds for C++ too.
- NVIDIA, the manual of [Compute Sanitizer](https://docs.nvidia.com/compute-sanitizer/ComputeSanitizer).
- NVIDIA, Nsight Systems' [Post-Collection Analysis Guide](https://docs.nvidia.com/nsight-systems/AnalysisGuide/index.html), on the tables of `nsys stats`.
"""
