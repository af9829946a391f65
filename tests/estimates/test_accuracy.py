"""`helpers.estimate` is as accurate as the docs promise, on both cards."""

import statistics

import pytest

from estimates import accuracy, report
from estimates.cases import HELD_OUT, SEEN


@pytest.mark.parametrize("card", accuracy.CARDS)
def test_the_recording_is_of_these_cases(card):
    assert min(accuracy.recorded_times(card).values()) > 0


@pytest.mark.slow
def test_a_quarter_of_the_held_out_kernels_have_small_errors():
    results, failures = accuracy.estimate_all(dict(list(HELD_OUT.items())[::4]))
    assert not failures, "\n".join(failures)
    errors = [result.error for ones in results.values() for result in ones]
    assert statistics.median(errors) <= 1.2 and max(errors) <= 1.5


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("cases", [HELD_OUT, SEEN], ids=["held out", "seen"])
def test_estimates_meet_the_required_figures(cases):
    # One test for both cards, so that each kernel is compiled in only one process.
    results, failures = accuracy.estimate_all(cases)
    assert not failures, "\n".join(failures)
    met = all(figure.met for ones in results.values() for figure in accuracy.figures(ones))
    assert met, report.markdown(results, failures)
