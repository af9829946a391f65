import helpers
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from helpers import compiling, inputs
from helpers.kernels import sort_rows
from helpers.kernels.bitonic import bitonic_sort
from helpers.kernels.contract import KEY_TYPES
from helpers.kernels.row_sort import MAX_ROW_LENGTH
from hypothesis import given, settings
from hypothesis import strategies as st

INTEGER_OF_SIZE = {2: torch.int16, 4: torch.int32, 8: torch.int64}

each_key_type = pytest.mark.parametrize("dtype", KEY_TYPES, ids=str)


def make(*shape, dtype=torch.float32, kind="bits", seed=0):
    rng = torch.Generator(helpers.DEVICE).manual_seed(seed)
    return inputs.KINDS[kind](int(np.prod(shape)), dtype, rng).reshape(shape)


def bits(x):
    return x.detach().cpu().view(INTEGER_OF_SIZE[x.itemsize]).numpy()


def numbers(x):
    x = x.detach().cpu()
    return (x.double() if x.is_floating_point() else x).numpy()


def assert_sorts(result, x):
    """`result` has NumPy's order, and each row has the bit patterns that it came with."""
    assert (result.shape, result.dtype, result.device) == (x.shape, x.dtype, x.device)
    np.testing.assert_array_equal(numbers(result), np.sort(numbers(x)))
    np.testing.assert_array_equal(np.sort(bits(result)), np.sort(bits(x)))


@triton.jit
def network_kernel(x_ptr, N: tl.constexpr, LOG_RUN: tl.constexpr, GROUP: tl.constexpr):
    pointers = x_ptr + tl.program_id(0) * N + tl.arange(0, N)
    tl.store(pointers, bitonic_sort(tl.load(pointers), LOG_RUN, GROUP))


@pytest.mark.parametrize("group", [1, 3, 5])
def test_the_network_sorts_every_run_of_8_zeros_and_ones(group):
    """A network that sorts all inputs of zeros and ones sorts all inputs."""
    x = (torch.arange(256)[:, None] >> torch.arange(8) & 1).to(helpers.DEVICE, torch.int32)
    result = x.clone()
    network_kernel[(2,)](result, 1024, 3, group)
    assert_sorts(result, x)


@each_key_type
@settings(max_examples=8)
@given(
    rows=st.integers(1, 12),
    length=st.sampled_from([5, 7, 8, 65, 100, 128]),
    kind=st.sampled_from(list(inputs.KINDS)),
    seed=st.integers(0, 2**16),
)
def test_agrees_with_numpy(dtype, rows, length, kind, seed):
    x = make(rows, length, dtype=dtype, kind=kind, seed=seed)
    before = x.clone()
    assert_sorts(sort_rows(x), before)
    np.testing.assert_array_equal(bits(x), bits(before))


@each_key_type
@pytest.mark.parametrize("kind", ["nans", "zeros", "extremes"])
def test_special_values_survive_beside_padding(dtype, kind):
    x = make(3, 100, dtype=dtype, kind=kind)
    assert_sorts(sort_rows(x), x)


@pytest.mark.parametrize("length", [1, 2, 3, 32, 33, 1000, 1025, 4096, MAX_ROW_LENGTH])
def test_row_lengths(length):
    x = make(1100 // length + 2, length)
    assert_sorts(sort_rows(x), x)


@pytest.mark.parametrize("shape", [(0,), (0, 5), (5, 0), (7,), (2, 3, 7), (1, 1, 1)], ids=str)
def test_shapes(shape):
    x = make(*shape)
    assert_sorts(sort_rows(x), x)


def test_a_transposed_input_and_out():
    x = make(9, 7)
    assert_sorts(sort_rows(inputs.transposed(x)), x)
    out = inputs.transposed(torch.zeros_like(x))
    assert sort_rows(x, out=out) is out
    assert_sorts(out, x)


def test_long_rows_and_a_single_number_are_refused():
    x = make(4, 8)
    with pytest.raises(ValueError, match=f"limit is {MAX_ROW_LENGTH}"):
        sort_rows(make(1, MAX_ROW_LENGTH + 1))
    with pytest.raises(ValueError, match="at least one dimension"):
        sort_rows(x[0, 0])


@pytest.mark.parametrize("arch", [80, 90])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.int64], ids=str)
def test_compiles(dtype, arch):
    (compiled,) = helpers.ptx(sort_rows, torch.zeros(2, 7, dtype=dtype), arch=arch)
    assert f".target sm_{arch}" in compiled.ptx


def test_one_kernel_serves_lengths_up_to_the_same_power_of_two():
    shapes = [(1, 65), (16, 96), (1000, 127), (3, 128)]
    assert compiling.variants(sort_rows, [(torch.zeros(shape),) for shape in shapes]) == 1


@pytest.mark.gpu
@each_key_type
@pytest.mark.parametrize("length", [100, MAX_ROW_LENGTH])
def test_many_rows(dtype, length):
    x = make(2**20 // length + 1, length, dtype=dtype)
    assert_sorts(sort_rows(x), x)


@pytest.mark.gpu
def test_more_than_2_to_the_31_elements():
    rows = 2**31 // 128 + 3
    if torch.cuda.mem_get_info()[0] < 12 * 2**30:
        pytest.skip("needs 12 GB of free GPU memory")
    x = torch.zeros(rows, 128, dtype=torch.float16, device="cuda")
    x[-6:] = make(6, 128, dtype=torch.float16)
    assert_sorts(sort_rows(x)[-6:], x[-6:])
