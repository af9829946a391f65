"""Read the names that Canvas and Moodle give to the files in a download."""

import re
from dataclasses import dataclass

CANVAS, MOODLE = "Canvas", "Moodle"
_PATTERNS = {
    MOODLE: re.compile(r"(?P<name>.*?)(_(?P<id>\d+))?_assignsubmission_.*"),
    CANVAS: re.compile(
        r"(?P<name>[^.]*?)(?P<late>[_-]late)?_(?P<id>\d+)_((?P<upload>\d+)_.*|(text|link)\.html)",
        re.IGNORECASE,
    ),
}


@dataclass(frozen=True)
class Label:
    lms: str
    name: str  # of the student, as the LMS spells it in a file's name
    id: str
    upload: int  # Canvas counts up with each file that anyone uploads. Otherwise 0
    late: bool
    path: str  # from the file or folder that the LMS named, downwards


def label_of(file: str) -> Label | None:
    """Whose the LMS says that a file is. The outermost name counts: a student chose the others."""
    parts = file.split("/")
    for depth, part in enumerate(parts):
        for lms, pattern in _PATTERNS.items():
            if found := pattern.fullmatch(part):
                got, path = found.groupdict(""), "/".join(parts[depth:])
                upload = int(got.get("upload", "")[:30] or 0)
                return Label(lms, got["name"], got["id"], upload, bool(got.get("late")), path)
    return None
