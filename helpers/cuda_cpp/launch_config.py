"""Check what stands between the square brackets of a launch."""

import functools
import math
import numbers
from typing import Any

from gpusim.core.grid import LaunchConfig
from gpusim.core.hardware import BLOCK_LIMITS, GRID_LIMITS, MAX_THREADS, WARP_SIZE
from helpers.cuda_cpp.resources import Limits, Resources


def parse(kernel: str, given: Any) -> LaunchConfig:
    """Raises for settings that no GPU takes."""
    if type(given) is tuple and {*map(type, given)} == {int}:
        return _remembered(kernel, given)
    return _parse(kernel, given)


def _parse(kernel: str, given: Any) -> LaunchConfig:
    if not isinstance(given, tuple) or len(given) not in (2, 3):
        raise TypeError(
            f"a launch is {kernel}[blocks, threads](...), or {kernel}[blocks, threads, bytes](...) "
            f"with dynamic shared memory, and not {kernel}[{given!r}]"
        )
    grid, block = _shape("blocks", given[0], GRID_LIMITS), _shape("threads", given[1], BLOCK_LIMITS)
    if (threads := math.prod(block)) > MAX_THREADS:
        raise ValueError(f"a block may have {MAX_THREADS:,} threads, and {block} makes {threads:,}")
    shared = given[2] if given[2:] else 0
    if not _is_whole(shared):
        raise TypeError(f"the bytes of shared memory must be a whole number, not {shared!r}")
    if shared < 0:
        raise ValueError(f"the bytes of shared memory must be 0 or more, not {shared}")
    return LaunchConfig(grid, block, int(shared))


_remembered = functools.lru_cache(maxsize=1024)(_parse)  # a launch has only microseconds


def _is_whole(value: Any) -> bool:
    return type(value) is int or (isinstance(value, numbers.Integral) and type(value) is not bool)


def _shape(what: str, given: Any, limits: tuple[int, ...]) -> tuple[int, ...]:
    sizes = given if isinstance(given, tuple | list) else (given,)
    if not 1 <= len(sizes) <= 3 or not all(map(_is_whole, sizes)):
        hint = " Divide with //." if any(isinstance(size, float) for size in sizes) else ""
        raise TypeError(
            f"the {what} must be a whole number, or a tuple of up to three, not {given!r}.{hint}"
        )
    if min(sizes) < 1:
        raise ValueError(
            f"a GPU refuses a launch with {given} {what}. If there is no work, skip the launch."
        )
    if any(size > limit for size, limit in zip(sizes, limits, strict=False)):
        most = f"{limits[0]:,}" if len(sizes) == 1 else limits
        raise ValueError(f"{given} {what} are too many: a GPU allows {most} at most")
    return tuple(map(int, sizes))


def check_fit(kernel: str, settings: LaunchConfig, needs: Resources, limits: Limits) -> None:
    """Raise if one block of this kernel does not fit on this card."""
    threads = math.prod(settings.block)
    if threads > needs.launch_bound:
        raise ValueError(
            f"the __launch_bounds__ of {kernel} allow {needs.launch_bound} threads, not {threads}"
        )
    if threads > (most := needs.warps_by_registers * WARP_SIZE):
        raise ValueError(
            f"{kernel} has {needs.registers} registers for each thread, so a block may have {most} "
            f"threads, not {threads}. __launch_bounds__({threads}) tells the compiler to use fewer."
        )
    if (wanted := needs.shared_bytes + settings.shared) > limits.block_shared_bytes:
        raise ValueError(
            f"a block of {kernel} would have {wanted:,} bytes of shared memory, and this card "
            f"allows {limits.block_shared_bytes:,}"
        )
