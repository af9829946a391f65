"""The ways in which a kernel that gives right values can still harm the program that calls it."""

from collections.abc import Callable
from dataclasses import dataclass

from helpers.exercises.rules import probes
from helpers.exercises.rules.calls import Kernel
from helpers.problems import Problem


@dataclass(frozen=True)
class Kind:
    name: str
    probe: Callable[[Kernel, Problem], str | None]
    title: str
    why: str
    # Whether an exception, a crash or a time-out in the probe is itself a sign of this hazard.
    failure_counts: bool = False
    needs_gpu: bool = False
    # Whether the model runs the probe too. On a GPU, an access out of bounds shows only by luck.
    watch_bounds: bool = False
    applies_to: Callable[[Problem], bool] = lambda problem: True


# In the order in which they run. Those that are likeliest to damage the process come last.
KINDS = (
    Kind(
        "overwritten",
        probes.overwritten,
        "An earlier result is overwritten",
        "A benchmark looks at each result at once, but a program keeps results, and this one "
        "changes behind its back. Write into `out`, or return a copy.",
    ),
    Kind(
        "unfilled",
        probes.unfilled,
        "`out` is left unfilled",
        "A caller who passes `out` expects the answer there, and reads whatever it held before.",
        applies_to=lambda problem: problem.takes_out,
    ),
    Kind(
        "input changed",
        probes.input_changed,
        "The input is changed",
        "The caller may still need it, and a benchmark that calls again on the same buffers "
        "times other work than the first call did.",
    ),
    Kind(
        "side stream",
        probes.side_stream,
        "Wrong on a side stream",
        "Work is ordered only within a stream. A kernel that is launched on any but the current "
        "one can start before its input is ready, and be read before it has finished.",
        failure_counts=True,
    ),
    Kind(
        "hard keys",
        probes.hard_keys,
        "Wrong on hard keys",
        "The standard keys are all positive, finite and of much the same size. Real keys have "
        "signs, zeros, long runs of one value, infinities, and NaNs, which belong last.",
        failure_counts=True,
        applies_to=lambda problem: problem.unit == "keys/s",
    ),
    Kind(
        "strided",
        probes.strided,
        "Fails on strided or misaligned tensors",
        "A slice or a transpose is an ordinary tensor whose elements are not side by side. "
        "`.contiguous()` fixes an input, and costs nothing when they already are. For such an "
        "`out`, compute into new memory and then call `out.copy_`. A slice can also start at an "
        "address that wide loads cannot use.",
        failure_counts=True,
    ),
    Kind(
        "memory",
        probes.memory,
        "Memory grows with each size",
        "A benchmark has five sizes and a program may have thousands, so a cache with an entry "
        "for each needs a budget, or it fills the card.",
    ),
    Kind(
        "recompiling",
        probes.recompiling,
        "Something is built again for each size",
        "A benchmark hides that in its warm-up. A program whose sizes vary pays on every call, "
        "and compiling, tuning or capturing takes far longer than the kernel does.",
    ),
    Kind(
        "other sizes",
        probes.other_sizes,
        "Fails at other sizes",
        "The standard sizes are large and round. A missing mask or a forgotten tail shows only "
        "at a size that is not.",
        failure_counts=True,
        watch_bounds=True,
    ),
    Kind(
        "capture",
        probes.capture,
        "Fails under graph capture",
        "A caller's CUDA graph records only what is queued on the current stream. It cannot wait "
        "for the GPU, and no Python runs when it is replayed.",
        failure_counts=True,
        needs_gpu=True,
    ),
)
