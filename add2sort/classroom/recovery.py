"""Work out what the checks gave, for a gradebook that has no record, such as one of version 0.1.0.

Its feedback files hold the verdicts. So a cell that differs from them was typed by the instructor.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from add2sort.classroom import feedback_files
from add2sort.classroom.assignments import Assignment
from add2sort.classroom.gradebook_row import TOTAL, Row
from add2sort.classroom.marks import NOT_MARKED, UNREACHED, Mark, as_points

_TOP = re.compile(r".*\n(.*)\nTotal: ([\d.]*).*\n")
_VERDICT = re.compile(
    r"^(\d+\. .* \((\w+)\): (passed|wrong|not attempted|not marked)\n-+)\n", re.MULTILINE
)
_LISTING = re.compile(
    r"(?s).*^The code that was marked[^\n]*\n(\n *\d+(  [^\n]*|$))+", re.MULTILINE
)
_NOTE = re.compile(
    r"(?:([\w, ]+): )?(ran out of time|crashed|the answer's cell has a syntax error|used more than "
    r"[\d.]+ GB of memory|started more than \d+ processes and threads)"
)


def rows_from(folder: Path, assignment: Assignment, notes: Mapping[str, str]) -> list[Row]:
    """A row for each file of feedback in `folder`. `notes` has the gradebook's, by file."""
    rows = []
    for path in sorted(folder.rglob("*.txt")):
        # Feedback that speaks of points is of a later kind, whose verdicts do not tell them.
        if (top := _TOP.match(text := feedback_files.read(path))) and "\nPoints: " not in text:
            row = Row(file=top[1].strip(), feedback=path.relative_to(folder).as_posix())
            row.remember(top[0].split("\n"))
            _, *sections = _VERDICT.split(text)
            for heading, name, status, body in zip(*[iter(sections)] * 4, strict=True):
                row.remember(heading.split("\n"))
                _restore(row, name, status, body.strip())
            _restore_notes(row, notes.get(row.file, ""))
            row.computed[TOTAL] = top[2]
            row.excused = list(assignment.exercises) if top[2] else []
            if not any(mark.decided or mark == UNREACHED for mark in row.marks.values()):
                row.fault = next((mark.note for mark in row.marks.values()), "")
            # What a retired exercise earned can never be worked out again, so it counts as typed.
            row.computed = {
                c: p for c, p in row.computed.items() if c in (*assignment.hints, TOTAL)
            }
            rows.append(row)
    return rows


def _restore(row: Row, name: str, status: str, body: str) -> None:
    """What follows the verdict's last line is left to be the instructor's."""
    if status == "wrong":
        body = listing[0] if (listing := _LISTING.match(body)) else body
    else:
        body = body.partition("\n")[0]
    row.remember(body.split("\n"))
    message, _, detail = body.partition("\n\n")
    reason = message[:1].lower() + message[1:].removesuffix(".") if status == NOT_MARKED else ""
    row.marks[name] = Mark(status, message, detail, reason)
    row.computed[name] = NOT_MARKED if status == NOT_MARKED else as_points(status == "passed")


def _restore_notes(row: Row, notes: str) -> None:
    reasons = {mark.note for mark in row.marks.values()}
    for note in notes.split("; "):
        if found := _NOTE.fullmatch(note):
            for name in row.marks.keys() & (found[1].split(", ") if found[1] else row.marks):
                row.marks[name] = replace(row.marks[name], note=found[2])
        if found or note in reasons or note.partition(": ")[2] in reasons - {""}:
            row.remember([note])
