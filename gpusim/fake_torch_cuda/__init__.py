"""One model of a CUDA card: its memory, streams, events, graphs and clock.

Every tensor is really on the CPU, and all work runs at once. The model keeps track of where each
tensor would be and when each piece of work would run. It refuses what a GPU would refuse, and also
what a GPU would get right only by luck. Whatever it lacks raises `NeedsGPU`.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from gpusim.core import launching
from gpusim.fake_torch_cuda import graphs, streams, torch_cuda
from gpusim.fake_torch_cuda.clock import clock
from gpusim.fake_torch_cuda.kernel_launches import Launches
from gpusim.fake_torch_cuda.operators import Operators
from gpusim.fake_torch_cuda.placement import Part, holds, on_card, place, set_aside, unified_memory
from gpusim.fake_torch_cuda.streams import StreamRace, check_ready, keep_busy
from gpusim.fake_torch_cuda.tensor_methods import Methods
from gpusim.fake_torch_cuda.work import Work, watched_by

__all__ = [
    "Part",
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
    "set_aside",
    "unified_memory",
    "watched_by",
]


def install() -> None:
    """Make torch.cuda the model, for the rest of this process's life."""
    torch_cuda.install()
    clock.install()
    threading.setprofile(_join)


def _join(*first_event: object) -> None:
    """Put a new thread under the model. Torch's modes belong to one thread each."""
    sys.setprofile(None)
    Operators().__enter__()
    Methods().__enter__()


@contextmanager
def in_use() -> Iterator[None]:
    """Run some code on the model. Afterwards the card is idle, whatever that code did."""
    with ExitStack() as stack:
        stack.callback(streams.finish_all)
        stack.callback(graphs.abandon_capture)
        for context in (Operators(), Methods(), launching.observed_by(Launches())):
            stack.enter_context(context)
        yield
