"""The memory that one launch may touch.

A kernel never sees a real address. Each pointer argument gets a made-up one, petabytes from the
next, so every pointer derived from it still says which argument it came from, however far it has
strayed. An access is checked against that argument, and only then given its real address.
Only a pointer that is cast to an integer shows the real one.
"""

import ctypes
import gc
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gpusim.core.errors import NeedsGPU
from gpusim.core.source import Line

SLOT_BITS = 52
_MOST_REGIONS = 2 ** (63 - SLOT_BITS) - 2
_ALIGNMENT = 256  # a made-up address keeps the real one's remainder, so alignment tests agree
_VERBS = {"load": "load from", "store": "store to", "atomic": "atomically update"}


def span(tensor: torch.Tensor) -> int:
    """The number of elements from a tensor's first to its last, the gaps of a view included."""
    if tensor.numel() == 0:
        return 0
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return 1 + sum((size - 1) * stride for size, stride in steps)


def program_name(program: tuple[int, ...]) -> str:
    return f"program {program[0] if len(program) == 1 else program}"


@dataclass(eq=False, repr=False)
class OutOfBounds(IndexError):
    """A load, store or atomic update that would have left its tensor. It did not happen."""

    kernel: str
    program: tuple[int, ...]  # one number for each axis of the grid
    kind: str  # "load", "store" or "atomic"
    tensor: str | None  # the kernel's parameter; None for an address near no tensor at all
    index: int  # of the first lane that is outside, in elements from the tensor's start
    size: int  # the valid indices are 0 to size - 1
    lanes: int  # how many lanes are outside
    masked: bool  # whether the access had a mask
    where: Line

    def __reduce__(self) -> tuple:
        return OutOfBounds, tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        attempt = f"In {self.kernel}, {program_name(self.program)} tried to {_VERBS[self.kind]}"
        if self.tensor is None:
            place = "an address far from every tensor that the kernel was given"
        elif self.size == 0:
            place = f"{self.tensor}[{self.index}], but that tensor is empty"
        else:
            place = f"{self.tensor}[{self.index}], but its indices run from 0 to {self.size - 1}"
        lanes = "One lane is" if self.lanes == 1 else f"{self.lanes} lanes are"
        return f"{attempt} {place}.\n    {self.where}\n{lanes} outside. {self._advice()}"

    def _advice(self) -> str:
        if self.tensor is None:
            return "Was the offset read from memory that nothing has written?"
        if self.index < 0 and self.size >= 2**31:
            return "A 32-bit offset wraps round to a negative one at 2**31: compute it in tl.int64."
        if self.masked:
            return "Either that lane's offset is wrong, or the mask should have switched it off."
        return "The access has no mask, so every lane takes part."

    def _render_traceback_(self) -> list[str]:
        """What Jupyter shows in place of a traceback through the interpreter."""
        return [f"OutOfBounds: {self}"]


class KernelFault(RuntimeError):
    """Something else that ends a kernel on a GPU, or leaves its result undefined."""

    def __init__(self, message: str, where: Line) -> None:
        super().__init__(message, where)
        self.message, self.where = message, where

    def __str__(self) -> str:
        return f"{self.message}\n    {self.where}"

    def _render_traceback_(self) -> list[str]:
        return [f"KernelFault: {self}"]


@dataclass(frozen=True)
class Region:
    """One pointer argument, or a tensor whose address the kernel has read."""

    name: str
    tensor: torch.Tensor
    address: int  # the real one
    base: int  # the one that the kernel sees
    nbytes: int

    def outside(self, offsets: np.ndarray, width: int) -> np.ndarray:
        return (offsets < 0) | (offsets > self.nbytes - width)

    def elements(self, skipped: int, dtype: np.dtype) -> np.ndarray:
        """The memory itself, from `skipped` bytes in."""
        count = (self.nbytes - skipped) // dtype.itemsize
        return np.frombuffer(self._bytes, dtype, count, skipped)

    @cached_property
    def _bytes(self) -> Any:
        return (ctypes.c_char * self.nbytes).from_address(self.address)


class Memory:
    def __init__(self) -> None:
        self.regions: list[Region] = []

    def admit(self, name: str, tensor: torch.Tensor) -> int:
        """Let the launch touch `tensor`, and return the address by which the kernel knows it."""
        if len(self.regions) == _MOST_REGIONS:
            raise NeedsGPU(f"A launch on more than {_MOST_REGIONS} tensors needs a GPU.")
        address = tensor.data_ptr()
        middle = (2 * len(self.regions) + 3) << (SLOT_BITS - 1)
        nbytes = span(tensor) * tensor.element_size()
        self.regions.append(Region(name, tensor, address, middle + address % _ALIGNMENT, nbytes))
        return self.regions[-1].base

    def owners(
        self, addresses: np.ndarray, active: np.ndarray
    ) -> Iterator[tuple[Region | None, np.ndarray]]:
        """Each argument that the lanes point into, with those of its lanes that are active."""
        slots = addresses >> SLOT_BITS
        first = int(slots.flat[0])
        if (slots == first).all():
            yield self.region_in(first), active
        else:
            for slot in np.unique(slots[active]):
                yield self.region_in(int(slot)), active & (slots == slot)

    def real_addresses(self, pointers: Any) -> np.ndarray:
        lanes = np.array(pointers, np.int64, ndmin=1)
        for region, on in list(self.owners(lanes, np.ones(lanes.shape, bool))):
            if region:
                lanes[on] += region.address - region.base
        return lanes.reshape(np.shape(pointers))

    def pointers_to(self, addresses: Any) -> np.ndarray:
        """Pointers for real addresses, such as those in a table. Their tensors are admitted."""
        lanes = np.array(addresses, np.int64, ndmin=1)
        pointers, waiting = lanes % 2**SLOT_BITS, lanes != 0
        while waiting.any():
            address = int(lanes[waiting][0])
            start, end = address, address + 1
            if region := self._holding(address):
                start, end = region.address, region.address + region.nbytes
            inside = waiting & (lanes >= start) & (lanes < end)
            if region:
                pointers[inside] = lanes[inside] + (region.base - start)
            waiting &= ~inside
        return pointers.reshape(np.shape(addresses))

    def _holding(self, address: int) -> Region | None:
        for region in self.regions:
            if 0 <= address - region.address < region.nbytes:
                return region
        for start, nbytes, tensor in self._live_tensors:
            if 0 <= address - start < nbytes:
                self.admit(f"tensor_{len(self.regions)}_by_address", tensor)
                return self.regions[-1]
        return None

    @cached_property
    def _live_tensors(self) -> list[tuple[int, int, torch.Tensor]]:
        """The address and size of every tensor in this process, the largest first."""
        tensors = [x for x in gc.get_objects() if type(x) in (torch.Tensor, torch.nn.Parameter)]
        tensors = [x for x in tensors if x.is_cpu and x.layout == torch.strided and not x.is_nested]
        extents = [(x.data_ptr(), span(x) * x.element_size(), x) for x in tensors]
        return sorted(extents, key=lambda extent: -extent[1])

    def region_in(self, slot: int) -> Region | None:
        return self.regions[slot - 1] if 1 <= slot <= len(self.regions) else None
