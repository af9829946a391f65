"""Go back to the worker for what an error of Triton's leaves out."""

import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from helpers import worker
from helpers.exercises.answer import Answer
from helpers.exercises.feedback import Wrong, failure, missing_global
from helpers.exercises.rules.calls import Case

_NO_REASON = "error encountered during parsing"
_STDERR = 2


def explained(error: worker.WorkerError, when: str, answer: Answer, case: Case) -> Wrong:
    """Like `failure`, for an error that the answer raised on `case`."""
    if isinstance(error, worker.Raised) and error.message == _NO_REASON:
        if found := re.search(r":(\d+):\d+: error: (.*)", answer.probe(_compiler_log, case)):
            message = f"{_NO_REASON}: {found[2]} (line {found[1]})"
            error = worker.Raised(error.kind, message, error.where)
        return failure(error, when)
    return failure(error, when, answer.probe(_global_numbers) if missing_global(error) else [])


def _compiler_log(fn: Callable[..., Any], case: Case) -> str:
    """In the worker: what the compiler's C++ writes to standard error, which Python never sees."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        original = os.dup(_STDERR)
        os.dup2(log.fileno(), _STDERR)
        try:
            with suppress(RuntimeError):
                fn(*case)
        finally:
            os.dup2(original, _STDERR)
            os.close(original)
        log.seek(0)
        return log.read()


def _global_numbers(fn: Callable[..., Any]) -> list[str]:
    """In the worker: the names of the plain numbers that were defined along with `fn`."""
    return [name for name, x in getattr(fn, "__globals__", {}).items() if type(x) in (int, float)]
