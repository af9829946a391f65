"""Say which student each row of a gradebook belongs to, and how its feedback can reach them.

A row that could be from either of two students is given to neither.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from add2sort.classroom.archives import is_archive
from add2sort.classroom.gradebook_row import NOTE, STUDENT, GradebookRow
from add2sort.classroom.lms import ANONYMOUS, CANVAS, MOODLE, LmsLabel, Roster, Student, lms_label

NOBODY = "nobody"  # typed in the student column, to leave a file out


class Unmatched(Exception):
    """A row cannot be given to exactly one student. The message says why."""


class StudentMatcher:
    def __init__(self, roster: Roster, files: Iterable[str]) -> None:
        self.roster = roster
        self.by_id = {student.id: student for student in roster.students}
        self.groups: dict[str, list[Student]] = {}
        for student in roster.students:
            if student.group:
                self.groups.setdefault(_letters(student.group), []).append(student)
        labels = [label for label in map(lms_label, files) if label and label.lms == roster.lms]
        self.numbers: dict[str, set[str]] = {}  # the IDs in the download, by the name beside them
        for label in labels:
            self.numbers.setdefault(_words(label.name), set()).add(label.id)
        # Newer versions of Moodle number the folders of a group assignment by group.
        fits_nobody = bool(labels or self.groups) and not any(map(self._fits, labels))
        self.by_group = roster.lms == MOODLE and fits_nobody

    def student_of(self, row: GradebookRow) -> Student | None:
        """None for a row that the instructor has left out. Raises Unmatched."""
        typed = row.typed.get(STUDENT, "")
        if typed.lower() == NOBODY:
            return None
        try:
            named = self._named_in(row.file)
        except Unmatched:
            if typed and row.named_on != row.digest and not lms_label(row.file):
                # Two students can send files of one name.
                note = [row.typed.get(NOTE, ""), f"an earlier file of this name was from {typed}"]
                row.typed[NOTE] = "; ".join(filter(None, note))
                del row.typed[STUDENT]
            elif typed:
                return _only(self._called(typed), typed)
            raise
        if (called := self._called(typed)) and named not in called:
            raise Unmatched(f"the file is from {named}, but its row names {typed}")
        return named

    def feedback_name(
        self, student: Student, row: GradebookRow, rows: Sequence[GradebookRow]
    ) -> str:
        """What the LMS needs the feedback on `row` to be called. Empty if no name would do.

        `rows` are all of the student's rows.
        """
        named = (lms_label(one.file) for one in ([row] if self.by_group else rows))
        labels = [label for label in named if label and label.lms == self.roster.lms and label.id]
        if self.roster.lms == CANVAS:  # which attaches it to a file that the student uploaded
            own = [label for label in labels if label.id == student.id and label.upload]
            return max(own, key=lambda label: label.upload).path.split("/")[0] if own else ""
        if self.by_group or self.roster.by_name:
            folders = {label.id: label.name for label in labels}
        else:
            folders = {student.id: student.name}
        if len(folders) != 1:
            return ""
        number, name = folders.popitem()
        name = re.sub(r"[\W_]+", " ", name).strip()
        return f"{name}_{number}_assignsubmission_file_/feedback.txt"

    def _called(self, typed: str) -> list[Student]:
        students = self.roster.students if typed else ()
        return [s for s in students if _among(typed, [str(s), s.id, s.name, *s.logins])]

    def _named_in(self, file: str) -> Student:
        if label := lms_label(file):
            return self._labelled(label)
        top = file.split("/")[0]
        login = top if "/" in file and not is_archive(top) else PurePosixPath(top).stem
        return _only([s for s in self.roster.students if login and _among(login, s.logins)], login)

    def _fits(self, label: LmsLabel) -> bool:
        try:
            return bool(self._labelled(label))
        except Unmatched:
            return False

    def _labelled(self, label: LmsLabel) -> Student:
        if label.lms != self.roster.lms:
            raise Unmatched(f"the file is from {label.lms}, and the roster from {self.roster.lms}")
        if members := self.groups.get(_letters(label.name)):
            raise Unmatched(f"it is from the group of {' and '.join(map(str, members))}")
        if self.roster.by_name:
            words = _words(label.name)
            if len(self.numbers[words]) > 1:
                raise Unmatched(f"more than one student is called {label.name!r}")
            return _only([s for s in self.roster.students if _words(s.name) == words], label.name)
        if label.id not in self.by_id:
            raise Unmatched(f"nobody on the roster has the ID {label.id!r}")
        student = self.by_id[label.id]
        if not (_names_agree(label, student) or self._is_anonymous(label, student)):
            raise Unmatched(f"its ID is that of {student}, but its name is {label.name!r}")
        return student

    def _is_anonymous(self, label: LmsLabel, student: Student) -> bool:
        """Under anonymous marking, Moodle calls everyone "Participant", or a translation."""
        shared = len(self.numbers[_words(label.name)]) > 1  # A group's name has only one ID.
        alone = student.name == ANONYMOUS and len(self.numbers) == 1 and not self.groups
        return label.lms == MOODLE and (shared or alone or label.name == ANONYMOUS)


def _only(students: list[Student], name: str) -> Student:
    if not students:
        raise Unmatched(f"nobody on the roster is known as {name!r}")
    if len(students) > 1:
        raise Unmatched(f"{name!r} could be {' or '.join(map(str, students))}")
    return students[0]


def _among(text: str, spellings: Iterable[str]) -> bool:
    return text.casefold() in map(str.casefold, spellings)


def _words(name: str) -> str:
    """The words of a name, unsorted: two students may have each other's first and last names."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))


def _names_agree(label: LmsLabel, student: Student) -> bool:
    """An equal ID is not enough, since the number in a group's file is not a student's ID."""
    theirs, ours = _letters(label.name), _letters(student.name)
    if label.lms == MOODLE:  # Older versions put the student's group before the name.
        return bool(ours) and (sorted(theirs) == sorted(ours) or theirs.endswith(ours))
    # Canvas has the last name first, and some versions drop every letter beyond ASCII.
    in_ascii = unicodedata.normalize("NFC", student.name).encode("ascii", "ignore").decode()
    return sorted(theirs) in (sorted(ours), sorted(_letters(in_ascii)))


def _letters(name: str) -> str:
    """The letters and digits, of any alphabet. A file's name may lack accents and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))
