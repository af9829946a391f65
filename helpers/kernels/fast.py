"""A sample sort for 32- and 64-bit keys that is faster than CUB. Its kernels: csrc/fast_sort/.

Each level of the plan samples the keys and splits them into buckets. Once the buckets are small
enough, one block sorts each in shared memory.
"""

import functools
from collections.abc import Sequence

import torch
from helpers import device
from helpers.kernels import contract, sort_engine, sort_plans
from helpers.kernels.cub import cub_sort
from helpers.kernels.sort_engine import Launch
from helpers.kernels.sort_plans import Level

OWN_TYPES = (torch.float32, torch.int32, torch.float64, torch.int64)  # the others go to CUB


def fast_sort(x: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
    """The 1-D tensor `x` in ascending order, NaNs last. The first call for each width compiles.

    16-bit keys, and 2**31 keys or more of any type, go to `cub_sort`.
    """
    contract.check_tensor("x", x, contract.KEY_TYPES, ndim=1)
    if x.dtype not in OWN_TYPES or x.numel() > sort_engine.MAX_KEYS:
        return cub_sort(x, out)
    return sort_with_plan(x, None, out)


def plan(n: int) -> tuple[Level, ...]:
    """The levels that `fast_sort` takes for `n` 32-bit keys: on this card, or else on an H100."""
    if not device.HAS_GPU:
        return sort_plans.plan(n)
    return sort_plans.plan(n, 1, sort_engine.shape_on(torch.cuda.current_device(), 4).capacity)


def sort_with_plan(
    x: torch.Tensor, levels: Sequence[Level] | None, out: torch.Tensor | None = None
) -> torch.Tensor:
    """`fast_sort` by a plan of your own. A poor plan makes it slow, but never wrong."""
    contract.check_tensor("x", x, OWN_TYPES, ndim=1)
    contract.refuse_derivative("x", x)
    contract.check_out(out, x)
    device.require_gpu("fast_sort")
    with contract.on_device_of(x):
        x = x.contiguous()
        result = contract.destination(out, x)
        if x.numel():
            levels = None if levels is None else tuple(Level(*level) for level in levels)
            _launch(x.get_device(), x.element_size(), x.numel(), levels)(x, result)
        return contract.deliver(result, out)


@functools.lru_cache(4096)  # a launch holds no memory on the GPU
def _launch(card: int, key_bytes: int, n: int, levels: tuple[Level, ...] | None) -> Launch:
    return sort_engine.engine(card, key_bytes, key_bytes).sort(n, levels=levels)
