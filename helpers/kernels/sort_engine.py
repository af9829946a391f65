"""Build the kernels of csrc/fast_sort/ for one width of key and one card, and launch them.

An `Engine` chooses a function of binding.cpp for the sizes of a task, and binds its plan. A caller
who keeps that `Launch` plans only once.

A *row* is the elements along the dimension that is sorted. Rows are *interleaved* if a later
dimension is longer than 1, so that a row's elements are not neighbours in memory.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from helpers import device
from helpers.kernels import block_shapes, sort_plans
from helpers.kernels.block_shapes import Shape
from helpers.kernels.cuda_build import load_files
from helpers.kernels.sort_plans import Level, Selection

MAX_KEYS = 2**31 - 1  # in one launch
# A build with indices is called as `values, indices = launch(k, dim, x, descending)`, and a build
# for bare keys as `launch(x, out)`.
Launch = Callable[..., Any]


@dataclass(frozen=True)
class Engine:
    """One build of the kernels, for one width of element and of key, on one card."""

    binding: Any  # the module that binding.cpp becomes
    shape: Shape
    multiprocessors: int
    with_indices: bool

    @property
    def capacity(self) -> int:
        return self.shape.capacity

    def sort(self, n: int, rows: int = 1, levels: Sequence[Level] | None = None) -> Launch:
        """Sort `rows` rows of `n`. Only rows that fit in a block may be interleaved."""
        if levels is None:
            levels = sort_plans.plan(n, rows, self.capacity, distinct=self.with_indices)
        if levels:
            return partial(self.binding.long_rows, [number for level in levels for number in level])
        resident = self.shape.blocks * self.multiprocessors
        each = sort_plans.rows_per_block(n, rows, self.capacity, resident)
        return partial(self.binding.short_rows, [each])

    @property
    def has_radix_sort(self) -> bool:
        """See WITH_RADIX_SORT in interface.h."""
        return hasattr(self.binding, "radix_sort")

    def radix_sort(self) -> Launch:
        """Sort whole rows of 8-bit or 16-bit elements. The rows must not be interleaved."""
        return partial(self.binding.radix_sort, [])

    def can_select(self, k: int) -> bool:
        """Whether `select` can find `k` keys. `select_first` in launch.cu has the same limit."""
        return 3 * k <= self.capacity

    def select(self, n: int, k: int, plan: Selection | None = None) -> Launch:
        """Top-k of long rows that are not interleaved."""
        plan = plan or sort_plans.selection_plan(n, k, self.shape.threads, self.shape.items)
        return partial(self.binding.select, list(plan))

    def warp_select(self) -> Launch:
        """Top-k of short rows, within `sort_plans.suits_a_warp`."""
        return partial(self.binding.warp_select, [])


def with_indices(card: int, dtype: torch.dtype, n: int) -> Engine:
    """The engine whose keys are the narrowest that hold a `dtype` and an index below `n`."""
    bits = 8 * dtype.itemsize + max(n - 1, 1).bit_length()
    return engine(card, dtype.itemsize, 4 if bits <= 32 else 8 if bits <= 64 else 16)


@cache
def engine(card: int, element_bytes: int, key_bytes: int) -> Engine:
    """The first call for each pair of widths compiles."""
    device.check_card(card)
    properties, shape = torch.cuda.get_device_properties(card), shape_on(card, key_bytes)
    binding = build(element_bytes, key_bytes, shape, [10 * properties.major + properties.minor])
    return Engine(binding, shape, properties.multi_processor_count, key_bytes > element_bytes)


def shape_on(card: int, key_bytes: int) -> Shape:
    shared_bytes = torch.cuda.get_device_properties(card).shared_memory_per_multiprocessor
    return block_shapes.shape_for(shared_bytes, key_bytes)


def build(element_bytes: int, key_bytes: int, shape: Shape, architectures: Sequence[int]) -> Any:
    macros = macros_for(element_bytes, key_bytes, shape)
    files = "fast_sort/binding.cpp", "fast_sort/launch.cu"
    return load_files(*files, macros, architectures, kind="module")


def macros_for(element_bytes: int, key_bytes: int, shape: Shape) -> dict[str, int]:
    return {
        "ELEMENT_BYTES": element_bytes,
        "KEY_BYTES": key_bytes,
        "SHAPE_THREADS": shape.threads,
        "SHAPE_ITEMS": shape.items,
        "SHAPE_BLOCKS": shape.blocks,
    }
