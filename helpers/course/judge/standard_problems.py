"""The problems that the judge takes. They are those of GPU MODE's practice leaderboards.

docs/check.md names the commit of their definitions that these follow.
"""

import functools
import math
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import torch
from helpers import compare, device, inputs, problems, units
from helpers.compare import Mismatch
from helpers.problems import Problem, Sizes, Tensors

Tests = Callable[[], Iterator[tuple[str, Tensors]]]  # gives small inputs, each with its name

# The name of each problem's leaderboard.
LEADERBOARDS = {
    "add": "vectoradd_v2",
    "sort": "sort_v2",
    "sum": "vectorsum_v2",
    "histogram": "histogram_v2",
    "prefixsum": "prefixsum_v2",
    "matmul": "matmul_v2",
}


def _values(n: int) -> str:
    return units.plural(n, "value")


def _tests_at(sizes: Iterable[int], make: Callable, describe: Callable = _values) -> Tests:
    return lambda: ((describe(n), make(n)) for n in sizes)


def _square(n: int) -> str:
    return f"{math.isqrt(n)} × {math.isqrt(n)}"


def _add() -> Problem:
    problem = problems.add(torch.float16, square=True)
    least = 1024 if device.HAS_GPU else 16
    return replace(
        problem,
        describe=_square,
        sizes=Sizes(
            standard=problems.ADD_SIZES,
            small=(128**2, 256**2),
            odd=(1, 3**2, 33**2, 127**2),
            nearby=lambda k: (least + 4 * k) ** 2,
        ),
        tests=_tests_at([side**2 for side in (127, 128, 129, 256, 512)], problem.make, _square),
    )


def _sort() -> Problem:
    def fresh(n: int) -> Tensors:
        seeds = inputs.ROWS_SEEDS.values()  # the seed sets the mean, so keep to the standard range
        seed = random.SystemRandom().randint(min(seeds), max(seeds))
        return (inputs.rows(n, seed, device.DEVICE),)

    def tests() -> Iterator[tuple[str, Tensors]]:
        cases = [(n, "ordinary") for n in (1, 17, 1023, 1024, 1025, 2048, 4096)]
        for n, kind in cases + [(4097, k) for k in ("duplicates", "equal", "sorted", "reversed")]:
            keys = inputs.KINDS[kind](n, torch.float32, problems.fresh_generator())
            yield f"{units.plural(n, 'key')} ({kind}, of either sign)", (keys,)

    return replace(
        problems.sort("rows"),
        names=("keys",),
        describe=lambda n: units.plural(n, "key"),
        other=fresh,
        tests=tests,
    )


def _normal(n: int) -> torch.Tensor:
    return torch.randn(n, generator=problems.fresh_generator(), device=device.DEVICE)


def _sum() -> Problem:
    def make(n: int) -> Tensors:
        # The tolerance is a share of the sum, so a mean near 0 could fail a right answer.
        draw = random.SystemRandom()
        spread = draw.uniform(0.1, 10)
        return (_normal(n) * spread + draw.choice((-1, 1)) * draw.uniform(6 * spread, 100),)

    mismatch = functools.partial(compare.close_mismatch, rtol=1e-5, atol=1e-8)
    return replace(
        Problem("sum, float32", make, lambda x: x.double().sum().float(), 4, mismatch, room=6),
        names=("x",),
        out_for=lambda x: x.new_empty(1),
        scalar=True,
        sizes=Sizes.of_vector(*(1_638_400 << k for k in range(6))),
        tests=_tests_at((1023, 1024, 1025, 2048, 4096), make),
        claim="Within tolerance",
    )


def _histogram() -> Problem:
    def tests() -> Iterator[tuple[str, Tensors]]:
        shares = [(5120, 0), (5120, 1), (7840, 0.1), (30_080, 0.1), (30_080, 0.9), (100_000, 0.1)]
        for n, equal in shares:
            yield f"{_values(n)}, {equal:.0%} of them equal", problems.histogram(256, equal).make(n)

    return replace(
        problems.histogram(256, equal=0.1),
        names=("x",),
        out_for=lambda x: x.new_empty(256, dtype=torch.int64),
        sizes=Sizes.of_vector(*(1_310_720 << k for k in range(4))),
        other=problems.histogram(256, equal=0.9).make,
        tests=tests,
    )


def _prefix_sum() -> Problem:
    def make(n: int) -> Tensors:
        return (_normal(n),)

    def reference(x: torch.Tensor) -> torch.Tensor:
        return x.double().cumsum(0).float()

    def mismatch(got: Any, expected: torch.Tensor) -> Mismatch | None:
        tolerance = 1e-5 * math.sqrt(len(expected))
        return compare.close_mismatch(got, expected, rtol=tolerance, atol=tolerance)

    return replace(
        Problem("prefix sum, float32", make, reference, 8, mismatch, room=5),
        names=("x",),
        sizes=Sizes.of_vector(*(2**power for power in range(18, 29))),
        tests=_tests_at((1023, 1024, 1025, 2048, 4096, 4097), make),
        claim="Within tolerance",
    )


def _same_bits(got: Any, expected: torch.Tensor) -> Mismatch | None:
    wrong = compare.close_mismatch(got, expected, rtol=1e-5, atol=1e-8)
    why = "That is only rounding, but GPU MODE's tolerance asks for the very bits of `a @ b`."
    return replace(wrong, reason=f"{wrong.reason} {why}") if wrong else None


def _matmul() -> Problem:
    """A size is the number of elements in the result."""
    oblong = [(1024, 1536, 1024), (2048, 3072, 2048), (4096, 5120, 4096)]  # of the standard sizes
    shapes = {m * n: (m, n, k) for m, n, k in [*oblong, (32, 96, 32), (48, 80, 112)]}
    standard = [4**power for power in range(7, 12)] + [m * n for m, n, _ in oblong]

    def shape_of(size: int) -> tuple[int, ...]:
        return shapes.get(size, (math.isqrt(size),) * 3)

    def in_words(m: int, n: int, k: int) -> str:
        return f"{m} × {k} by {k} × {n}"

    def matrices(m: int, n: int, k: int) -> Tensors:
        rng = problems.fresh_generator()
        sides = ((m, k), (k, n))
        return tuple(torch.rand(each, generator=rng, device=rng.device).half() for each in sides)

    def make(size: int) -> Tensors:
        return matrices(*shape_of(size))

    rounding = functools.partial(compare.close_mismatch, rtol=2e-3, atol=1e-5)
    tested = [(64, 64, 64), (128, 128, 128), (256, 256, 256), (32, 512, 32), (64, 1024, 64)]
    return replace(
        Problem("matmul, float16", make, torch.matmul, 6, rounding),
        names=("a", "b"),
        describe=lambda size: in_words(*shape_of(size)),
        sizes=Sizes(
            standard=tuple(sorted(standard)),
            small=(32 * 96, 64**2),
            odd=(1, 3**2, 33**2, 48 * 80, 127**2),
            nearby=lambda k: ((256 if device.HAS_GPU else 0) + 16 * k) ** 2,
        ),
        tests=lambda: ((in_words(*shape), matrices(*shape)) for shape in tested),
        out_for=lambda a, b: a.new_empty(len(a), b.shape[1]),
        claim="Within tolerance",
        stricter=_same_bits if device.HAS_GPU else None,  # only a GPU has cuBLAS's bits
    )


_MAKERS = (_add, _sort, _sum, _histogram, _prefix_sum, _matmul)
PROBLEMS = {
    name: replace(make(), takes_out=True) for name, make in zip(LEADERBOARDS, _MAKERS, strict=True)
}
