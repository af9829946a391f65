"""Lesson 15's sort as lesson 16 leaves it. The C++ that changes is in csrc/lessons/lesson16.cuh.

A version of the sort is a dict of its parts, with its `Settings` under the name "settings". An
empty part is one that the version no longer needs.
"""

from typing import Any

import torch
from helpers.kernels import contract, snippets, sort_parts
from helpers.kernels.sort_parts import Settings

Version = dict[str, Any]

# Every part that a version may have, in the order in which the compiler needs them.
ORDER = (
    *("TOOLS", "WARP_SCAN", "BLOCK_SCAN", "LOAD_TILE", "SCAN_COUNTERS", "KEYS"),
    *("GROUP_BY_BIN", "PLACE_OF", "WRITE_SORTED", "BIN_TOOLS", "SORT_SLOTS", "SORT_BLOCK"),
    *("PICK", "SPLITTER", "CHOOSE", "SEARCH", "BUCKET_OF", "LABEL", "LABEL_TILE", "COUNT"),
    *("SPLIT_TILE", "TAKE_TICKET", "DELIVER", "SPLIT", "SORT_OVERSIZE", "FINISH"),
)
SETTINGS = Settings(capacity=6144, bins=4096, items=24)

PLAIN: Version = sort_parts.PARTS | {"settings": Settings()}
TUNED: Version = PLAIN | {
    "settings": SETTINGS,
    "LOAD_TILE": "",
    "SCAN_COUNTERS": PLAIN["SCAN_COUNTERS"].replace("i / 32", "unsigned(i) / 32"),
    "GROUP_BY_BIN": "",
    **snippets.solutions("lesson16.cuh", "WRITE_SORTED", "BIN_TOOLS", "SORT_SLOTS", "SORT_BLOCK"),
    **snippets.solutions("lesson16.cuh", "SEARCH", "LABEL", "COUNT"),
    "LABEL_TILE": snippets.solution("lesson16.cuh", "LABEL_TILE_AT_ONCE"),
    "SPLIT_TILE": "",
    **snippets.solutions("lesson16.cuh", "TAKE_TICKET", "DELIVER", "SPLIT"),
    "FINISH": PLAIN["FINISH"].replace("void finish", "void __launch_bounds__(THREADS, 5) finish"),
}


def parts(version: Version) -> str:
    """The C++ of a version, without its constants."""
    return "\n\n".join(version[name].strip() for name in ORDER if version.get(name)) + "\n"


def source(version: Version) -> str:
    """All the C++ of a version: its constants, and then its parts."""
    return sort_parts.constants(version["settings"]) + "\n" + parts(version)


def sample_sort(
    kernels: Any, settings: Settings, x: torch.Tensor, out: torch.Tensor | None = None
) -> torch.Tensor:
    """Up to 10**9 float32 keys in ascending order, with NaNs last, by kernels that use labels."""
    assert x.dtype == torch.float32 and x.ndim == 1 and len(x) <= 10**9  # so 2 * n fits an int
    contract.check_out(out, x)
    data, n, result = x.contiguous().view(torch.int32), len(x), contract.destination(out, x)
    fanouts = sort_parts.plan(n, settings)
    starts = torch.arange(2, dtype=torch.int32, device=x.device) * n  # one segment: [0, n]
    dice = torch.randint(2**31 - 1, (settings.capacity,), dtype=torch.int32, device=x.device)
    labels = data.new_empty(n, dtype=torch.uint8)
    for level, fanout in enumerate(fanouts, start=1):
        segments = len(starts) - 1
        splitters = data.new_empty(segments * fanout)
        samples = data.new_empty(segments * settings.capacity)
        kernels.choose[segments, 256](data, starts, dice, samples, fanout, splitters)

        tiles = n // (segments * 256 * settings.items) + 1
        counts = data.new_zeros(1 + segments * fanout)
        grid = (tiles // 4 + 1, segments)
        kernels.count[grid, 256](data, starts, splitters, fanout, counts[1:], labels)

        bucket_starts = counts.cumsum(0, dtype=torch.int32)
        cursors = bucket_starts.clone()
        moved = result.view(torch.int32) if level == len(fanouts) else torch.empty_like(data)
        kernels.split[(tiles, segments), 256](data, starts, labels, fanout, cursors, moved)
        data, starts = moved, bucket_starts
    kernels.finish[len(splitters), 256](data, starts, splitters, fanout, torch.empty_like(data))
    return contract.deliver(result, out)
