"""The ways in which a kernel that gives right values can still harm the program that calls it.

`KINDS` lists these hazards. Each has a probe: a function that returns what it saw, or None if the
kernel does not have that hazard.
"""

import gc
import itertools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from gpusim.core.poison import poison_
from gpusim.core.pytrees import same_bits, tensors_in
from helpers import device, inputs, problems, units
from helpers.exercises.rules.build_counts import counting
from helpers.exercises.rules.calls import Call, Kernel, snapshot
from helpers.kernels import graph_capture
from helpers.problems import Problem
from torch.utils._pytree import tree_map_only

STALL_CYCLES = 200_000_000  # about a tenth of a second
# The probes `memory` and `recompiling` each need sizes that the kernel has not met. The sizes
# descend, so that a single workspace which grows to fit stops growing.
MEMORY_STEPS, RECOMPILING_STEPS = range(18, 6, -1), range(6, 0, -1)
# A cost is a hazard if it comes at 3 of the last 4 sizes. By then a small cache has filled, and
# Triton has compiled the few variants that any kernel has.
LAST_SIZES, MOST_OF_THEM = 4, 3


Probe = Callable[[Kernel, Problem], str | None]


@dataclass(frozen=True)
class HazardKind:
    name: str
    probe: Probe
    title: str
    why: str
    # Whether an exception, a crash or a time-out in the probe is itself a sign of this hazard.
    failure_counts: bool = False
    needs_gpu: bool = False
    # Whether to run the probe on the simulator too, since a GPU rarely shows a stray access.
    watch_bounds: bool = False
    applies_to: Callable[[Problem], bool] = lambda problem: True


# In the order of this file, in which they run. Those likeliest to damage the process come last.
KINDS: list[HazardKind] = []


def _hazard(title: str, why: str, **options: Any) -> Callable[[Probe], Probe]:
    def register(probe: Probe) -> Probe:
        KINDS.append(HazardKind(probe.__name__.replace("_", " "), probe, title, why, **options))
        return probe

    return register


@_hazard(
    "An earlier result is overwritten",
    "A benchmark looks at each result at once, but a program keeps results, and this one "
    "changes behind its back. Write into `out`, or return a copy.",
)
def overwritten(kernel: Kernel, problem: Problem) -> str | None:
    first, second = Call.fresh(problem), Call.fresh(problem)
    result = first.run(kernel)
    before = snapshot(result)
    second.run(kernel)
    if same_bits(result, before):
        return None
    return "A second call, with its own input and `out`, changed what the first had returned."


@_hazard(
    "`out` is left unfilled",
    "A caller who passes `out` expects the answer there, and reads whatever it held before.",
    applies_to=lambda problem: problem.takes_out,
)
def unfilled(kernel: Kernel, problem: Problem) -> str | None:
    call = Call.fresh(problem)
    call.run(kernel)
    wrong = call.out_mismatch()
    return f"In `out`: {wrong.reason}" if wrong else None


@_hazard(
    "The input is changed",
    "The caller may still need it, and a benchmark that calls again on the same buffers "
    "times other work than the first call did.",
)
def input_changed(kernel: Kernel, problem: Problem) -> str | None:
    call = Call.fresh(problem)
    call.run(kernel)
    name = call.changed_input()
    return f"`{name}` held other values after the call." if name else None


@_hazard(
    "Wrong on a side stream",
    "Work is ordered only within a stream. A kernel that is launched on any but the current "
    "one can start before its input is ready, and be read before it has finished.",
    failure_counts=True,
)
def side_stream(kernel: Kernel, problem: Problem) -> str | None:
    call, values = Call.fresh(problem), problem.fresh(problem.sizes.here[0])
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        call.run(kernel)  # whatever it sets up for a new stream may synchronise
        call.refill(call.values)
        torch.cuda.synchronize()
        # The input arrives late, so work on any other stream finds the old values.
        torch.cuda._sleep(STALL_CYCLES)
        call.refill(values)
        result = tree_map_only(torch.Tensor, torch.clone, kernel(tuple(call.data)))
        torch.cuda.synchronize()
        wrong = call.mismatch(result)
    return f"With earlier work still queued on that stream: {wrong.reason}" if wrong else None


@_hazard(
    "Wrong on hard keys",
    "The standard keys are all positive, finite and of much the same size. Real keys have "
    "signs, zeros, long runs of one value, infinities, and NaNs, which belong last.",
    failure_counts=True,
    applies_to=lambda problem: problem.unit == "keys/s",
)
def hard_keys(kernel: Kernel, problem: Problem) -> str | None:
    rng, dtype = problems.fresh_generator(), problem.fresh(1)[0].dtype
    failures: dict[str, str] = {}
    sizes = problem.sizes.here[:3:2]  # a sort may well take another path for more keys
    for n, (kind, make) in itertools.product(sizes, inputs.KINDS.items()):
        call = Call(problem, (make(n, dtype, rng),))
        if wrong := call.mismatch(call.run(kernel)):
            failures.setdefault(kind, wrong.reason)
    if not failures:
        return None
    first = next(iter(failures))
    return f"Wrong on these kinds of keys: {', '.join(failures)}. On {first}: {failures[first]}"


