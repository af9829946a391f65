import helpers
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from helpers import inputs
from helpers.kernels.contract import FLOAT_TYPES, KEY_TYPES
from helpers.kernels.ordered_keys import from_ordered, to_ordered, to_ordered_with_ties

INTEGER_OF_SIZE = {2: torch.int16, 4: torch.int32, 8: torch.int64}
N, BLOCK = 2**16, 2**12

each_key_type = pytest.mark.parametrize("dtype", KEY_TYPES, ids=str)
each_float_type = pytest.mark.parametrize("dtype", FLOAT_TYPES, ids=str)


@triton.jit
def convert_kernel(x_ptr, key_ptr, tied_ptr, back_ptr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets)
    tl.store(key_ptr + offsets, to_ordered(x))
    tl.store(tied_ptr + offsets, to_ordered_with_ties(x))
    tl.store(back_ptr + offsets, from_ordered(to_ordered(x), x.dtype))


def convert(x):
    """The key of each element, its key with ties, and what the first key turns back into."""
    key, tied = (torch.empty_like(x, dtype=torch.int64) for _ in range(2))
    back = torch.empty_like(x)
    convert_kernel[(len(x) // BLOCK,)](x, key, tied, back, BLOCK)
    return key, tied, back


def bits(x):
    return x.view(INTEGER_OF_SIZE[x.itemsize])


def patterns(dtype):
    """Every bit pattern of a 16-bit type. For wider ones, random bits and the special values."""
    if dtype.itemsize == 2:
        return torch.arange(-(2**15), 2**15, device=helpers.DEVICE).to(torch.int16).view(dtype)
    rng = torch.Generator(helpers.DEVICE).manual_seed(0)
    kinds = ["bits", "zeros", "extremes", "nans"]
    return torch.cat([inputs.KINDS[kind](N // len(kinds), dtype, rng) for kind in kinds])


def ranks(x):
    """Equal for equal values and rising with them, by NumPy's rules: NaNs tie, and come last."""
    x = x.cpu()
    return np.unique((x.double() if x.is_floating_point() else x).numpy(), return_inverse=True)[1]


@each_key_type
def test_the_way_back_restores_every_bit(dtype):
    x = patterns(dtype)
    assert torch.equal(bits(convert(x)[2]), bits(x))


@each_key_type
def test_keys_sort_as_numpy_sorts_the_values(dtype):
    x = patterns(dtype)
    order = convert(x)[0].cpu().numpy().argsort()
    assert (np.diff(ranks(x)[order]) >= 0).all()


@each_key_type
def test_keys_with_ties_compare_exactly_as_the_values_do(dtype):
    x = patterns(dtype)
    np.testing.assert_array_equal(ranks(convert(x)[1]), ranks(x))


@each_float_type
def test_landmarks(dtype):
    x = torch.zeros(BLOCK, dtype=dtype, device=helpers.DEVICE)
    x[:2] = torch.tensor([-torch.inf, -0.0])
    minus_infinity, minus_zero, zero = convert(x)[0][:3].tolist()
    assert minus_infinity == torch.iinfo(bits(x).dtype).min
    assert zero == minus_zero + 1


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_integers_are_their_own_keys(dtype):
    x = patterns(dtype)
    key, tied, _ = convert(x)
    assert key.tolist() == tied.tolist() == x.tolist()


@pytest.mark.parametrize("arch", [80, 90])
@each_key_type
def test_compiles(dtype, arch):
    (compiled,) = helpers.ptx(convert, torch.zeros(BLOCK, dtype=dtype), arch=arch)
    assert f".target sm_{arch}" in compiled.ptx
