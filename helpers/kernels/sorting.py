"""`sort`, `argsort` and `topk`: stable, for any shape, and registered as PyTorch operators.

They give what `torch.sort(stable=True)` gives on a CPU, where they also send CPU tensors.
"""

import math
import numbers
from collections.abc import Callable, Iterable
from typing import Any

import torch
from helpers.kernels import contract, sort_engine
from helpers.kernels.contract import Sorted

SORTABLE = (*contract.KEY_TYPES, torch.int16, torch.int8, torch.uint8, torch.bool)
_LONGEST_ROW_OF_BYTES = 2**24  # beyond this, a byte and its index need a 64-bit key
Pair = tuple[torch.Tensor, torch.Tensor]


def sort(x: torch.Tensor, dim: int = -1, descending: bool = False) -> Sorted:
    """`x` sorted along `dim`, and the int64 index that each value came from.

    Equal values keep their order. NaNs count as equal, and as larger than everything else.
    """
    _check(x, dim)
    return Sorted(*torch.ops.add2sort.sort.default(x, dim, descending))


def argsort(x: torch.Tensor, dim: int = -1, descending: bool = False) -> torch.Tensor:
    """The indices of `sort`."""
    _check(x, dim)
    return torch.ops.add2sort.argsort.default(x, dim, descending)


def topk(x: torch.Tensor, k: int, dim: int = -1, largest: bool = True) -> Sorted:
    """The first `k` of `sort(x, dim, descending=largest)`, without sorting the rest."""
    _check(x, dim, k)
    return Sorted(*torch.ops.add2sort.topk.default(x, k, dim, largest))


def _check(x: torch.Tensor, dim: int, k: int = 0) -> None:
    contract.check_tensor("x", x, SORTABLE)
    if x.device.type not in ("cpu", "cuda", "meta"):
        raise ValueError(f"x is on device {x.device}; it must be on the CPU or an NVIDIA GPU")
    for name, number in (("dim", dim), ("k", k)):
        if isinstance(number, bool) or not isinstance(number, (numbers.Integral, torch.SymInt)):
            raise TypeError(f"{name} must be an integer, not {type(number).__name__}")
    if not -max(x.ndim, 1) <= dim < max(x.ndim, 1):
        raise ValueError(f"dim is {dim}, but x has shape {tuple(x.shape)}")
    if _length(x, dim) > sort_engine.MAX_KEYS:
        raise ValueError(f"dim {dim} has {_length(x, dim)} values; the limit is 2**31 - 1")
    if not 0 <= k <= _length(x, dim):
        raise ValueError(f"k is {k}, but dim {dim} of x has {_length(x, dim)} values")


def _length(x: torch.Tensor, dim: int) -> int:
    return x.shape[dim] if x.ndim else 1


def _results(x: torch.Tensor, k: int, dim: int, descending: bool = False) -> Pair:
    """Empty values and indices for the first `k`. `torch.compile` uses this as the fake kernel."""
    shape = list(x.shape)
    if shape:
        shape[dim] = k
    return x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)


def _first(x: torch.Tensor, k: int, dim: int, descending: bool) -> Pair:
    """The first `k` values of `x` sorted along `dim`, and their indices."""
    _check(x, dim, k)
    values, indices = _results(x, k, dim)
    if values.numel():
        outer = math.prod(x.shape[:dim]) if x.ndim else 1
        results = values.view(outer, k, -1), indices.view(outer, k, -1)
        _fill(x.detach().reshape(outer, _length(x, dim), -1), *results, descending)
    return values, indices


def _fill(x: torch.Tensor, values: torch.Tensor, indices: torch.Tensor, descending: bool) -> None:
    """Sort the middle one of three dimensions, and keep as much as the results have room for."""
    (_, n, inner), k = x.shape, values.shape[1]

    def copy(results: Iterable[torch.Tensor]) -> None:
        for target, result in zip((values, indices), results, strict=True):
            target.copy_(result)

    # torch's radix sort, which is CUB's, needs only one pass for keys of one byte.
    if k == n and (not x.is_cuda or (x.element_size() == 1 and n > _LONGEST_ROW_OF_BYTES)):
        torch.sort(x, dim=1, descending=descending, stable=True, out=(values, indices))
        return
    engine = sort_engine.with_indices(x, n) if x.is_cuda else None
    if engine is None or (k < n and n > engine.capacity and not engine.can_select(k)):
        copy(result[:, :k] for result in _first(x, n, 1, descending))
    elif inner > 1 and (n > engine.capacity or x.numel() > sort_engine.MAX_KEYS):
        copy(result.transpose(1, 2) for result in _first(x.transpose(1, 2), k, 2, descending))
    elif x.numel() > sort_engine.MAX_KEYS:
        parts = (tensor.split(sort_engine.MAX_KEYS // n) for tensor in (x, values, indices))
        for some, its_values, its_indices in zip(*parts, strict=True):
            _fill(some, its_values, its_indices, descending)
    elif k < n and n > engine.capacity:
        engine.select(x.contiguous(), values, indices, descending)
    else:
        engine.sort(x.contiguous(), values, indices, descending)


def _differentiable(operator: Any) -> Callable[..., Pair]:
    """The operator as autograd sees it. The values are a gather, which has every derivative."""

    def kernel(x: torch.Tensor, *arguments: Any) -> Pair:
        with torch._C._AutoDispatchBelowAutograd():
            values, indices = operator(x, *arguments)
        dim = arguments[-2]
        return x.gather(dim, indices) if contract.needs_derivative(x) else values, indices

    return kernel


_library = torch.library.Library("add2sort", "DEF")
_library.define("sort(Tensor x, int dim, bool descending) -> (Tensor, Tensor)")
_library.define("argsort(Tensor x, int dim, bool descending) -> Tensor")
_library.define("topk(Tensor x, SymInt k, int dim, bool largest) -> (Tensor, Tensor)")


def _operators(first: Callable[..., Pair]) -> dict[str, Callable[..., Any]]:
    """`sort`, `argsort` and `topk`, made from a function with the arguments of `_first`."""

    def whole(x: torch.Tensor, dim: int, descending: bool) -> Pair:
        return first(x, _length(x, dim), dim, descending)

    return {"sort": whole, "argsort": lambda *arguments: whole(*arguments)[1], "topk": first}


for _name, _real in _operators(_first).items():
    _library.impl(_name, _real, "CompositeExplicitAutograd")
for _name, _fake in _operators(_results).items():
    torch.library.register_fake(f"add2sort::{_name}", _fake, lib=_library)
for _name in ("sort", "topk"):
    _library.impl(_name, _differentiable(getattr(torch.ops.add2sort, _name).default), "Autograd")
_library.impl("argsort", torch.library.fallthrough_kernel, "Autograd")
