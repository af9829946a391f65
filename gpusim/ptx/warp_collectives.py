"""Shuffles, votes, matches and reductions: what the threads of a warp compute together.

Each function takes the threads that have met, and returns a value for each of their results.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from gpusim.core.hardware import WARP_SIZE
from gpusim.core.number_formats import Array
from gpusim.ptx.instruction_table import Handler, Operands, implements
from gpusim.ptx.ptx_parser import POISON, Instruction
from gpusim.ptx.thread_state import ThreadGroup

LANE_BITS = np.uint32(1) << np.arange(WARP_SIZE, dtype=np.uint32)


def bits_of(flags: Array) -> Array:
    """A mask for each 32 flags."""
    return np.packbits(flags, bitorder="little").view(np.uint32)


class Warps:
    """Some threads, as a table with a row for each of their warps."""

    def __init__(self, ids: Array) -> None:
        self.lane, self.warp = ids % WARP_SIZE, ids // WARP_SIZE
        present = np.zeros(self.warp.max() + 1, np.intp)
        present[self.warp] = 1
        rows = np.cumsum(present)
        self.row, self.count = rows[self.warp] - 1, int(rows[-1])
        self.cell = self.row * WARP_SIZE + self.lane

    def table(self, values: Array | bool) -> Array:
        """With zeros for the threads that are not here."""
        table = np.zeros(self.count * WARP_SIZE, np.asarray(values).dtype)
        table[self.cell] = values
        return table.reshape(-1, WARP_SIZE)

    def ballot(self, flags: Array | bool = True) -> Array:
        """For each thread, the lanes of its warp whose flag is set."""
        return bits_of(self.table(flags))[self.row]

    def peers(self, values: Array) -> Array:
        """For each thread, the lanes of its warp that have the same value."""
        if (values == values[0]).all():
            return self.ballot()
        table = self.table(values)
        return bits_of(table[:, :, None] == table[:, None, :])[self.cell] & self.ballot()


@dataclass
class Collective:
    warps: Warps
    members: Array  # for each thread, the lanes that it has met
    source: Array | None = None  # after a shuffle: the lane that each thread has read

    @property
    def reads_absent_lane(self) -> Array:
        """Which threads have read a lane that took no part."""
        return self.members & LANE_BITS[self.source] == 0

    def fetch(self, values: Array) -> Array:
        return self.warps.table(values)[self.warps.row, self.source]


def _shuffle(
    inst: Instruction, at: Collective, values: Array, by: Array, bounds: Array
) -> list[Array]:
    lane, mode = at.warps.lane, inst.modifiers[1]
    by, segment = by.astype(np.intp) & 31, bounds >> 8 & 31
    limit = lane & segment | bounds & 31 & ~segment
    source = {
        "up": lambda: lane - by,
        "down": lambda: lane + by,
        "bfly": lambda: lane ^ by,
        "idx": lambda: lane & segment | by & ~segment,
    }[mode]()
    inside = source >= limit if mode == "up" else source <= limit
    at.source = np.where(inside, source, lane)
    return [np.where(at.reads_absent_lane, POISON[4], at.fetch(values)), inside]


def _vote(inst: Instruction, at: Collective, flags: Array) -> list[Array]:
    yes = at.warps.ballot(flags) & at.members
    everyone = yes == at.members
    outcomes = {"ballot": yes, "any": yes != 0, "all": everyone, "uni": everyone | (yes == 0)}
    return [outcomes[inst.modifiers[1]]]


def _match(inst: Instruction, at: Collective, values: Array) -> list[Array]:
    peers = at.warps.peers(values) & at.members
    if "any" in inst.modifiers:
        return [peers]
    return [np.where(peers == at.members, peers, 0), peers == at.members]


def _reduce(inst: Instruction, at: Collective, values: Array) -> list[Array]:
    name = inst.modifiers[1]
    fn = getattr(
        np, {"add": "add", "min": "minimum", "max": "maximum"}.get(name, f"bitwise_{name}")
    )
    group = at.warps.row << 32 | at.members
    order = np.argsort(group, kind="stable")
    first = np.diff(group[order], prepend=-1) != 0
    result = np.empty_like(values)
    result[order] = fn.reduceat(values[order], np.flatnonzero(first))[np.cumsum(first) - 1]
    return [result]


COLLECTIVES: dict[str, Callable[..., list[Array]]] = {
    "shfl": _shuffle,
    "vote": _vote,
    "match": _match,
    "redux": _reduce,
    "bar": lambda inst, at: [],
}


@implements(["activemask"])
def _active_mask(inst: Instruction, operands: Operands) -> Handler:
    write = operands.writer(inst.operands[0], "b32")

    def active_mask(group: ThreadGroup) -> None:
        write(group, Warps(group.ids).ballot())

    return active_mask
