"""A stand-in for lesson 10's binding of CUB, for marking a wrapper without a GPU.

Like the real one it sees only where each tensor starts, and ignores strides. Unlike the real one,
it notes every misuse.
"""

import numpy as np
import torch
from gpusim import fake_torch_cuda
from helpers.kernels.contract import overlaps

KEY_TYPES = (torch.float32, torch.int32)


class ModelCub:
    def __init__(self, current_stream: int) -> None:
        self.current_stream = current_stream
        self.sorts = 0
        self.misuses: list[str] = []

    def sort_keys(
        self, workspace: torch.Tensor | None, keys: torch.Tensor, out: torch.Tensor, stream: int = 0
    ) -> int:
        if keys.dtype not in KEY_TYPES or out.dtype != keys.dtype:
            raise RuntimeError(f"this build has no sort from {keys.dtype} to {out.dtype}")
        needed = keys.nbytes + 1024
        if workspace is None:
            return needed
        self.sorts += 1
        source, target = (x.as_strided((keys.numel(),), (1,)) for x in (keys, out))
        faults = {
            "the workspace is smaller than CUB asked for.": workspace.nbytes < needed,
            "CUB was given strided keys, and read the elements between them too.": (
                not keys.is_contiguous()
            ),
            "CUB was given a strided `out`, and wrote over the elements between.": (
                not out.is_contiguous()
            ),
            "CUB's input and output overlap, which it does not allow.": overlaps(source, target),
            "CUB was given memory on the CPU. Give each new tensor a `device`.": not all(
                x.is_cuda for x in (workspace, keys, out)
            ),
            "CUB needs the stream's number, which is its `.cuda_stream`.": (
                not isinstance(stream, int)
            ),
            "CUB was not given the current stream.": stream != self.current_stream,
        }
        self.misuses += [text for text, happened in faults.items() if happened]
        with fake_torch_cuda.set_aside():
            target.numpy()[:] = np.sort(source.numpy())
        return needed
