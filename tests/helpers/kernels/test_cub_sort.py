import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import helpers
import numpy as np
import pytest
import torch
from helpers.kernels import cub, cub_sort, cub_sort_pairs, cuda_build
from helpers.kernels.contract import KEY_TYPES

BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# CUB sorts one tile with one kernel, and more with Onesweep, whose tiles hold 5,000 to 12,000 keys.
SIZES = [0, 1, 2, 33, 2304, 4864, 4865, 7297, 100_003]
PAIR_TYPES = [
    (torch.float32, torch.int64),
    (torch.float16, torch.float32),
    (torch.float64, torch.bfloat16),
    (torch.int32, torch.int8),
]


@pytest.fixture(autouse=True, scope="module")
def build_side_by_side():
    """On a GPU, compile every sort that these tests use at once, rather than one in each test."""
    if not helpers.HAS_GPU:
        return
    types = [(key, "int32_t") for key in (*cub.KEY_IN_CPP.values(), "float")]
    types += [(cub.KEY_IN_CPP[k], "int32_t", cub.VALUE_IN_CPP[v.itemsize]) for k, v in PAIR_TYPES]
    types += [("Float16", "int64_t")]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda each: cub._operators(*each), types))


def bits(x):
    return x.view(BITS[x.itemsize])


def awkward_keys(n, dtype):
    """Random bit patterns, and as many zeros, infinities, NaNs and integer extremes."""
    rng = np.random.default_rng(n)
    integer = np.dtype(f"i{dtype.itemsize}")
    low, high = np.iinfo(integer).min, np.iinfo(integer).max
    special = [0, 1, -1, low, low + 1, high]
    if dtype.is_floating_point:
        infinities = bits(torch.tensor([np.inf, -np.inf], dtype=dtype)).tolist()
        special += [infinity + step for infinity in infinities for step in (-1, 0, 1)]
    keys = rng.integers(low, high, n, dtype=integer, endpoint=True)
    keys = np.where(rng.random(n) < 0.5, rng.choice(np.array(special, integer), n), keys)
    return torch.from_numpy(keys).view(dtype).to(helpers.DEVICE)


def as_numpy(x):
    return (x.float() if x.dtype == torch.bfloat16 else x).cpu().numpy()


def assert_sorted(result, x):
    np.testing.assert_array_equal(as_numpy(result), np.sort(as_numpy(x)))
    np.testing.assert_array_equal(np.sort(as_numpy(bits(result))), np.sort(as_numpy(bits(x))))


def test_bare_cub_refuses_what_the_plain_call_cannot_do():
    x = torch.zeros(8)
    with pytest.raises(ValueError, match="apart"):
        cub.bare_cub(x, x)
    with pytest.raises(TypeError, match="float16"):
        cub.bare_cub(x.half(), x.half())
    error, message = (ValueError, "cpu") if helpers.HAS_GPU else (helpers.NeedsGPU, "needs a GPU")
    with pytest.raises(error, match=message):
        cub.bare_cub(x, x.clone())


@pytest.mark.no_gpu
@pytest.mark.parametrize(
    ("types", "architecture"),
    [(("Float32", "int32_t"), 90), (("BFloat16", "int64_t", "uint64_t"), 75)],
)
@pytest.mark.nvcc
@pytest.mark.slow
def test_the_sources_compile_and_load(types, architecture, tmp_path, monkeypatch):
    csrc = shutil.copytree(cuda_build.CSRC, tmp_path / "csrc")
    monkeypatch.setattr(cuda_build, "CSRC", csrc)
    # The compiler itself checks the twiddle of every float type, at the ends of each range.
    source = """#include "cub_sort.cu"
    template <typename Key, typename Bits>
    constexpr bool in_order(Bits inf) {
      using Traits = cub::Traits<Key>;
      Bits sign = Traits::SIGN;
      Bits keys[] = {Bits(sign + inf), Bits(sign + inf - 1), Bits(sign + 1), sign, 0, 1, inf,
                     Bits(inf + 1), Bits(sign - 1), Bits(-1), Bits(sign + inf + 1)};
      for (int i = 0; i < 11; i++) {
        if (Traits::TwiddleOut(Traits::TwiddleIn(keys[i])) != keys[i]) return false;
        if (i && Traits::TwiddleIn(keys[i - 1]) >= Traits::TwiddleIn(keys[i])) return false;
      }
      return Traits::LOWEST_KEY == keys[0] && Traits::MAX_KEY == keys[10];
    }
    static_assert(in_order<Float16, uint16_t>(0x7C00));
    static_assert(in_order<BFloat16, uint16_t>(0x7F80));
    static_assert(in_order<Float32, uint32_t>(0x7F800000));
    static_assert(in_order<Float64, uint64_t>(0x7FF0000000000000));
    """
    (csrc / "checked.cu").write_text(source)
    macros = dict(zip(("KEY_T", "COUNT_T", "VALUE_T"), types, strict=False))
    ops = cuda_build.load_files("cub_sort.cpp", "checked.cu", macros, [architecture])
    assert [argument.name for argument in ops.sort.default._schema.arguments][:2] == [
        "workspace",
        "keys",
    ]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", KEY_TYPES, ids=str)
def test_sorts_as_numpy_does_and_keeps_every_bit(dtype):
    for n in SIZES:
        x = awkward_keys(n, dtype)
        before = bits(x).clone()
        assert_sorted(cub_sort(x), x)
        assert torch.equal(bits(x), before)


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "value_type"), PAIR_TYPES, ids=str)
def test_pairs_are_stable_and_minus_zero_equals_zero(dtype, value_type):
    for n in SIZES:
        keys = awkward_keys(2 * n, dtype)[::2]
        values = torch.arange(2 * n, device="cuda").to(BITS[value_type.itemsize])[::2]
        sorted_keys, moved = cub_sort_pairs(keys, values.view(value_type))
        assert moved.dtype == value_type
        assert_sorted(sorted_keys, keys)
        numbers = int((keys == keys).sum())  # the order among NaNs is free
        order = torch.from_numpy(np.argsort(as_numpy(keys), kind="stable")[:numbers]).cuda()
        assert torch.equal(bits(sorted_keys)[:numbers], bits(keys)[order])
        assert torch.equal(bits(moved)[:numbers], values[order])
        pairs_in = zip(bits(keys).tolist(), values.tolist(), strict=True)
        pairs_out = zip(bits(sorted_keys).tolist(), bits(moved).tolist(), strict=True)
        assert sorted(pairs_out) == sorted(pairs_in)


@pytest.mark.gpu
def test_bare_cub_is_the_plain_call():
    x = torch.tensor([2.0, float("nan"), -1.0], device="cuda")
    bits(x)[1] = -1  # a NaN with its sign set, which plain CUB puts first
    out = torch.empty_like(x)
    assert cub.bare_cub(x, out)() is out
    assert out[0].isnan() and out[1:].tolist() == [-1.0, 2.0]


@pytest.mark.gpu
def test_more_than_two_to_the_31_keys():
    values, repeats = 2048, 2**20 + 1
    if helpers.device.free_memory() < 8 * values * repeats:
        pytest.skip("needs 16 GB of free GPU memory")
    ascending = torch.arange(-1024, 1024, device="cuda").half()
    result = cub_sort(ascending.flip(0).repeat(repeats)).view(values, repeats)
    lowest, highest = result.amin(dim=1), result.amax(dim=1)
    del result
    torch.cuda.empty_cache()
    assert torch.equal(lowest, ascending) and torch.equal(highest, ascending)
