"""How a check says that an answer is wrong."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from gpusim import worker
from helpers.tracing import Trace

# Mistakes outside a kernel for which Python, torch or Triton raises a confusing error. Each key
# is two patterns: for that error's message, and for the line of code that raised it.
_COMMON_ERRORS = {
    ("'(Autotuner|Heuristics)' object is not callable", ""): (
        "A kernel is launched on a grid, as in `kernel[grid](...)`."
    ),
    ("'function' object is not subscriptable", r"\w\[.*\]\("): (
        "A plain function cannot be launched on a grid. Put `@triton.jit` above the kernel."
    ),
    (r"^'\w+'$", r"kernel\[|\w\[.*(grid|cdiv|lambda).*\]\("): (
        "`reset_to_zero=` and `restore_value=` take lists of names. Those, and any name in the "
        "grid's function, have to be spelled like one of the kernel's parameters."
    ),
    (r"must be torch\.dtype, not dtype|invalid combination of arguments", r"\btl\.b?[fiu]\w+\d"): (
        "Outside a kernel, dtypes come from torch: write `torch.float32`, and not `tl.float32`."
    ),
}
NOT_COMPILED = (
    "Your C++ did not compile. Start with the first error: the others often follow from it."
)


class Wrong(Exception):
    """Raised by a check: what is wrong, in a teacher's words. `detail` is shown as typed.

    `credit` is the share of the answer that is right, for an instructor who gives partial credit.
    `trace` is given when the message reports a race, a stray access or undefined behaviour in it.
    """

    def __init__(
        self, message: str, detail: str = "", *, credit: float = 0, trace: Trace | None = None
    ) -> None:
        if not 0 <= credit <= 1:
            raise ValueError(f"credit is a share from 0 to 1, not {credit!r}")
        super().__init__(message)
        self.message, self.detail, self.credit, self.trace = message, detail, credit, trace


class NotCompiled(Wrong):
    """The learner's CUDA C++ did not compile, so none of it ran."""


class NotAttempted(Exception):
    """Raised by a check that finds the answer still blank. It may say which part."""


class CannotLaunch(Exception):
    """Raised in the worker when a C++ kernel lacks the name or the parameters that a check uses."""


def failure(error: worker.WorkerError, when: str = "") -> Wrong:
    """An exception, a crash or an endless loop, as feedback. `when` describes the input."""
    start = f"{when}, your" if when else "Your"
    if isinstance(error, worker.CannotSend):
        return Wrong(f"{start} code could not be run.", str(error))
    if not isinstance(error, worker.Raised):
        return Wrong(f"{start} code had to be stopped. Your notebook is unharmed.", str(error))
    if error.kind == "CompileError":
        return NotCompiled(NOT_COMPILED, error.message)
    if error.kind == CannotLaunch.__name__:
        advice = "Keep its name and its parameters as the exercise gave them."
        return Wrong(f"The check could not launch your kernel. {advice}", error.message)
    if error.kind == "KernelFault":
        return Wrong(f"{start} kernel had to be stopped.", error.message)
    if re.match(r"`\w+` does not compile\. ", error.message):  # from the model of the GPU
        reason, _, detail = error.message.partition("\n")
        return Wrong(f"{start} kernel {reason}", detail)
    return Wrong(f"{start} code raised an exception. {_advice(error)}".strip(), str(error))


@contextmanager
def blaming_the_answer(when: str) -> Iterator[None]:
    """Turn an error of the worker inside this block into its `failure`."""
    try:
        yield
    except worker.WorkerError as error:
        raise failure(error, when) from None


def _advice(error: worker.Raised) -> str:
    line = error.where.text if error.where else ""
    for (message, code), advice in _COMMON_ERRORS.items():
        if re.search(message, error.message) and re.search(code, line):
            return advice
    return ""
