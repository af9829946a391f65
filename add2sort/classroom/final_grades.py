"""Each student's grade, from their latest submission to each lesson, and the files for the LMS.

`final_grades` computes the grades. `import_csv` and `feedback_zip` make the two files to upload.
"""

import io
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import nbformat
from add2sort.classroom import spreadsheets
from add2sort.classroom.gradebook import Gradebook
from add2sort.classroom.gradebook_row import CHANGED_SINCE_TYPED, PASSED_OVER, TOTAL, GradebookRow
from add2sort.classroom.lms import CANVAS, Roster, Student, lms_label
from add2sort.classroom.marks import as_number, as_points
from add2sort.classroom.student_matching import StudentMatcher, Unmatched

SAME_TIME = 60  # seconds. Files whose dates are closer than this count as handed in together
_LATE_OR_DRAFT = re.compile(r"\blate\b|^Draft|^Reopened")  # in the status that Moodle gives


@dataclass
class FinalGrade:
    student: Student
    rows: dict[Gradebook, list[GradebookRow]]  # the student's, in each gradebook that counts
    # For each row whose feedback can be uploaded: the file name that the LMS needs, and the row.
    feedback_uploads: list[tuple[str, Gradebook, GradebookRow]] = field(default_factory=list)
    grade: float | None = None  # on the LMS's scale
    withheld: str = ""  # why there is no grade, although something was handed in
    remarks: list[str] = field(default_factory=list)

    @property
    def handed_in(self) -> list[GradebookRow]:
        return [row for own in self.rows.values() for row in own]


@dataclass(frozen=True)
class FinalGrades:
    roster: Roster
    students: list[FinalGrade]
    unmatched: list[tuple[str, str]]  # each file, and why
    possible: float  # points in the gradebooks
    by_group: bool  # the LMS gives each file of feedback to a whole group

    @property
    def maximum(self) -> float:
        return self.roster.maximum or self.possible

    @property
    def graded(self) -> list[FinalGrade]:
        return [one for one in self.students if one.grade is not None]

    @property
    def headline(self) -> str:
        return f"{len(self.graded)} of {len(self.students)} students have a grade."

    def to_review(self) -> dict[str, list[str]]:
        """Whom the instructor has to look at, under a heading for each reason."""
        lists = {
            "Handed in nothing": [str(one.student) for one in self.students if not one.handed_in],
            "Files that match no student": [f"{file}: {why}" for file, why in self.unmatched],
            "No grade yet": [f"{s.student}: {s.withheld}" for s in self.students if s.withheld],
            "Graded, and worth a look": [
                f"{one.student}: {'; '.join(one.remarks)}" for one in self.graded if one.remarks
            ],
        }
        return {heading: lines for heading, lines in lists.items() if lines}


class _Withheld(Exception):
    """Says why a student gets no grade yet."""


def final_grades(roster: Roster, books: Sequence[Gradebook]) -> FinalGrades:
    """The grade of each student. This also sets each row's `student`, `remark` and `left_out`."""
    matcher = StudentMatcher(roster, (row.file for book in books for row in book.rows))
    students = {one: FinalGrade(one, {book: [] for book in books}) for one in roster.students}
    unmatched = []
    answers = {row.file for book in books for row in book.rows if row.marks and not row.fault}
    for book in books:
        for row in book.rows:
            row.student, row.remark, row.left_out = "", "", False
            if row.fault and row.file in answers and not row.cell(TOTAL):
                continue  # It is marked in the gradebook of another lesson.
            try:
                if student := matcher.student_of(row):
                    row.student = str(student)
                    students[student].rows[book].append(row)
                else:
                    row.left_out = True
            except Unmatched as why:
                row.remark = f"no student: {why}"
                unmatched.append((row.file, str(why)))
    possible = sum(book.assignment.possible for book in books)
    grades = FinalGrades(roster, list(students.values()), unmatched, possible, matcher.by_group)
    for one in grades.students:
        try:
            if one.handed_in:
                _compute_grade(one, grades)
                _address_feedback(one, matcher)
        except _Withheld as why:
            one.withheld = str(why)
    return grades


def _compute_grade(one: FinalGrade, grades: FinalGrades) -> None:
    """Set the student's grade and remarks, or raise _Withheld."""
    unreadable = [row for row in one.handed_in if row.fault and not row.cell(TOTAL)]
    counted, lacking = [], []
    for book, own in one.rows.items():
        if usable := [row for row in own if not row.fault or row.cell(TOTAL)]:
            counted.append((book, latest := _latest(usable)))
            one.remarks += _remarks(book, latest, own)
        else:
            lacking.append(book.assignment.source.stem)
    if lacking and unreadable:
        raise _Withheld(f"{unreadable[0].file}: {unreadable[0].fault}")
    if one.student.excused:
        raise _Withheld(f"excused in {grades.roster.lms}")
    one.remarks += [f"0 for {lesson}, which was not handed in" for lesson in lacking]
    status, downloaded = one.student.status, any(lms_label(row.file) for _, row in counted)
    if _LATE_OR_DRAFT.search(status) or (downloaded and status.startswith("No submission")):
        one.remarks.append(f"the worksheet says {status!r}")
    total = sum(_total(book, row) for book, row in counted)
    one.grade = round(total * grades.maximum / grades.possible, 2) if grades.possible else total


