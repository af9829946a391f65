"""Make an error of Triton's compiler short, and have it name the learner's own line."""

from helpers.emulation.interpreter import private
from helpers.emulation.ownership import is_library
from helpers.emulation.source import Line
from triton.compiler.errors import CompilationError, CompileTimeAssertionFailure
from triton.runtime.jit import JITFunction


def shortened(error: CompilationError, functions: list[JITFunction]) -> CompilationError:
    """`error`, with a `where`. `functions` are the kernel, and then those that it may call.

    Triton raises one error for each level of calls, and only the innermost gives the reason.
    """
    by_source = {function.src: function for function in reversed(functions)}
    places, reason = [], ""
    link: BaseException | None = error
    while isinstance(link, CompilationError):
        reason = link.error_message or reason
        if isinstance(link, CompileTimeAssertionFailure) and not link.error_message:
            reason = "a `tl.static_assert` fails"
        if (function := by_source.get(link.src)) and hasattr(link.node, "lineno"):
            file, first = private.file_and_line(function)
            places.append((function, Line.at(file, first + link.node.lineno - 1)))
        link = link.__cause__
    if not places:
        return error
    own = [place for place in places if not is_library(place[1].file)]
    function, where = own[-1] if own else places[0]
    callers = "".join(f"\n    called from {line}" for _, line in reversed(own[:-1]))
    error.where = where
    error.message = (
        f"{function.__name__} does not compile: {reason or link or 'see this line'}"
        f"\n    {where}{callers}"
    )
    error._render_traceback_ = lambda: [f"{type(error).__name__}: {error}"]  # what Jupyter shows
    return error
