"""Checks for "Build the sort". Each answer is tried alone, and then as a part of the whole sort."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from gpusim.core.poison import is_poison, poison_
from helpers import compare, units
from helpers.checks.whole_sort import check_whole_sort
from helpers.compare import Mismatch
from helpers.exercises import Answer, Budget, Wrong, check_cuda, exercise, fresh
from helpers.exercises.cuda_checks import check_integers_only, compiled
from helpers.exercises.failures import adding
from helpers.exercises.kernel_checks import Case
from helpers.exercises.long_inputs import check_long, check_products
from helpers.kernels.sort_parts import PARTS, Settings, constants, sample_sort, to_keys
from helpers.tracing import Trace

Tensor = torch.Tensor
THREADS, INT_MIN, INT_MAX = 256, -(2**31), 2**31 - 1
SMALL = Settings(capacity=1024, bins=512, items=8)  # none of these is a full-size number
TILE = THREADS * SMALL.items


def around(name: str, settings: Settings) -> tuple[str, str]:
    """The course's own C++ before the part `name`, and after it."""
    at, texts = list(PARTS).index(name), list(PARTS.values())
    return constants(settings) + "".join(texts[:at]), "".join(texts[at + 1 :])


def check_part(
    answer: Answer,
    name: str,
    run: Callable[..., Any],
    cases: list[Case],
    reference: Callable[..., Any],
    words: Callable[..., str],
    harness: str = "",
    **options: Any,
) -> list[Trace]:
    """`check_cuda` after the earlier parts. `words(*case)` describes a case to the learner."""
    before, _ = around(name, SMALL)
    options |= {"before": before, "after": harness, "words": lambda case: words(*case)}
    return check_cuda(answer, run, cases, reference, **options)


def lengths(starts: Tensor) -> str:
    return ", ".join(f"{n:,}" for n in starts.diff().tolist())


def check_in_the_sort(answer: Answer, name: str) -> None:
    """At full size, among all the other parts, and through two levels."""
    settings = Settings(fanout=4)
    whole = compiled(answer, partial(_sort, settings=settings), *around(name, settings))
    check_whole_sort(whole, 9000)


def _sort(kernels: Any, x: Tensor, settings: Settings) -> Tensor:
    return sample_sort(kernels, settings, x)


def ints(*values: int) -> Tensor:
    return torch.tensor(values, dtype=torch.int32)


def _random_ints(n: int, low: int, high: int) -> Tensor:
    return fresh(n, low=low, high=high, dtype=torch.int32)


def _first(wrong: Tensor) -> int | None:
    return int(wrong.nonzero()[0]) if wrong.any() else None


_CALL_GROUP_BY_BIN = """
__global__ void check(const int* keys, int count, int low, int shift, int* in, int* out) {
  __shared__ int ends[BINS + BINS / 32], grouped[CAPACITY];
  if (blockIdx.x == 0) return;  // in block 1, an answer that uses blockIdx goes wrong
  for (int b = threadIdx.x; b < BINS + BINS / 32; b += THREADS) ends[b] = 0;
  for (int p = threadIdx.x; p < count; p += THREADS) in[p] = from_key(keys[p]);
  __syncthreads();
  group_by_bin(in, count, low, shift, ends, grouped);
  __syncthreads();
  for (int b = threadIdx.x; b < BINS; b += THREADS) out[b] = ends[padded(b)];
  for (int p = threadIdx.x; p < count; p += THREADS) out[BINS + p] = grouped[p];
}
"""


def _group(kernels: Any, keys: Tensor, low: int, shift: int) -> Tensor:
    out = keys.new_empty(SMALL.bins + len(keys))
    kernels.check[2, THREADS](keys, len(keys), low, shift, torch.empty_like(keys), out)
    return out


