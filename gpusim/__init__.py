"""A GPU on a CPU. docs/architecture.md explains how its parts work.

    core               what both back ends share: memory, launches, the access log and its races
    triton_ir          runs Triton kernels, from Triton's intermediate representation
    ptx                runs CUDA C++ kernels, from their PTX
    fake_torch_cuda    makes `torch.cuda` work: devices, streams, events and graphs
    worker             runs a function in another process, on the simulator or on a real GPU

This file imports nothing heavy, so that a program can import it where torch is not installed.
"""

import os

# Whether "cuda" means `fake_torch_cuda` in this process. It does in a simulator's worker.
FAKE_CUDA = os.environ.get("GPUSIM_FAKE_CUDA") == "1"


class StandInDevice(str):
    """The name "cpu", where the CPU stands in for a GPU. A worker receives it as "cuda"."""

    in_use = False  # once there is one, `torch.device("cpu")` stands for the GPU too

    def __init__(self, name: str) -> None:
        StandInDevice.in_use = True
