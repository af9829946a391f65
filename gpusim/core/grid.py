"""How the programs of a grid and the threads of a block are numbered and named.

Triton's "program" is CUDA's "block". Both are numbered with axis 0 changing fastest.
"""

import math
from typing import NamedTuple

import numpy as np
from gpusim.core.hardware import WARP_SIZE

Position = tuple[int, ...]  # one number for each axis of a grid or a block


class LaunchConfig(NamedTuple):
    """What CUDA C++ has between `<<<` and `>>>`."""

    grid: Position
    block: Position
    shared: int  # bytes of dynamic shared memory


def position_at(number: int, shape: Position) -> Position:
    if len(shape) == 1:  # the usual case, which a trace needs for every access
        return (int(number),)
    return tuple(int(part) for part in np.unravel_index(number, shape, order="F"))


def number_of(position: Position, shape: Position) -> int:
    return int(np.ravel_multi_index(position, shape, order="F"))


def pitch_of(block: Position) -> int:
    """The distance between the numbers of two neighbouring blocks' first threads.

    A block is padded to whole warps. A Triton launch has no `block`, and its lanes take the place
    of threads: there the pitch is the most lanes that Triton allows.
    """
    return -(-math.prod(block) // WARP_SIZE) * WARP_SIZE if block else 2**20


def position_name(position: Position) -> str:
    return str(position[0] if len(position) == 1 else position)


def program_name(program: Position) -> str:
    return f"program {position_name(program)}"


def thread_name(block: Position, thread: Position) -> str:
    return f"thread {position_name(thread)} of block {position_name(block)}"
