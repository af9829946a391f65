"""How a check says that an answer is wrong."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from helpers import worker

# Mistakes that get a baffling error: how that error and its line look.
_HABITS = {
    ("`_semantic` argument", r"\w_ptr\[(?!:|None)"): (
        "A pointer cannot be indexed. Write `tl.load(x_ptr + offsets, mask=mask)`."
    ),
    ("`_semantic` argument", r"\btl\.(max|min)\(\w+, [a-z_]\w*\)"): (
        "The second argument of `tl.max` and `tl.min` is an axis. For two blocks, use `tl.maximum` "
        "or `tl.minimum`."
    ),
    ("Loop-carried variable", ""): (
        "A variable has to keep its type and its shape through a loop. Start a float total from "
        "`0.0`, and a block from `tl.zeros`."
    ),
    ("'MatMult' object", ""): "Inside a kernel there is no `@`. Use `tl.dot`.",
    ("unsupported tensor index", ""): "A block cannot be indexed by a number, or sliced.",
    ("Unsupported function referenced: <built-in method .* of type object", ""): (
        "Inside a kernel there is no torch. Look for such a function in `tl`."
    ),
    ("Unsupported function referenced: <function", ""): (
        "A kernel can call only functions that have `@triton.jit` above them."
    ),
    ("'function' object is not subscriptable", r"\w\[.*\]\("): (
        "A plain function cannot be launched on a grid. Put `@triton.jit` above the kernel."
    ),
    (r"^'\w+'$", r"kernel\[|\w\[.*(grid|cdiv|lambda).*\]\("): (
        "`reset_to_zero=` and `restore_value=` take lists of names. Those, and any name in the "
        "grid's function, have to be spelled like one of the kernel's parameters."
    ),
    (r"tt\.atomic_rmw' op .* (ptr|mask) type matches value type", ""): (
        "An atomic takes one value for each address. For a single address, reduce the block first, "
        "as with `tl.sum`, and leave out the block's mask."
    ),
    ("does not compile.*'int' object has no attribute 'to'", ""): (
        "A constant has no `.to`, and Triton makes a constant of an integer argument that equals "
        "1. `tl.cast(value, dtype)` works on both."
    ),
    (r"does not compile.*'torch\.dtype' object", ""): (
        "Inside a kernel, dtypes come from `tl`: write `tl.float32`, and not `torch.float32`."
    ),
    (r"must be torch\.dtype, not dtype|invalid combination of arguments", r"\btl\.b?[fiu]\w+\d"): (
        "Outside a kernel, dtypes come from torch: write `torch.float32`, and not `tl.float32`."
    ),
    ("simultaneous multiple comparison", r"[<>=][^()]*[&|][^()]*[<>=]"): (
        "`&` and `|` bind more tightly than a comparison. Write `(a < b) & (c < d)`."
    ),
    (r"unexpected type (fp|bf)\d", "//"): (
        "In a kernel, `//` works on integers only. For floats, use `/`, with `tl.floor` if needed."
    ),
}
# A kernel that uses one of these has forgotten a line, even if the notebook has such a number.
_USUAL_LOCALS = frozenset(
    "pid offsets offset mask n i x lanes row rows col cols start tile".split()  # noqa: SIM905
)
_NOT_DEFINED = re.compile(
    r"""NameError\(["'](?:Cannot access global variable (\w+) |(\w+) is not defined)"""
)
NOT_COMPILED = (
    "Your C++ did not compile. Start with the first error: the others often follow from it."
)


class Wrong(Exception):
    """Raised by a check: what is wrong, in a teacher's words. `detail` is shown as typed.

    `credit` is the share of the answer that is right, for an instructor who gives partial credit.
    """

    def __init__(self, message: str, detail: str = "", *, credit: float = 0) -> None:
        if not 0 <= credit <= 1:
            raise ValueError(f"credit is a share from 0 to 1, not {credit!r}")
        super().__init__(message)
        self.message, self.detail, self.credit = message, detail, credit


class NotAttempted(Exception):
    """Raised by a check that finds the answer still blank. It may say which part."""


class CannotLaunch(Exception):
    """Raised in the worker when a C++ kernel lacks the name or the parameters that a check uses."""


@contextmanager
def adding(remark: str, evidence: str = "") -> Iterator[None]:
    """Add `remark` to a verdict on code that ran, if its detail has the pattern `evidence`."""
    try:
        yield
    except Wrong as fault:
        if fault.message.startswith(NOT_COMPILED) or not re.search(evidence, fault.detail):
            raise
        raise Wrong(f"{fault.message} {remark}".strip(), fault.detail) from None


def missing_global(error: worker.WorkerError) -> str | None:
    """The name of the notebook's variable that a kernel tried to use, if that is the error."""
    missing = _NOT_DEFINED.search(error.message) if isinstance(error, worker.Raised) else None
    return missing[1] if missing else None


def failure(error: worker.WorkerError, when: str = "", numbers: Collection[str] = ()) -> Wrong:
    """An exception, a crash or an endless loop, as feedback.

    `when` describes the input, and `numbers` names the answer's globals that are plain numbers.
    """
    start = f"{when}, your" if when else "Your"
    if isinstance(error, worker.CannotSend):
        return Wrong(f"{start} code could not be run.", str(error))
    if not isinstance(error, worker.Raised):
        return Wrong(f"{start} code had to be stopped. Your notebook is unharmed.", str(error))
    if error.kind == "CompileError":
        return Wrong(NOT_COMPILED, error.message)
    if error.kind == CannotLaunch.__name__:
        advice = "Keep its name and its parameters as the exercise gave them."
        return Wrong(f"The check could not launch your kernel. {advice}", error.message)
    if error.kind == "KernelFault":
        return Wrong(f"{start} kernel had to be stopped.", error.message)
    if (name := missing_global(error)) in set(numbers) - _USUAL_LOCALS:
        return Wrong(
            f"{start} kernel uses `{name}`, a number from outside it, which a kernel cannot read. "
            f"Pass it as an argument, or define it as `{name} = tl.constexpr(...)`.",
            str(error.where or ""),
        )
    if missing := _NOT_DEFINED.search(error.message):
        # Triton's own advice is to make the notebook's variable a constexpr, which is rarely meant.
        return Wrong(
            f"{start} kernel uses `{missing[1] or missing[2]}`, which is not defined in the "
            "kernel. A kernel knows its parameters, and the names that it has given a value.",
            str(error.where or ""),
        )
    return Wrong(f"{start} code raised an exception. {_advice(error)}".strip(), str(error))


def _advice(error: worker.Raised) -> str:
    line = error.where.text if error.where else ""
    for (message, code), advice in _HABITS.items():
        if re.search(message, error.message) and re.search(code, line):
            return advice
    return ""
