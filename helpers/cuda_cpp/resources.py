"""What a kernel needs of a multiprocessor, and so how many of its blocks fit on one."""

import math
import re
from dataclasses import dataclass

from gpusim.core.hardware import MAX_THREADS, WARP_SIZE
from helpers import units

_QUARTERS = 4  # of a multiprocessor. Each has its own registers, and a warp lives in one.
_REGISTERS = 16_384  # of a quarter
_REGISTER_STEP = 256  # in which a warp is given them


def _up_to(step: int, amount: int) -> int:
    return -(-amount // step) * step


@dataclass(frozen=True)
class Limits:
    """Of one multiprocessor."""

    warps: int
    blocks: int
    shared_bytes: int
    reserved_bytes: int  # of shared memory, that the system takes for each block
    block_shared_bytes: int  # the most that one block may have


@dataclass(frozen=True)
class Occupancy:
    """How full a multiprocessor is, when it holds all the blocks that it can."""

    blocks: int
    warps: int
    most_warps: int
    limited_by: str  # "threads", "blocks", "registers" or "shared memory"

    @property
    def fraction(self) -> float:
        return self.warps / self.most_warps

    def __str__(self) -> str:
        return (
            f"{units.plural(self.blocks, 'block')}, {self.warps} of {self.most_warps} warps "
            f"({self.fraction:.0%}), limited by {self.limited_by}"
        )


@dataclass(frozen=True)
class Resources:
    """As NVIDIA's assembler, ptxas, reports them."""

    registers: int  # for each thread
    local_bytes: int  # for each thread: arrays that are not in registers, and spills
    spilled_bytes: int  # of the stores that move registers to local memory
    shared_bytes: int  # for each block, without dynamic shared memory
    launch_bound: int  # the most threads that `__launch_bounds__` allows

    @classmethod
    def of(cls, symbol: str, log: str, ptx: str) -> "Resources":
        report = log.partition(f"entry function '{symbol}'")[2].partition("Compile time")[0]
        report = report.partition("Compiling entry")[0]
        figures = (
            re.search(rf"(\d+) {what}", report)
            for what in ("registers", "bytes stack frame", "bytes spill stores", "bytes smem")
        )
        registers, local, spilled, shared = (int(found[1]) if found else 0 for found in figures)
        heading = ptx.partition(f".entry {symbol}(")[2].partition("{")[0]
        bound = re.search(r"\.maxntid ([\d, ]+)", heading)
        most = math.prod(map(int, bound[1].split(","))) if bound else MAX_THREADS
        return cls(registers, local, spilled, shared, most)

    @property
    def warps_by_registers(self) -> int:
        each = _up_to(_REGISTER_STEP, max(self.registers, 1) * WARP_SIZE)
        return _QUARTERS * (_REGISTERS // each)

    def occupancy(self, threads: int, dynamic_bytes: int, limits: Limits, arch: int) -> Occupancy:
        warps = -(-threads // WARP_SIZE)
        step = 256 if arch < 80 else 128  # in which a block is given shared memory
        shared = _up_to(step, self.shared_bytes + dynamic_bytes + limits.reserved_bytes)
        fitting = {
            "threads": limits.warps // warps,
            "blocks": limits.blocks,
            "registers": self.warps_by_registers // warps,
            "shared memory": limits.shared_bytes // max(shared, 1),
        }
        tightest = min(fitting, key=fitting.__getitem__)
        return Occupancy(fitting[tightest], fitting[tightest] * warps, limits.warps, tightest)
