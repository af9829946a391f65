"""The look-back, from seeded states. The interpreter runs programs in turn, so left to itself it
only ever finds a finished tile behind it."""

import helpers
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from gpusim.core import launching
from helpers.kernels import look_back as module
from helpers.kernels.look_back import look_back, read_window
from hypothesis import given
from hypothesis import strategies as st

WINDOW = module.WINDOW.value
FLAGS = {".": module.EMPTY.value, "a": module.AGGREGATE.value, "P": module.PREFIX.value}

each_type = pytest.mark.parametrize("dtype", [torch.int64, torch.float64], ids=str)


@triton.jit(do_not_specialize=["end"])
def read_window_kernel(status_ptr, end_ptr, before_ptr, end):
    end, before = read_window(status_ptr, end, tl.zeros((), before_ptr.dtype.element_ty))
    tl.store(end_ptr, end)
    tl.store(before_ptr, before)


@triton.jit(do_not_specialize=["tile"])
def look_back_kernel(status_ptr, totals_ptr, before_ptr, tile):
    tl.store(before_ptr, look_back(status_ptr, tile, tl.load(totals_ptr + tile)))


def totals_for(state, dtype):
    """Tile totals of both signs. They need more than 32 bits, and add up exactly as floats."""
    generator = torch.Generator().manual_seed(len(state))
    totals = torch.randint(-(2**40), 2**40, (len(state) + 1,), generator=generator)
    return totals.to(helpers.DEVICE, dtype)


def seeded(state, totals):
    """Status words for a state such as "Pa.a": prefix, aggregate, empty, aggregate."""
    own, words = totals.cpu().numpy(), np.zeros(len(totals), np.int64)
    for tile, letter in enumerate(state):
        value = {".": 0 * abs(own[tile]), "a": own[tile], "P": own[: tile + 1].sum()}[letter]
        bits = value.view(np.int64) if totals.is_floating_point() else value << 2
        words[tile] = bits | FLAGS[letter]
    return torch.from_numpy(words).to(helpers.DEVICE)


def assert_looks_back(state, totals, status):
    before = totals.new_empty(())
    look_back_kernel[(1,)](status, totals, before, len(state))
    assert before == totals[:-1].sum()
    assert torch.equal(status, seeded(state + "P", totals))


@each_type
@pytest.mark.parametrize(
    ("state", "end"),
    [
        (".", 1),
        ("P.", 2),
        ("P.aaa", 5),
        (".aaa", 4),
        ("P." + "a" * (WINDOW - 1), WINDOW + 1),
        ("P." + "a" * WINDOW, 2),
        ("P" + "a" * WINDOW, 1),
        ("P" + "a" * (WINDOW - 1), 0),
        ("aaa", 0),
        ("..Pa", 0),
    ],
)
def test_one_step_waits_moves_on_or_finishes(dtype, state, end):
    totals = totals_for(state, dtype)
    new_end, before = totals.new_empty((), dtype=torch.int32), totals.new_empty(())
    read_window_kernel[(1,)](seeded(state, totals), new_end, before, len(state))
    assert new_end.clamp(min=0) == end
    assert before == totals[end:-1].sum()


@each_type
@pytest.mark.parametrize("start", ["", "P", "aP.P"])
def test_chains_of_aggregates(dtype, start):
    for length in (0, 1, WINDOW - 1, WINDOW, WINDOW + 1, 3 * WINDOW + 2):
        state = start + "a" * length
        totals = totals_for(state, dtype)
        assert_looks_back(state, totals, seeded(state, totals))


@given(st.text(".aP", max_size=80), st.integers(0, 80))
def test_nothing_behind_the_nearest_prefix_matters(behind, aggregates):
    state = behind + "P" + "a" * aggregates
    totals = totals_for(state, torch.int64)
    assert_looks_back(state, totals, seeded(state, totals))


@pytest.mark.no_gpu
@each_type
def test_it_waits_for_late_tiles_with_its_own_aggregate_published(dtype):
    gap = "a" * WINDOW
    states = ["P.a" + gap + "."] * 2 + ["P.a" + gap + "a"] * 3 + ["PPa" + gap + "a"]
    totals = totals_for(states[0], dtype)
    status, script = seeded(states[0], totals), iter(states)

    class OthersMoveBeforeEachRead(launching.Observer):
        def access(self, run, kind, region, offsets, on, width):
            if offsets.size == WINDOW:
                words = seeded(next(script) + "a", totals)
                assert status[-1] == words[-1]
                status.copy_(words)

    with launching.observed_by(OthersMoveBeforeEachRead()):
        assert_looks_back(states[-1], totals, status)
    assert next(script, None) is None
