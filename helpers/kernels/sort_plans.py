"""How `fast_sort`'s kernels divide their work. A poor plan makes them slow, but never wrong."""

import functools
import math
from typing import NamedTuple

CAPACITY = 10_240  # the 32-bit keys that a block holds on an H100
MAX_BUCKETS = 256  # as in block.cuh


class Level(NamedTuple):
    fanout: int  # buckets that each bucket of the level before is split into
    samples: int  # keys drawn to choose them
    tile: int  # keys that one block splits


class Selection(NamedTuple):
    samples: int  # keys that each thread draws
    rank: int  # of the sample that is the bar, from 0
    room: int  # for the keys that pass it


@functools.lru_cache(256)
def plan(
    n: int, rows: int = 1, capacity: int = CAPACITY, distinct: bool = False
) -> tuple[Level, ...]:
    """The levels for `rows` rows of `n` keys, when a block holds `capacity`.

    With k samples for each bucket, bucket sizes vary by about 1/√k. A bucket that overflows its
    block costs several times as much, so the fuller we want the blocks, the more we must sample.
    Repeated keys make the sizes vary more. If the keys are `distinct`, one level can go on until
    its overflows cost as much, on average, as a second level would.
    """
    if n <= capacity:
        return ()
    widest, blocks = min(capacity // 24, MAX_BUCKETS), n / capacity
    if rows * blocks <= (0.62 if distinct else 0.52) * widest:
        # Latency is all that matters here: sample little, and make enough blocks to fill a GPU.
        fanout = min(max(math.ceil(blocks / 0.39), 64 // rows), widest)
        fill = blocks / fanout
        each = max(math.ceil(7.3 / (1 / fill - 1 + math.log(fill))), 16)  # overflows 1 in 20,000
        tile = min(max(512 * math.ceil(rows * n / 128 / 512), 2048), capacity)
        return (Level(fanout, min(each * fanout, capacity), tile),)
    # Over many blocks the rare overflow hardly shows, so they can be fuller. With few, smaller
    # buckets and tiles keep more of the GPU busy.
    few, many = rows * blocks <= 300, rows * blocks >= 5000
    buckets, depth = blocks / (0.6 if many else 0.49), 1
    while buckets > widest**depth:
        depth += 1
    buckets = max(buckets, 500) if depth > 1 else buckets
    fanouts = [math.ceil(buckets ** (1 / depth))] * depth
    if depth == 2:  # up to 128, the first level's search has a step less
        first = min(fanouts[0], 128) if buckets <= 128 * widest else fanouts[0]
        fanouts = [first, math.ceil(buckets / first)]
    each, tile = 64 if many else 48, capacity * 3 // 4 if few else capacity
    return tuple(Level(fanout, min(each * fanout, capacity), tile) for fanout in fanouts)


def rows_per_block(n: int, rows: int, capacity: int, resident: int) -> int:
    """For rows that fit in a block, when the GPU runs `resident` blocks at a time."""
    together = capacity // n
    return 1 if together < 5 else min(together, math.ceil(rows / resident))


@functools.lru_cache(256)
def selection_plan(n: int, k: int, threads: int, items: int) -> Selection:
    """For the first `k` of a row of `n`, with blocks of `threads` that hold `items` keys each."""
    samples = min(math.ceil(n / 64 / threads), items)
    stratum = math.ceil(n / (samples * threads))
    # Too few keys pass if more than `rank` samples are among the first k. Their number is about
    # Poisson, and we allow that once in ten million rows.
    expected, rank = k / stratum, 0
    chance = covered = math.exp(-expected)
    while covered < 1 - 1e-7:
        rank += 1
        chance *= expected / rank
        covered += chance
    # About `rank` strata's worth will pass. Too many for this room is rarer still.
    return Selection(samples, rank, min(stratum * (2 * rank + 32), n))
