"""The memory that one launch may touch.

A kernel never sees a real address. Each pointer argument gets a made-up one, petabytes from the
next, so every pointer derived from it still says which argument it came from, however far it has
strayed. An access is checked against that argument, and only then given its real address.
Only a pointer that is cast to an integer shows the real one.
"""

import ctypes
import gc
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gpusim.core.errors import NeedsGPU

SLOT_BITS = 52
_MOST_REGIONS = 2 ** (63 - SLOT_BITS) - 2
_ALIGNMENT = 256  # a made-up address keeps the real one's remainder, so alignment tests agree


def span(tensor: torch.Tensor) -> int:
    """The number of elements from a tensor's first to its last, the gaps of a view included."""
    if tensor.numel() == 0:
        return 0
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return 1 + sum((size - 1) * stride for size, stride in steps)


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
