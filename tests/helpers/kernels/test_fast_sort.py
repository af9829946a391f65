import math
import random

import helpers
import numpy as np
import pytest
import torch
from gpusim.core.poison import bits, poisoned_allocations
from helpers import inputs
from helpers.distributions import DISTRIBUTIONS
from helpers.kernels import fast, sort_engine
from helpers.kernels.fast import fast_sort, plan, sort_with_plan
from helpers.kernels.sort_plans import Level
from support.sort_cases import NAMES, any_plan, keys, spread, thresholds

every_type = pytest.mark.parametrize("dtype", fast.OWN_TYPES, ids=str)
both_widths = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


def capacity_for(dtype):
    return sort_engine.shape_on(0, dtype.itemsize).capacity


def assert_sorted(result, x, case=""):
    result, x = result.cpu().numpy(), x.cpu().numpy()
    assert np.array_equal(result, np.sort(x), equal_nan=True), case
    free = [np.sort(a[np.isnan(a) | (a == 0)].view(f"i{a.itemsize}")) for a in (result, x)]
    assert np.array_equal(*free), f"a zero or a NaN lost its bits {case}"


def check(x, levels=None, case=""):
    before = x.clone()
    with poisoned_allocations():
        result = fast_sort(x) if levels is None else sort_with_plan(x, levels)
    assert torch.equal(bits(x), bits(before))
    assert_sorted(result, x, f"{case}, {len(x)} of {x.dtype}, {levels}")


def test_a_plan_is_not_for_16_bit_keys():
    with pytest.raises(TypeError, match="float16"):
        sort_with_plan(torch.zeros(8, dtype=torch.float16, device=helpers.DEVICE), [])


def test_the_plan_leaves_room_for_every_key():
    for n in (10**power for power in range(10)):
        buckets = math.prod(level.fanout for level in plan(n))
        assert n <= 10_240 * buckets * (0.61 if plan(n) else 1)


@pytest.mark.gpu
def test_a_plan_out_of_range_is_refused():
    too_many = capacity_for(torch.float32) + 1
    for levels in ([], [(257, 1, 1)], [(1, too_many, 1)], [(1, 1, too_many)], [(0, 0, 0)]):
        with pytest.raises(ValueError, match="plan|range"):
            sort_with_plan(keys("normal", too_many), levels)


@pytest.mark.gpu
@every_type
def test_passes_the_course_verification(dtype):
    helpers.verify_sort(fast_sort, dtype, seed=0).require()


@pytest.mark.gpu
@every_type
def test_matches_numpy_over_sizes_and_distributions(dtype):
    rng, capacity = random.Random(str(dtype)), capacity_for(dtype)
    for name in NAMES:
        for low, high in ((1, capacity), (capacity, 10**5), (10**5, 10**6), (1_500_000, 2_000_000)):
            check(keys(name, spread(rng, low, high), dtype), case=name)


@pytest.mark.gpu
@both_widths
def test_both_sides_of_every_threshold(dtype):
    rng = random.Random(0)
    for n in [*thresholds(5_000_000, capacity_for(dtype)), 2 * capacity_for(dtype)]:
        for size in (n - 1, n, n + 1):
            for name in ("normal", rng.choice(NAMES)):
                check(keys(name, size, dtype), case=name)


@pytest.mark.gpu
@every_type
def test_any_plan_sorts(dtype):
    rng = random.Random(str(dtype))
    for name in NAMES * 3:
        levels = any_plan(rng, capacity_for(dtype))
        check(keys(name, spread(rng, 1000, 200_000), dtype), levels, name)


@pytest.mark.gpu
@both_widths
def test_one_bucket_around_each_size_that_changes_its_code(dtype):
    shape = sort_engine.shape_on(0, dtype.itemsize)
    for items in (*range(4, shape.items + 1, 4), shape.items * 3 // 2, 5 * shape.items):
        for n in range(items * shape.threads - 1, items * shape.threads + 2):
            for name in ("reversed", "rows", "cluster", "extremes"):
                check(keys(name, n, dtype), [Level(1, 1, shape.capacity)], name)


@pytest.mark.gpu
@both_widths
def test_more_tiles_than_the_directory_has_entries(dtype):
    capacity = capacity_for(dtype)
    for tiles in (capacity - 1, capacity, 3 * capacity + 1):
        for name in ("normal", "sorted", "two values"):
            check(keys(name, 3 * tiles, dtype), [Level(4, 100, 3), Level(5, 100, 1000)], name)


@pytest.mark.gpu
def test_clumps_of_neighbours_far_apart():
    """No line separates these, so every block falls back on its merge sort."""
    centres = keys("any bits", 3000, torch.int32).repeat(100)
    check(centres ^ (keys("any bits", len(centres), torch.int32) & 255))


@pytest.mark.gpu
def test_many_keys_within_the_scratch_bound():
    x = keys("normal", 30_000_000)
    out = torch.empty_like(x)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    fast_sort(x, out)
    assert torch.cuda.max_memory_allocated() - before <= 1.25 * x.nbytes + 16e6
    assert torch.equal(out, x.sort().values)


@pytest.mark.gpu
@pytest.mark.parametrize("n", [1000, 100_000, 1_500_000])
def test_a_graph_replays_on_any_distribution(n):
    x = keys("normal", n)
    out = fast_sort(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):  # a capture also fails if the host waits for the GPU
        fast_sort(x, out)
    for name in DISTRIBUTIONS:
        x.copy_(keys(name, n))
        graph.replay()
        assert_sorted(out, x, name)


@pytest.mark.gpu
def test_other_key_types_go_to_cub():
    x = inputs.any_bits(5000, torch.float16, torch.Generator("cuda").manual_seed(0))
    assert np.array_equal(fast_sort(x).cpu(), np.sort(x.cpu()), equal_nan=True)
