"""What comes back from a worker: plain data, which cannot run code when it is read.

A reply is JSON followed by the bytes of its tensors. It is never a pickle, not even a restricted
one, because handed-in code can write whatever it likes to the channel.
"""

import io
import json
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from gpusim.core import text
from gpusim.worker import codec

MAX_BYTES = 512_000_000
_WHOLE_BYTES = 1 << 24  # a view of a larger storage is sent without the rest of it


def _refuse(value: Any) -> NoReturn:
    raise TypeError(
        f"a worker can return containers, numbers, text and tensors, not a {type(value).__name__}"
    )


def _sendable(x: torch.Tensor) -> torch.Tensor:
    if x.nbytes > MAX_BYTES:
        raise ValueError(f"a tensor of {text.size(x.nbytes)} is too large to send back")
    return x.detach() if x.untyped_storage().nbytes() <= _WHOLE_BYTES else x.detach().clone()


def plain(value: Any, otherwise: Callable[[Any], Any] = _refuse) -> Any:
    """`value` in built-in types and tensors. Anything that is not data goes to `otherwise`."""
    return codec.plain(value, _sendable, otherwise)


def pack(reply: Any) -> bytes:
    """The bytes to send for `reply`, which has to be `plain` already."""
    tree, storages = codec.encode(reply)
    sizes = [len(storage) for storage in storages]
    header = json.dumps([tree, sizes]).encode()
    if (size := len(header) + sum(sizes)) > MAX_BYTES:
        raise ValueError(f"a result of {text.size(size)} is too large to send back")
    return b"".join([header, b"\n", *(storage.cpu().numpy().data for storage in storages)])


def unpack(reply: bytes) -> Any:
    """The value in `reply`, on the CPU. A forged reply raises, or gives other plain data."""
    stream = io.BytesIO(reply)
    tree, sizes = json.loads(stream.readline())
    return codec.decode(tree, [codec.storage(stream.read(size)) for size in sizes], MAX_BYTES)
