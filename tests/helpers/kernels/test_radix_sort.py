import math

import helpers
import numpy as np
import pytest
import torch
from helpers import compiling, inputs
from helpers.kernels import radix, radix_sort, radix_sort_pairs
from helpers.kernels.contract import KEY_TYPES
from helpers.kernels.radix_pass import reduce_kernel, scan_kernel
from hypothesis import given, settings
from hypothesis import strategies as st

TILE = 1 << (radix.LOG_THREADS + radix.GROUP)

each_key_type = pytest.mark.parametrize("dtype", KEY_TYPES, ids=str)


def make(n, dtype=torch.float16, kind="bits", seed=0):
    """Half-precision by default: two passes, so the interpreter is done soonest."""
    return inputs.KINDS[kind](n, dtype, torch.Generator(helpers.DEVICE).manual_seed(seed))


def bits(x):
    return x.detach().cpu().view(radix.CARRIERS[x.itemsize]).numpy()


def stable_order(x):
    x = x.detach().cpu()
    return (x.double() if x.is_floating_point() else x).numpy().argsort(kind="stable")


def assert_moved(result, x, order):
    assert (result.shape, result.dtype, result.device) == (x.shape, x.dtype, x.device)
    np.testing.assert_array_equal(bits(result), bits(x)[order])


def assert_sorts(result, x):
    assert_moved(result, x, stable_order(x))


def assert_sorts_pairs(keys, values=None):
    if values is None:
        values = torch.arange(len(keys), dtype=torch.int32, device=keys.device)
    before, order = (keys.clone(), values.clone()), stable_order(keys)
    results = radix_sort_pairs(keys, values)
    for result, argument, original in zip(results, (keys, values), before, strict=True):
        assert_moved(result, original, order)
        np.testing.assert_array_equal(bits(argument), bits(original))


