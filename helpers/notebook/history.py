"""The code that the notebook around this process has run."""

import sys
import traceback
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any

from helpers.notebook.statements import Statement, statements_in

_failed_at: dict[tuple[int, str], int] = {}  # a failed cell's line, by its number and its text


def shell() -> Any:
    """IPython's shell, or None outside IPython."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def after_each_cell(callback: Callable[[Any], None]) -> None:
    """From now on, call `callback` once with the result of each cell."""
    if shell() and callback not in shell().events.callbacks["post_run_cell"]:
        shell().events.register("post_run_cell", callback)


def watch_for_failures() -> None:
    """From now on, note the line at which a cell fails. IPython's history does not keep that."""
    after_each_cell(_note_failure)


def cells_run() -> list[list[Statement]]:
    """For each cell that has started, its statements up to the one that failed, if one did."""
    cells = []
    for place, cell in enumerate(shell().history_manager.input_hist_raw):
        failed_at = _failed_at.get((place, cell), sys.maxsize)
        cells.append([s for s in statements_in([cell]) if s.line + s.text.count("\n") < failed_at])
    return cells


def statements_run() -> list[Statement]:
    """The statements that have run to their end, in that order, and then the one now running."""
    if not shell():
        return []
    found = [statement for cell in cells_run()[:-1] for statement in cell]
    running = shell().history_manager.input_hist_raw[-1]
    reached = _line_reached(running, reversed(list(traceback.walk_stack(sys._getframe()))))
    return found + [s for s in statements_in([running]) if s.line <= (reached or sys.maxsize)]


def _note_failure(result: Any) -> None:
    if result and not result.success and result.info.store_history:
        cells = shell().history_manager.input_hist_raw
        frames = traceback.walk_tb(getattr(result.error_in_exec, "__traceback__", None))
        _failed_at[len(cells) - 1, cells[-1]] = _line_reached(cells[-1], frames) or 0


def _line_reached(cell: str, outermost_first: Iterable[tuple[FrameType, int]]) -> int | None:
    """The top-level line of `cell` that a stack of frames is running, if any."""
    lines = [
        line
        for frame, line in outermost_first
        if frame.f_globals is shell().user_global_ns and frame.f_code.co_name == "<module>"
    ]
    if cell.lstrip().startswith("%%"):  # The magic runs the rest of the cell as code of its own.
        return lines[-1] + len(lines) - 1 if lines[1:] else None
    return lines[0] if lines else None
