"""Measure or end a process together with all its descendants."""

import contextlib
import time

import psutil

INTERVAL = 0.1  # seconds between two looks


class Stopwatch:
    """The time that a process and its descendants would have taken on an idle machine.

    It runs while they use a core, and while all their threads sleep. It stands still while they
    wait for a core or the disk, or are suspended. So other work on the machine does not move it.
    It starts at the first reading, and has to be read about every INTERVAL.
    """

    def __init__(self, root: int) -> None:
        self._root, self._seconds = root, 0.0
        self._last: tuple[float, float] | None = None  # the wall time and the CPU time

    def read(self) -> float:
        wall, cpu, asleep = time.monotonic(), 0.0, True
        for process in _family(self._root):
            with contextlib.suppress(psutil.NoSuchProcess):
                cpu += sum(process.cpu_times()[:4])  # its own, and that of children that have ended
                asleep = asleep and all(map(_sleeps, process.threads()))
        if self._last:
            worked = max(cpu - self._last[1], INTERVAL * asleep)
            self._seconds += min(worked, wall - self._last[0])  # several cores count as one
        self._last = wall, cpu
        return self._seconds


def _sleeps(thread: tuple[int, float, float]) -> bool:
    return psutil.Process(thread[0]).status() in (psutil.STATUS_SLEEPING, psutil.STATUS_ZOMBIE)


def usage(root: int) -> tuple[int, int]:
    """Bytes of memory, leaving out the libraries that are mapped from disk, and threads."""
    memory = threads = libraries = 0
    for process in _family(root):
        with contextlib.suppress(psutil.NoSuchProcess):
            sizes = process.memory_info()
            # What a descendant shares beyond the root's libraries may be memory that it has mapped.
            libraries = libraries or sizes.shared
            memory += sizes.rss - min(sizes.shared, libraries)
            threads += process.num_threads()
    return memory, threads


def kill(root: int) -> None:
    for process in _family(root):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def _family(root: int) -> list[psutil.Process]:
    try:
        process = psutil.Process(root)
        return [process, *process.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []
