"""The host's clock. Its time passes only by sleeping and waiting, so every run is the same."""

import functools
import importlib
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager

CYCLES_PER_SECOND = 1e9


class HostClock:
    def __init__(self) -> None:
        self.now = 0.0
        self.simulated = False
        self.readings = 0  # since the simulation began

    def spend(self, seconds: float) -> None:
        self.now += seconds

    def wait_until(self, point: float) -> None:
        self.now = max(self.now, point)

    @contextmanager
    def simulating(self) -> Iterator[None]:
        """Let events and the module `time` tell this clock's time.

        That is for a caller who says how long each thing takes.
        """
        self.simulated, self.readings = True, 0
        try:
            yield
        finally:
            self.simulated = False

    def install(self) -> None:
        """Connect the module `time` to this clock, before any code can import from it."""
        for name in ("perf_counter", "monotonic", "time"):
            setattr(time, name, self._reader(getattr(time, name), float))
            in_ns = self._reader(getattr(time, f"{name}_ns"), lambda now: int(now * 1e9))
            setattr(time, f"{name}_ns", in_ns)
        real_sleep = time.sleep

        def sleep(seconds: float) -> None:
            real_sleep(0 if self.simulated else seconds)
            self.spend(seconds)

        vars(time).update(sleep=sleep)
        importlib.reload(timeit)  # whose functions hold on to the timer that they were defined with

    def _reader(
        self, real: Callable[[], float], unit: Callable[[float], float]
    ) -> Callable[[], float]:
        @functools.wraps(real)
        def read() -> float:
            self.readings += self.simulated
            return unit(self.now) if self.simulated else real()

        return read


clock = HostClock()
