"""Small programs whose outcomes were recorded on a GPU. No-GPU mode has to give the same.

Each module in `programs/` lists its own in `PROGRAMS`. They are written for a GPU, with
`device="cuda"`, and run in a worker as a learner's answer does. To record them again, on a GPU:

    uv run python tests/conformance/record.py [MODULE ...]

`cuda_faults` and `cuda_costs` are recorded under `compute-sanitizer` and `ncu`: see `tools.py`.
"""

import hashlib
import importlib
import inspect
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from gpusim import worker

HERE = Path(__file__).parent
MODULES = sorted(path.stem for path in HERE.glob("programs/[a-z]*.py"))


@dataclass(frozen=True)
class Program:
    """`fn(*args)` returns tensors, numbers and text in lists or dicts, or it raises."""

    name: str
    fn: Callable
    args: tuple = ()
    rtol: float = 0  # only where a GPU approximates, or rounds in an order of its own
    atol: float = 0
    # Instead of the GPU's outcome, the model must raise an error whose class and text match this.
    # It is for what the model cannot do, and for a program whose result a GPU does not promise.
    refusal: str = ""

    @property
    def digest(self):
        return hashlib.sha256(inspect.getsource(self.fn).encode()).hexdigest()[:8]

    def outcome(self, runner):
        """What happened, as JSON data, and the text of the error if there was one."""
        try:
            return {"returned": _plain(runner.call(self.fn, *self.args, timeout=120))}, ""
        except worker.Raised as error:
            return {"raised": error.kind}, str(error)

    def same(self, got, recorded):
        if isinstance(got, dict) and isinstance(recorded, dict):
            return got.keys() == recorded.keys() and all(
                self.same(got[key], recorded[key]) for key in got
            )
        if isinstance(got, list) and isinstance(recorded, list):
            return len(got) == len(recorded) and all(map(self.same, got, recorded))
        if repr(got) == repr(recorded):  # which tells −0.0 from 0.0, and lets NaN equal NaN
            return True
        inexact = (self.rtol or self.atol) and type(got) is type(recorded) is float
        return bool(inexact) and math.isclose(got, recorded, rel_tol=self.rtol, abs_tol=self.atol)


def _plain(value):
    if isinstance(value, torch.Tensor):
        return {str(value.dtype).removeprefix("torch."): value.tolist()}
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def programs_of(module):
    programs = importlib.import_module(f"conformance.programs.{module}").PROGRAMS
    assert len({program.name for program in programs}) == len(programs), "names must differ"
    return programs


def recording_path(module):
    return HERE / "recordings" / f"{module}.json"


def recording_of(module):
    return json.loads(recording_path(module).read_bytes())