def _grouped_by_bin(out: Tensor, case: Case) -> Mismatch | None:
    keys, low, shift = case
    ends, grouped = out[: SMALL.bins], out[SMALL.bins :]
    shown = f"grouped  {compare.excerpt(grouped)}"
    if not torch.equal(grouped.sort().values, keys.sort().values):
        raw = torch.equal(to_keys(grouped).sort().values, keys.sort().values)
        why = "the floats' bits, and has to hold keys" if raw else "other keys than came in"
        return Mismatch(f"`grouped` holds {why}.", None, shown)
    bins = (grouped.long() - low) >> shift
    if (p := _first(bins.diff() < 0)) is not None:
        reason = f"`grouped[{p}]` is in bin {bins[p]}, and the next key is in bin {bins[p + 1]}."
        return Mismatch(reason, None, shown)
    sizes = torch.bincount(bins, minlength=SMALL.bins)
    if (b := _first(ends != sizes.cumsum(0))) is not None:
        begins = torch.equal(ends.long(), sizes.cumsum(0) - sizes)
        return Mismatch(
            f"The keys are grouped, but the counter of bin {b} is {ends[b]}, and that bin ends at "
            f"{sizes[: b + 1].sum()}." + " Your counters say where the bins begin." * begins
        )
    return None


def _the_case(*case: Any) -> Case:
    """As a reference, for results that may take several forms: `mismatch` then gets the case."""
    return case


@exercise(
    "Group by bin",
    "A loop over the keys is `for (int p = threadIdx.x; p < count; p += THREADS)`. A key's counter "
    "is `ends[padded(bin_of(to_key(in[p]), low, shift))]`.",
    "The first loop adds 1 to each key's counter, atomically. Then come a barrier, the scan and "
    "another barrier.",
    "The second loop makes the same atomic add. This time, the old value that it returns is the "
    "key's place in `grouped`.",
)
def GROUP_BY_BIN(answer: Answer) -> str:
    def words(keys: Tensor, low: int, shift: int) -> str:
        numbers = f"count = {len(keys)}, low = {low}, shift = {shift} and BINS = {SMALL.bins}"
        return f"{numbers} (`in` is shown as keys)"

    cases = [
        (ints(27, 3, 14, 30, 9, 12, 1, 14, 25, 6), 1, 3),
        (ints(-5), -5, 0),
        (_random_ints(300, -100, 412), -100, 0),
        (_random_ints(SMALL.capacity, INT_MIN, INT_MAX), INT_MIN, 23),
    ]
    options: dict[str, Any] = {"harness": _CALL_GROUP_BY_BIN, "mismatch": _grouped_by_bin}
    with adding(
        "`bin_of` takes a key, and `in` holds bits. Use `to_key`.",
        r"bin_of\(in\[",
    ):
        check_part(answer, "GROUP_BY_BIN", _group, cases, _the_case, words, **options)
    check_in_the_sort(answer, "GROUP_BY_BIN")
    return "The keys lie bin by bin, and each counter marks the end of its bin."


_CALL_PLACE_OF = """
__global__ void check(const int* grouped, const int* bins, int* out) {
  int b = blockIdx.x, p = bins[b] + threadIdx.x;
  if (p < bins[b + 1]) out[p] = place_of(grouped, p, bins[b], bins[b + 1]);
}
"""


def _places(kernels: Any, grouped: Tensor, bins: Tensor) -> Tensor:
    out = torch.empty_like(grouped)
    kernels.check[len(bins) - 1, 64](grouped, bins, out)
    return out


def _sorting_places(places: Tensor, case: Case) -> Mismatch | None:
    grouped, bins = case
    shown = f"places   {compare.excerpt(places, shown=16)}"
    if is_poison(places).any():
        return Mismatch("`place_of` returns no value.")
    for begin, end in itertools.pairwise(bins.tolist()):
        wanted, taken = grouped[begin:end].sort().values, dict[int, int]()
        for p in range(begin, end):
            place, who = int(places[p]), f"The key {grouped[p]}, at p = {p},"
            if not begin <= place < end:
                reason = f"{who} gets place {place}, and its bin has places {begin} to {end - 1}."
            elif wanted[place - begin] != grouped[p]:
                reason = f"{who} gets place {place}, which belongs to {wanted[place - begin]}."
            elif (other := taken.setdefault(place, p)) != p:
                reason = f"{who} gets place {place}, and so does the equal key at p = {other}."
            else:
                continue
            return Mismatch(reason, None, shown)
    return None


