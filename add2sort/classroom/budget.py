"""Stop work on one handed-in file that takes too much time or memory in this process.

Python's parser, IPython and the search for an answer can each take quadratic time on generated
code. No notebook that a person has written comes near these limits.
"""

import contextlib
import signal
import time
from collections.abc import Iterator

import psutil
from helpers import units

MAX_CPU_SECONDS = 20
MAX_MEMORY = 1_000_000_000  # bytes, beyond what the process already has
_INTERVAL = 0.05  # CPU seconds between two looks


class OverBudget(Exception):
    """Says which limit was passed, as a note in the gradebook does."""


@contextlib.contextmanager
def limited() -> Iterator[None]:
    """Raises OverBudget from within the block. It uses a signal, so it needs the main thread."""
    process = psutil.Process()
    start, memory = time.thread_time(), process.memory_info().rss

    def look(*_: object) -> None:
        if time.thread_time() - start > MAX_CPU_SECONDS:
            raise OverBudget(f"reading its code takes more than {MAX_CPU_SECONDS} s")
        if process.memory_info().rss - memory > MAX_MEMORY:
            raise OverBudget(f"reading its code takes more than {units.size(MAX_MEMORY)} of memory")

    earlier = signal.signal(signal.SIGVTALRM, look)
    signal.setitimer(signal.ITIMER_VIRTUAL, _INTERVAL, _INTERVAL)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
