"""Exercises for "Faster than CUB"."""

import bisect
import builtins
import random
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import torch
from gpusim import worker
from helpers import compare
from helpers.exercises import Answer, Case, Wrong, exercise
from helpers.exercises.cases import fresh
from helpers.exercises.kernel_checks import accesses_of, check_kernel
from helpers.exercises.value_checks import Expected, check_predictions, show
from helpers.tracing import Trace

_LARGEST_SAMPLE = 1024


@exercise(
    "The new budget",
    "Each level reads every key once and writes it once. So does the finish.",
    "Each level multiplies the number of buckets by 128, and each final bucket holds 10,000 keys.",
)
def new_budget(answer: Answer) -> str:
    expected = {
        "bytes a key with two levels": Expected(
            24,
            "Count the trips through memory, at 4 bytes each.",
            {16: "The finish reads and writes the keys too.", 6: "Those are the trips."},
        ),
        "most keys that two levels can sort": Expected(
            128 * 128 * 10_000,
            "How many buckets are there after two levels?",
            {2_560_000: "The second level splits every bucket of the first, so multiply."},
            within=0.03,
        ),
        "levels for a billion keys": Expected(3, "How far does one more level take you?"),
    }
    check_predictions(answer, expected)
    return "Six trips in place of nine, for up to about 160 million keys."


def _choose(choose: Callable[..., Any], keys: list[float], buckets: int) -> Any:
    """In the worker: the splitters, and the places that were looked at."""
    looked: list[int] = []

    def key_at(i: int) -> float:
        looked.append(place := int(i))
        if not 0 <= place < len(keys):
            raise IndexError(f"key_at({place}): the places go from 0 to n - 1, and n = {len(keys)}")
        return keys[i]

    splitters = choose(key_at, len(keys), buckets)
    return [x.item() if getattr(x, "ndim", None) == 0 else x for x in splitters], looked


def _choose_often(choose: Callable[..., Any]) -> None:
    """In the worker: draw from so few keys, so often, that every possible place comes up."""
    for _ in range(60):
        _choose(choose, [i / 128 for i in range(128)], 2)


def _check_balance(answer: Answer, keys: list[float], buckets: int, what: str) -> list[int]:
    """The places that the answer looked at. `what` describes the keys."""
    splitters, looked = answer.probe(_choose, keys, buckets)
    if len(looked) > 64 * buckets:
        raise Wrong(f"You looked at {len(looked):,} keys, and may look at {64 * buckets:,}.")
    if len(splitters) != buckets - 1:
        raise Wrong(f"{buckets} buckets need {buckets - 1} splitters, not {len(splitters)}.")
    if not all(isinstance(splitter, int | float) for splitter in splitters):
        raise Wrong("Each splitter has to be a number.", show(splitters))
    if splitters != sorted(splitters):
        raise Wrong("The splitters are not ascending.", show(splitters))
    sizes = Counter(bisect.bisect_left(splitters, key) for key in keys)
    if (share := max(sizes.values()) * buckets / len(keys)) > 2:
        where = f", from place {min(looked):,} to {max(looked):,}" if looked else ""
        raise Wrong(
            f"With {buckets} buckets, one got {share:.1f} times its share. {what} You looked at "
            f"{len(set(looked)):,} of the {len(keys):,} keys{where}.",
            f"keys in each bucket: {[sizes[bucket] for bucket in range(buckets)]}",
        )
    return list(looked)


@exercise(
    "Choose the splitters",
    "Draw a sample, sort it, and cut it into `buckets` equal parts. The cuts are the splitters.",
    "Use your whole allowance, at places from `random.randrange(n)`. Do not set a seed.",
    "With 64 samples per bucket, `sample[64::64]` has the right number of values.",
)
def choose_splitters(answer: Answer) -> str:
    answer.probe(_choose_often)
    n = 20_480  # a multiple of the number of samples, so that even spacing is an exact stride
    flat = [random.random() for _ in range(n)]
    _check_balance(answer, flat, 4, "The keys were random, between 0 and 1.")
    skewed = [key**9 for key in flat]
    _check_balance(answer, skewed, 32, "The keys were skewed: most were close to 0.")
    looked = _check_balance(answer, sorted(flat), 16, "The keys came in ascending order.")
    for i in set(looked):
        flat[i] -= 10
    _check_balance(answer, flat, 16, "The opponent put its smallest keys where you looked before.")
    period = n // len(looked)
    periodic = [i % period + random.random() for i in range(n)]
    when = f"The opponent's keys rise and fall every {period} places."
    _check_balance(answer, periodic, 16, when)
    return "Balanced on flat, skewed and sorted keys, and the opponent could not fool you."


