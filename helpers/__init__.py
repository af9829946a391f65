"""The course's shared tools. Import this before Triton: it chooses between GPU and no-GPU mode.

docs/helpers.md describes the public names, and docs/architecture.md how the parts fit together.

- `device`: which mode this is. `paths`, `files` and `units`: small tools that all parts use.
- `kernels`: the finished versions of what the lessons build.
- `inputs`, `distributions`, `problems` and `compare`: what to run a kernel on, and what is right.
- `bench`: timing and plots. `verify` and `report`: testing a kernel against a reference.
- `cuda_cpp`, `compiling` and `tracing`: compiling a kernel, and tracing it on the simulator.
- `show`, `draw` and `figures`: what cells display.
- `exercises` and `checks`: the tools that checks are written with, and each lesson's checks.
- `notebook` and `course`: finding an answer in a notebook, experiments, progress and the judge.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from helpers import device
from helpers.device import DEVICE, HAS_GPU, NeedsGPU

if device.CAN_RUN:
    from gpusim.core import libraries

    libraries.register(sys.modules[__name__])
if device.INTERPRETED:
    from gpusim import triton_ir

    triton_ir.install()

# Loaded on first use, so that a worker does not wait for matplotlib, and so that
# `add2sort doctor` runs where torch cannot be installed.
_HOME_OF = {
    "measure": "bench.timing",
    "copy_bandwidth": "bench.timing",
    "fit": "bench.timing",
    "sweep": "bench.sweeps",
    "Prepared": "bench.sweeps",
    "Problem": "problems",
    "plot_throughput": "bench.plots",
    "plot_flops": "bench.plots",
    "plot_roofline": "bench.plots",
    "plot_times": "bench.plots",
    "plot_bars": "bench.plots",
    "verify_add": "verify",
    "verify_sort": "verify",
    "verify_kernel": "verify",
    "cuda": "cuda_cpp",
    "trace": "tracing",
    "ptx": "compiling",
    "timeline": "bench.timelines",
    "plot_timelines": "bench.timelines",
    "experiment": "course.experiments.replay",
    "compare_cards": "bench.cards",
    "lesson": "course.progress",
    "explore": "show.widgets",
    "table": "show.display",
    "show_source": "show.display",
    "show_setup": "show.display",
}
_MODULES = ("compiling", "draw", "kernels", "problems", "units")

__all__ = ["DEVICE", "HAS_GPU", "NeedsGPU", *_HOME_OF, *_MODULES]

# What editors and mypy see. tests/helpers/test_public_api.py checks it against `_HOME_OF`.
if TYPE_CHECKING:
    from helpers import compiling as compiling
    from helpers import draw as draw
    from helpers import kernels as kernels
    from helpers import problems as problems
    from helpers import units as units
    from helpers.bench.cards import compare_cards as compare_cards
    from helpers.bench.plots import plot_bars as plot_bars
    from helpers.bench.plots import plot_flops as plot_flops
    from helpers.bench.plots import plot_roofline as plot_roofline
    from helpers.bench.plots import plot_throughput as plot_throughput
    from helpers.bench.plots import plot_times as plot_times
    from helpers.bench.sweeps import Prepared as Prepared
    from helpers.bench.sweeps import sweep as sweep
    from helpers.bench.timelines import plot_timelines as plot_timelines
    from helpers.bench.timelines import timeline as timeline
    from helpers.bench.timing import copy_bandwidth as copy_bandwidth
    from helpers.bench.timing import fit as fit
    from helpers.bench.timing import measure as measure
    from helpers.compiling import ptx as ptx
    from helpers.course.experiments.replay import experiment as experiment
    from helpers.course.progress import lesson as lesson
    from helpers.cuda_cpp import cuda as cuda
    from helpers.problems import Problem as Problem
    from helpers.show.display import show_setup as show_setup
    from helpers.show.display import show_source as show_source
    from helpers.show.display import table as table
    from helpers.show.widgets import explore as explore
    from helpers.tracing import trace as trace
    from helpers.verify import verify_add as verify_add
    from helpers.verify import verify_kernel as verify_kernel
    from helpers.verify import verify_sort as verify_sort
else:

    def __getattr__(name: str) -> Any:
        if name in _MODULES:
            return importlib.import_module(f"helpers.{name}")
        if name in _HOME_OF:
            return getattr(importlib.import_module(f"helpers.{_HOME_OF[name]}"), name)
        raise AttributeError(f"module 'helpers' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
