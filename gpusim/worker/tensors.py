"""Copy the tensors of a call to a worker, each to the device that it came from."""

from typing import Any

import torch
from gpusim.core import text
from gpusim.worker import codec
from gpusim.worker.call_errors import CannotSend

MAX_BYTES = 256_000_000
_WHOLE_BYTES = 1 << 20  # of a larger storage, only the part that its views cover is sent


def pack(tensors: list[torch.Tensor]) -> tuple[Any, list[Any]]:
    tree, storages = codec.encode(tensors, _WHOLE_BYTES)
    if (total := sum(map(len, storages))) > MAX_BYTES:
        raise CannotSend(
            f"The tensors hold {text.size(total)}, and at most {text.size(MAX_BYTES)} can be "
            "copied to the process that runs the code. Use smaller ones."
        )
    return tree, [(storage.cpu().numpy(), storage.device) for storage in storages]


def unpack(packed: tuple[Any, list[Any]], gpu: bool) -> list[torch.Tensor]:
    tree, storages = packed
    return codec.decode(tree, [codec.storage(data, at if gpu else "cpu") for data, at in storages])
