"""Checks for answers that are not kernels: predictions, and plain Python functions."""

import ast
import math
import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from gpusim.core.poison import is_poison
from helpers import compare
from helpers.exercises.answer import Answer
from helpers.exercises.failures import NotAttempted, Wrong, blaming_the_answer
from helpers.exercises.remarks import Reruns

_BLANK = "..."
_SHORT = reprlib.Repr()
_SHORT.maxlist = _SHORT.maxtuple = 16


@dataclass(frozen=True)
class Expected:
    """The right value of a prediction, and what to say of wrong ones without giving it away."""

    value: Any
    advice: str
    mistakes: Mapping[Any, str] = field(default_factory=dict)  # a wrong value, and its remark
    within: float = 1e-9  # relative


def check_predictions(answer: Answer, expected: Mapping[str, Expected]) -> None:
    """The answer is a dict with the same keys as `expected`, whose blanks are `...`."""
    given = answer.probe(_read_predictions)
    if not isinstance(given, dict) or set(given) != set(expected):
        raise Wrong(f"Keep the dict and its keys as they were: {', '.join(map(repr, expected))}.")
    if all(same(value, _BLANK) for value in given.values()):
        raise NotAttempted
    if faults := [fault for key in expected if (fault := _fault(key, given[key], expected[key]))]:
        raise Wrong(faults[0], credit=1 - len(faults) / len(expected))


def _fault(key: str, given: Any, right: Expected) -> str:
    """What is wrong with one prediction, or nothing."""
    if same(given, _BLANK):
        return f"`{key}` is still blank."
    value = given if isinstance(right.value, str) else _as_meant(given)
    if same(value, right.value, right.within):
        return ""
    known = [r for v, r in right.mistakes.items() if same(value, v, right.within)]
    if not known and (needed := _needed_type(value, right.value)):
        return f"`{key}` has to be {needed}, and {show(given)} is not."
    remark = known[0] if len(known) == 1 else right.advice
    return f"`{key}` is not {show(value)}. {remark}"


def _as_meant(value: Any) -> Any:
    """The value without needless quotes: 4 for "4", and False for "false"."""
    if isinstance(value, list | tuple):
        return type(value)(map(_as_meant, value))
    if not isinstance(value, str):
        return value
    try:
        return ast.literal_eval(value.strip().capitalize())
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return value


def _needed_type(got: Any, expected: Any) -> str:
    """What sort of value `expected` is, in words, if `got` is of another sort."""
    got, expected = (x.tolist() if isinstance(x, torch.Tensor) else x for x in (got, expected))
    if isinstance(expected, bool):
        return "" if isinstance(got, bool) or got in (0, 1) else "True or False"
    if isinstance(expected, int | float):
        return "" if isinstance(got, int | float) and not isinstance(got, bool) else "a number"
    if isinstance(expected, str):
        return "" if isinstance(got, str) else "text in quotes"
    if isinstance(expected, list | tuple):
        if not isinstance(got, list | tuple):
            return compare.kind_of(expected)
        for item in got if len({type(x) for x in expected}) == 1 else ():
            if needed := _needed_type(item, expected[0]):
                return f"{compare.kind_of(expected)} in which each item is {needed}"
    return ""


def _read_predictions(predictions: Any) -> Any:
    """In the worker: the dict with each `...` as text, which can be sent back."""
    if not isinstance(predictions, dict):
        return None
    return {key: _BLANK if value is ... else value for key, value in predictions.items()}


def check_function(
    answer: Answer,
    cases: Iterable[tuple[Any, ...]],
    reference: Callable[..., Any],
    *,
    mistakes: Mapping[str, Callable[..., Any]] | None = None,
    within: float | None = None,
) -> None:
    """Raise Wrong unless the answer returns `reference(*case)` on each case, smallest first.

    `mistakes` maps a remark to a wrong function. The remark is given if the answer agrees with that
    function on every case, and with no other. `within` is a relative tolerance. Without it, floats
    may round as `torch.testing` allows.
    """
    cases = list(cases)
    results = []
    for case in cases:
        when = f"Given `{', '.join(map(show, case))}`"
        with blaming_the_answer(when):
            got = answer.call(*case)
        results.append(got)
        if not same(got, expected := reference(*case), within):
            reruns = Reruns(answer.call, cases, results)
            remark = reruns.by_function(mistakes or {}, lambda a, b: same(a, b, within))
            if not remark and (needed := _needed_type(got, expected)):
                remark = f"It has to be {needed}."
            message = f"{when}, the result is wrong. {remark}".strip()
            raise Wrong(message, _difference(got, expected))


def _difference(got: Any, expected: Any) -> str:
    if isinstance(expected, torch.Tensor) and not compare.form_mismatch(got, expected):
        problem = compare.close_mismatch(got, expected) or compare.equal_mismatch(got, expected)
        if problem:
            return f"{problem.reason}\n{problem.detail}"
    write = repr if isinstance(got, float) else show  # six digits may not tell them apart
    return f"expected {write(expected)}\ngot      {write(got)}"


def same(
    got: Any, expected: Any, within: float | None = 1e-9, dtype: torch.dtype = torch.float64
) -> bool:
    """Equal as a learner would mean it: a list for a tuple, 3.0 for 3, any case for a word.

    `within` is a relative tolerance. With None, floats may round as `torch.testing` allows for the
    dtype of the tensor that they come from, or else for `dtype`.
    """
    if isinstance(got, torch.Tensor):
        if got.dtype in compare.TOLERANCES and is_poison(got).any():
            return False
        got, dtype = got.tolist(), dtype if got.dtype == torch.float64 else torch.float32
    if isinstance(expected, torch.Tensor):
        expected, dtype = expected.tolist(), expected.dtype
    if isinstance(expected, list | tuple):
        alike = isinstance(got, list | tuple) and len(got) == len(expected)
        return alike and all(same(a, b, within, dtype) for a, b in zip(got, expected, strict=True))
    if isinstance(expected, dict):
        alike = isinstance(got, dict) and got.keys() == expected.keys()
        return alike and all(same(got[key], expected[key], within, dtype) for key in expected)
    if isinstance(expected, str):
        return isinstance(got, str) and got.strip().lower() == expected.lower()
    fits_a_float = isinstance(got, float) or (isinstance(got, int) and got.bit_length() < 1024)
    numbers = fits_a_float and isinstance(expected, int | float)
    if numbers and (isinstance(expected, float) or (within or 0) > 1e-9):
        rtol, atol = compare.TOLERANCES.get(dtype, (0, 0)) if within is None else (within, 0)
        both_nan = math.isnan(got) and math.isnan(expected)
        slack = atol + rtol * abs(expected) if atol and math.isfinite(expected) else 0
        return both_nan or math.isclose(got, expected, rel_tol=rtol, abs_tol=slack)
    return bool(got == expected)


def show(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return compare.excerpt(value) if value.ndim else compare.number(value)
    return f"{value:.6g}" if isinstance(value, float) else _SHORT.repr(value)