@_hazard(
    "Fails on strided or misaligned tensors",
    "A slice or a transpose is an ordinary tensor whose elements are not side by side. "
    "`.contiguous()` fixes an input, and costs nothing when they already are. For such an "
    "`out`, compute into new memory and then call `out.copy_`. A slice can also start at an "
    "address that wide loads cannot use.",
    failure_counts=True,
)
def strided(kernel: Kernel, problem: Problem) -> str | None:
    names = (*problem.names, *["out"] * problem.takes_out)
    layouts = (inputs.strided, inputs.transposed, inputs.misaligned)
    for layout, (position, name) in itertools.product(layouts, enumerate(names)):
        call = Call.fresh(problem)
        if layout is inputs.transposed and call.data[position].ndim != 2:
            continue
        call.data[position] = layout(call.data[position])
        if wrong := call.mismatch(call.run(kernel)):
            return f"With `{name}` {layout.__name__}: {wrong.reason}"
        # A kernel that leaves an ordinary `out` unfilled has a hazard of its own.
        if name == "out" and (wrong := call.out_mismatch()) and not unfilled(kernel, problem):
            return f"With `out` {layout.__name__}, in `out` itself: {wrong.reason}"
    return None


@_hazard(
    "Memory grows with each size",
    "A benchmark has five sizes and a program may have thousands, so a cache with an entry "
    "for each needs a budget, or it fills the card.",
)
def memory(kernel: Kernel, problem: Problem) -> str | None:
    held = [_held_bytes()]
    for step in MEMORY_STEPS:
        Call.fresh(problem, problem.sizes.nearby(step)).run(kernel)
        if step in MEMORY_STEPS[-LAST_SIZES - 1 :]:
            held.append(_held_bytes())
    growth = [after - before for before, after in itertools.pairwise(held)]
    if sum(step > 0 for step in growth[-LAST_SIZES:]) < MOST_OF_THEM:
        return None
    total, last = units.size(held[-1] - held[0]), units.size(max(growth[-LAST_SIZES:]))
    sizes = len(MEMORY_STEPS)
    return f"After {sizes} new sizes it held {total} more, and was still adding {last} a size."


def _held_bytes() -> int:
    gc.collect()
    if not device.HAS_GPU:
        tensors = (x for x in gc.get_objects() if type(x) is torch.Tensor)
        storages = (x.untyped_storage() for x in tensors if x.layout == torch.strided)
        return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())
    torch.cuda.empty_cache()
    # A graph keeps the whole of its private pool, in use or not.
    return sum(
        segment["total_size" if any(segment["segment_pool_id"]) else "requested_size"]
        for segment in torch.cuda.memory_snapshot()
    )


@_hazard(
    "Something is built again for each size",
    "A benchmark hides that in its warm-up. A program whose sizes vary pays on every call, "
    "and compiling, tuning or capturing takes far longer than the kernel does.",
)
def recompiling(kernel: Kernel, problem: Problem) -> str | None:
    totals = [0]
    with counting() as built:
        for step in RECOMPILING_STEPS:
            Call.fresh(problem, problem.sizes.nearby(step)).run(kernel)
            totals.append(built.total())
    steps = list(itertools.pairwise(totals))
    if sum(after > before for before, after in steps[-LAST_SIZES:]) < MOST_OF_THEM:
        return None
    what = " and ".join(units.plural(count, kind) for kind, count in built.items())
    return f"{len(steps)} new sizes {'cost' if device.HAS_GPU else 'would cost a GPU'} {what}."


@_hazard(
    "Fails at other sizes",
    "The standard sizes are large and round. A missing mask or a forgotten tail shows only "
    "at a size that is not.",
    failure_counts=True,
    watch_bounds=True,
)
def other_sizes(kernel: Kernel, problem: Problem) -> str | None:
    for n in problem.sizes.odd:
        call = Call.fresh(problem, n)
        if wrong := call.mismatch(call.run(kernel)):
            return f"At {problem.describe(n)}: {wrong.reason}"
    return None


@_hazard(
    "Fails under graph capture",
    "A caller's CUDA graph records only what is queued on the current stream. It cannot wait "
    "for the GPU, and no Python runs when it is replayed.",
    failure_counts=True,
    needs_gpu=True,
)
def capture(kernel: Kernel, problem: Problem) -> str | None:
    call = Call.fresh(problem)
    call.run(kernel)
    with warnings.catch_warnings(record=True, action="always") as warned:
        try:
            graph, result = graph_capture.capture(lambda: kernel(tuple(call.data)))
        except graph_capture.CaptureError as error:
            cause = str(error.__cause__).partition("\n")[0]
            return f"The capture failed: {cause}"
    if any("Graph is empty" in str(warning.message) for warning in warned or []):
        return "The graph is empty: none of the work went to the stream that was being captured."
    for _ in range(2):  # the second replay finds what the first left in any workspace
        torch.cuda.synchronize()
        for tensor in tensors_in(result):
            poison_(tensor)
        call.refill(problem.fresh(problem.sizes.here[0]))
        graph.replay()
        torch.cuda.synchronize()
        if wrong := call.mismatch(result):
            return f"Replayed on fresh values: {wrong.reason}"
    return None
