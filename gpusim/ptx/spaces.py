"""Where an address points: into a tensor, or into one of a block's or a thread's own arrays.

As with tensors, each array gets a made-up address far from all others. So an access that strays
still says which array it was meant for. The low bits are real, and so are banks and alignment.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gpusim.core.memory import SLOT_BITS, Memory, Region
from gpusim.core.number_formats import Array
from gpusim.ptx.ptx_parser import POISON, UNSIGNED

# What `cvta` adds to an address within a space, to make one that says which space it is in.
WINDOWS = {"global": 0, "const": 0, "shared": -(3 << SLOT_BITS - 1), "local": -(7 << SLOT_BITS - 1)}
_SLOT_BITS = {"shared": 24, "local": 32}  # an address in shared memory has only 32 bits
MOST_SHARED_ARRAYS = 255
LOCAL = "a local array"  # in place of its name, which the compiler does not keep
UNWRITTEN = 2**16 - 1
Subset = slice | Array  # which of a group's threads


@dataclass(frozen=True)
class DeclaredArray:
    """A `__shared__` or local array."""

    name: str
    space: str
    base: int
    nbytes: int
    itemsize: int  # 0 if it is unknown, and has to be guessed from the accesses
    dynamic: bool = False


def base_of(space: str, number: int) -> int:
    """The address of the array with that number."""
    return (2 * number + 3) << _SLOT_BITS[space] - 1


class ArrayCopies:
    """One array of every block, or of every thread. It starts as poison."""

    def __init__(self, declared: DeclaredArray, owners: int) -> None:
        self.declared, self.name, self.nbytes = declared, declared.name, declared.nbytes
        self.pitch = -(-declared.nbytes // 16) * 16
        pattern = POISON[declared.itemsize if declared.itemsize in (1, 2, 8) else 4]
        self.data = pattern.repeat(owners * self.pitch // pattern.itemsize).view(np.uint8)

    @cached_property
    def shadow(self) -> Array:
        """For each byte of a local array: `UNWRITTEN`, or the taint of its value."""
        return np.full(len(self.data), UNWRITTEN, np.uint16)


Target = Region | ArrayCopies


def space_of(target: Target | None) -> str:
    return target.declared.space if isinstance(target, ArrayCopies) else "global"


def elements_of(target: Target, width: int) -> Array:
    """The memory itself, in aligned pieces of `width` bytes."""
    if isinstance(target, ArrayCopies):
        return target.data.view(UNSIGNED[width])
    return target.elements(-target.address % width, UNSIGNED[width])


class Spaces:
    def __init__(
        self, memory: Memory, arrays: Sequence[DeclaredArray], blocks: int, threads: int
    ) -> None:
        self.memory, self._owners = memory, {"shared": blocks, "local": threads}
        self._declared = {(a.space, a.base >> _SLOT_BITS[a.space]): a for a in arrays}
        self.copies: dict[tuple[str, int], ArrayCopies] = {}

    def resolve(
        self, space: str, addresses: Array
    ) -> Iterator[tuple[Target | None, Array, Subset]]:
        """Each array that the addresses point into, the offsets in it, and the threads.

        `space` is "" for generic addresses, whose high bits tell their space.
        """
        if space == "shared":
            addresses = addresses & 2**32 - 1
        slots = addresses >> _SLOT_BITS.get(space, SLOT_BITS)
        if (slots == slots[0]).all():
            parts: list[tuple[int, Subset]] = [(int(slots[0]), slice(None))]
        else:
            parts = [(slot, np.flatnonzero(slots == slot)) for slot in np.unique(slots).tolist()]
        for slot, lanes in parts:
            mine = addresses[lanes]
            if space in _SLOT_BITS:
                copies = self._copies(space, slot)
                yield copies, mine - (copies.declared.base if copies else 0), lanes
                continue
            inner = next((s for s in _SLOT_BITS if WINDOWS[s] >> SLOT_BITS == slot), None)
            if inner and not space:
                within = self.resolve(inner, mine - WINDOWS[inner])
            elif slot == 0 and (known := self.memory.pointers_to(mine) != mine).all():
                within = self.resolve("global", self.memory.pointers_to(mine[known]))
            else:
                region = self.memory.region_in(slot)
                yield region, mine - (region.base if region else 0), lanes
                continue
            everyone = np.arange(len(addresses))[lanes]
            yield from ((target, offsets, everyone[some]) for target, offsets, some in within)

    def _copies(self, space: str, slot: int) -> ArrayCopies | None:
        if (space, slot) not in self.copies and (space, slot) in self._declared:
            self.copies[space, slot] = ArrayCopies(self._declared[space, slot], self._owners[space])
        return self.copies.get((space, slot))
