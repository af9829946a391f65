"""The pieces of work that the card is given, and a way to watch them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from gpusim.fake_torch_cuda.placement import StorageBytes

Kind = Literal[
    "view",  # a torch operator that touches no memory
    "allocation",  # of memory that nothing has written
    "operator",  # any other of torch's
    "launch",  # of a kernel
    "reading",  # values leave a tensor for Python
    "wait",  # the host waits for the card
    "stall",  # torch.cuda._sleep
    "capture",  # a capture has ended
    "replay",  # a graph's replay begins, and its work follows
]


@dataclass(frozen=True)
class Work:
    kind: Kind
    name: str = ""  # of the operator, the kernel or the method
    reads: Sequence[StorageBytes] = ()
    writes: Sequence[StorageBytes] = ()
    seconds: float = 0.0  # that it keeps the card busy; most work counts as taking none
    replayed: bool = False


Watcher = Callable[[Work], None]
_watchers: list[Watcher] = []


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Call `watcher` after each piece of work inside this block, in whichever thread."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def announce(work: Work) -> None:
    for watcher in _watchers:
        watcher(work)
