"""Choose, from the sizes alone, how to find the first `k` along one dimension of a tensor.

The kernels take rows that fit in a block in any layout, and longer rows only along the last
dimension. A route is one of those kernels, or brings the task to one, or hands it to torch.
"""

import functools
import math
from collections.abc import Callable
from functools import partial

import torch
from helpers.kernels import sort_engine, sort_plans

Pair = tuple[torch.Tensor, torch.Tensor]
Route = Callable[[torch.Tensor, bool], Pair]  # it takes `x` and `descending`


def first(x: torch.Tensor, k: int | None, dim: int, descending: bool) -> Pair:
    """The first `k` values of `x` sorted along `dim`, or all for None, and their indices."""
    return route(x.shape, x.dtype, x.device, k, dim)(x, descending)


def result_shape(shape: torch.Size, k: int | None, dim: int) -> list[int]:
    """`shape`, with `k` in `dim`. No size is compared, so `torch.export` can leave them free."""
    if not -max(len(shape), 1) <= dim < max(len(shape), 1):
        raise ValueError(f"dim is {dim}, but x has shape {tuple(shape)}")
    sizes = list(shape)
    if sizes and k is not None:
        sizes[dim] = k
    return sizes


def empty_results(x: torch.Tensor, k: int | None, dim: int, descending: bool) -> Pair:
    shape = result_shape(x.shape, k, dim)
    return x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)


@functools.lru_cache(4096)  # a route holds no memory on the GPU
def route(
    shape: torch.Size, dtype: torch.dtype, device: torch.device, k: int | None, dim: int
) -> Route:
    """Check the sizes, and choose."""
    results = result_shape(shape, k, dim)
    n = shape[dim] if shape else 1
    if device.type not in ("cpu", "cuda", "meta"):
        raise ValueError(f"x is on device {device}; it must be on the CPU or an NVIDIA GPU")
    if n > sort_engine.MAX_KEYS:
        raise ValueError(f"dim {dim} has {n} values; the limit is 2**31 - 1")
    if k is not None and not 0 <= k <= n:
        raise ValueError(f"k is {k}, but dim {dim} of x has {n} values")
    if 0 in results or device.type == "meta":
        return lambda x, descending: empty_results(x, k, dim, descending)
    if not shape:
        return lambda x, _: (x.detach().clone(), x.new_zeros((), dtype=torch.int64))
    return _route_with_work(shape, dtype, device, results[dim], dim % len(shape))


def _route_with_work(
    shape: torch.Size, dtype: torch.dtype, device: torch.device, k: int, dim: int
) -> Route:
    n, rows = shape[dim], shape.numel() // shape[dim]
    if device.type == "cpu":
        return partial(_by_torch, dim) if k == n else partial(_from_a_whole_sort, k, dim)

    engine = sort_engine.with_indices(device.index, dtype, n)
    long, too_many = n > engine.capacity, rows * n > sort_engine.MAX_KEYS
    interleaved = math.prod(shape[dim + 1 :]) > 1
    if interleaved and (long or too_many):
        return partial(_transposed, k, dim)
    if too_many:
        return partial(_in_parts, k, dim)
    if sort_plans.suits_a_warp(n, rows, k, interleaved):
        return partial(engine.warp_select(), k, dim)
    if long and engine.can_select(k):
        return partial(engine.select(n, k), k, dim)
    if long and k == n and engine.has_radix_sort:
        return partial(engine.radix_sort(), k, dim)
    return partial(engine.sort(n, rows), k, dim)


def _by_torch(dim: int, x: torch.Tensor, descending: bool) -> Pair:
    results = empty_results(x, None, dim, descending)
    torch.sort(x.detach(), dim=dim, descending=descending, stable=True, out=results)
    return results


def _from_a_whole_sort(k: int, dim: int, x: torch.Tensor, descending: bool) -> Pair:
    values, indices = first(x, None, dim, descending)
    return _copy(values.narrow(dim, 0, k)), _copy(indices.narrow(dim, 0, k))


def _transposed(k: int, dim: int, x: torch.Tensor, descending: bool) -> Pair:
    values, indices = first(x.movedim(dim, -1), k, -1, descending)
    return _copy(values.movedim(-1, dim)), _copy(indices.movedim(-1, dim))


def _in_parts(k: int, dim: int, x: torch.Tensor, descending: bool) -> Pair:
    """For more keys than one launch takes. No dimension after `dim` is longer than 1."""
    n, shape = x.shape[dim], result_shape(x.shape, k, dim)
    parts = x.reshape(-1, n).split(sort_engine.MAX_KEYS // n)
    values, indices = zip(*(first(part, k, 1, descending) for part in parts), strict=True)
    return torch.cat(values).resize_(shape), torch.cat(indices).resize_(shape)


def _copy(view: torch.Tensor) -> torch.Tensor:
    """Unlike `contiguous`, this never returns a view that keeps a larger tensor alive."""
    return view.clone(memory_format=torch.contiguous_format)
