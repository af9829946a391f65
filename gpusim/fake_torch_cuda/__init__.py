"""`torch.cuda` without a GPU: device memory, streams, events, graphs and a clock.

Every tensor is really on the CPU, and all work runs at once. This package keeps track of where each
tensor would be and when each piece of work would run. It refuses what a GPU would refuse, and also
what a GPU would get right only by luck. Whatever it lacks raises `NeedsGPU`.

    torch_cuda                                    replaces the functions of `torch.cuda`
    tensor_methods, operators, kernel_launches    turn torch's calls and launches into `work`
    placement                                     which tensors are on the card
    streams, graphs, clock                        the order of the work, and its time
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from gpusim.core import launching
from gpusim.fake_torch_cuda import streams, torch_cuda
from gpusim.fake_torch_cuda.clock import clock
from gpusim.fake_torch_cuda.kernel_launches import KernelLaunches
from gpusim.fake_torch_cuda.operators import Operators
from gpusim.fake_torch_cuda.placement import (
    StorageBytes,
    bypassed,
    holds,
    on_card,
    place,
    unified_memory,
)
from gpusim.fake_torch_cuda.streams import StreamRace, check_ready, keep_busy
from gpusim.fake_torch_cuda.tensor_methods import TensorMethods
from gpusim.fake_torch_cuda.work import Work, watched_by

__all__ = [
    "StorageBytes",
    "StreamRace",
    "Work",
    "check_ready",
    "clock",
    "holds",
    "in_use",
    "install",
    "keep_busy",
    "on_card",
    "place",
    "bypassed",
    "unified_memory",
    "watched_by",
]


def install() -> None:
    """Make torch.cuda the model, for the rest of this process's life."""
    torch_cuda.install()
    clock.install()
    threading.setprofile(_enter_new_thread)


def _enter_new_thread(*first_event: object) -> None:
    """Put a new thread under the model. Torch's modes belong to one thread each."""
    sys.setprofile(None)
    Operators().__enter__()
    TensorMethods().__enter__()


@contextmanager
def in_use() -> Iterator[None]:
    """Run some code on the model. Afterwards the card is idle, whatever that code did."""
    with ExitStack() as stack:
        stack.callback(streams.finish_all)
        stack.callback(streams.abandon_capture)
        for context in (Operators(), TensorMethods(), launching.observed_by(KernelLaunches())):
            stack.enter_context(context)
        yield
