"""Read and parse a submitted Python file, and edit its text without losing comments or layout."""

import ast
import importlib.util
import itertools
import re
import traceback
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

_REST_OF_LINE = re.compile(r"[ \t]*(#.*)?(\n|\Z)")
_WANTED = "Give a .py file that defines `custom_kernel(data)`."


class NotPython(ValueError):
    def __init__(self, message: str, detail: str = "") -> None:
        super().__init__(f"{message}\n{detail}".strip())
        self.message, self.detail = message, detail


class Edit(NamedTuple):
    """Replaces the characters from `start` to `stop` of a file with `text`."""

    start: int
    stop: int
    text: str


@dataclass(frozen=True)
class PythonFile:
    file: Path
    text: str  # with no BOM, and "\n" for every line ending
    tree: ast.Module

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def statements(self) -> list[ast.stmt]:
        """The top-level statements that run on import: all but `if __name__ == "__main__":`."""
        return [s for s in self.tree.body if not _only_for_scripts(s)]

    def nodes(self) -> Iterator[ast.AST]:
        """Every node of `statements`."""
        return itertools.chain.from_iterable(map(ast.walk, self.statements))

    @cached_property
    def imports(self) -> list[tuple[ast.Import | ast.ImportFrom, ast.alias]]:
        """Each name that `statements` import, at any depth, with its import statement."""
        found = (node for node in self.nodes() if isinstance(node, ast.Import | ast.ImportFrom))
        return [(node, alias) for node in found for alias in node.names]

    def replacing(self, node: ast.stmt | ast.expr, text: str) -> Edit:
        """The edit that puts `text` in the place of `node` and its decorators."""
        start = self._offset(node.lineno, node.col_offset)
        for decorator in getattr(node, "decorator_list", [])[:1]:
            start = self.text.rindex("@", 0, self._offset(decorator.lineno, decorator.col_offset))
        return Edit(start, self._offset(node.end_lineno or 1, node.end_col_offset or 0), text)

    def removing(self, node: ast.stmt) -> Edit:
        """The edit that deletes a statement. If it is indented or shares a line, `pass` stays."""
        start, stop, _ = self.replacing(node, "")
        rest = _REST_OF_LINE.match(self.text, stop)
        if rest and not node.col_offset:
            return Edit(start, rest.end(), "")
        return Edit(start, stop, "pass")

    def edited(self, edits: Iterable[Edit], start: int = 0, stop: int | None = None) -> str:
        """The text from `start` to `stop`, with the `edits` made."""
        parts = []
        for edit in sorted(edits):
            parts += [self.text[start : edit.start], edit.text]
            start = edit.stop
        return "".join([*parts, self.text[start:stop]])

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(line) + 1 for line in self.lines)]

    def _offset(self, line: int, column: int) -> int:
        before = self.lines[line - 1].encode()[:column]  # a tree's columns count bytes
        return self._line_starts[line - 1] + len(before.decode(errors="ignore"))


def _only_for_scripts(statement: ast.stmt) -> bool:
    match statement:
        case ast.If(test, _, []):
            return ast.unparse(test) == "__name__ == '__main__'"
    return False


def read(file: Path) -> PythonFile:
    """The file, decoded and parsed as Python itself would. Raises NotPython."""
    if not file.is_file():
        raise NotPython(f"There is no file {file}.")
    try:
        text = importlib.util.decode_source(file.read_bytes())
        if not re.match(r'\s*\{\s*"', text):  # much JSON would also parse as Python
            with warnings.catch_warnings(action="ignore"):
                return PythonFile(file, text, ast.parse(text, file.name))
    except (SyntaxError, ValueError, LookupError, RecursionError, MemoryError) as error:
        detail = "".join(traceback.format_exception_only(error)).rstrip()
        raise NotPython(f"{file.name} is not Python. {_WANTED}", detail) from None
    notebook = "is a notebook. Copy the cells that your kernel needs into a file."
    what = notebook if '"cells"' in text else "holds data, and not a program."
    raise NotPython(f"{file.name} {what} {_WANTED}")
