"""Kernel launches on the model: each is a piece of work on the current stream."""

from collections import defaultdict

import numpy as np
from gpusim.core import launching
from gpusim.core.memory import Region
from gpusim.fake_torch_cuda import graphs, placement, streams
from gpusim.fake_torch_cuda.placement import LaneBytes, StorageBytes
from gpusim.fake_torch_cuda.streams import current
from gpusim.fake_torch_cuda.work import Work


class KernelLaunches(launching.Observer):
    def __init__(self) -> None:
        self.reads: dict[str, LaneBytes] = defaultdict(LaneBytes)  # by the kernel's parameter
        self.writes: dict[str, LaneBytes] = defaultdict(LaneBytes)

    def launch(self, run: launching.Run) -> None:
        self.reads.clear()
        self.writes.clear()
        for region in run.memory.regions:
            reachable = placement.is_unified() or placement.place_of(region.tensor) != "host"
            if region.nbytes and not reachable:
                raise ValueError(
                    f"`{region.name}` is on the CPU, where a kernel on a GPU cannot reach it. That "
                    'is where a tensor goes if it is made with no `device`, or with "cpu". Use '
                    "`x.new_empty(...)` or `device=x.device`."
                )
        storages = [region.tensor.untyped_storage() for region in run.memory.regions]
        if capture := streams.capture_of_work(storages):
            if run.settings.trial:
                capture.invalidate("an autotuner has to wait for the GPU, so warm it up first")
            capture.save(storages)
            capture.add(run.again, run.args, run.kwargs)

    def access(
        self,
        run: launching.Run,
        kind: str,
        region: Region,
        offsets: np.ndarray,
        on: np.ndarray,
        width: int,
    ) -> None:
        start = region.address - region.tensor.untyped_storage().data_ptr()
        lanes = (offsets[on] + start, width)
        if kind != "store":
            self.reads[region.name].accesses.append(lanes)
        if kind != "load":
            self.writes[region.name].accesses.append(lanes)

    def finished(self, run: launching.Run) -> None:
        storages = {region.name: region.tensor.untyped_storage() for region in run.memory.regions}
        reads, writes = (
            [StorageBytes(storages[name], lanes) for name, lanes in touched.items()]
            for touched in (self.reads, self.writes)
        )
        replayed = graphs.CUDAGraph.replaying
        current.stream.queue(Work("launch", run.kernel.__name__, reads, writes, replayed=replayed))
