"""What stops a kernel. Each message names the user's line, and the program or thread."""

from dataclasses import dataclass, fields

from gpusim.core.grid import Position, thread_name
from gpusim.core.source import Line

VERBS = {"load": "load from", "store": "store to", "atomic": "atomically update"}


@dataclass(eq=False, repr=False)
class _Report(Exception):
    """A fault whose fields a trace keeps."""

    def __reduce__(self) -> tuple:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def __repr__(self) -> str:
        return str(self)

    def _render_traceback_(self) -> list[str]:
        """What Jupyter shows in place of a traceback through the simulator."""
        return [f"{type(self).__name__}: {self}"]


@dataclass(eq=False, repr=False)
class OutOfBounds(_Report, IndexError):
    """A load, store or atomic update that would have left its array. It did not happen."""

    kernel: str
    program: Position  # or the block
    kind: str  # "load", "store" or "atomic"
    tensor: str | None  # the parameter or the array; None for an address that is near no array
    index: int  # of the first lane that is outside, in elements from the array's start
    size: int  # the valid indices are 0 to size - 1
    lanes: int  # how many lanes of the program, or threads of the block, are outside
    where: Line
    message: str
    masked: bool = False  # in Triton: whether the access had a mask
    thread: Position = ()  # in CUDA C++: the first thread that is outside
    space: str = "global"  # or "shared", "dynamic" (shared), "local", or "null" for a null pointer

    def __str__(self) -> str:
        return f"In {self.kernel}, {self.message}"


@dataclass(eq=False, repr=False)
class Undefined(_Report, RuntimeError):
    """Undefined behaviour: something for which CUDA promises no result."""

    # "unwritten": a read of shared memory, or a use of a thread's own data, that no thread wrote
    # "barrier": a __syncthreads() that only some of a block's running threads reach
    # "warp": the same for a shuffle, a vote or a __syncwarp()
    # "lane": a value that was shuffled from a lane that took no part
    # "misaligned": an access at an address that is no multiple of its size
    kind: str
    kernel: str
    block: Position
    thread: Position
    where: Line
    message: str

    def __str__(self) -> str:
        return f"In {self.kernel}, {thread_name(self.block, self.thread)} {self.message}"


class KernelFault(RuntimeError):
    """Anything else that ends a kernel on a GPU, or leaves its result undefined."""

    def __init__(self, message: str, where: Line) -> None:
        super().__init__(message, where)
        self.message, self.where = message, where

    def __str__(self) -> str:
        return f"{self.message}\n    {self.where}"

    def _render_traceback_(self) -> list[str]:
        return [f"KernelFault: {self}"]


class OutOfTime(KernelFault):
    """A loop has run for longer than the simulator allows. It might have ended later."""


class Overflow(KernelFault):
    """A 32-bit product wrapped around and was then divided. See `check_products`."""