@exercise(
    "Find the bucket",
    "Look at the middle splitter, number 63. If it is smaller than the key, so are the 63 before "
    "it, and the bucket is at least 64.",
    "Keep `bucket` as the number of splitters known to be smaller. Try to add 64, then 32, and so "
    "on down to 1. Each lane loads from an address of its own.",
    "To try `step`, load `splitters_ptr + bucket + step - 1`, and add "
    "`tl.where(splitter < keys, step, 0)`.",
)
def find_buckets(answer: Answer) -> str:
    def within_budget(trace: Trace, case: Case) -> None:
        if trace.reads(1).sum() > 7 * sum(x.offsets.size for x in accesses_of(trace, "store")):
            raise Wrong("It is right, but it loads more than 7 splitters per key.")

    def case(n: int) -> tuple[torch.Tensor, torch.Tensor]:
        splitters = fresh(127, low=1, high=4).cumsum(0) - 120
        ends = torch.cat([splitters[[5, 126]], splitters[[0, 126]] + torch.tensor([-1, 1])])
        return torch.cat([ends, fresh(n - 4, low=-140, high=160)]), splitters

    ties = "A key that equals a splitter belongs to the bucket below: count only smaller ones."
    cases = [case(4), case(128)]
    cases += [(torch.randn(n) * 100, (torch.randn(127) * 100).sort().values) for n in (700, 1)]
    buckets = partial(torch.bucketize, out_int32=True)
    mistakes = {ties: partial(buckets, right=True)}
    check_kernel(answer, cases, buckets, mistakes=mistakes, also=within_budget)
    # Only code that looks at every splitter can count the smaller ones when they are shuffled.
    keys, splitters = case(128)
    shuffled = answer.call(keys, splitters[torch.randperm(127)])
    if not compare.close_mismatch(shuffled, buckets(keys, splitters)):
        raise Wrong("It is right, but it compares each key with all the splitters. Search instead.")
    return "A binary search within its budget, right at both ends and on ties."


def _sort_with_finish(sort: Callable[..., Any], keys: list[int]) -> Any:
    """In the worker: the result, each list that was finished, and the longest that was sorted."""
    finished: list[list[int]] = []
    lengths, plain_sorted = [0], sorted

    def noting_sorted(values: Any, **options: Any) -> list[Any]:
        lengths.append(len(result := plain_sorted(values, **options)))
        return result

    def note_list_sort(frame: Any, event: str, called: Any) -> None:
        if event == "c_call" and called.__qualname__ == "list.sort":
            lengths.append(len(called.__self__))

    def finish(bucket: list[int]) -> list[int]:
        finished.append(list(bucket))
        return sorted(bucket)

    sys.setprofile(note_list_sort)  # a method of `list` cannot be replaced
    try:
        with mock.patch.object(builtins, "sorted", noting_sorted):
            result = list(sort(list(keys), finish))
    finally:
        sys.setprofile(None)
    return result, finished, max(lengths)


@exercise(
    "Very common keys",
    "Suppose that half the keys are 0. What will several of the splitters be? Which keys need no "
    "more sorting at all?",
    "Stopping when *all* keys are equal is not enough: one smaller key among a thousand zeros may "
    "never be split off. Put the keys that equal a splitter in a bucket of their own.",
    "With `b = bisect.bisect_left(splitters, key)`, file the key under `2 * b + 1` if it equals "
    "`splitters[b]`, and under `2 * b` if not. Recurse on the even buckets only.",
)
def sample_sort(answer: Answer) -> str:
    distinct = random.sample(range(-(10**6), 10**6), 3000)
    inputs = {
        "distinct keys": distinct,
        "65 equal keys": [7] * 65,
        "half zeros": [key * (i % 2) for i, key in enumerate(distinct)],
        "one small key among 3,000 zeros": [*[0] * 1500, -1, *[0] * 1500],
        "one large key among 3,000 zeros": [*[0] * 1500, 1, *[0] * 1500],
        "three values": random.choices([1, 2, 3], k=2000),
        "ascending keys": list(range(2000)),
    }
    for name, keys in inputs.items():
        try:
            result, finished, longest = answer.probe(_sort_with_finish, keys)
        except worker.Raised as error:
            if error.kind != "RecursionError":
                raise
            raise Wrong(
                f"On {name} it never ends, or goes too deep for Python: some bucket shrinks too "
                "little, or not at all."
            ) from None
        if (most := max(map(len, finished), default=0)) > 64:
            raise Wrong(f"On {name}, `finish` got {most:,} keys, and takes at most 64.")
        if len(result) != len(keys):
            raise Wrong(f"On {name}, the result has {len(result):,} keys of {len(keys):,}.")
        if result != sorted(keys):
            same_keys = sorted(result, key=repr) == sorted(keys, key=repr)
            fault = "is out of order" if same_keys else "does not hold the same keys"
            raise Wrong(f"On {name}, the result {fault}.", f"got {show(result)}")
        if longest > _LARGEST_SAMPLE:
            raise Wrong(
                f"On {name}, you had Python sort {longest:,} keys at once. It may sort only the "
                f"sample, of at most {_LARGEST_SAMPLE}. Leave the rest to `finish`."
            )
        values, left_to_finish = set(keys), {key for bucket in finished for key in bucket}
        if len(values) > 1000 and len(left_to_finish) < len(values) / 2:
            raise Wrong(f"On {name}, most values never reached `finish`. Leave the sorting to it.")
    return "It ends on any keys, and the common ones need no sorting at all."
