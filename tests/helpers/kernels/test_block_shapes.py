"""Each card's blocks fit it, and each plan keeps to its limits. No such card is needed."""

import math
import random
import re
import subprocess

import pytest
from helpers.kernels import block_shapes, cuda_build, sort_engine, sort_plans
from support.sort_cases import spread, thresholds

# The architecture, kB of shared memory and threads of an SM, and what the driver keeps per block.
CARDS = {"T4": (75, 64, 1024, 0), "RTX 30": (86, 100, 1536, 1024), "A100": (80, 164, 2048, 1024)}
SHAPES = sorted({shape for by_width in block_shapes.SHAPES.values() for shape in by_width.values()})


def nvcc(arch, macros, source, *options):
    toolkit = cuda_build.usable_toolkit()
    command = [toolkit.home / "bin" / "nvcc", "-std=c++17", f"-arch=sm_{arch}", *options, source]
    command += [f"-D{name}={value}" for name, value in macros.items()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("card", "element_bytes", "key_bytes"),
    [("T4", 4, 4), ("T4", 4, 8), ("RTX 30", 4, 4), ("RTX 30", 4, 8), ("RTX 30", 8, 16)],
)
@pytest.mark.slow
def test_a_smaller_card_spills_nothing(card, element_bytes, key_bytes, tmp_path):
    arch, kb, *_ = CARDS[card]
    shape = block_shapes.shape_for(1024 * kb, key_bytes)
    macros = sort_engine.macros_for(element_bytes, key_bytes, shape)
    source = cuda_build.CSRC / "fast_sort" / "launch.cu"
    report = nvcc(arch, macros, source, "-cubin", "-Xptxas=-v", "-o", tmp_path / "out")
    spills = re.findall(r"(\d+) bytes spill stores", report)
    assert len(spills) >= 10 and set(spills) == {"0"}
    assert max(map(int, re.findall(r"Used (\d+) registers", report))) * shape.threads * 2 <= 2**16


@pytest.mark.nvcc
@pytest.mark.parametrize("card", [*CARDS.values(), (90, 228, 2048, 1024)], ids=[*CARDS, "H100"])
def test_two_blocks_or_more_fit(card, tmp_path):
    arch, kb, threads, reserved = card
    step = 256 if arch < 80 else 128
    each = f"(sizeof(Shared) + {reserved + step - 1}) / {step} * {step}"
    (source := tmp_path / "size.cu").write_text(
        f'#include "{cuda_build.CSRC}/fast_sort/block.cuh"\n'
        f"static_assert(BLOCKS_PER_SM * ({each}) <= {1024 * kb});\n"
    )
    for key_bytes, shape in block_shapes.SHAPES[kb].items():
        assert shape.blocks >= 2 and shape.blocks * shape.threads <= threads
        macros = sort_engine.macros_for(4, key_bytes, shape)
        nvcc(arch, macros, source, "-ptx", "-o", tmp_path / "out")


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_plan_is_in_range_and_its_tables_are_small(shape):
    rng, capacity = random.Random(0), shape.capacity
    for _ in range(2000):
        n = spread(rng, capacity + 1, sort_engine.MAX_KEYS)
        rows = rng.choice([1, spread(rng, 1, sort_engine.MAX_KEYS // n)])
        distinct = rng.random() < 0.5
        levels, segments, offsets = sort_plans.plan(n, rows, capacity, distinct), rows, 0
        for fanout, samples, tile in levels:
            assert (
                2 <= fanout <= 256 and 16 * fanout <= samples <= capacity and 0 < tile <= capacity
            )
            offsets += (fanout + 1) * (rows * n // tile + segments)
            segments *= fanout
        assert rows * n <= (0.62 if distinct else 0.61) * capacity * segments
        assert 2 * offsets <= 0.5 * rows * n + 10**6  # bytes


@pytest.mark.nvcc
@pytest.mark.slow
def test_every_plan_of_fast_sort_is_accepted_and_keeps_to_the_scratch_bound():
    rng, shape, most = random.Random(0), block_shapes.SHAPES[228][4], sort_engine.MAX_KEYS
    operators = sort_engine.build(4, 4, shape, [90])
    sizes = [spread(rng, 1, most) for _ in range(3000)] + [most]
    for n in sizes + [n + step for n in thresholds(most, shape.capacity) for step in (0, 1)]:
        if numbers := [number for level in sort_plans.plan(n) for number in level]:
            assert operators.long_rows_workspace(1, n, numbers) <= 1.25 * 4 * n + 16e6


def test_too_few_candidates_are_rare_and_too_many_are_rarer():
    def at_most(count, mean):
        return sum(
            math.exp(i * math.log(mean) - mean - math.lgamma(i + 1)) for i in range(count + 1)
        )

    rng = random.Random(0)
    for shape in SHAPES * 50:
        n = spread(rng, shape.capacity + 1, 2**31 - 1)
        k = spread(rng, 1, shape.capacity // 3)
        samples, rank, room = sort_plans.selection_plan(n, k, shape.threads, shape.items)
        stratum = math.ceil(n / (samples * shape.threads))
        assert 1 <= samples <= shape.items and rank < 0.7 * shape.threads
        assert at_most(rank, k / stratum) > 1 - 2e-7
        assert room == n or at_most(rank, room / stratum) < 1e-9
