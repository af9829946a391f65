"""CUDA graphs.

A capture notes each operator and launch, with the very memory and numbers that it was given. The
work does run, so that later steps get sensible values, and its effects are undone at the end. A
replay does the work again, and runs none of the Python that asked for it.
"""

import ctypes
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from gpusim.core.errors import NeedsGPU
from gpusim.fake_torch_cuda import placement, streams
from gpusim.fake_torch_cuda.streams import Moment, Stream, Unfinished, current, state
from gpusim.fake_torch_cuda.work import Work, announce
from torch.utils._pytree import tree_map_only


@dataclass(frozen=True)
class _Address:
    """What a graph keeps of a tensor. It does not keep the memory from being freed."""

    storage: weakref.ref[torch.UntypedStorage]
    dtype: torch.dtype
    layout: tuple[Any, ...]

    @classmethod
    def of(cls, x: torch.Tensor) -> "_Address":
        layout = (x.storage_offset(), x.shape, x.stride())
        return cls(weakref.ref(x.untyped_storage()), x.dtype, layout)

    def tensor(self) -> torch.Tensor:
        if (storage := self.storage()) is None:
            raise RuntimeError(
                "the graph uses a tensor that has since been freed. A graph holds only addresses, "
                "so keep every static buffer alive. (A real GPU would silently corrupt memory.)"
            )
        return torch.empty(0, dtype=self.dtype, device="cpu").set_(storage, *self.layout)


class Capture:
    """What a graph holds, and while it is being captured, how to undo it."""

    def __init__(self, origin: Stream, relaxed: bool) -> None:
        self.origin = origin
        self.relaxed = relaxed  # whether the host may wait for streams that are not captured
        self.steps: list[tuple[Callable[..., Any], Any]] = []
        self.pool: list[torch.UntypedStorage] = []  # what it allocated, and the numbers it froze
        self.made: list[torch.Tensor] = []
        self.unfinished: Unfinished = weakref.WeakKeyDictionary()
        self.spoiled = False
        self._contents: dict[torch.UntypedStorage, bytes] = {}  # before its work wrote to them
        self._streams: dict[Stream, Moment] = {}  # each with its end before it joined
        self.join(origin)

    def join(self, stream: Stream) -> None:
        if stream not in self._streams:
            self._streams[stream] = stream.end
            stream.end = Moment(capture=self)

    def spoil(self, reason: str) -> NoReturn:
        self.spoiled = True
        raise torch.AcceleratorError(f"operation not permitted when stream is capturing: {reason}")

    def refuse(self, what: str, unpinned: bool = False) -> NoReturn:
        """Raise, because `what` waits. Torch stops an unpinned copy before CUDA sees it."""
        reason = f"{what} has to wait for the GPU, and during a capture nothing runs"
        if unpinned:
            raise RuntimeError(f"cannot copy between the CPU and the GPU while capturing: {reason}")
        self.spoil(reason)

    def save(self, storages: Iterable[torch.UntypedStorage]) -> None:
        """Call this before captured work writes to `storages`."""
        for storage in storages:
            if storage not in self._contents:
                self._contents[storage] = ctypes.string_at(storage.data_ptr(), storage.nbytes())

    def add(self, step: Callable[..., Any], *arguments: Any) -> None:
        """A replay will call `step` on tensors at the addresses of those in `arguments`."""

        def freeze(x: torch.Tensor) -> _Address:
            if x.ndim == 0 and placement.place_of(x) == "host":  # torch passes it on as a number
                x = x.clone()
                self.pool.append(x.untyped_storage())
            return _Address.of(x)

        with placement.set_aside():
            self.steps.append((step, tree_map_only(torch.Tensor, freeze, arguments)))

    def check_apart(self, storages: Iterable[torch.UntypedStorage]) -> None:
        """Call this before work that is not captured uses `storages`."""
        if any(storage in self._contents for storage in storages):
            raise NeedsGPU(
                "Using a capture's memory from a stream that is not being captured needs a GPU."
            )

    def end(self) -> bool:
        """Undo the work, and return whether every stream that joined has been waited for."""
        last = self.origin.end.after
        joined = all(
            last.get(s.stream_id, 0) >= s.end.after.get(s.stream_id, 0) for s in self._streams
        )
        for stream, end in self._streams.items():
            stream.end = end
        for storage, content in self._contents.items():
            ctypes.memmove(storage.data_ptr(), content, len(content))
        with placement.set_aside():
            for x in self.made:
                placement.leave_unwritten(x)
                self.pool.append(x.untyped_storage())
        self._contents.clear()
        self.made.clear()
        state.capture = None
        return joined


def capture_of_work(used: Iterable[torch.UntypedStorage]) -> Capture | None:
    """The capture that new work on the current stream belongs to, if any."""
    capture = current.stream.end.capture
    if capture and capture.spoiled:
        capture.spoil("an earlier call has spoiled this capture")
    if state.capture and not capture:
        state.capture.check_apart(used)
    return capture


def abandon_capture() -> None:
    if state.capture:
        state.capture.end()


class CUDAGraph:
    """Stands for `torch.cuda.CUDAGraph`."""

    replaying = False  # any graph, just now

    def __init__(self, keep_graph: bool = False) -> None:
        self._begun: Capture | None = None
        self._held: Capture | None = None

    def capture_begin(self, pool: Any = None, capture_error_mode: str = "global") -> None:
        if self._held:
            raise RuntimeError("this CUDAGraph already holds a capture: make a new one")
        if current.stream is streams.DEFAULT:
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        if state.capture:
            raise NeedsGPU("One capture inside another needs a GPU.")
        self._begun = state.capture = Capture(current.stream, capture_error_mode == "relaxed")

    def capture_end(self) -> None:
        capture, self._begun = self._begun, None
        if not capture or capture.origin is not current.stream:
            raise RuntimeError("a capture must end on the same stream that it began on")
        joined = capture.end()
        if capture.spoiled:
            raise torch.AcceleratorError("operation failed due to a previous error during capture")
        if not joined:
            raise torch.AcceleratorError("capturing stream has unjoined work")
        if not capture.steps:
            warnings.warn("The CUDA Graph is empty.", stacklevel=2)
        self._held = capture
        announce(Work("capture"))

    def replay(self) -> None:
        if not self._held:
            raise RuntimeError("this CUDAGraph was replayed before anything was captured")
        if state.capture:
            raise NeedsGPU("A replay during a capture needs a GPU.")
        announce(Work("replay"))
        CUDAGraph.replaying = True
        try:
            with placement.set_aside():
                for step, arguments in self._held.steps:
                    step(*tree_map_only(_Address, _Address.tensor, arguments))
        finally:
            CUDAGraph.replaying = False

    def reset(self) -> None:
        self._held = None

    def pool(self) -> tuple[int, int]:
        return (0, id(self))

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("instantiate", "debug_dump", "enable_debug_mode", "raw_cuda_graph"):
            raise NeedsGPU(f"`CUDAGraph.{name}` needs a GPU.")
        raise AttributeError(f"'CUDAGraph' object has no attribute {name!r}")


_CAPTURE_STREAM = Stream()


@contextmanager
def graph(
    cuda_graph: CUDAGraph, pool: Any = None, stream: Stream | None = None, **options: str
) -> Iterator[None]:
    """Stands for `torch.cuda.graph`. An error in the block is not hidden by the one it causes."""
    streams.synchronize()
    with stream or _CAPTURE_STREAM:
        cuda_graph.capture_begin(pool, **options)
        try:
            yield
        except BaseException:
            abandon_capture()
            raise
        cuda_graph.capture_end()
