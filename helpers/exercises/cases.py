"""Make the inputs of a check, and name them in feedback."""

from typing import Any

import torch
from helpers import units
from helpers.exercises.rules.calls import Case

INT_MIN, INT_MAX = -(2**31), 2**31 - 1


def fresh(*shape: int, low: int = -99, high: int = 100, dtype: torch.dtype = torch.float32) -> Any:
    """New random whole numbers on the CPU: easy to read in feedback, and exact to add up."""
    return torch.randint(low, high, shape).to(dtype)


def fresh_ints(n: int, low: int = INT_MIN, high: int = INT_MAX + 1) -> torch.Tensor:
    """A `fresh` vector of int32, by default from that type's whole range."""
    return fresh(n, low=low, high=high, dtype=torch.int32)


def describe(case: Case) -> str:
    """The arguments in a few words, such as "5 float32 elements and 2.5"."""
    parts = [_describe(value) for value in case]
    if len(parts) > 1 and isinstance(case[0], torch.Tensor) and parts[0] == parts[1]:
        parts[:2] = [f"two tensors of {parts[0].removeprefix('a tensor of ')}"]
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])) or "no arguments"


def _describe(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        return f"`{value!r}`"
    dtype = str(value.dtype).removeprefix("torch.")
    strides = "" if value.is_contiguous() else f" (strides {value.stride()})"
    if value.ndim == 1:
        return units.plural(len(value), f"{dtype} element") + strides
    return f"a tensor of shape {tuple(value.shape)}, {dtype}{strides}"
