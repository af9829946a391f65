"""What an answer does with CUDA graphs, as the model of the GPU sees it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from gpusim import fake_torch_cuda

CAPTURE, REPLAY, LEFT_OUT = "capture", "replay", "left out"
WHY_LEFT_OUT = (
    "Your capture worked on a tensor on the CPU, and a graph records only work on the GPU. "
    "Give each tensor a `device` when you make it."
)


@contextmanager
def noting() -> Iterator[list[str]]:
    """In the worker: a list that gains an item for each event inside this block, in order."""
    events: list[str] = []

    def note(work: fake_torch_cuda.Work) -> None:
        if work.kind in (CAPTURE, REPLAY):
            events.append(work.kind)
        elif work.reads and torch.cuda.is_current_stream_capturing():
            parts = (*work.reads, *work.writes)
            if not any(fake_torch_cuda.holds(part.storage) for part in parts):
                events.append(LEFT_OUT)

    with fake_torch_cuda.watched_by(note):
        yield events
