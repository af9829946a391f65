"""Pack the log of a launch, in the worker, with the faults that are found in it."""

import dataclasses
from collections import defaultdict
from typing import Any

import numpy as np
from gpusim.core.launch_record import Layout
from gpusim.ptx.launching import ThreadRun
from gpusim.ptx.thread_races import Entry, Log, Site
from helpers.tracing.threads import hazards


class ThreadRecord:
    def __init__(self, run: ThreadRun, room: int) -> None:
        # This keeps the launch's tensors alive, so no later tensor can take their addresses.
        self.run = run
        self.log = run.log = Log(room)

    def packed(self) -> dict[str, Any]:
        run, log = self.run, self.log
        entries = [*log.entries, *filter(None, [log.stray])]
        sites = {site: i for i, site in enumerate(dict.fromkeys(entry.site for entry in entries))}
        tensors = {region.name: Layout.of(region.tensor) for region in run.memory.regions}
        shared = self._shared_layouts(list(sites))
        races, unwritten = [], list(log.unwritten.values())
        for space, numbers in self._by_memory(log.entries):
            layouts = shared if space == "shared" else tensors
            touches = hazards.Touches(run, log, numbers, layouts)
            unwritten += touches.unwritten() if space == "shared" else []
            races += touches.races()
        unwritten.sort(key=lambda read: read[0])
        undefined = [*(fault for _, fault in unwritten), *filter(None, [log.fault])]
        first_race = min(map(self._takes_effect, races), default=len(entries))
        rows = [(sites[entry.site], len(entry.threads)) for entry in entries]
        return {
            "kernel": run.kernel.__name__,
            "grid": run.grid,
            "block": run.block,
            "tensors": {name: dataclasses.astuple(at) for name, at in tensors.items()},
            "shared": {name: dataclasses.astuple(at) for name, at in shared.items()},
            "sites": [(dataclasses.astuple(where), *rest) for where, *rest in sites],
            "rows": np.array(rows, np.int64).reshape(-1, 2),
            "threads": np.concatenate([np.empty(0, np.int64), *(e.threads for e in entries)]),
            "offsets": np.concatenate([np.empty(0, np.int64), *(e.offsets for e in entries)]),
            "stopped": log.stray is not None,
            "barriers": log.barriers,
            "races": sorted(races, key=lambda race: max(race["entries"])),
            "undefined": [dataclasses.asdict(fault) for fault in undefined],
            "unwritten_first": any(entry < first_race for entry, _ in unwritten),
        }

    def _takes_effect(self, race: dict[str, Any]) -> int:
        """The entry from which a value can depend on the race: its read, or its second store."""
        reads = [number for number in race["entries"] if self.log.entries[number].site.reads]
        return min(reads, default=max(race["entries"]))

    def _shared_layouts(self, sites: list[Site]) -> dict[str, Layout]:
        layouts = {}
        for array in (a for a in self.run.arrays if a.space == "shared"):
            parts = [s.part for s in sites if (s.space, s.array) == ("shared", array.name)]
            itemsize = array.itemsize or min(parts, default=4)
            count = array.nbytes // itemsize
            layouts[array.name] = Layout(array.base, (count,), (1,), itemsize, count)
        return layouts

    def _by_memory(self, entries: list[Entry]) -> list[tuple[str, list[int]]]:
        """The entries, in groups that cannot touch each other's memory."""
        storage = {r.name: r.tensor.untyped_storage().data_ptr() for r in self.run.memory.regions}
        groups = defaultdict(list)
        for number, (site, *_) in enumerate(entries):
            memory = site.array if site.space == "shared" else storage[site.array]
            groups[site.space, memory].append(number)
        return [
            (space, numbers)
            for (space, _), numbers in groups.items()
            if space == "shared" or _may_race([entries[number].site for number in numbers])
        ]


def _may_race(sites: list[Site]) -> bool:
    all_atomic = all(site.scope == "card" and not site.volatile for site in sites)
    return any(site.kind != "load" for site in sites) and not all_atomic