@exercise(
    "Find your place",
    "Start from `begin`, and loop with `q` over the bin. Add 1 for each `grouped[q]` that goes "
    "before `grouped[p]`.",
    "Of two equal keys, one has to go first. What tells them apart, and is the same for both "
    "threads that compare them?",
)
def PLACE_OF(answer: Answer) -> str:
    def words(grouped: Tensor, bins: Tensor) -> str:
        return f"bins of {lengths(bins)} keys"

    crowd = torch.cat([ints(-50), _random_ints(60, -4, 5), ints(50)])
    cases = [
        (ints(3, 1, 6, 12, 9, 10, 25), ints(0, 3, 6, 7)),
        (ints(3, 1, 14, 9, 14, 12, 14), ints(0, 2, 7)),
        (crowd, ints(0, 1, 61, 62)),
        (ints(INT_MAX, 0, INT_MIN, INT_MAX, -1, INT_MIN, INT_MAX - 1), ints(0, 7)),
    ]
    options: dict[str, Any] = {"harness": _CALL_PLACE_OF, "mismatch": _sorting_places}
    check_part(answer, "PLACE_OF", _places, cases, _the_case, words, **options)
    alone = (torch.arange(500, dtype=torch.int32), ints(490, 493))
    trace = compiled(answer, _places, around("PLACE_OF", SMALL)[0], _CALL_PLACE_OF).trace(*alone)
    if trace.reads(0)[:490].any() or trace.reads(0)[493:].any():
        raise Wrong("The places are right, but it reads keys outside the bin. That is much slower.")
    check_in_the_sort(answer, "PLACE_OF")
    return "Every key gets a place of its own, also among equal keys."


_CALL_SPLITTER = """
__global__ void check(const int* picks, int fanout, int* sample, int* out) {
  for (int p = threadIdx.x; p < CAPACITY; p += THREADS) {
    int b = 0;
    while (b + 2 < fanout && (b + 2) * CAPACITY / fanout <= p) b++;
    sample[p] = from_key(picks[b]);
  }
  __syncthreads();
  if (threadIdx.x < fanout) out[threadIdx.x] = splitter(sample, threadIdx.x, fanout);
}
"""


def _splitters(kernels: Any, picks: Tensor) -> Tensor:
    out = torch.empty_like(picks)
    kernels.check[1, THREADS](picks, len(picks), picks.new_empty(SMALL.capacity), out)
    return out


def _fault_in_splitters(splitters: list[int], picks: list[int]) -> str:
    lowest = [INT_MIN, *(splitter + 1 for splitter in splitters)]
    alone = {high for low, high in zip(lowest, splitters, strict=False) if low == high}
    for b, (splitter, pick) in enumerate(zip(splitters, picks, strict=True)):
        if pick == INT_MIN and splitter == INT_MAX:
            return f"Splitter {b} went below `INT_MIN`, and wrapped around."
        if splitter not in (pick, pick - 1):
            return f"Splitter {b} is {splitter}, which is neither its pick nor one less."
        if splitter != pick and (picks.count(pick) == 1 or b == len(picks) - 1):
            why = "is the last" if b == len(picks) - 1 else "is picked only once"
            return f"Splitter {b} went down by 1, though {pick} {why}."
        if b and splitter < splitters[b - 1]:
            return f"Splitter {b} is smaller than the one before it."
    for key in picks:
        if picks.count(key) > 1 and key not in alone:
            return (
                f"{key} is picked {picks.count(key)} times, and no bucket holds only that key. "
                f"That takes a splitter of {key - 1}, and next to it one of {key}."
            )
    return ""