@each_key_type
@settings(max_examples=25 if helpers.HAS_GPU else 3)
@given(
    n=st.integers(2, 2 * radix.SHORT_INPUT if helpers.HAS_GPU else TILE // 2),
    kind=st.sampled_from(list(inputs.KINDS)),
    seed=st.integers(0, 2**16),
)
def test_agrees_with_numpy(dtype, n, kind, seed):
    x = make(n, dtype, kind, seed)
    before = x.clone()
    assert_sorts(radix_sort(x), before)
    np.testing.assert_array_equal(bits(x), bits(before))


@each_key_type
def test_pairs_are_stable_across_tiles_for_every_kind_of_key(dtype):
    """That includes -0.0 among 0.0, and NaNs of both signs."""
    keys = torch.cat([make(TILE // 8, dtype, kind) for kind in inputs.KINDS])
    shuffle = torch.randperm(len(keys), generator=torch.Generator().manual_seed(0))
    assert len(keys) > TILE
    assert_sorts_pairs(keys.view(radix.CARRIERS[dtype.itemsize])[shuffle].view(dtype))


@pytest.mark.parametrize("n", [0, 1, TILE - 1, TILE, TILE + 1, 3 * TILE + 5])
def test_lengths_round_tile_edges(n):
    x = make(n)
    assert_sorts(radix_sort(x), x)


def test_wide_keys_in_the_tiles_of_a_long_input(monkeypatch):
    monkeypatch.setattr(radix, "SHORT_INPUT", 0)
    assert_sorts_pairs(make(TILE + 9, torch.float32))


def test_the_largest_key_is_told_from_padding():
    assert_sorts_pairs(torch.full((5,), 2**31 - 1, dtype=torch.int32, device=helpers.DEVICE))


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint8, torch.bfloat16, torch.float32, torch.complex64], ids=str
)
def test_values_of_every_size(dtype):
    values = make(100, torch.int32) > 0 if dtype == torch.bool else make(100, dtype)
    assert_sorts_pairs(make(100, kind="duplicates"), values)


@pytest.mark.parametrize(("tiles", "tiles_per_chunk"), [(1, 4), (8, 4), (23, 4), (59, 12)])
def test_the_scan_carries_its_totals_across_blocks_and_chunks(tiles, tiles_per_chunk):
    counts = make(tiles * 8, torch.int32).view(tiles, 8) % 1000
    table, sums = counts.clone(), counts.new_empty(math.ceil(tiles / tiles_per_chunk), 8)
    for kernel in (reduce_kernel, scan_kernel):
        kernel[(len(sums),)](table, sums, tiles, tiles_per_chunk, RADIX=8, ROWS=4)
    end_in_output = counts.t().flatten().cumsum(0).view(8, tiles).t()
    assert table.tolist() == (end_in_output - counts.cumsum(1)).tolist()


def test_several_chunks(monkeypatch):
    monkeypatch.setattr(radix, "SCAN_ROWS", 1)
    monkeypatch.setattr(radix, "MAX_CHUNKS", 2)
    assert_sorts_pairs(make(2 * TILE + 7))


def test_in_place_across_tiles():
    x = make(TILE + 9)
    before = x.clone()
    assert radix_sort(x, out=x) is x
    assert_sorts(x, before)


def test_too_many_keys_are_refused():
    with pytest.raises(ValueError, match=f"limit is {radix.MAX_KEYS}"):
        radix_sort(make(1).expand(2**31))


@pytest.mark.parametrize(
    ("arch", "sort", "dtypes"),
    [(80, radix_sort, [torch.float32]), (90, radix_sort_pairs, [torch.bfloat16, torch.int64])],
    ids=["sm_80", "sm_90"],
)
@pytest.mark.slow
def test_compiles(arch, sort, dtypes):
    launches = helpers.ptx(sort, *(torch.zeros(9, dtype=dtype) for dtype in dtypes), arch=arch)
    assert {launch.kernel for launch in launches} == {
        "count_kernel",
        "reduce_kernel",
        "scan_kernel",
        "scatter_kernel",
    }
    assert all(f".target sm_{arch}" in launch.ptx for launch in launches)


@pytest.mark.parametrize("base", [0, radix.SHORT_INPUT], ids=["short", "long"])
def test_the_same_four_kernels_serve_every_length_and_pass(base):
    cases = [(torch.zeros(base + n),) for n in (1, 16, 17, TILE, 16 * TILE, 100_000)]
    assert compiling.variants(radix_sort, cases) == 4


@pytest.mark.gpu
@each_key_type
def test_every_kind_of_key_at_every_size(dtype):
    helpers.verify_sort(radix_sort, dtype, seed=0).require()


@pytest.mark.gpu
@each_key_type
def test_millions_of_pairs(dtype):
    assert_sorts_pairs(make(3_000_001, dtype, "duplicates"))


@pytest.mark.gpu
@each_key_type
@pytest.mark.parametrize("n", [10_000, 10_000_000])
@pytest.mark.parametrize("layout", [torch.clone, inputs.strided])
def test_scratch_memory(dtype, n, layout):
    x = layout(make(n, dtype))
    out = torch.empty(n, dtype=dtype, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    radix_sort(x, out=out)
    after = torch.cuda.memory_stats()
    assert after["requested_bytes.all.peak"] - before <= 1.5 * x.nbytes
    assert after["requested_bytes.all.current"] == before


@pytest.mark.gpu
def test_the_longest_input():
    if torch.cuda.mem_get_info()[0] < 20 * 2**30:
        pytest.skip("needs 20 GB of free GPU memory")
    x = torch.ones(radix.MAX_KEYS, dtype=torch.float16, device="cuda")
    x[:2], x[-2:] = torch.tensor([torch.inf, 2.0]), torch.tensor([0.5, -3.0])
    radix_sort(x, out=x)
    assert x[:2].tolist() + x[-2:].tolist() == [-3.0, 0.5, 2.0, torch.inf]
    assert [bound.item() for bound in x[2:-2].aminmax()] == [1.0, 1.0]
