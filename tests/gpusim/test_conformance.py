"""The model of the GPU does what a real one was recorded doing, or says why it will not."""

import functools
import re

import helpers
import pytest
from conformance import MODULES, programs_of, recording_of
from gpusim import worker

recorded = functools.cache(recording_of)


@pytest.mark.parametrize(
    ("module", "program"),
    [
        pytest.param(module, program, id=f"{module}-{program.name}")
        for module in MODULES
        for program in programs_of(module)
    ],
)
def test_the_model_agrees_with_the_gpu(module, program):
    on_gpu = dict(recorded(module)["outcomes"][program.name])
    assert on_gpu.pop("code") == program.digest, "it has changed: record it again on a GPU"
    try:
        outcome, error = program.outcome(worker.get("interpreter"))
    except helpers.NeedsGPU as refusal:
        outcome, error = None, f"NeedsGPU: {refusal}"
    if program.refusal:
        assert re.search(program.refusal, error, re.DOTALL), outcome
    else:
        assert program.same(outcome, on_gpu), f"model: {error or outcome}\nGPU:   {on_gpu}"


@pytest.mark.parametrize("module", MODULES)
def test_no_recording_is_left_over(module):
    assert list(recorded(module)["outcomes"]) == [p.name for p in programs_of(module)]
