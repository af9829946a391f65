"""Torch's Python interface on the model: `device` arguments, moves, and values that leave."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from gpusim.core.errors import NeedsGPU
from gpusim.core.pytrees import tensors_in
from gpusim.fake_torch_cuda import placement, streams
from gpusim.fake_torch_cuda.placement import Place, StorageBytes, on_card, place_of, request
from gpusim.fake_torch_cuda.streams import CARD, current
from gpusim.fake_torch_cuda.work import Work, announce
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils import _device

_ON_THE_CARD: dict[Any, Any] = {
    Tensor.device.__get__: CARD,
    Tensor.is_cuda.__get__: True,  # type: ignore[attr-defined]
    Tensor.is_cpu.__get__: False,  # type: ignore[attr-defined]
    Tensor.get_device: 0,
}
_AS_TEXT = (Tensor.__repr__, Tensor.__format__)
_AS_ARRAY = (Tensor.numpy, Tensor.__array__, Tensor.__dlpack__)


class TensorMethods(TorchFunctionMode):
    def __torch_function__(self, fn: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if fn in _ON_THE_CARD:
            return _ON_THE_CARD[fn] if on_card(args[0]) else fn(*args)
        if fn is Tensor.is_pinned:
            return place_of(args[0]) == "pinned"
        if fn in (Tensor.tolist, *_AS_TEXT, *_AS_ARRAY):
            return _read(fn, args, kwargs)
        if fn in _MOVES:
            return _MOVES[fn](*args, **kwargs)
        if fn in _device._device_constructors() and kwargs.get("device") is None:
            kwargs["device"] = _device.CURRENT_DEVICE
        asked = _place_named(kwargs.get("device"))
        if kwargs.pop("pin_memory", False):
            asked = "pinned"
        if asked:
            kwargs["device"] = "cpu"
        implied: Place = "card" if any(map(on_card, tensors_in((args, kwargs)))) else "host"
        with _requesting(asked, implied):
            result = fn(*args, **kwargs)
        if fn is Tensor.new_tensor:
            asked = asked or implied
        return _moved(result, asked) if asked and isinstance(result, Tensor) else result


@contextmanager
def _requesting(asked: Place | None, implied: Place = "host") -> Iterator[None]:
    outer = request.asked, request.implied
    request.asked, request.implied = asked, implied
    try:
        yield
    finally:
        request.asked, request.implied = outer


def _place_named(where: Any) -> Place | None:
    """The place that a `device` argument means. None for no device, or for one such as "meta"."""
    if isinstance(where, Tensor):
        return "card" if on_card(where) else "host"
    kind = "cuda" if type(where) is int else where and torch.device(where).type
    if kind == "cuda":
        streams.check_card(where)
        return "card"
    return "host" if kind == "cpu" else None


def _moved(x: Tensor, to: Place, non_blocking: bool = False) -> Tensor:
    if place_of(x) == to or (to, place_of(x)) == ("host", "pinned"):
        return x
    with _requesting("pinned" if to == "host" and non_blocking else to):
        return x.to(copy=True, non_blocking=non_blocking)


def _to(x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    if args and not isinstance(args[0], torch.dtype):
        where, rest = args[0], args[1:]
    else:
        where, rest = kwargs.pop("device", None), args
    if not (to := _place_named(where)):
        return x.to(*args, **kwargs) if where is None else x.to(where, *rest, **kwargs)
    non_blocking = kwargs.get("non_blocking", any(value is True for value in rest[:2]))
    converted = x.to(where if isinstance(where, Tensor) else "cpu", *rest, **kwargs)
    return _moved(converted, to, non_blocking)


def _cuda(x: Tensor, device: Any = None, non_blocking: bool = False, **options: Any) -> Tensor:
    return _to(x, CARD if device is None else device, non_blocking=non_blocking, **options)


def _pin(x: Tensor) -> Tensor:
    if on_card(x):
        raise RuntimeError("cannot pin a tensor that is on the GPU")
    return _moved(x, "pinned")


_MOVES: dict[Any, Callable[..., Tensor]] = {
    Tensor.to: _to,
    Tensor.type_as: _to,
    Tensor.cuda: _cuda,
    Tensor.cpu: lambda x, **options: _to(x, "cpu", **options),
    Tensor.pin_memory: _pin,
}


def _read(fn: Any, args: tuple, kwargs: dict[str, Any]) -> Any:
    """Call a method that hands a tensor's values to Python."""
    x, name = args[0], "print" if fn in _AS_TEXT else fn.__name__.strip("_")
    work = Work("reading", name, [StorageBytes.of(one) for one in placement.dense(x)])
    if not on_card(x):
        streams.check_on_host(work)
        announce(work)
    elif fn is Tensor.__dlpack__ and not placement.is_unified():
        raise NeedsGPU("Handing a tensor on the card to another library needs a GPU.")
    elif fn in _AS_ARRAY and not (placement.is_unified() or kwargs.get("force")):
        raise TypeError(
            "can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() to copy the tensor "
            "to host memory first."
        )
    else:
        if capture := streams.capture_of_work([x.untyped_storage()]):
            capture.refuse(f"`{name}`", unpinned=fn not in _AS_TEXT)
        current.stream.queue(work)
        streams.wait_for(current.stream.end, name)
    with placement.bypassed():
        return fn(*args, **kwargs)
