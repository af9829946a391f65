"""The two files that go back to the LMS: the grades to import, and the feedback to upload."""

import io
import re
import zipfile
from collections.abc import Mapping

import nbformat
from add2sort.classroom import spreadsheets
from add2sort.classroom.final_grades import Standings
from add2sort.classroom.labels import CANVAS
from add2sort.classroom.marks import as_points


def grades(found: Standings) -> bytes:
    """Only students with a grade are listed: Canvas would take an empty cell as a change."""
    roster, name = found.roster, lambda one: spreadsheets.as_text(one.student.name)
    lines: list[list[str | float]]
    if roster.lms == CANVAS:
        lines = [["Student", "ID", "SIS User ID", "SIS Login ID", "Section", roster.column]]
        lines.append(["    Points Possible", "", "", "", "", found.maximum])
        cells = [[name(one), one.student.id, *one.student.kept] for one in found.graded]
    elif roster.by_name:
        lines = [["Email address", "Full name", f"Grade out of {as_points(found.maximum)}"]]
        cells = [[one.student.id, name(one)] for one in found.graded]
    else:
        lines = [["Identifier", "Last modified (grade)", "Full name", "Grade"]]
        cells = [[*one.student.kept, name(one)] for one in found.graded]
    for start, one in zip(cells, found.graded, strict=True):
        lines.append([*map(_no_formula, start), one.grade or 0])
    return spreadsheets.write(lines).encode()


def _no_formula(cell: str) -> str:
    return f"'{cell}" if re.match(r"[-+=@].", cell) else cell


def feedback(found: Standings) -> bytes:
    """The LMS tells whose a file is by its name."""
    parts: dict[str, list[str]] = {}
    for one in found.graded:
        grade = f"Grade: {as_points(one.grade or 0)} of {as_points(found.maximum)}\n"
        for name, book, row in one.deliveries:
            # Every member reads a group's file, and their grades may differ.
            texts = parts.setdefault(name, [] if found.by_group else [grade])
            if row.counts:
                texts.append(book.feedback_on(row))
            elif words := book.words_on(row):
                texts.append(f"Comment on {row.file}:\n{words}\n")
    return _zipped({name: _in_format_of(name, "\n\n".join(texts)) for name, texts in parts.items()})


def _in_format_of(name: str, text: str) -> bytes:
    """Canvas shows feedback under the name of the student's own file, so it has to open as one."""
    if name.lower().endswith(".ipynb"):
        cells = [nbformat.v4.new_raw_cell(text, id="feedback")]
        return str(nbformat.writes(nbformat.v4.new_notebook(cells=cells))).encode()
    is_zip = name.lower().endswith(".zip")
    return _zipped({"feedback.txt": text.encode()}) if is_zip else text.encode()


def _zipped(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()
