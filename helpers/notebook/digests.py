"""Digests of code. Layout, comments, docstrings and Python's version make no difference."""

import ast
import hashlib
import itertools
import re

_CPP_TOKEN = re.compile(r'//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\\n])*"|\w+|\+\+|--|&&|\S)', re.DOTALL)


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:12]


def code_digest(node: ast.AST) -> str:
    """Equal for two syntax trees that differ only in layout and docstrings."""
    return digest_of(repr(_canonical(node)))


def cpp_digest(text: str) -> str:
    """Equal for two texts of C++ that differ only in comments and spacing."""
    return digest_of(" ".join(filter(None, _CPP_TOKEN.findall(text))))


def _canonical(node: object) -> object:
    """A syntax tree as plain data that is the same on every version of Python."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, list):
        return [_canonical(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.JoinedStr):
        node = ast.JoinedStr(_merged(node.values))
    if isinstance(node, ast.AST):  # New versions of Python add fields, which old code leaves empty.
        fields = {name: _canonical(value) for name, value in ast.iter_fields(node) if value}
        return type(node).__name__, sorted(fields.items())
    return node


def _merged(parts: list[ast.expr]) -> list[ast.expr]:
    """The parts of an f-string, whose plain text Python 3.12 cuts up differently from 3.11."""
    merged: list[ast.expr] = []
    for is_text, run in itertools.groupby(parts, lambda part: isinstance(part, ast.Constant)):
        if not is_text:
            merged += run
        elif text := "".join(map(ast.literal_eval, run)):
            merged.append(ast.Constant(text))
    return merged


def _is_docstring(node: object) -> bool:
    value = node.value if isinstance(node, ast.Expr) else None
    return isinstance(value, ast.Constant) and isinstance(value.value, str)
