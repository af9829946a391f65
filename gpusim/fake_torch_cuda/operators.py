"""Torch's operators: where each runs, what it reads and writes, and whether the host must wait."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from gpusim.core.errors import NeedsGPU
from gpusim.core.pytrees import tensors_in
from gpusim.fake_torch_cuda import graphs, placement, streams
from gpusim.fake_torch_cuda.placement import Place, StorageBytes, on_card, place_of
from gpusim.fake_torch_cuda.streams import current
from gpusim.fake_torch_cuda.work import Work, announce
from torch.utils._python_dispatch import TorchDispatchMode


class Operators(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else the first operator waits seconds for torch.compile to load

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        with torch._C.DisableTorchFunction():
            return _perform(op, args, kwargs or {})


def _perform(op: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    name, given = op.overloadpacket.__name__, tensors_in((args, kwargs))
    if op.is_view or name == "_unsafe_view" or torch.Tag.inplace_view in op.tags:
        announce(Work("view", name))
        return op(*args, **kwargs)
    if op.namespace != "aten" and any(map(on_card, given)):
        raise NeedsGPU(f"The operator `{op.name()}` needs a GPU.")
    read, written = _read_and_written(op, args, kwargs)
    inputs_on_card = any(map(on_card, given))
    target = placement.request.asked or ("card" if inputs_on_card else None)
    target = target or ("host" if given else placement.request.implied)
    if not (target == "card" or (inputs_on_card and (read or written))):
        return _on_host(op, args, kwargs, read, written, target)

    if not placement.is_unified():
        _check_devices(op, args, read, written)
    capture = streams.capture_of_work(x.untyped_storage() for x in given)
    wait = _wait_of(op, args, kwargs, target)
    if capture and wait:
        capture.refuse(*wait)
    if capture:
        capture.save(x.untyped_storage() for x in written)
    result = op(*args, **kwargs)
    made = _place_new(name, result, given, target)
    work = _work(op, read, written + made)
    if capture:
        capture.made += made
    if work.kind == "allocation":  # which is the host's business, and no stream's
        announce(work)
        return result
    if capture:
        capture.add(_replay, op, args, kwargs, made)
    current.stream.queue(work)
    if wait:
        streams.wait_for(current.stream.end, wait.what)
    return result


def _replay(op: Any, args: tuple, kwargs: dict[str, Any], made: list[torch.Tensor]) -> None:
    results = _new(op(*args, **kwargs), tensors_in((args, kwargs)))
    for home, value in zip(made, results, strict=True):
        home.copy_(value)
    read, written = _read_and_written(op, args, kwargs)
    current.stream.queue(_work(op, read, written + made))


def _on_host(
    op: Any,
    args: tuple,
    kwargs: dict[str, Any],
    read: list[torch.Tensor],
    written: list[torch.Tensor],
    target: Place,
) -> Any:
    result = op(*args, **kwargs)
    made = _place_new(op.overloadpacket.__name__, result, tensors_in((args, kwargs)), target)
    work = _work(op, read, written + made)
    streams.check_on_host(work)
    announce(work)
    return result


def _work(op: Any, read: Sequence[torch.Tensor], written: Sequence[torch.Tensor]) -> Work:
    name, replayed = op.overloadpacket.__name__, graphs.CUDAGraph.replaying
    reads, writes = (
        [StorageBytes.of(x) for x in placement.dense(some)] for some in (read, written)
    )
    if "empty" in name:
        return Work("allocation", name, writes=writes)
    if name == "_local_scalar_dense":
        return Work("reading", "bool" if read[0].dtype == torch.bool else "item", reads)
    return Work("operator", name, reads, writes, replayed=replayed)


@cache
def _written_arguments(op: Any) -> list[tuple[int, str]]:
    arguments = enumerate(op._schema.arguments)
    return [(i, a.name) for i, a in arguments if a.alias_info and a.alias_info.is_write]


def _read_and_written(
    op: Any, args: tuple, kwargs: dict[str, Any]
) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """The arguments whose contents `op` reads, and those that it writes to."""
    name, places = op.overloadpacket.__name__, _written_arguments(op)
    written = tensors_in([args[i] if i < len(args) else kwargs.get(key) for i, key in places])
    if name.startswith("new_") or name.endswith("_like"):
        return [], written
    inputs = {key: value for key, value in kwargs.items() if key not in dict(places).values()}
    return tensors_in((args[name in ("copy_", "fill_", "zero_") :], inputs)), written


def _new(result: Any, given: list[torch.Tensor]) -> list[torch.Tensor]:
    known = {x.untyped_storage() for x in placement.dense(given)}
    return [x for x in placement.dense(result) if x.untyped_storage() not in known]


def _place_new(name: str, result: Any, given: list[torch.Tensor], to: Place) -> list[torch.Tensor]:
    if to == "card" and any(x.layout != torch.strided for x in tensors_in(result)):
        raise NeedsGPU("A sparse tensor on the card needs a GPU.")
    made = [placement.place(x, to) for x in _new(result, given)]
    if "empty" in name:
        for x in made:
            placement.leave_unwritten(x)
    return made


# --- What an operator on the card needs of the host ---

_COPIES = ("copy_", "_to_copy")
_INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")
_FILLS = ("fill_", "fill", "masked_fill", "masked_fill_", "index_fill", "index_fill_")
_GIVE_A_VALUE = (torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape)


class _HostWait(NamedTuple):
    what: str
    unpinned: bool = False  # it is for a copy to or from ordinary host memory


def _check_devices(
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


def _wait_of(op: Any, args: tuple, kwargs: dict[str, Any], target: Place) -> _HostWait | None:
    """What the host has to wait for in `op`, whose new tensors go to `target`."""
    name = op.overloadpacket.__name__
    if name in _COPIES:
        source = place_of(args[name == "copy_"])
        target = place_of(args[0]) if name == "copy_" else target
        unpinned = "host" in (source, target)
        non_blocking = kwargs.get("non_blocking") or args[2:3] == (True,)
        if source == target or (non_blocking and not unpinned):
            return None
        return _HostWait(f"a copy {'to' if source == 'card' else 'from'} the host", unpinned)
    if name in _INDEXING:
        indices = tensors_in(args[1])
        if not all(on_card(x) or not x.ndim for x in indices):
            return _HostWait("an index on the host", unpinned=True)
        masked = any(x.dtype in (torch.bool, torch.uint8) for x in indices)
        fills = name != "index" and len(indices) == 1 and not on_card(args[2])
        return _HostWait("indexing with a mask") if masked and not fills else None
    if name == "fill_" and not on_card(args[0]) or name == "_local_scalar_dense":
        return _HostWait(
            "a tensor that becomes a Python value (in `.item()`, `if`, `max`, an index...)"
        )
    if any(tag in op.tags for tag in _GIVE_A_VALUE) and kwargs.get("output_size") is None:
        return _HostWait(f"`{name}`", unpinned=name == "bincount")
    return None
