"""The text file that tells a student their marks. The instructor may add lines to it."""

import os
import re
from collections.abc import Collection
from difflib import SequenceMatcher
from pathlib import Path, PurePosixPath

from add2sort.classroom import marks
from add2sort.classroom.assignments import Assignment
from add2sort.classroom.gradebook_row import TOTAL, GradebookRow
from add2sort.classroom.marks import NOT_MARKED, as_number, as_points
from add2sort.classroom.spreadsheets import decoded
from helpers.files import replace_file

_INSTRUCTOR_HEADING = "From your instructor"


def text_of(assignment: Assignment, row: GradebookRow) -> str:
    scheme, total = assignment.scheme, row.cell(TOTAL) or NOT_MARKED
    if as_number(total) is not None:
        marked = [name for name in assignment.counted if as_number(row.cell(name)) is not None]
        counted = {*assignment.exercises, *marked} if TOTAL in row.typed else marked
        total += f" of {as_points(sum(map(scheme.worth, counted)))}"
    by_hand = ", set by your instructor" if TOTAL in row.typed else ""
    parts = [f"{assignment.source.stem}\n{row.file}\nTotal: {total}{by_hand}"]
    if row.comment:
        parts.append(_section("Comment", row.comment))
    for number, (name, task) in enumerate(assignment.exercises.items(), start=1):
        mark, points = row.mark(name), f"Points: {row.cell(name)} of {scheme.worth(name):g}"
        if not row.marks:  # The row was added by hand, as for work on paper.
            parts += [_section(f"{number}. {task.title}", points)] if name in row.typed else []
            continue
        body = mark.explanation
        if name in row.typed:
            body = f"{points}, set by your instructor. The check said:\n\n{body}"
        elif mark.decided and (scheme.points or scheme.partial_credit):
            body = f"{points}\n\n{body}"
        parts.append(_section(f"{number}. {task.title} ({name}): {mark.status}", body))
    for name, code in row.retired.items():
        parts.append(_section(f"{name}: {marks.RETIRED}", marks.explain_retired(code)))
    return marks.printable("\n\n\n".join(parts)) + "\n"


def _section(heading: str, body: str) -> str:
    return f"{heading}\n{'-' * len(heading)}\n{body}"


def read(path: Path) -> str:
    text = decoded(path.read_bytes()) if path.is_file() else ""
    return "".join(f"{line}\n" for line in text.splitlines())


def write(path: Path, text: str, written: Collection[str]) -> None:
    """Write `text`, followed by the lines that the instructor has added to the present file.

    `written` has each text that `grade` ever wrote to this file.
    """
    present = read(path)
    if own := added_lines(present, written):
        text += "\n\n" + _section(_INSTRUCTOR_HEADING, own) + "\n"
    if text != present:
        replace_file(path, text.encode())


def added_lines(present: str, written: Collection[str]) -> str:
    """The lines that `present` adds to the most similar of the texts that were `written`."""
    lines = _lines(present)
    diffs = (SequenceMatcher(None, _lines(text), lines, autojunk=False) for text in written)
    changes = max(diffs, key=SequenceMatcher.ratio).get_opcodes()
    added = (lines[start:end] for kind, _, _, start, end in changes if kind != "equal")
    own = "".join(f"{line}\n" for block in added for line in block)
    return own.replace(_section(_INSTRUCTOR_HEADING, ""), "").strip("\n")


def as_written(present: str, said: Collection[str]) -> str:
    """`present` without the instructor's lines, for an old record that stores only `said` lines."""
    ours = {line.rstrip() for line in said}
    above = present.partition(_section(_INSTRUCTOR_HEADING, ""))[0]
    return "\n".join(line for line in _lines(above) if line in ours)


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.splitlines()]


def unused_path(folder: Path, file: str, taken: Collection[str]) -> str:
    """A path for the feedback on `file`, which mirrors the file's path. A clash gets a number."""
    path = PurePosixPath(file)
    parts = [_short(part) for part in (*path.parent.parts[:8], path.stem) if part.strip("./")]
    # No folder ends in .txt, so none can clash with a file.
    start = "/".join(re.sub(r"(?i)\.txt$", "_txt", part) for part in parts) or "feedback"
    name, number = f"{start}.txt", 1
    while name in taken or (folder / name).exists():
        number += 1
        name = f"{start}-{number}.txt"
    return name


def _short(name: str) -> str:
    return os.fsencode(name)[:240].decode(errors="ignore")  # leaves room for a number and .txt
