"""Check a launch's grid and arguments, and turn the arguments into what the kernel's IR takes."""

import math
import operator
from collections.abc import Iterator
from typing import Any

import torch
from gpusim.core.hardware import GRID_LIMITS
from gpusim.core.memory import Memory
from gpusim.triton_ir import triton_internals
from gpusim.triton_ir.tensor_descriptors import Window


def checked_grid(grid: Any, arguments: dict[str, Any]) -> tuple[int, ...]:
    """The grid as a tuple of ints. Raises for one that a GPU would refuse."""
    grid = grid(arguments) if callable(grid) else grid
    if not isinstance(grid, tuple | list) or not 1 <= len(grid) <= 3:
        raise TypeError(f"the grid must be a tuple of 1 to 3 integers, such as (4,), not {grid!r}")
    if not all(hasattr(size, "__index__") for size in grid):
        raise TypeError(f"the grid must hold integers, not {grid!r}: divide with triton.cdiv")
    sizes = tuple(operator.index(size) for size in grid)
    if not all(size <= limit for size, limit in zip(sizes, GRID_LIMITS, strict=False)):
        raise ValueError(f"the grid {sizes} is too large: a GPU allows {GRID_LIMITS} at most")
    return sizes


def check_type(name: str, value: Any) -> None:
    """Raise if a kernel cannot take `value` for a parameter that is not a constexpr."""
    try:
        triton_internals.inferred_type(value)
    except TypeError:
        raise TypeError(
            f"{name} is a {type(value).__name__}, but a kernel takes tensors and Python numbers"
        ) from None


def flattened(memory: Memory, name: str, value: Any, type_name: Any) -> Iterator[Any]:
    """The IR's values for one argument, whose tensors are admitted to `memory`."""
    if isinstance(type_name, tuple):
        for i, (item, its_type) in enumerate(zip(value, type_name, strict=True)):
            yield from flattened(memory, f"{name}[{i}]", item, its_type)
    elif type_name.startswith("tensordesc"):
        padding = math.nan if value.padding == "nan" else 0.0
        yield Window(_pointer(memory, name, value.base), value.shape, value.strides, padding)
        yield from (*value.shape, *value.strides)
    elif type_name.startswith("*"):
        yield _pointer(memory, name, value)
    elif type_name != "constexpr":
        yield operator.index(value) if type_name[0] in "iu" else float(value)


def _pointer(memory: Memory, name: str, value: Any) -> Any:
    if value is None or isinstance(value, int):  # for a parameter that is annotated as a pointer
        return memory.pointers_to(value or 0)
    tensor = value if isinstance(value, torch.Tensor) else value.base  # triton.reinterpret
    if not tensor.is_cpu:
        raise ValueError(f"{name} is on {tensor.device}, but the interpreter runs on the CPU")
    return memory.admit(name, tensor)
