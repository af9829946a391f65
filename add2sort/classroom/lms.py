"""Read what Canvas and Moodle export: the names of downloaded files, and the roster of students."""

import re
from dataclasses import dataclass
from pathlib import Path

from add2sort.classroom import spreadsheets
from add2sort.classroom.marks import as_number, one_line

CANVAS, MOODLE = "Canvas", "Moodle"
_LABEL_PATTERNS = {
    MOODLE: re.compile(r"(?P<name>.*?)(_(?P<id>\d+))?_assignsubmission_.*"),
    CANVAS: re.compile(
        r"(?P<name>[^.]*?)(?P<late>[_-]late)?_(?P<id>\d+)_((?P<upload>\d+)_.*|(text|link)\.html)",
        re.IGNORECASE,
    ),
}

ANONYMOUS = "Participant"  # all that Moodle shows of a name under anonymous marking, in English
Cells = dict[str, str]  # by the column's heading, in lower case


@dataclass(frozen=True)
class LmsLabel:
    """What an LMS says about a file through the name that it gives it in a download."""

    lms: str
    name: str  # of the student, as the LMS spells it in a file's name
    id: str
    upload: int  # Canvas's number for the file, which grows with each upload. 0 for Moodle
    late: bool
    path: str  # from the file or folder that the LMS named, downwards


def lms_label(file: str) -> LmsLabel | None:
    """Parse the outermost part of the path that an LMS named. A student chose the inner names."""
    parts = file.split("/")
    for depth, part in enumerate(parts):
        for lms, pattern in _LABEL_PATTERNS.items():
            if found := pattern.fullmatch(part):
                got, path = found.groupdict(""), "/".join(parts[depth:])
                upload = int(got.get("upload", "")[:30] or 0)
                return LmsLabel(lms, got["name"], got["id"], upload, bool(got.get("late")), path)
    return None


@dataclass(frozen=True)
class Student:
    """A student is stored in settings.json, within the `Roster`, so the fields keep their names."""

    id: str  # Canvas's user, Moodle's participant, or else the email address
    name: str
    logins: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()  # cells that the LMS wants back in the import
    excused: bool = False
    group: str = ""  # in Moodle's worksheet, if the assignment is for groups
    status: str = ""  # in Moodle's worksheet, such as "Submitted for grading - 2 hours late"

    def __str__(self) -> str:
        return f"{self.name} ({self.id})"


@dataclass(frozen=True)
class Roster:
    lms: str
    students: tuple[Student, ...]
    column: str = ""  # the heading of the assignment's column, in Canvas
    maximum: float | None = None  # the assignment's points in the LMS
    by_name: bool = False  # match by name, as Moodle's gradebook lacks the download's IDs


def read_roster(path: Path, column: str | None) -> Roster:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    sheet = spreadsheets.read(path.read_bytes(), lambda cells: bool(_kind_of_roster(cells)))
    if not sheet:
        raise ValueError(
            f"{path} is not a CSV file with the English headings of Canvas's gradebook, or of "
            "Moodle's grading worksheet or gradebook. See docs/lms.md"
        )
    rows = [{name.lower(): one_line(cell) for name, cell in row.items()} for row in sheet.rows]
    kind = _kind_of_roster({name.lower() for name in sheet.columns})
    try:
        if kind == "gradebook of Canvas":
            roster = _canvas_gradebook(rows, _assignment_among(sheet.columns, column))
        else:
            roster = _moodle_worksheet(rows) if kind == "worksheet" else _moodle_gradebook(rows)
        if not roster.students:
            raise ValueError("it lists no students")
        seen: dict[str, Student] = {}
        for student in roster.students:
            if seen.setdefault(student.id, student) is not student:
                raise ValueError(f"{seen[student.id]} and {student} have the same ID")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return roster


def _kind_of_roster(headings: set[str]) -> str:
    if "id" in headings and headings & {"student", "lastname"}:
        return "gradebook of Canvas"
    if {"identifier", "grade", "last modified (grade)"} <= headings:
        return "worksheet"
    named = {"first name", "email address"} <= headings and headings & {"last name", "surname"}
    return "list" if named else ""


def _assignment_among(columns: list[str], wanted: str | None) -> str:
    """Canvas heads an assignment's column with its title and its number: "Homework 1 (4321)"."""
    titles = {c: found.groups() for c in columns if (found := re.fullmatch(r"(.*) \((\d+)\)", c))}
    fitting = [
        column
        for column, (title, number) in titles.items()
        if wanted is None or wanted.lower() in (column.lower(), title.lower(), number)
    ]
    if len(fitting) != 1:
        listed = ", ".join(map(repr, titles)) or "none, so publish it and export again"
        raise ValueError(f"choose one assignment with --column. The gradebook has {listed}")
    return fitting[0]


def _canvas_gradebook(rows: list[Cells], column: str) -> Roster:
    students, maximum = [], None
    for row in rows:
        name = row.get("student") or f"{row.get('lastname', '')}, {row.get('firstname', '')}"
        kept = tuple(row.get(key, "") for key in ("sis user id", "sis login id", "section"))
        if name.lower().startswith("points possible"):
            maximum = _maximum(row[column.lower()] or "0")
        elif row["id"] and name != "Student, Test":  # Canvas adds that one for its student view.
            excused = row[column.lower()].upper() == "EX"
            students.append(Student(_id(row["id"], name), name, kept[:2], kept, excused))
    return Roster(CANVAS, tuple(students), column, maximum)


def _moodle_worksheet(rows: list[Cells]) -> Roster:
    rows = [row for row in rows if row["identifier"]]
    if rows and "scale" in rows[0]:
        raise ValueError("the assignment is graded on a scale. Set its grade type to Point")
    students = []
    for row in rows:
        number = _id(re.sub(r"^\D*", "", row["identifier"]), row["identifier"])
        name = row.get("full name") or ANONYMOUS
        kept = (row["identifier"], row["last modified (grade)"])
        group, status = row.get("group", ""), row.get("status", "")
        students.append(Student(number, name, _logins(row), kept, group=group, status=status))
    maximum = _maximum(next(filter(None, (row.get("maximum grade") for row in rows)), "0"))
    return Roster(MOODLE, tuple(students), maximum=maximum)


def _moodle_gradebook(rows: list[Cells]) -> Roster:
    students = []
    for row in rows:
        if email := row["email address"]:
            name = f"{row['first name']} {row.get('last name', row.get('surname'))}"
            students.append(Student(email, name, _logins(row)))
    return Roster(MOODLE, tuple(students), by_name=True)


def _logins(row: Cells) -> tuple[str, ...]:
    email = row.get("email address", "")
    return email, email.partition("@")[0], row.get("username", ""), row.get("id number", "")


def _id(text: str, whose: str) -> str:
    if not text.isdecimal():
        raise ValueError(
            f"the ID of {whose!r} is {text!r}, which is not a whole number. A spreadsheet may have "
            "changed it: use the file as it was exported"
        )
    return text


def _maximum(text: str) -> float | None:
    if (points := as_number(text)) is None:
        raise ValueError(f"the assignment's points are {text!r}, which is not a number")
    return points or None
