"""Fill new tensors with a value that no right answer holds, so an unwritten element shows.

Without this, `torch.empty` often hands back the memory of the previous, right, answer.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_INTEGER_OF_SIZE = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# By element size. From two bytes up, each is a NaN in every float type of that size.
PATTERN = {1: 0x7B, 2: 0x7FAD, 4: 0x7FDEAD00, 8: 0x7FFDEAD07FDEAD00}
_ALLOCATORS = (torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty)


def bits(x: torch.Tensor) -> torch.Tensor:
    """The same memory, seen as signed integers."""
    return x.detach().view(_INTEGER_OF_SIZE[x.element_size()])


def poison_(x: torch.Tensor) -> torch.Tensor:
    if x.dtype == torch.bool:
        return x.fill_(True)
    bits(x).fill_(PATTERN[x.element_size()])
    return x


def is_poison(x: torch.Tensor) -> torch.Tensor:
    return bits(x) == PATTERN[x.element_size()]


class poisoned_allocations(TorchFunctionMode):
    """Inside this context, `torch.empty` and its kin return poison, up to `max_bytes` a tensor."""

    def __init__(self, max_bytes: float = float("inf")) -> None:
        super().__init__()
        self.max_bytes = max_bytes

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in _ALLOCATORS and result.nbytes <= self.max_bytes and not result.is_complex():
            # A fill under capture would become part of the graph, and be timed with it.
            capturing = result.device.type == "cuda" and torch.cuda.is_current_stream_capturing()
            if not capturing:
                poison_(result)
        return result
