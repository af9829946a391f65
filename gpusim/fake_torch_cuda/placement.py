"""Where each tensor would be on a machine with a GPU, and which bytes a piece of work touches."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from gpusim.core import poison
from gpusim.core.pytrees import tensors_in
from torch.utils._python_dispatch import _disable_current_modes

Place = Literal["card", "host", "pinned"]  # pinned is host memory that the card can copy by itself
MAX_POISONED_BYTES = 2**26  # a larger tensor stays untouched, so its pages need no memory

_places: weakref.WeakKeyDictionary[torch.UntypedStorage, Place] = weakref.WeakKeyDictionary()
_unified = 0


class _Request(threading.local):
    """Where the torch function that is running puts its new tensors."""

    asked: Place | None = None  # by a `device` argument
    implied: Place = "host"  # by its tensors, for the temporaries that it makes from nothing


request = _Request()


def dense(tree: Any) -> list[torch.Tensor]:
    """Those tensors in `tree` that have a storage with bytes in it."""
    return [x for x in tensors_in(tree) if x.layout == torch.strided and not x.is_meta]


def place_of(x: torch.Tensor) -> Place:
    return _places.get(x.untyped_storage(), "host") if x.layout == torch.strided else "host"


def on_card(x: torch.Tensor) -> bool:
    return place_of(x) == "card"


def holds(storage: torch.UntypedStorage) -> bool:
    return _places.get(storage) == "card"


def place(x: torch.Tensor, where: Place = "card") -> torch.Tensor:
    """Declare where the memory of `x` is, and return `x`."""
    _places[x.untyped_storage()] = where
    return x


def leave_unwritten(x: torch.Tensor) -> None:
    """Fill `x` with poison, as the model's memory is until something writes it."""
    if x.nbytes <= MAX_POISONED_BYTES and not x.is_complex():
        poison.poison_(x)


@contextmanager
def unified_memory() -> Iterator[None]:
    """Inside this block, the card and the host can both reach every tensor."""
    global _unified
    _unified += 1
    try:
        yield
    finally:
        _unified -= 1


@contextmanager
def bypassed() -> Iterator[None]:
    """Inside this block torch is plain torch, and every tensor is on the CPU."""
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


def is_unified() -> bool:
    return _unified > 0


@dataclass(frozen=True)
class TensorBytes:
    """The bytes of a tensor within its storage."""

    start: int
    shape: tuple[int, ...]  # the tensor's, and then the bytes of one element
    strides: tuple[int, ...]

    @classmethod
    def of(cls, x: torch.Tensor) -> "TensorBytes":
        strides = (*(stride * x.itemsize for stride in x.stride()), 1)
        return cls(int(x.storage_offset()) * x.itemsize, (*x.shape, x.itemsize), strides)

    def within(self, marks: np.ndarray) -> np.ndarray:
        """A view of `marks`, which has a byte for each byte of the storage."""
        return np.lib.stride_tricks.as_strided(marks[self.start :], self.shape, self.strides)

    def mark(self, marks: np.ndarray, value: int) -> None:
        self.within(marks)[...] = value


@dataclass(eq=False)
class LaneBytes:
    """The bytes that a kernel's lanes touched within a storage."""

    accesses: list[tuple[np.ndarray, int]] = field(default_factory=list)  # offsets, and a width

    def mark(self, marks: np.ndarray, value: int) -> None:
        for offsets, width in self.accesses:
            marks[offsets[:, None] + np.arange(width)] = value


@dataclass(frozen=True)
class StorageBytes:
    """Some bytes of one storage."""

    storage: torch.UntypedStorage
    extent: TensorBytes | LaneBytes

    @classmethod
    def of(cls, x: torch.Tensor) -> "StorageBytes":
        return cls(x.untyped_storage(), TensorBytes.of(x))

    def overlaps(self, other: TensorBytes | LaneBytes) -> bool:
        mine, theirs = np.zeros((2, self.storage.nbytes()), bool)
        self.extent.mark(mine, True)
        other.mark(theirs, True)
        return bool((mine & theirs).any())
