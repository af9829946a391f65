"""`close_mismatch` allows what torch.testing allows, and says where a result first differs."""

import pytest
import torch
from gpusim.core.poison import poison_
from helpers.compare import TOLERANCES, close_mismatch, equal_mismatch
from helpers.exercises.value_checks import same


def torch_accepts(got, expected, **tolerance):
    try:
        torch.testing.assert_close(got, expected, equal_nan=True, **tolerance)
    except AssertionError:
        return False
    return True


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize("tolerance", [{}, {"rtol": 1e-2, "atol": 0}])
def test_agrees_with_torch_testing(dtype, tolerance):
    random = torch.Generator().manual_seed(0)
    sizes, errors = 10 ** (torch.rand(2, 200, generator=random, dtype=torch.float64) * 10 - 9)
    pairs = list(zip((1e3 * sizes * (1 + errors)).to(dtype), (1e3 * sizes).to(dtype), strict=True))
    special = torch.tensor([0.0, -0.0, torch.inf, -torch.inf, torch.nan, 1], dtype=dtype)
    pairs += [(a, b) for a in special for b in special]
    ours = [close_mismatch(*pair, **tolerance) is None for pair in pairs]
    assert ours == [torch_accepts(*pair, **tolerance) for pair in pairs]
    assert 20 < sum(ours) < len(ours) - 20


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
def test_unwritten_element_is_not_a_nan(dtype):
    nans = torch.full((3,), torch.nan, dtype=dtype)
    got = nans.clone()
    poison_(got[1:2])
    assert close_mismatch(got, nans).reason == "Position 1 was never written (1 of 3 wrong)."
    assert same(nans, nans, None) and not same(got, nans, None)


def test_integers_are_exact_whatever_the_tolerance():
    large = torch.tensor([2**60])
    assert close_mismatch(large + 1, large, rtol=0.1, atol=5)
    assert close_mismatch(2**60 + 1, 2**60, rtol=0.1)
    assert close_mismatch(large, large.clone()) is None


def test_equal_allows_minus_zero_and_no_rounding():
    assert equal_mismatch(torch.tensor(-0.0), torch.tensor(0.0)) is None
    assert equal_mismatch(torch.tensor(1 + 2.0**-23), torch.tensor(1.0))


X = torch.ones(2)


@pytest.mark.parametrize(
    ("got", "expected", "reason"),
    [
        ([X, 3, 0.1 + 0.2], (X, 3, 0.3), None),
        ({"x": X * 1j}, {"x": X * 1j}, None),
        ((X, 2 * X), (X, X), "In result 2, position 0 holds 2.0, and should hold 1.0"),
        (X, (X, X), "It must return 2 results, and returned a tensor."),
        ((X,), (X, X), "It must return 2 results, and returned 1."),
        ({"y": X}, {"x": X}, "It must return a dict with the keys ['x']."),
        (X.double(), X, "The result has dtype torch.float64, not torch.float32."),
        (torch.tensor(3), 3, "It returned a tensor, not an int."),
        (None, X, "It returned nothing, not a tensor."),
    ],
)
def test_several_results_and_their_forms(got, expected, reason):
    problem = close_mismatch(got, expected)
    assert problem.reason.startswith(reason) if reason else problem is None
