"""The registers that tell a thread where it is: each with its size in bytes, and its value."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from gpusim.core import hardware

if TYPE_CHECKING:
    from gpusim.ptx.machine import Machine


def _size(shape: tuple[int, ...], axis: int) -> int:
    return (*shape, 1, 1)[axis]


def _index(numbers: Any, shape: tuple[int, ...], axis: int) -> Any:
    if _size(shape, axis) == 1:
        return 0
    return numbers // int(np.prod(shape[:axis])) % shape[axis]


def _thread(machine: "Machine") -> np.ndarray:
    return np.tile(np.arange(machine.pitch), machine.blocks)


def _lane(machine: "Machine") -> np.ndarray:
    return _thread(machine) % hardware.WARP_SIZE


_BY_AXIS: dict[str, Callable[[int, "Machine"], Any]] = {
    "%tid": lambda axis, m: _index(_thread(m), m.run.block, axis),
    "%ntid": lambda axis, m: _size(m.run.block, axis),
    "%ctaid": lambda axis, m: _index(m.first + m.block_of, m.run.grid, axis),
    "%nctaid": lambda axis, m: _size(m.run.grid, axis),
}
SPECIALS: dict[str, tuple[int, Callable[["Machine"], Any]]] = {
    **{
        f"{name}.{letter}": (4, partial(value, axis))
        for name, value in _BY_AXIS.items()
        for axis, letter in enumerate("xyz")
    },
    "WARP_SZ": (4, lambda m: hardware.WARP_SIZE),
    "%laneid": (4, _lane),
    "%warpid": (4, lambda m: _thread(m) // hardware.WARP_SIZE),
    "%lanemask_eq": (4, lambda m: 1 << _lane(m)),
    "%lanemask_lt": (4, lambda m: (1 << _lane(m)) - 1),
    "%lanemask_le": (4, lambda m: (2 << _lane(m)) - 1),
    "%lanemask_gt": (4, lambda m: -2 << _lane(m)),
    "%lanemask_ge": (4, lambda m: -1 << _lane(m)),
    "%dynamic_smem_size": (4, lambda m: m.run.shared),
}
