"""Run a user's code in another process, which stays warm and can be thrown away.

A wild store, an endless loop or a crash then costs a message and a restart, and not the notebook.
It is also the only way to simulate a kernel from a process that runs kernels on a GPU.

    client, server        the two processes
    requests, replies     what they send: a pickled call one way, and only plain data back
    codec, channel        tensors as bytes; messages over a socket
    call_errors, processeshow a call fails; measuring and ending a process
"""

import functools

from gpusim.worker.call_errors import CannotSend, Crashed, Raised, TimedOut, WorkerError
from gpusim.worker.client import Worker, confine

__all__ = ["CannotSend", "Crashed", "Raised", "TimedOut", "Worker", "WorkerError", "confine", "get"]

# A worker holds almost as much memory as its notebook, and takes a few seconds to start again.
IDLE_SECONDS = 120


@functools.cache
def get(kind: str, /) -> Worker:
    """The shared worker of this kind: "interpreter" or "gpu"."""
    return Worker(kind, IDLE_SECONDS)
