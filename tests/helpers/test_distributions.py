import helpers
import pytest
import torch
from helpers import distributions, inputs, problems
from helpers.distributions import DISTRIBUTIONS
from helpers.kernels.contract import KEY_TYPES

N = 50_000
both_types = pytest.mark.parametrize("dtype", [torch.float32, torch.int32], ids=str)


@pytest.fixture(autouse=True)
def several_pieces(monkeypatch):
    monkeypatch.setattr(distributions, "PIECE", 2**14)


def make(name, dtype=torch.float32, n=N, seed=0):
    return DISTRIBUTIONS[name](n, dtype, torch.Generator(helpers.DEVICE).manual_seed(seed))


def share(mask):
    return mask.double().mean().item()


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, torch.float32) for name in DISTRIBUTIONS]
    + [(name, torch.int32) for name in DISTRIBUTIONS if name != "many NaNs"],
    ids=str,
)
def test_keys_have_the_form_asked_for_and_follow_the_seed(name, dtype):
    for n in (0, 1, N):
        keys = make(name, dtype, n)
        assert (keys.shape, keys.dtype, keys.device.type) == ((n,), dtype, helpers.DEVICE)
    assert keys.is_contiguous()
    assert name == "many NaNs" or keys.isfinite().all()
    assert torch.equal(keys.view(torch.int32), make(name, dtype).view(torch.int32))
    assert not torch.equal(keys.view(torch.int32), make(name, dtype, seed=1).view(torch.int32))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, torch.float16) for name in DISTRIBUTIONS if name != "normal"]
    + [("normal", torch.uint8), ("many NaNs", torch.int32)],
    ids=str,
)
def test_a_type_for_which_the_name_would_be_untrue_is_refused_at_once(name, dtype):
    with pytest.raises(TypeError, match=f"not {dtype}"):
        problems.sort(name, dtype)


def test_a_sort_of_more_keys_than_were_given_is_refused():
    with pytest.raises(ValueError, match="only 5"):
        problems.sort(torch.zeros(5)).make(6)


@both_types
def test_every_uniform_bit_is_set_half_the_time(dtype):
    bits = make("uniform bits", dtype).view(torch.int32)
    assert [share(bits >> bit & 1) for bit in range(32)] == pytest.approx([0.5] * 32, abs=0.015)


@pytest.mark.parametrize("dtype", KEY_TYPES, ids=str)
def test_normal_keys_are_normal(dtype, monkeypatch):
    monkeypatch.setattr(problems, "fresh_generator", lambda: torch.Generator().manual_seed(0))
    (keys,) = problems.sort("normal", dtype).make(N)
    assert keys.dtype == dtype
    reals = keys.double() / (1 if dtype.is_floating_point else distributions.INTEGER_SCALE)
    assert torch.std_mean(reals) == pytest.approx((1, 0), abs=0.02)
    assert [share(reals.abs() < k) for k in (1, 2)] == pytest.approx([0.683, 0.954], abs=0.01)


def test_rows_is_the_standard_problem():
    assert torch.equal(make("rows", n=100_000), inputs.rows(100_000, 54352, helpers.DEVICE))
    whole = make("rows", torch.int32, n=100_000)
    assert torch.equal(whole.double() / distributions.ROWS_SCALE, make("rows", n=100_000).double())


@both_types
def test_hard_inputs_are_what_their_names_say(dtype):
    assert len(make("all equal", dtype).unique()) == 1
    assert len(make("two values", dtype).unique()) == 2
    assert {len(make("300 values", dtype, seed=seed).unique()) for seed in range(20)} == {300}
    for steps in (make("sorted", dtype).diff(), -make("reversed", dtype).diff()):
        assert steps.min() >= 0 and share(steps > 0) > 0.99
    assert share(make("half zeros", dtype) == 0) == pytest.approx(0.5, abs=0.01)

    zipf = make("zipf", dtype)
    decades = [share((zipf >= 10**k) & (zipf < 10 ** (k + 1))) for k in range(4)]
    assert decades == pytest.approx([1 / 4.7] * 4, abs=0.01)  # N is 10 to the 4.7

    cluster = make("cluster", dtype).double()
    distance = (cluster / cluster.median() - 1).abs()
    assert 0.0005 < share(distance > 0.01) == share(distance > 10_000) < 0.002


def test_nans_are_those_that_every_peer_puts_last():
    keys = make("many NaNs")
    assert share(keys.isnan()) == pytest.approx(1 / 3, abs=0.01)
    assert (keys.view(torch.int32)[keys.isnan()] > 0).all()


@both_types
@pytest.mark.parametrize("stride", [64, 1000, 1024, N // 256])
def test_a_regular_sample_is_misled(dtype, stride):
    keys = make("misleading", dtype)
    assert share(keys[::stride] < 0) > 0.99
    assert share(keys < 0) < 0.1
