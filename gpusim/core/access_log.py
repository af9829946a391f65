"""Record, in the worker, every access that the launches make. It packs a few arrays a launch."""

import dataclasses
from collections import Counter
from typing import Any

import numpy as np
from gpusim.core import launching
from gpusim.core.faults import ThreadOutOfBounds
from gpusim.core.launch_record import Layout
from gpusim.core.memory import Region
from gpusim.core.source import Line, running_line
from gpusim.ptx.launching import ThreadRun
from gpusim.triton_ir import OutOfBounds
from gpusim.worker.replies import plain
from helpers.tracing.threads.records import ThreadRecord

MAX_LANES = 2**23


class LaunchRecord:
    def __init__(self, run: launching.Run) -> None:
        # This keeps the launch's tensors alive, so no later tensor can take their addresses.
        self.run = run
        self.tensors = {region.name: _layout(region) for region in run.memory.regions}
        self.sites: dict[tuple, int] = {}
        self.rows: list[list[int]] = []  # changed, barriers passed, site, then the program
        self.barriers: Counter[tuple[int, ...]] = Counter()
        self.offsets = [np.empty(0, np.int64)]
        self.active = [np.empty(0, bool)]
        self.stopped = False

    def packed(self) -> dict[str, Any]:
        run = self.run
        return {
            "kernel": run.kernel.__name__,
            "module": run.kernel.__module__ or "",
            "grid": run.grid,
            "constants": plain(run.constants, otherwise=_constant),
            "options": plain(run.options, otherwise=repr),
            "tensors": self.tensors,
            "sites": [(dataclasses.astuple(Line.at(*at)), *rest) for at, *rest in self.sites],
            "rows": np.array(self.rows, np.int64).reshape(-1, 3 + len(run.grid)),
            "offsets": np.concatenate(self.offsets),
            "active": np.concatenate(self.active),
            "stopped": self.stopped,
        }


def _layout(region: Region) -> tuple:
    return dataclasses.astuple(Layout.of(region.tensor))


def _constant(value: Any) -> Any:
    value = getattr(value, "value", value)  # a tl.constexpr
    return plain(value, otherwise=lambda other: getattr(other, "__name__", str(other)))


class AccessRecorder(launching.Observer):
    """An autotuner's trial is left out, unless it goes out of bounds."""

    def __init__(self) -> None:
        self.launches: list[LaunchRecord | ThreadRecord] = []
        self.errors: list[OutOfBounds] = []
        self.lanes = 0

    def launch(self, run: launching.Run) -> None:
        if isinstance(run, ThreadRun):  # which keeps a log of its own
            logs = (record.log for record in self.launches if isinstance(record, ThreadRecord))
            self.launches.append(ThreadRecord(run, min((g.room for g in logs), default=MAX_LANES)))
            return
        self._lanes_before = self.lanes
        self._current = LaunchRecord(run)
        if not run.settings.trial:
            self.launches.append(self._current)

    def access(
        self,
        run: launching.Run,
        kind: str,
        region: Region,
        offsets: np.ndarray,
        on: np.ndarray,
        width: int,
    ) -> None:
        if isinstance(run, ThreadRun):
            return
        launch = self._current
        self.lanes += offsets.size
        if self.lanes <= MAX_LANES:
            if region.name not in launch.tensors:  # the kernel has read its address
                launch.tensors[region.name] = _layout(region)
            site = (running_line(), kind, region.name, width, offsets.shape, tuple(run.instruction))
            number = launch.sites.setdefault(site, len(launch.sites))
            launch.rows.append([False, launch.barriers[run.program], number, *run.program])
            launch.offsets.append(offsets.ravel())
            launch.active.append(on.flatten())

    def changed(self, run: launching.Run) -> None:
        if self.lanes <= MAX_LANES:
            self._current.rows[-1][0] = True

    def barrier(self, run: launching.Run) -> None:
        self._current.barriers[run.program] += 1

    def finished(self, run: launching.Run) -> None:
        if run.settings.trial:
            self.lanes = self._lanes_before

    def stopped(self, error: OutOfBounds) -> None:
        self.errors.append(error)
        if isinstance(error, ThreadOutOfBounds):
            return
        self._current.stopped = error.tensor is not None
        if self._current.run.settings.trial:
            self.launches.append(self._current)

    def packed(self) -> dict[str, Any]:
        """The launches and the accesses out of bounds, as plain data."""
        if self.lanes > MAX_LANES:
            raise ValueError(
                f"a trace holds {MAX_LANES:,} lanes of loads and stores, and this run made "
                f"{self.lanes:,}. Use a smaller input."
            )
        return {
            "launches": [launch.packed() for launch in self.launches],
            "out_of_bounds": [dataclasses.asdict(error) for error in self.errors],
        }
