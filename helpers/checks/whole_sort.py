"""What the checks of lessons 15 and 16 share. Both end by trying an answer in the whole sort."""

import torch
from helpers import compare
from helpers.exercises import Answer, Wrong, fresh
from helpers.exercises.failures import blaming_the_answer
from helpers.kernels.sort_parts import from_keys

THREADS, INT_MIN, INT_MAX = 256, -(2**31), 2**31 - 1
IN_THE_SORT = "It passes the small tests. But in the whole sort, with the full-size constants"
# An answer may wrongly use one of these to mean "no key". But every int is the key of some float,
# and the bit pattern of another.
_SENTINELS = torch.tensor([INT_MIN, INT_MAX, 0, -1], dtype=torch.int32)


def random_ints(n: int, low: int, high: int) -> torch.Tensor:
    return fresh(n, low=low, high=high, dtype=torch.int32)


def _keys(n: int) -> torch.Tensor:
    """Floats that fill the range of keys evenly, with some ties. The second half is in order.

    No value is very common, since the time to sort a bin grows with the square of its size.
    """
    keys = random_ints(n, INT_MIN, INT_MAX + 1)
    keys[torch.randperm(n)[:40]] = int(keys[0])
    keys[n // 2 :] = keys[n // 2 :].sort().values
    return torch.cat([from_keys(_SENTINELS), _SENTINELS.view(torch.float32), from_keys(keys)])


def check_whole_sort(whole: Answer, n: int) -> None:
    """Raise Wrong unless the sort that has the answer as a part sorts a little over `n` keys."""
    x = _keys(n)
    with blaming_the_answer(IN_THE_SORT):
        problem = compare.sort_mismatch(whole.call(x), compare.sorted_copy(x))
    if problem:
        raise Wrong(f"{IN_THE_SORT}, {len(x):,} keys come out wrong. {problem.reason}")
