"""Inputs that find bugs: kinds of values, and ways to lay them out in memory."""

from collections.abc import Callable

import torch
from gpusim.core.poison import bits

Maker = Callable[[int, torch.dtype, torch.Generator], torch.Tensor]

# The standard sizes of the sort problem, each with its seed for `rows`.
ROWS_SEEDS = {100_000: 54352, 500_000: 93246, 10**6: 6256, 10**7: 8841, 10**8: 6252}


def any_bits(n: int, dtype: torch.dtype, rng: torch.Generator) -> torch.Tensor:
    """Every bit pattern is equally likely, so floats include subnormals and NaNs."""
    size = (max(n, 1) * dtype.itemsize,)
    raw = torch.randint(256, size, dtype=torch.uint8, generator=rng, device=rng.device)
    return raw.view(dtype)[:n]


def ordinary(n: int, dtype: torch.dtype, rng: torch.Generator) -> torch.Tensor:
    if not dtype.is_floating_point:
        return any_bits(n, dtype, rng)
    return torch.randn(n, dtype=torch.float64, generator=rng, device=rng.device).to(dtype)


def _drawn_from(pool: torch.Tensor, n: int, rng: torch.Generator) -> torch.Tensor:
    picks = torch.randint(len(pool), (n,), generator=rng, device=rng.device)
    return bits(pool).to(rng.device)[picks].view(pool.dtype)  # as integers, so NaNs keep their bits


def _neighbours(n: int, dtype: torch.dtype, rng: torch.Generator) -> torch.Tensor:
    """Values that differ in their last four bits only."""
    base = bits(ordinary(1, dtype, rng))
    pool = base ^ torch.arange(16, dtype=base.dtype, device=rng.device)
    return _drawn_from(pool.view(dtype), n, rng)


def _zeros(n: int, dtype: torch.dtype, rng: torch.Generator) -> torch.Tensor:
    return _drawn_from(torch.tensor([0.0, -0.0, 0.0, -0.0, 1.0, 2.0]).to(dtype), n, rng)


def _extremes(n: int, dtype: torch.dtype, rng: torch.Generator) -> torch.Tensor:
    if dtype.is_floating_point:
        real = torch.finfo(dtype)
        sizes = [float("inf"), real.max, real.tiny, real.tiny * real.eps, 1.0]
        return _drawn_from(torch.tensor(sizes + [-s for s in sizes], dtype=dtype), n, rng)
    whole = torch.iinfo(dtype)
    pool = torch.tensor([whole.min, whole.min + 1, 0, 1, whole.max - 1, whole.max], dtype=dtype)
    return _drawn_from(pool, n, rng)


def _nans(n: int, dtype: torch.dtype, rng: torch.Generator) -> torch.Tensor:
    """NaNs of both signs, with the smallest, the usual and the largest payload, among numbers."""
    if not dtype.is_floating_point:
        return _extremes(n, dtype, rng)
    numbers = bits(torch.tensor([float("inf"), float("-inf"), -2.0, 0.5, 3.0], dtype=dtype))
    whole = torch.iinfo(numbers.dtype)
    usual = int(bits(torch.tensor(float("nan"), dtype=dtype))) & whole.max
    nans = torch.tensor([int(numbers[0]) + 1, usual, whole.max], dtype=numbers.dtype)
    return _drawn_from(torch.cat([numbers, nans, nans | whole.min]).view(dtype), n, rng)


KINDS: dict[str, Maker] = {
    "ordinary": ordinary,
    "duplicates": lambda n, dtype, rng: _drawn_from(ordinary(5, dtype, rng), n, rng),
    "equal": lambda n, dtype, rng: ordinary(1, dtype, rng).repeat(n),
    "neighbours": _neighbours,
    "sorted": lambda n, dtype, rng: ordinary(n, dtype, rng).sort().values,
    "reversed": lambda n, dtype, rng: ordinary(n, dtype, rng).sort().values.flip(0),
    "zeros": _zeros,
    "extremes": _extremes,
    "nans": _nans,
    "bits": any_bits,
}


def strided(x: torch.Tensor) -> torch.Tensor:
    """The same values, in every other element of a longer tensor."""
    return x.new_zeros((*x.shape, 2))[..., 0].copy_(x)


def misaligned(x: torch.Tensor) -> torch.Tensor:
    """The same values, starting one element into their memory."""
    return x.new_zeros(x.numel() + 1)[1:].view(x.shape).copy_(x)


def transposed(x: torch.Tensor) -> torch.Tensor:
    """The same matrix, stored column by column."""
    return x.t().contiguous().t()


def rows(n: int, seed: int, device: str = "cuda") -> torch.Tensor:
    """The standard sort input: a roughly square matrix whose row i has the mean seed + i."""
    height = max(int(n**0.5), 1)
    width = -(-n // height)
    rng = torch.Generator(device).manual_seed(seed)
    matrix = torch.randn(height, width, generator=rng, device=device)
    matrix += seed + torch.arange(height, device=device)[:, None]
    return matrix.flatten()[:n]
