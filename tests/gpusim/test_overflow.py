"""The model can stop at a product that overflows and is then divided, and at no other."""

import random

import pytest
import torch
from gpusim.core import launching
from gpusim.core.faults import Overflow
from gpusim.ptx import machine
from helpers.exercises import long_inputs
from support.cuda_text import kernel

pytestmark = pytest.mark.no_gpu


def overflows(expression, a, b):
    x = torch.tensor([a, b, 7], dtype=torch.int32)
    try:
        with launching.using(check_products=True):
            kernel(f"int n = x[0], m = x[1], d = x[2]; out[0] = {expression};")[1, 1](x, x.clone())
    except Overflow as overflow:
        assert overflow.where.number == 3
        return True
    return False


@pytest.mark.parametrize(
    ("expression", "found"),
    [
        ("n * m / d", True),
        ("(unsigned(n) * m + d - 1) / d", True),
        ("(long long)(n * m) / d", True),
        ("(long long)n * m / d", False),
        ("(long long)n * m % d + (long long)n * m / d", False),
        ("unsigned(n) * m + n / d", False),
    ],
)
def test_only_a_dividend_may_not_wrap_around(expression, found):
    assert overflows(expression, 2**20, 2**20 + 1) == found


def test_a_product_overflows_if_it_fits_neither_an_int_nor_an_unsigned():
    rng = random.Random(0)
    pairs = [(rng.randint(-(2**17), 2**17), rng.randint(0, 2**17)) for _ in range(200)]
    for a, b in [(2**16, 2**16), (2**16 - 1, 2**16 + 1), (-(2**15), 2**16), *pairs]:
        assert overflows("n * m / d", a, b) == (a * b not in range(-(2**31), 2**32))


def test_a_loop_that_is_only_slow_at_that_length_is_not_held_against_an_answer(monkeypatch):
    monkeypatch.setattr(machine, "SECONDS", 0.1)
    slow = kernel("for (int i = 0, n = x[0]; i < n; i++) out[t] += i % x[1];")[1, 1]
    x = torch.tensor([10**9, 7], dtype=torch.int32)
    assert long_inputs._overflow_in(slow, (x, x.clone()), backwards=False) == ""
