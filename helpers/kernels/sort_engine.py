"""Build the kernels of csrc/fast_sort/ for one width of key and one card, and launch them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from helpers.kernels import block_shapes, contract, sort_plans
from helpers.kernels.block_shapes import Shape
from helpers.kernels.cuda_build import load_files
from helpers.kernels.sort_plans import Level, Selection

MAX_KEYS = 2**31 - 1  # in one launch


@dataclass(frozen=True)
class Engine:
    """One build of the kernels, for one width of element and of key, on one card."""

    ops: Any  # the operators of binding.cpp
    shape: Shape
    multiprocessors: int

    @property
    def capacity(self) -> int:
        return self.shape.capacity

    def sort(
        self,
        x: torch.Tensor,
        values: torch.Tensor,
        indices: torch.Tensor | None = None,
        descending: bool = False,
        levels: Sequence[Level] | None = None,
    ) -> None:
        """Sort the middle one of the three dimensions of `x` into the results. All are contiguous.

        For rows that fit in a block, the last dimension may be longer than 1, and the results may
        be shorter than the rows.
        """
        outer, n, inner = x.shape
        if levels is None:
            levels = sort_plans.plan(n, outer, self.capacity, distinct=indices is not None)
        if not levels:
            resident = self.shape.blocks * self.multiprocessors
            each = sort_plans.rows_per_block(n, outer * inner, self.capacity, resident)
            self.ops.short_rows(x, values, indices, descending, each)
            return
        numbers = [number for level in levels for number in level]
        workspace = x.new_empty(self.ops.long_rows_workspace(outer, n, numbers), dtype=torch.uint8)
        self.ops.long_rows(x, values, indices, descending, numbers, workspace)

    def can_select(self, k: int) -> bool:
        """Whether `select` can find `k` keys. `select_first` in launch.cu has the same limit."""
        return 3 * k <= self.capacity

    def select(
        self,
        x: torch.Tensor,
        values: torch.Tensor,
        indices: torch.Tensor,
        descending: bool,
        plan: Selection | None = None,
    ) -> None:
        """Top-k: give each row of the results the first keys of that row of `x`, in order."""
        (rows, n, _), k = x.shape, values.shape[1]
        plan = plan or sort_plans.selection_plan(n, k, self.shape.threads, self.shape.items)
        workspace = x.new_empty(self.ops.select_workspace(rows, plan), dtype=torch.uint8)
        self.ops.select(x, values, indices, descending, plan, workspace)


def with_indices(x: torch.Tensor, n: int) -> Engine:
    """The engine whose keys are the narrowest that hold a value of `x` and an index below `n`."""
    bits = 8 * x.element_size() + max(n - 1, 1).bit_length()
    return engine(x.get_device(), x.element_size(), 4 if bits <= 32 else 8 if bits <= 64 else 16)


@functools.cache
def engine(card: int, element_bytes: int, key_bytes: int) -> Engine:
    """The first call for each pair of widths compiles."""
    contract.check_card(card)
    properties, shape = torch.cuda.get_device_properties(card), shape_on(card, key_bytes)
    ops = build(element_bytes, key_bytes, shape, [10 * properties.major + properties.minor])
    return Engine(ops, shape, properties.multi_processor_count)


def shape_on(card: int, key_bytes: int) -> Shape:
    shared_bytes = torch.cuda.get_device_properties(card).shared_memory_per_multiprocessor
    return block_shapes.shape_for(shared_bytes, key_bytes)


def build(element_bytes: int, key_bytes: int, shape: Shape, architectures: Sequence[int]) -> Any:
    macros = macros_for(element_bytes, key_bytes, shape)
    return load_files("fast_sort/binding.cpp", "fast_sort/launch.cu", macros, architectures)


def macros_for(element_bytes: int, key_bytes: int, shape: Shape) -> dict[str, int]:
    return {
        "ELEMENT_BYTES": element_bytes,
        "KEY_BYTES": key_bytes,
        "SHAPE_THREADS": shape.threads,
        "SHAPE_ITEMS": shape.items,
        "SHAPE_BLOCKS": shape.blocks,
    }
