"""The rules of GPU MODE's leaderboards that a file's text can break. docs/check.md has them."""

import ast
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from helpers.course.judge.python_file import PythonFile

LARGEST_FILE = 1_000_000  # bytes
FORBIDDEN_WORD = "stream"
TOO_LARGE = f"A file may have {LARGEST_FILE:,} bytes at most."
_MAX_LISTED = 8
_PROVIDED = {"task", "utils", "reference"}  # which the leaderboard puts beside a file
_ONLY_DEFAULT = "Work on any but the default stream is against the rules."
_ONE_FILE = "Only one file is sent, so copy what it needs into this one."
_CONCATENATION = re.compile(r"""["']\s*\+?\s*["']|\s*##\s*""")  # of two strings, or two C++ tokens
_LAUNCH = re.compile(r"<<<(.*?)>>>", re.DOTALL)
_DIRECTIVE = re.compile(r"#!POPCORN\s+leaderboard\s+(\S+)", re.IGNORECASE)


@dataclass(frozen=True)
class Objection:
    reason: str
    line: int | None = None
    code: str = ""  # the text of that line

    @classmethod
    def at(cls, source: PythonFile, line: int, reason: str) -> "Objection":
        return cls(reason, line, source.lines[line - 1].strip()[:100])

    def __str__(self) -> str:
        return f"Line {self.line}: {self.reason}\n    {self.code}" if self.line else self.reason


def listed(objections: list[Objection]) -> str:
    rest = len(objections) - _MAX_LISTED
    return "\n".join([*map(str, objections[:_MAX_LISTED]), *[f"And {rest:,} more."] * (rest > 0)])


def objections(source: PythonFile, leaderboard: str) -> list[Objection]:
    """What the leaderboard of this name would refuse, and `add2sort export` will not change."""
    if len(source.text.encode()) > LARGEST_FILE:
        return [Objection(TOO_LARGE)]
    found = [*_streams(source), *_other_files(source)]
    for number, line in enumerate(first_comments(source), start=1):
        if (named := _DIRECTIVE.match(line)) and named[1] != leaderboard:
            found.append((number, f"It names another leaderboard than {leaderboard}."))
    reasons = dict(reversed(found))  # keeps the first reason for each line
    return [Objection.at(source, line, reasons[line]) for line in sorted(reasons)]


def first_comments(source: PythonFile) -> list[str]:
    """The lines in which the service looks for its `#!POPCORN` settings."""
    found = re.match(r"(#.*\n)*", source.text)
    return found[0].splitlines() if found else []


def _streams(source: PythonFile) -> Iterator[tuple[int, str]]:
    """The line and the reason, wherever the file may use a stream other than the default one."""
    for number, line in enumerate(source.lines, start=1):
        if FORBIDDEN_WORD in line.lower():
            refusal = f'A file is refused if it has the word "{FORBIDDEN_WORD}", even in a comment.'
            yield number, f"{refusal} {_ONLY_DEFAULT}"
        elif FORBIDDEN_WORD in _CONCATENATION.sub("", line).lower():
            yield number, f"It names a stream, in pieces. {_ONLY_DEFAULT}"
    for launch in _LAUNCH.finditer(source.text):
        settings = launch[1]
        while (outer := re.sub(r"\([^()]*\)|\{[^{}]*\}|<[^<>]*>", "", settings)) != settings:
            settings = outer
        if {setting.strip() for setting in settings.split(",")[3:]} - {"0", "nullptr", "NULL"}:
            number = source.text.count("\n", 0, launch.start()) + 1
            yield number, f"A launch's fourth setting chooses a stream. {_ONLY_DEFAULT}"


def _other_files(source: PythonFile) -> Iterator[tuple[int, str]]:
    """The line and the reason, wherever the file needs another file in its folder."""

    def lies_beside(name: str) -> bool:
        return name != source.file.name and os.path.isfile(source.file.parent / name)

    for node in source.nodes():
        match node:
            case ast.Import(aliases):
                modules = [alias.name for alias in aliases]
            case ast.ImportFrom(str(module), aliases, 0):
                modules = [module, *(f"{module}.{alias.name}" for alias in aliases)]
            case ast.Constant(str(name)) if re.fullmatch(r".+\.\w+", name) and lies_beside(name):
                yield node.lineno, f"It needs the file {name}. {_ONE_FILE}"
                continue
            case _:
                continue
        for module in modules:
            path = module.replace(".", "/")
            own = module.split(".")[0] not in {"helpers", *_PROVIDED}
            if own and (lies_beside(f"{path}.py") or lies_beside(f"{path}/__init__.py")):
                yield node.lineno, f"It imports your module `{module}`. {_ONE_FILE}"