def _with_own_buckets(splitters: Tensor, picks: Tensor) -> Mismatch | None:
    if is_poison(splitters).any():
        return Mismatch("`splitter` returns no value.")
    fault = _fault_in_splitters(splitters.tolist(), picks.tolist())
    return (
        Mismatch(fault, None, f"got      {compare.excerpt(splitters, shown=64)}") if fault else None
    )


@exercise(
    "Give a common key its own bucket",
    "In the example, which splitters went down? Compare each of them with the pick after it.",
    "The last bucket has no pick after it, so ask for that pick only if `b < fanout - 1`.",
    "Return one less if the next pick is the same, and your own is above `INT_MIN`.",
)
def SPLITTER(answer: Answer) -> str:
    def words(picks: Tensor) -> str:
        return f"a fanout of {len(picks)}, and the picks below as its input"

    picks = [
        (2, 5, 7, 9),
        (2, 7, 7, 7, 9),
        (-3, -3, 4, 5, 5, 6, 6),
        (8, 8, 8),
        (INT_MIN, INT_MIN, INT_MIN, 0),
        (1, INT_MAX, INT_MAX),
        (1, 2, INT_MAX),
        _random_ints(40, -20, 20).sort().values.tolist(),
    ]
    cases = [(ints(*some, INT_MAX),) for some in picks]
    options: dict[str, Any] = {"harness": _CALL_SPLITTER, "mismatch": _with_own_buckets}
    with adding("There is no pick after the last one.", r"sample\[1,?\d{3}\]"):
        check_part(answer, "SPLITTER", _splitters, cases, torch.clone, words, **options)
    check_in_the_sort(answer, "SPLITTER")
    return "Each common key has a bucket to itself, at both ends of the range too."


LONG = 270_000  # keys in 4 buckets: at least one gets more than 16 bits can count
_LONG_SECONDS = 60
_SPARE_TILES = 2


def _level(sizes: list[int], fanout: int, blocks: int) -> Case:
    """Floats in segments of these sizes, their starts and splitters, the fanout, and gridDim.x."""
    x = torch.cat([fresh(n, low=-30 + 7 * s, high=30 + 9 * s) for s, n in enumerate(sizes)])
    splitters = to_keys(fresh(len(sizes), fanout, low=-30, high=50).sort().values)
    splitters[:, -1] = INT_MAX
    return x, ints(0, *itertools.accumulate(sizes)), splitters.flatten(), fanout, blocks


def _level_in_words(
    x: Tensor, starts: Tensor, _: Tensor, fanout: int, blocks: int, *rest: Any
) -> str:
    segments = f"{units.plural(len(starts) - 1, 'segment')} of {lengths(starts)} keys"
    return f"{segments}, a fanout of {fanout} and gridDim.x = {blocks}"


def _levels() -> list[Case]:
    return [
        _level([10], 4, 1),
        _level([5, 9], 4, 1),
        _level([2 * TILE + 301], 7, 1),
        _level([3 * TILE + 3, 0, 1, 2 * TILE], 5, 2),
        _level([300, 2], THREADS, 3),
        _level([12 * TILE + 5], 4, 8),  # so many blocks and tiles that an unfair share stands out
    ]


def buckets_of(x: Tensor, starts: Tensor, splitters: Tensor, fanout: int) -> Tensor:
    """The bucket of the float at each place, numbered over all segments."""
    segments = zip(
        splitters.view(-1, fanout), to_keys(x).split(starts.diff().tolist()), strict=True
    )
    return torch.cat(
        [s * fanout + torch.searchsorted(*pair, out_int32=True) for s, pair in enumerate(segments)]
    )


def bucket_sizes(
    x: Tensor, starts: Tensor, splitters: Tensor, fanout: int, blocks: int = 0
) -> Tensor:
    return torch.bincount(buckets_of(x, starts, splitters, fanout), minlength=len(splitters)).int()


