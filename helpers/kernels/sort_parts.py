"""The sample sort that lesson 15 builds: its CUDA C++, part by part, and its host code.

The C++ is in csrc/lessons/lesson15.cuh, apart from lesson 14's functions. The lesson also includes
the bodies of `plan` and `sample_sort`, so an edit to either one changes its notebooks.

This is a teaching sort, for 1-D float32 tensors of up to 10**9 keys. The library's sort, which
keeps the promises of docs/kernels.md, is `fast_sort`.
"""

import math
from typing import Any, NamedTuple

import torch
from helpers.kernels import snippets, team

# In the order in which the compiler needs them.
PARTS = {
    "TOOLS": team.TOOLS,
    "WARP_SCAN": team.WARP_SCAN,
    "BLOCK_SCAN": team.BLOCK_SCAN,
    "LOAD_TILE": team.LOAD_TILE,
    "SCAN_COUNTERS": team.SCAN_COUNTERS,
    **snippets.solutions("lesson15.cuh", "KEYS", "GROUP_BY_BIN", "PLACE_OF", "WRITE_SORTED"),
    **snippets.solutions("lesson15.cuh", "SORT_BLOCK", "PICK", "SPLITTER", "CHOOSE"),
    **snippets.solutions("lesson15.cuh", "SEARCH", "BUCKET_OF", "COUNT"),
    "SPLIT_TILE": team.SPLIT_TILE,
    **snippets.solutions("lesson15.cuh", "SPLIT", "SORT_OVERSIZE", "FINISH"),
}


class Settings(NamedTuple):
    capacity: int = 4096  # keys that a block can sort; a multiple of 256
    bins: int = 2048  # counters that a block sorts its keys with; a power of two, from 256
    items: int = 16  # keys of a tile for each thread; a multiple of 4
    fanout: int = 256  # the most buckets that one level makes from a segment; 4 to 256


def constants(settings: Settings) -> str:
    """The C++ that has to come before the parts."""
    return (
        f"constexpr int CAPACITY = {settings.capacity}, BINS = {settings.bins};\n"
        f"constexpr int ITEMS = {settings.items}, TILE = 256 * ITEMS, BUCKETS = 256;\n"
    )


def to_keys(x: torch.Tensor) -> torch.Tensor:
    """What the C++ `to_key` makes of each of these float32 values."""
    bits = x.view(torch.int32)
    return torch.where(bits < 0, bits ^ (2**31 - 1), bits) - 0x7FFFFF


def from_keys(keys: torch.Tensor) -> torch.Tensor:
    """The floats that have these keys."""
    mirrored = keys + 0x7FFFFF
    return torch.where(mirrored < 0, mirrored ^ (2**31 - 1), mirrored).view(torch.float32)


def plan(n: int, settings: Settings) -> list[int]:
    """The fanout of each level, so that a bucket of average size fills half a block."""
    buckets, levels = n / (settings.capacity / 2), 1
    while buckets > settings.fanout**levels:
        levels += 1
    return [min(max(math.ceil(buckets ** (1 / levels)), 4), settings.fanout)] * levels


def sample_sort(kernels: Any, settings: Settings, x: torch.Tensor) -> torch.Tensor:
    """Up to 10**9 float32 keys in ascending order, with NaNs last."""
    assert x.dtype == torch.float32 and x.ndim == 1 and len(x) <= 10**9  # so 2 * n fits an int
    data, n = x.contiguous().view(torch.int32), len(x)
    starts = torch.arange(2, dtype=torch.int32, device=x.device) * n  # one segment: [0, n]
    for fanout in plan(n, settings):
        segments = len(starts) - 1
        splitters = data.new_empty(segments * fanout)
        samples = data.new_empty(segments * settings.capacity)
        dice = torch.randint(2**31 - 1, (settings.capacity,), dtype=torch.int32, device=x.device)
        kernels.choose[segments, 256](data, starts, dice, samples, fanout, splitters)

        grid = (n // (segments * 256 * settings.items) + 1, segments)
        counts = data.new_zeros(1 + segments * fanout + 256)
        kernels.count[grid, 256](data, starts, splitters, fanout, counts[1:])

        cursors, out = counts.cumsum(0, dtype=torch.int32), torch.empty_like(data)
        bucket_starts = cursors[:-256].clone()
        kernels.split[grid, 256](data, starts, splitters, fanout, cursors, out)
        data, starts = out, bucket_starts
    kernels.finish[len(splitters), 256](data, starts, splitters, fanout, torch.empty_like(data))
    return data.view(torch.float32)
