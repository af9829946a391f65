"""Cut a .py file, as Jupyter, Colab, VS Code or jupytext exports a notebook, back into cells."""

import ast
import contextlib
import re

from helpers.notebook.statements import statements_of

_CELL_START = re.compile(r"^# ?(?:In ?\[[\d *]*\]:|%%(?: .*)?)[ \t]*$", re.MULTILINE)
# The two ways in which a cell that begins with a magic, such as %%time, is exported.
_AS_CALL = re.compile(r"^get_ipython\(\)\.run_cell_magic(\('(?:time|capture|prun)', .*\))$", re.M)
_AS_COMMENT = re.compile(
    r"^# Commented out IPython magic.*\n# %%(?:time|capture|prun)\b.*\n((?:#.*\n)+)", re.M
)
_PARAGRAPH = re.compile(r"(?<=\n\n)(?=[^\s)\]}])")
_MAX_SYNTAX_ERRORS = 20


def cells_of(script: str) -> list[str]:
    script = re.sub(r"\r\n?", "\n", script) + "\n"
    script = _AS_COMMENT.sub(lambda cell: re.sub(r"(?m)^# ?", "", cell[1]), script)
    cells = [cell.strip("\n") for cell in _CELL_START.split(_AS_CALL.sub(_code_in, script))]
    return cells if len(cells) > 1 else _around_syntax_errors(cells[0])


def _code_in(call: re.Match[str]) -> str:
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RuntimeError, MemoryError):
        return str(ast.literal_eval(call[1])[-1])
    return call[0]


def _around_syntax_errors(code: str) -> list[str]:
    """Cells for a file that shows none, so that an error costs only the paragraph that it is in."""
    cells: list[str] = []
    for _ in range(_MAX_SYNTAX_ERRORS):
        try:
            statements_of(code)
            break
        except SyntaxError as error:
            at = len("\n".join(code.split("\n")[: error.lineno or 1]))
        except (ValueError, RuntimeError, MemoryError):
            break
        starts = [0, *(found.start() for found in _PARAGRAPH.finditer(code))]
        start = max(place for place in starts if place <= at)
        end = min((place for place in starts if place > at), default=len(code))
        cells += [code[:start], code[start:end]]
        code = code[end:]
    return [*cells, code]