def _address_feedback(one: FinalGrade, matcher: StudentMatcher) -> None:
    for book, own in one.rows.items():
        for row in own:
            if name := matcher.feedback_name(one.student, row, one.handed_in):
                one.feedback_uploads.append((name, book, row))
            elif row.comment or (row.marks and row.counts):
                remark = f"the feedback on {row.file!r} cannot be uploaded, so send it yourself"
                one.remarks.append(remark)


def _is_later(row: GradebookRow, other: GradebookRow) -> bool:
    first, second = lms_label(row.file), lms_label(other.file)
    if first and second and first.upload and second.upload:
        # A download from Canvas holds one attempt, so its files were handed in together.
        return first.upload > second.upload and abs(row.modified - other.modified) > SAME_TIME
    return row.modified > other.modified + SAME_TIME and other.modified > 0


def _latest(rows: list[GradebookRow]) -> GradebookRow:
    """The latest row with any work in it. Raises _Withheld if rows with different totals tie."""
    worked = [row for row in rows if row.attempted or as_number(row.cell(TOTAL))] or rows
    last = [row for row in worked if not any(_is_later(other, row) for other in worked)] or worked
    if len({as_number(row.cell(TOTAL)) for row in last}) > 1:
        files = " or ".join(row.file for row in last)
        raise _Withheld(f"the latest could be {files}. Type `nobody` as the student of the others")
    chosen = max(last, key=lambda row: bool(row.typed))
    for row in rows:
        if row is not chosen:
            row.remark, row.left_out = f"{chosen.file} counts in its place", True
    return chosen


def _remarks(book: Gradebook, latest: GradebookRow, rows: list[GradebookRow]) -> list[str]:
    remarks = ["late"] if (label := lms_label(latest.file)) and label.late else []
    if latest.changed_under_override(book.assignment):
        remarks.append(CHANGED_SINCE_TYPED)
    if latest.passed_over:
        remarks.append(PASSED_OVER)
    for row in rows:
        if row is latest:
            continue
        doubtful = _is_later(row, latest) or (row.fault and not _is_later(latest, row))
        if row.overridden(book.assignment):
            remarks.append(f"what you typed is on {row.file}, which is not counted")
        elif (as_number(row.cell(TOTAL)) or 0) > (as_number(latest.cell(TOTAL)) or 0):
            remarks.append(f"the earlier {row.file} has more points, and is not counted")
        elif doubtful and not row.file.lower().endswith((".pdf", ".html")):
            remarks.append(f"{row.file} is not counted: {row.fault or 'it is later, but blank'}")
    return remarks


def _total(book: Gradebook, row: GradebookRow) -> float:
    if row.outdated:
        raise _Withheld(f"{row.file} has changed, and has not been marked again")
    open_cells = [name for name in book.assignment.exercises if as_number(row.cell(name)) is None]
    if open_cells and TOTAL not in row.typed:
        raise _Withheld(f"{row.file} has no points for {', '.join(open_cells)}")
    cell, possible = row.cell(TOTAL), book.assignment.possible
    if (total := as_number(cell)) is None:
        raise _Withheld(f"the total of {row.file} is {cell!r}, which is not a number")
    if not 0 <= total <= round(possible, 2):
        most = as_points(possible)
        raise _Withheld(f"the total of {row.file} is {cell}, and must be from 0 to {most}")
    return total


def import_csv(grades: FinalGrades) -> bytes:
    """Only students with a grade are listed: Canvas would take an empty cell as a change."""
    roster, name = grades.roster, lambda one: spreadsheets.escaped(one.student.name)
    lines: list[list[str | float]]
    if roster.lms == CANVAS:
        lines = [["Student", "ID", "SIS User ID", "SIS Login ID", "Section", roster.column]]
        lines.append(["    Points Possible", "", "", "", "", grades.maximum])
        cells = [[name(one), one.student.id, *one.student.kept] for one in grades.graded]
    elif roster.by_name:
        lines = [["Email address", "Full name", f"Grade out of {as_points(grades.maximum)}"]]
        cells = [[one.student.id, name(one)] for one in grades.graded]
    else:
        lines = [["Identifier", "Last modified (grade)", "Full name", "Grade"]]
        cells = [[*one.student.kept, name(one)] for one in grades.graded]
    for start, one in zip(cells, grades.graded, strict=True):
        lines.append([*map(_no_formula, start), one.grade or 0])
    return spreadsheets.write(lines).encode()


def _no_formula(cell: str) -> str:
    return f"'{cell}" if re.match(r"[-+=@].", cell) else cell


def feedback_zip(grades: FinalGrades) -> bytes:
    """The feedback of all graded students. The LMS tells whose a file is by its name."""
    parts: dict[str, list[str]] = {}
    for one in grades.graded:
        grade = f"Grade: {as_points(one.grade or 0)} of {as_points(grades.maximum)}\n"
        for name, book, row in one.feedback_uploads:
            # Every member reads a group's file, and their grades may differ.
            texts = parts.setdefault(name, [] if grades.by_group else [grade])
            if row.counts:
                texts.append(book.feedback_on(row))
            elif words := book.instructor_comments(row):
                texts.append(f"Comment on {row.file}:\n{words}\n")
    return _zipped({name: _in_format_of(name, "\n\n".join(texts)) for name, texts in parts.items()})


def _in_format_of(name: str, text: str) -> bytes:
    """Canvas shows feedback under the name of the student's file, so the format has to match."""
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
