import helpers
import numpy as np
import pytest
import torch
from helpers import compiling
from helpers.kernels import counting, histogram, shared_counting
from helpers.kernels.counting import BYTE_TILE, COUNT_TILE
from helpers.kernels.reduction import INTEGER_TYPES
from helpers.kernels.shared_counting import MOST_WINDOWS, WIDEST_WINDOW

TOO_MANY_FOR_WINDOWS = MOST_WINDOWS * WIDEST_WINDOW + 1
# A dtype and a number of bins that lead to each kernel. Misaligned bytes lead to `private_kernel`.
KERNELS = {
    "byte": (torch.uint8, 256),
    "one window": (torch.int16, 100),
    "two windows": (torch.int64, WIDEST_WINDOW + 1),
    "cache": (torch.int32, TOO_MANY_FOR_WINDOWS),
}
each_kernel = pytest.mark.parametrize(("dtype", "bins"), KERNELS.values(), ids=list(KERNELS))
each_triton_kernel = pytest.mark.parametrize("offset", [0, 1], ids=["byte", "private"])


def values(n, dtype, bins, seed=0):
    """Random values that reach a little beyond both ends of [0, bins)."""
    x = torch.randint(-3, bins + 3, (n,), generator=torch.Generator().manual_seed(seed))
    return x.to(dtype).to(helpers.DEVICE)


def assert_counts(counts, x, bins):
    flat = x.cpu().numpy().ravel().astype(np.int64)
    assert (counts.dtype, counts.device) == (torch.int64, x.device)
    expected = np.bincount(flat[(flat >= 0) & (flat < bins)], minlength=bins)
    np.testing.assert_array_equal(counts.cpu().numpy(), expected, strict=True)


def check(x, bins):
    for view in (x, x[1:]) if x.element_size() == 1 else (x,):
        assert_counts(histogram(view, bins), view, bins)


@each_kernel
def test_lengths_around_the_edges(dtype, bins):
    for n in (0, 1, 15, 16, 17, COUNT_TILE - 1, COUNT_TILE, BYTE_TILE, BYTE_TILE + 1, 10_007):
        check(values(n, dtype, bins), bins)


@pytest.mark.parametrize("dtype", INTEGER_TYPES, ids=str)
def test_values_outside_the_bins_are_left_out(dtype):
    for bins in (1, 2, 32, 129, 256, 20_000, TOO_MANY_FOR_WINDOWS):
        check(values(3001, dtype, bins), bins)


@pytest.mark.parametrize("bins", [8, 1000, 20_000, TOO_MANY_FOR_WINDOWS])
def test_low_bits_that_look_in_range(bins):
    x = [2**32 + 5, -(2**32) + 5, 2**20 + 5, -(2**63), 2**63 - 1, 2**31, bins, 5]
    counts = histogram(torch.tensor(x, device=helpers.DEVICE), bins)
    assert counts[5] == counts.sum() == 1


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8], ids=str)
@pytest.mark.parametrize("offset", [0, 1, 4])
def test_every_byte_at_every_alignment(dtype, offset):
    x = torch.arange(256).repeat_interleave(torch.arange(256) % 7 + 1)
    check(x.to(dtype).to(helpers.DEVICE)[offset:], 300)


@each_kernel
def test_all_values_equal(dtype, bins):
    for value in (0, bins - 1):
        check(torch.full((9001,), value, dtype=dtype, device=helpers.DEVICE), bins)


@each_kernel
def test_programs_that_count_several_tiles(dtype, bins, monkeypatch):
    monkeypatch.setattr(counting, "PRIVATE_PROGRAMS", 3)
    monkeypatch.setattr(counting, "BYTE_PROGRAMS", 3)
    monkeypatch.setattr(shared_counting, "BLOCKS", 2)
    check(values(7 * BYTE_TILE + 100, dtype, bins), bins)


def test_bins_must_be_a_positive_integer():
    x = values(10, torch.int32, 4)
    check(x, np.int64(10))
    for bins in (4.0, True, None, torch.tensor(4)):
        with pytest.raises(TypeError, match="bins must be an integer"):
            histogram(x, bins)
    for bins in (0, -1):
        with pytest.raises(ValueError, match="at least 1"):
            histogram(x, bins)


@each_kernel
def test_no_race(dtype, bins):
    x = values(BYTE_TILE + 99, dtype, bins)
    for view in (x, x[1:]):
        trace = helpers.trace(histogram, view, bins)
        assert not (trace.races or trace.out_of_bounds or trace.undefined)


@each_triton_kernel
@pytest.mark.parametrize("arch", [80, 90])
def test_compiles(offset, arch):
    (compiled,) = helpers.ptx(histogram, values(100, torch.uint8, 256)[offset:], 256, arch=arch)
    assert f"sm_{arch}" in compiled.ptx
    assert ("mma.sync" in compiled.ptx) == (offset == 0)


@each_triton_kernel
def test_one_compiled_kernel_serves_every_length(offset):
    lengths = (2, 16, 17, 5 * BYTE_TILE)
    cases = [(values(n, torch.uint8, 256)[offset:], 200 + n % 2) for n in lengths]
    assert compiling.variants(histogram, cases) == 1


@pytest.mark.gpu
@each_kernel
def test_a_long_input_with_and_without_contention(dtype, bins):
    x = values(5_000_011, dtype, bins)
    check(x, bins)
    check(torch.where(values(len(x), torch.int32, 100, seed=1) < 90, 7, x), bins)


@pytest.mark.gpu
@pytest.mark.parametrize("offset", [0, 1])
def test_a_count_beyond_32_bits(offset):
    n = 2**32 + 12_345
    if helpers.device.free_memory() < 1.5 * n:
        pytest.skip("needs 6 GiB of GPU memory")
    x = torch.ones(offset + n, dtype=torch.uint8, device="cuda")[offset:]
    x[-20:] = 2
    assert histogram(x, 3).tolist() == [0, n - 20, 20]
