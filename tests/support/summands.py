"""Seeded inputs for the tests of sums and scans."""

import helpers
import torch


def integers(n, dtype=torch.int32, seed=0):
    """Random bits: the whole range of the dtype."""
    generator = torch.Generator().manual_seed(seed)
    bits = torch.randint(-(2**63), 2**63 - 1, (n,), generator=generator)
    return (bits > 0 if dtype == torch.bool else bits.to(dtype)).to(helpers.DEVICE)


def floats(n, dtype=torch.float32, mean=0.0):
    generator = torch.Generator().manual_seed(n)
    x = torch.randn(n, dtype=torch.float64, generator=generator) + mean
    return x.to(helpers.DEVICE, dtype)
