"""What a torch operator on the card needs of the host: its tensors, or that it waits."""

from typing import Any, NamedTuple

import torch
from gpusim.core.pytrees import tensors_in
from gpusim.fake_torch_cuda.placement import Place, on_card, place_of

_COPIES = ("copy_", "_to_copy")
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")
_FILLS = ("fill_", "fill", "masked_fill", "masked_fill_", "index_fill", "index_fill_")
_GIVE_A_VALUE = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)


class Wait(NamedTuple):
    what: str
    unpinned: bool = False  # it is for a copy to or from ordinary host memory


def check_devices(
    op: Any, args: tuple, read: list[torch.Tensor], written: list[torch.Tensor]
) -> None:
    """Raise for a tensor on the host, unless it is copied, is an index, or counts as a number."""
    name = op.overloadpacket.__name__
    if name in _COPIES or name == "fill_":
        return
    if name in _INDEXING and on_card(args[0]):
        read = tensors_in(args[2:])
    elementwise = torch.Tag.pointwise in op.tags and not name.startswith("clamp")
    if elementwise or name in _INDEXING or name in _FILLS:
        read = [x for x in read if x.ndim]
    if strays := [x for x in read + written if not on_card(x)]:
        raise RuntimeError(
            f"Expected all tensors to be on the same device, but `{name}` got one on the GPU and "
            f"one of shape {tuple(strays[0].shape)} on the CPU. A tensor that is made with no "
            '`device`, or with "cpu", is on the CPU. Use `x.new_empty(...)` or `device=x.device`.'
        )


def wait_of(op: Any, args: tuple, kwargs: dict[str, Any], target: Place) -> Wait | None:
    """What the host has to wait for in `op`, whose new tensors go to `target`."""
    name = op.overloadpacket.__name__
    if name in _COPIES:
        source = place_of(args[name == "copy_"])
        target = place_of(args[0]) if name == "copy_" else target
        unpinned = "host" in (source, target)
        non_blocking = kwargs.get("non_blocking") or args[2:3] == (True,)
        if source == target or (non_blocking and not unpinned):
            return None
        return Wait(f"a copy {'to' if source == 'card' else 'from'} the host", unpinned)
    if name in _INDEXING:
        indices = tensors_in(args[1])
        if not all(on_card(x) or not x.ndim for x in indices):
            return Wait("an index on the host", unpinned=True)
        masked = any(x.dtype in (torch.bool, torch.uint8) for x in indices)
        fills = name != "index" and len(indices) == 1 and not on_card(args[2])
        return Wait("indexing with a mask") if masked and not fills else None
    if name == "fill_" and not on_card(args[0]) or name == "_local_scalar_dense":
        return Wait("a tensor that becomes a Python value (in `.item()`, `if`, `max`, an index...)")
    if any(tag in op.tags for tag in _GIVE_A_VALUE) and kwargs.get("output_size") is None:
        return Wait(f"`{name}`", unpinned=name == "bincount")
    return None