def _check_shares(trace: Trace, case: Case) -> None:
    _, starts, _, _, blocks, *_ = case
    (launch,) = trace.launches
    read: Counter[tuple[int, ...]] = Counter()
    for access in launch.accesses:
        if access.tensor == "in":
            read[access.program] += int(access.active.sum()) * access.width // 4
    for (block, segment), keys in read.most_common(1):
        fair = -(-int(starts.diff()[segment]) // blocks)
        if keys > fair + _SPARE_TILES * TILE:
            raise Wrong(
                f"The result is right, but block {block} reads {keys:,} keys, counting any that it "
                f"reads again. A fair share is {fair:,}, and it may read {_SPARE_TILES} tiles "
                f"more. `TILE` is {TILE:,} here."
            )


def check_level(
    answer: Answer,
    name: str,
    run: Callable[..., Any],
    reference: Callable[..., Any],
    prepared: Callable[[Case], Case] = tuple,
    mismatch: Callable[[Any, Any], Mismatch | None] = compare.exact_mismatch,
    **options: Any,
) -> None:
    """For a kernel whose blocks share out the segments. `prepared` adds its further arguments."""
    cases = [prepared(case) for case in _levels()]
    options |= {"also": _check_shares, "mismatch": mismatch}
    unfilled = r"table\[\d+\] before any thread"
    with adding("`load_splitters` fills that table, if all threads call it.", unfilled):
        check_part(answer, name, run, cases, reference, _level_in_words, **options)
    _check_at_length(answer, name, run, reference, prepared, mismatch)
    check_in_the_sort(answer, name)


def _check_at_length(
    answer: Answer,
    name: str,
    run: Callable[..., Any],
    reference: Callable[..., Any],
    prepared: Callable[[Case], Case],
    mismatch: Callable[[Any, Any], Mismatch | None],
) -> None:
    """On segments that are too long to trace, where an index can outgrow its type."""

    def words(case: Case) -> str:
        return _level_in_words(*case)

    before, _ = around(name, SMALL)
    check_integers_only(answer, name.lower(), before)
    alone = dataclasses.replace(compiled(answer, run, before), seconds=_LONG_SECONDS)
    # A prime number of blocks leaves large remainders, which an answer may multiply too.
    x, _, splitters, fanout, _, *rest = prepared(_level([4], 4, 1))
    check_products(alone, (x, ints(0, 10**9), splitters, fanout, 200_003, *rest), words)
    for blocks in (1, 300):
        case = prepared(_level([LONG], 4, blocks))
        check_long(alone, case, reference, mismatch=mismatch, words=words)


def _count(
    kernels: Any, x: Tensor, starts: Tensor, splitters: Tensor, fanout: int, blocks: int
) -> Tensor:
    counts, grid = splitters.new_zeros(len(splitters) + THREADS), (blocks, len(starts) - 1)
    kernels.count[grid, THREADS](x.view(torch.int32), starts, splitters, fanout, counts)
    return counts[: len(splitters)]


_COALESCED = "In each load, neighbouring threads should read neighbouring keys, and each only once."


def _sectors_of_one_read(x: Tensor, starts: Tensor, _: Tensor, fanout: int, blocks: int) -> int:
    """Enough for keys that are not aligned, and for each block's splitters and starts."""
    return len(x) // 4 + 200 * blocks * (len(starts) - 1)


@exercise(
    "Count the buckets",
    "Declare `__shared__ int sizes[BUCKETS]`. Clear, count, and add to `counts`, with a barrier "
    "between each step and the next.",
    "A thread's first key is at `starts[blockIdx.y] + blockIdx.x * THREADS + threadIdx.x`. Its "
    "next is `gridDim.x * THREADS` further on, and the segment ends at "
    "`starts[blockIdx.y + 1]`.",
    "At the end, thread `b` adds `sizes[b]` to its segment's count, if `b < fanout`. Other blocks "
    "add to the same count.",
)
def COUNT(answer: Answer) -> str:
    def first_keys(
        x: Tensor, starts: Tensor, splitters: Tensor, fanout: int, blocks: int
    ) -> Tensor:
        buckets = buckets_of(x, starts, splitters, fanout)
        early = torch.arange(len(x)) - starts[buckets // fanout] < blocks * THREADS
        return torch.bincount(buckets[early], minlength=len(splitters)).int()

    mistakes = {
        "Each thread counts only one key. A segment can be longer than its blocks.": first_keys,
        "Every block counts the whole segment. Share it out by `blockIdx.x`.": (
            lambda *case: bucket_sizes(*case) * case[-1]
        ),
    }
    atomics = Budget(
        "atomics",
        lambda x, starts, _, fanout, blocks: THREADS * blocks * (len(starts) - 1),
        "Count in shared memory, and add each bucket's total once.",
    )
    budgets = [atomics, Budget("sectors_read", _sectors_of_one_read, _COALESCED)]
    check_level(
        answer,
        "COUNT",
        _count,
        bucket_sizes,
        mistakes=mistakes,
        budgets=budgets,
    )
    return f"Right on several grids, for segments of 0 to {LONG:,} keys."


def _split(
    kernels: Any,
    x: Tensor,
    starts: Tensor,
    splitters: Tensor,
    fanout: int,
    blocks: int,
    cursors: Tensor,
) -> Tensor:
    out = poison_(torch.empty_like(x))  # a long one would start as zeros, and 0 is among the keys
    grid = (blocks, len(starts) - 1)
    bits, out_bits = x.view(torch.int32), out.view(torch.int32)
    kernels.split[grid, THREADS](bits, starts, splitters, fanout, cursors.clone(), out_bits)
    return out


def _in_buckets(out: Tensor, case: Case) -> Mismatch | None:
    """The order within a bucket is free."""
    x, starts, splitters, fanout, *_ = case
    wanted = buckets_of(x, starts, splitters, fanout)
    places = wanted.sort().values
    for b in wanted.unique().tolist():
        got = out[places == b]
        if not torch.equal(got.sort().values, x[wanted == b].sort().values):
            fault = (
                "is not filled (see the `?`)" if is_poison(got).any() else "holds the wrong keys"
            )
            at = _first(is_poison(got)) or 0
            expected, shown = compare.excerpt(x[wanted == b], at), compare.excerpt(got, at)
            detail = f"expected {expected}\ngot      {shown}"
            where = f"Bucket {b % fanout} of segment {b // fanout}"
            return Mismatch(f"{where} {fault}. Its keys may be in any order.", None, detail)
    return None


@exercise(
    "Split the segments",
    "Begin with `load_splitters`. A block's first tile starts at `starts[blockIdx.y] + blockIdx.x "
    "* TILE`, and its next is `gridDim.x * TILE` further on.",
    "The last tile of a segment is short: `how_many_keys` is `min(end - first, TILE)`.",
    "The tile is at `in + first`, and the segment's cursors are at "
    "`cursors + blockIdx.y * fanout`.",
)
def SPLIT(answer: Answer) -> str:
    def with_cursors(case: Case) -> Case:
        sizes = torch.nn.functional.pad(bucket_sizes(*case), (0, THREADS))
        return *case, (sizes.cumsum(0) - sizes).int()

    def per_tile(x: Tensor, starts: Tensor, *_: Any) -> int:
        return THREADS * (len(x) // TILE + len(starts) * 3)

    budgets = [Budget("atomics", per_tile, "Give `split_tile` whole tiles, and let it reserve.")]
    check_level(
        answer,
        "SPLIT",
        _split,
        _the_case,
        with_cursors,
        mismatch=_in_buckets,
        budgets=budgets,
    )
    return f"Every key reaches its bucket, on several grids, for segments of 0 to {LONG:,} keys."


_COPY_OUT = """
__global__ void check(const int* keys, int* out) { out[blockIdx.x] = keys[blockIdx.x]; }
"""


def _finish(kernels: Any, x: Tensor, starts: Tensor, splitters: Tensor, fanout: int) -> Tensor:
    keys, out = x.view(torch.int32).clone(), torch.empty_like(x)
    kernels.finish[len(splitters), THREADS](keys, starts, splitters, fanout, torch.empty_like(keys))
    kernels.check[len(x), 1](keys, out.view(torch.int32))
    return out


def _last_level(buckets: list[tuple[int, float, float]], fanout: int) -> Case:
    """From each bucket's size and its lowest and highest float. Those are among its keys."""
    pieces = [
        torch.cat([torch.tensor([high, low]), low + (high - low) * torch.rand(n)])[:n]
        for n, low, high in buckets
    ]
    pieces = [p.nan_to_num(low, neginf=low) for p, (_, low, _) in zip(pieces, buckets, strict=True)]
    splitters = to_keys(torch.tensor([float(high) for _, _, high in buckets]))
    for b, (_, low, high) in enumerate(buckets):
        if low == high and b % fanout:
            splitters[b - 1] = splitters[b] - 1
    splitters[fanout - 1 :: fanout] = INT_MAX
    starts = ints(0, *itertools.accumulate(n for n, _, _ in buckets))
    return torch.cat(pieces), starts, splitters, fanout


@exercise(
    "Finish the buckets",
    "With `b = blockIdx.x`, the bucket begins at `starts[b]`, and ends before `starts[b + 1]`.",
    "Its smallest possible key is `splitters[b - 1] + 1`, unless `b % fanout` is 0. Return if that "
    "equals `splitters[b]`, or if the bucket is empty.",
    "Both sorts take pointers to the bucket itself: `data + begin`, and `spare + begin`.",
)
def FINISH(answer: Answer) -> str:
    full, inf, just_above_1 = SMALL.capacity, torch.inf, 1 + 2.0**-23
    fitting = _last_level([(full, -9, -1), (0, 0, 0.5), (1, 2, 3), (full - 1, 4, 9)], 4)
    common = [(1100, -inf, -inf), (0, -2, -1), (700, 5, 5), (0, 6, 7)]
    only_equal = _last_level([*common, *common], 4)
    cases = [
        _last_level([(3, -4, -1), (2, 1, 3), (4, 5, 6), (2, 7, 9)], 4),
        _last_level([(2, -1, 1 - 2.0**-24), (6, 1, just_above_1), (3, 2, 3), (2, 4, 5)] * 2, 4),
        _last_level([(3, -9e30, -1e30), (3, 1e30, 2e30), (2, 3e30, 4e30), (2, 5e30, 6e30)], 4),
        fitting,
        _last_level([(full + 1, -9, -1), (5, 1, 2), (2 * full + 70, 3, 4), (2, 5, 6)], 4),
        _last_level([(2, -inf, torch.finfo().min), (2, 1, 3), (2, 4, 5), (2, 6, 7)] * 2, 4),
        only_equal,
    ]

    def words(x: Tensor, starts: Tensor, _: Tensor, fanout: int) -> str:
        return f"buckets of {lengths(starts)} keys, a fanout of {fanout} and CAPACITY = {full}"

    def each_sorted(x: Tensor, starts: Tensor, *_: Any) -> Tensor:
        return torch.cat([piece.sort().values for piece in x.split(starts.diff().tolist())])

    options: dict[str, Any] = {"harness": _COPY_OUT, "mismatch": compare.exact_mismatch}
    traces = check_part(answer, "FINISH", _finish, cases, each_sorted, words, **options)
    if traces[3].launches[0].bytes_written > fitting[0].nbytes:
        raise Wrong(
            "It is right, but a bucket of up to `CAPACITY` keys, or of exactly that many, is "
            "written twice. It fits, so `sort_block` is enough."
        )
    if any(access.tensor == "data" for access in traces[-1].launches[0].accesses):
        raise Wrong(
            "It is right, but it reads a bucket that can hold only one value. The check has one of "
            "5s, and one of minus infinity at the front of each segment."
        )
    check_in_the_sort(answer, "FINISH")
    return "It sorts what fits, copes with what does not, and leaves equal keys alone."
