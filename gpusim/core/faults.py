"""What stops a kernel, in words that name the line, the block and the thread."""

from dataclasses import dataclass, fields

from gpusim.core.errors import NeedsGPU
from gpusim.core.memory import KernelFault, OutOfBounds
from gpusim.core.source import Line
from gpusim.ptx.ptx_parser import Instruction

Position = tuple[int, ...]  # one number for each axis that the launch has
LOCAL = "a local array"  # whose name the compiler does not keep
VERBS = {"load": "load from", "store": "store to", "atomic": "atomically update"}


def position_name(position: Position) -> str:
    return str(position[0] if len(position) == 1 else position)


def thread_name(block: Position, thread: Position) -> str:
    return f"thread {position_name(thread)} of block {position_name(block)}"


def needs_gpu(what: str, instruction: Instruction) -> NeedsGPU:
    return NeedsGPU(
        f"{what} needs a GPU. NVIDIA's compiler found no error in the code.\n"
        f"    {instruction.where}"
    )


class OutOfTime(KernelFault):
    """A loop has run for longer than the model allows. It might yet have ended."""


@dataclass(eq=False, repr=False)
class ThreadOutOfBounds(OutOfBounds):
    """`program` is the block, `tensor` any array, and `lanes` counts that block's threads."""

    thread: Position
    space: str  # "global", "shared", "dynamic" (shared), "local", or "null" for a null pointer

    def __reduce__(self) -> tuple:
        return ThreadOutOfBounds, tuple(getattr(self, field.name) for field in fields(self))

    def __str__(self) -> str:
        attempt = f"{thread_name(self.program, self.thread)} tried to {VERBS[self.kind]}"
        name = f"{self.tensor}[{self.index}]" + " in shared memory" * (self.space == "shared")
        advice = ""
        if self.space == "null":
            place, advice = "a null pointer", " That is what an empty tensor gives."
        elif self.tensor is None:
            place = "an address far from every array"
            advice = " Was the index read from memory that nothing has written?"
        elif self.size == 0:
            place = f"{name}, but that array is empty"
        else:
            name = f"index {self.index} of {LOCAL}" if self.space == "local" else name
            place = f"{name}, but its indices run from 0 to {self.size - 1}"
        if self.space == "dynamic":
            advice = " Its size is the third launch setting, in bytes: [blocks, threads, bytes]."
        elif 0 < 2**32 - self.index < 2**20 and self.size < 2**31:
            advice = " An unsigned number that goes below 0 becomes a very large one."
        count = "One thread of that block is" if self.lanes == 1 else ""
        count = count or f"{self.lanes} threads of that block are"
        return f"In {self.kernel}, {attempt} {place}.\n    {self.where}\n{count} outside.{advice}"


@dataclass(eq=False, repr=False)
class Undefined(RuntimeError):
    """Something for which CUDA promises no result."""

    # "unwritten": a read of shared memory, or a use of a thread's own data, that no thread wrote
    # "barrier": a __syncthreads() that live threads disagree about
    # "warp": the same for a shuffle, a vote or a __syncwarp()
    # "lane": a value that was shuffled from a lane that took no part
    # "misaligned": an access at an address that is no multiple of its size
    kind: str
    kernel: str
    block: Position
    thread: Position
    where: Line
    message: str

    def __reduce__(self) -> tuple:
        return Undefined, tuple(getattr(self, field.name) for field in fields(self))

    def __str__(self) -> str:
        return f"In {self.kernel}, {thread_name(self.block, self.thread)} {self.message}"

    def __repr__(self) -> str:
        return str(self)

    def _render_traceback_(self) -> list[str]:
        return [f"Undefined: {self}"]
