"""Make an error of Triton's compiler short, and have it name the learner's own line."""

import ast
import os
import re
import tempfile
from collections.abc import Callable
from typing import Any, TypeVar

from gpusim.core.libraries import is_library
from gpusim.core.source import Line, shown_briefly
from gpusim.triton_ir import diagnoses, triton_internals
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.jit import JITFunction

E = TypeVar("E", bound=Exception)

_STDERR = 2


def shortened(error: CompilationError, functions: list[JITFunction]) -> CompilationError:
    """`error`, with a `where`. `functions` are the kernel, and then those that it may call.

    Triton raises one error for each level of calls, and only the innermost gives the reason.
    """
    by_source = {function.src: function for function in reversed(functions)}
    places, reason, asserted = [], "", False
    link: BaseException | None = error
    while isinstance(link, CompilationError):
        reason = link.error_message or reason
        asserted = isinstance(link, CompileTimeAssertionFailure)
        if (function := by_source.get(link.src)) and hasattr(link.node, "lineno"):
            places.append((function, link.node, _line_of(function, link.node)))
        link = link.__cause__
    if not places:
        return error
    own = [place for place in places if not is_library(place[2].file)]
    function, node, where = own[-1] if own else places[0]
    if asserted:
        reason = f"A `tl.static_assert` fails. {reason}".strip()
    else:
        reason = diagnoses.explain(str(reason or link or "see this line"), node, function)
    notes = [f"    called from {line}" for *_, line in reversed(own[:-1])]
    return _reworded(error, function, reason, where, *notes, *diagnoses.operands(node))


def refused_function(error: RuntimeError, functions: list[JITFunction]) -> RuntimeError:
    """The same for a kernel that names a plain function, which Triton finds before it compiles."""
    src, node = triton_internals.refused_reference(error)
    for function in functions:
        if function.src == src:
            reason = diagnoses.explain(str(error), node, function)
            return _reworded(error, function, reason, _line_of(function, node))
    return error


def check_ir(kernel: JITFunction, verify: Callable[[], bool]) -> None:
    """Raise if the kernel's IR is not valid. Triton would print all of it, and give no reason."""
    if verify():
        return
    error = RuntimeError(log := _standard_error_of(verify))
    if found := re.search(r"^(.*):(\d+):\d+: error: (.*)", log, re.MULTILINE):
        where = Line.at(found[1], int(found[2]))
        raise _reworded(error, kernel, diagnoses.explain(found[3], ast.Pass(), kernel), where)
    raise error


def _standard_error_of(call: Callable[[], Any]) -> str:
    """What the compiler's C++ writes there, which Python never sees."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        original = os.dup(_STDERR)
        os.dup2(log.fileno(), _STDERR)
        try:
            call()
        finally:
            os.dup2(original, _STDERR)
            os.close(original)
        log.seek(0)
        return log.read()


def _line_of(function: JITFunction, node: Any) -> Line:
    file, first = triton_internals.file_and_line(function)
    return Line.at(file, first + node.lineno - 1)


def _reworded(error: E, function: JITFunction, reason: str, where: Line, *notes: str) -> E:
    """`error` keeps its class, which is the one that a GPU raises."""
    lines = [f"`{function.__name__}` does not compile. {reason}", f"    {where}", *notes]
    error.args = (message := "\n".join(lines),)
    vars(error).update(where=where, message=message)
    return shown_briefly(error, message)
