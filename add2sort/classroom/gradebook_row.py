"""One row of the gradebook: the checks' marks, and what the instructor typed over them."""

from collections.abc import Collection, Mapping

from add2sort.classroom import marks
from add2sort.classroom.assignments import Assignment
from add2sort.classroom.marks import NOT_MARKED, PENDING, GradingResult, Mark, as_number, as_points
from add2sort.classroom.spreadsheets import as_cp1252, unescaped
from add2sort.classroom.submissions import Submission
from pydantic import BaseModel

FILE, TOTAL, NOTE, STUDENT, COMMENT = "file", "total", "note", "student", "comment"
PASSED_OVER = "the download has a version that was replaced. To go back to it, mark it by itself"
CHANGED_SINCE_TYPED = "the file has changed since you set points by hand"
_NOT_ASSIGNED = marks.not_marked("not assigned when this file was marked")


class GradebookRow(BaseModel):
    """A cell shows what the instructor has `typed` in it, or else what is `computed`.

    Rows are stored in record.json. Old records must stay readable, so the fields keep their names.
    """

    file: str
    marks: dict[str, Mark] = {}
    fault: str = ""  # why the whole file cannot be marked
    excused: list[str] = []  # exercises that may stay "not marked" without emptying the total
    retired: dict[str, str] = {}  # the student's code for each retired exercise
    digest: str = ""  # of the code that was marked
    modified: float = 0  # the file's date when this code was first seen
    replaced: list[str] = []  # the digests of the file's earlier versions
    passed_over: bool = False  # the last download held an earlier version, which was skipped
    outdated: bool = False  # the file has changed, and its marking has not finished

    typed: dict[str, str] = {}  # the instructor's overrides, by column
    typed_on: str = ""  # the file's digest when the instructor last typed points
    named_on: str = ""  # the file's digest when the instructor last typed a student's name
    computed: dict[str, str] = {}  # by column: what the cell shows if nothing is typed in it
    history: dict[int, dict[str, str]] = {}  # the cells, at each revision that changed them
    said: list[str] = []  # each note that `grade` ever wrote. Any other note is the instructor's
    feedback: str = ""  # the path of the feedback file, within the folder of feedback
    feedback_texts: list[str] = []  # each text that `grade` ever wrote into that file

    # `final_grades` sets these three, if there is a roster.
    student: str = ""
    remark: str = ""  # why the row has no student, or does not count
    left_out: bool = False  # the instructor has excluded the row, or a later file replaces it

    def update_marks(
        self, result: GradingResult, submission: Submission, counted: Collection[str]
    ) -> None:
        """Take the marks that a run has so far. An earlier mark stays until one replaces it."""
        fresh = {name: result.reported(name) for name in result.marks}
        waiting = {n for n, m in fresh.items() if m == PENDING}
        earlier = {name: mark for name, mark in self.marks.items() if mark.decided}
        changed = self.digest not in ("", submission.digest)
        self.outdated = bool(changed and earlier and waiting)
        if self.outdated:
            return
        if not self.marks:  # The instructor added this row by hand, before its first marking.
            typed, self.typed, self.computed = self.typed, {}, {}
            self._merge_cells(typed, {}, counted, verbatim=False)
        if changed or result.fault:
            self.marks, earlier = {}, {}
        for name, mark in fresh.items():
            if name not in earlier or (mark.decided and name not in waiting):
                self.marks[name] = mark
        self.excused = [n for n in fresh if n not in result.answers or n in result.only_compiled]
        self.retired = {name: marks.printable(code) for name, code in result.retired.items()}
        if changed:
            self.replaced = [d for d in (*self.replaced, self.digest) if d != submission.digest]
        if self.digest != submission.digest:  # Each download gives its files a new date.
            self.modified = submission.modified
        self.fault, self.digest = marks.one_line(result.fault), submission.digest
        self.typed_on, self.named_on = self.typed_on or self.digest, self.named_on or self.digest

    def cells_at(self, revision: int) -> dict[str, str]:
        """The row in that revision of the gradebook. Empty if it had no such row."""
        return self.history.get(max((n for n in self.history if n <= revision), default=-1), {})

    def merge_edits(self, cells: dict[str, str], revision: int, counted: Collection[str]) -> None:
        """`cells` come from an edited copy of `revision`. Keep each changed cell as an override."""
        before = self.cells_at(revision)
        self._merge_cells(cells, before, counted, verbatim=not self.marks)
        # The copy may stay open and be saved again, so it becomes the new base for its revision.
        # The later revisions keep their old base.
        self.history.setdefault(revision + 1, before)
        self.history[revision] = cells

    def _merge_cells(
        self,
        cells: Mapping[str, str],
        before: Mapping[str, str],
        counted: Collection[str],
        verbatim: bool,
    ) -> None:
        for column, text in cells.items():
            is_points = column in counted or column == TOTAL
            unedited = [self.cell(column), before.get(column, self.cell(column))]
            if column == FILE or any(_same(text, old, is_points) for old in unedited):
                continue
            if column == NOTE:
                text = "; ".join(p for p in unescaped(text).split("; ") if p not in self.said)
            elif column == STUDENT:
                self.named_on = self.digest
            elif is_points and not verbatim:
                self.typed_on = self.digest
                as_computed = _same(text, self.computed.get(column, ""), True)
                points = [cells.get(name, "") for name in counted]
                follows = column == TOTAL and self._is_sum(text, points)
                text = "" if as_computed or follows or text.lower() == NOT_MARKED else text
            self.typed.pop(column, None)
            if text:
                self.typed[column] = text

    def _is_sum(self, total: str, cells: list[str]) -> bool:
        """Whether a typed total is the one that the row would get anyway."""
        points = [as_number(cell) for cell in cells if cell]
        if not points or (None in points and self.marks and not self.computed.get(TOTAL)):
            return False
        return _same(total, as_points(sum(filter(None, points))), True)

    def compute(self, assignment: Assignment) -> None:
        """Compute the points, the total and the note from the marks and the overrides."""
        before, self.computed = self.computed, {STUDENT: self.student}
        for name in assignment.exercises if self.marks else ():
            earned = assignment.scheme.earned(name, self.mark(name))
            self.computed[name] = NOT_MARKED if earned is None else as_points(earned)
            # A number that was there before the first marking, and agrees with it, is no override.
            inherited = as_number(before.get(name, "")) is None
            if inherited and _same(self.typed.get(name, ""), self.computed[name], True):
                del self.typed[name]
        points = {name: as_number(self.cell(name)) for name in assignment.counted}
        numbers = [number for number in points.values() if number is not None]
        waits = any(
            points[name] is None and (name in self.typed or name not in self.excused)
            for name in assignment.exercises
        )
        self.computed[TOTAL] = as_points(sum(numbers)) if numbers and not waits else ""
        self.computed[NOTE] = "; ".join(self._notes(assignment)) if self.marks else ""
        self.remember(self.computed[NOTE].split("; "))

    def _notes(self, assignment: Assignment) -> list[str]:
        concerned: dict[str, list[str]] = {}
        for name in assignment.exercises:
            if note := self.mark(name).note:
                concerned.setdefault(note, []).append(name)
        notes = [
            note if len(names) == len(assignment.exercises) else f"{', '.join(names)}: {note}"
            for note, names in concerned.items()
        ]
        if self.retired:
            notes.append(f"{', '.join(self.retired)}: {marks.RETIRED}")
        for name in self.overridden(assignment):
            notes.append(f"{name}: set by hand, in place of {self.computed[name] or 'nothing'}")
        if self.changed_under_override(assignment):
            notes.append(CHANGED_SINCE_TYPED)
        if self.outdated:
            notes.append("these marks are for an earlier version of the file")
        if self.passed_over:
            notes.append(PASSED_OVER)
        return [*notes, self.remark] if self.remark else notes

    def remember(self, lines: list[str]) -> None:
        """Record that `grade` wrote these lines, so that they never count as the instructor's."""
        self.said = list(dict.fromkeys([*self.said, *lines]))

    def mark(self, name: str) -> Mark:
        return self.marks.get(name, _NOT_ASSIGNED)

    def cell(self, column: str) -> str:
        """What the gradebook shows."""
        typed, computed = self.typed.get(column, ""), self.computed.get(column, "")
        if column == NOTE:
            notes = [note for note in computed.split("; ") if note not in typed]
            return "; ".join(filter(None, [*notes, typed]))
        return self.file if column == FILE else typed or computed

    def overridden(self, assignment: Assignment) -> list[str]:
        return [name for name in (*assignment.exercises, TOTAL) if name in self.typed]

    def changed_under_override(self, assignment: Assignment) -> bool:
        return bool(self.overridden(assignment)) and self.typed_on not in ("", self.digest)

    @property
    def attempted(self) -> bool:
        return not self.fault and any(m.status != "not attempted" for m in self.marks.values())

    @property
    def counts(self) -> bool:
        """Whether this row's total is part of its student's grade."""
        return bool(self.cell(TOTAL)) and not self.left_out

    @property
    def comment(self) -> str:
        """What the instructor wrote for the student to read."""
        columns = (COMMENT, f"{COMMENT}s")
        return "\n".join(text for column, text in self.typed.items() if column.lower() in columns)


def _same(found: str, written: str, is_points: bool) -> bool:
    """Whether a spreadsheet may have saved `written` as `found`."""
    if is_points and (number := as_number(found)) is not None:
        return number == as_number(written)
    return unescaped(found) in (unescaped(written), as_cp1252(unescaped(written)))
