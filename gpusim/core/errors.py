"""Errors for which the code that ran is not to blame."""

from collections import deque
from typing import ClassVar


class NeedsGPU(RuntimeError):
    """Raised by whatever cannot honestly be done without a GPU."""

    # The latest messages. From them a worker can tell that code caught the error and carried on
    # with a fallback, whose result says nothing about the code's real path.
    raised: ClassVar[deque[str]] = deque(maxlen=100)

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.raised.append(message)


class Unavailable(RuntimeError):
    """The machine is at fault: a process did not start, say, or the disk is full."""
