"""Decide where each handed-in file goes: into which lesson's gradebook, and into which row."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from add2sort.classroom import archives, assignments, autograde
from add2sort.classroom.assignments import Assignment
from add2sort.classroom.labels import MOODLE, label_of
from add2sort.classroom.marks import one_line
from add2sort.classroom.submissions import Submission


def home_of(submission: Submission, lessons: Sequence[Assignment]) -> Assignment | None:
    """The one of `lessons` that a file answers."""
    fitting = [one for one in lessons if not autograde.fault_of(one, submission)]
    names = submission.names
    return max(fitting, key=lambda one: assignments.likeness(one.source, names), default=None)


def recognise(found: Sequence[Submission], known: Sequence[Assignment]) -> dict[str, int]:
    """By lesson, how many files have work in them. The commonest lesson comes first."""
    lessons = {one.source: one for one in known}
    files, attempts = Counter[str](), Counter[str]()
    for submission in found:
        lesson = home_of(submission, known)
        if not lesson and (source := assignments.lesson_of(submission.names)):
            lesson = lessons[source] = lessons.get(source) or Assignment.at(source)
            # One name in common, such as `scale`, does not make a stray file a lesson.
            if assignments.likeness(source, submission.names) <= 0.5:
                files[lesson.name] += 1
                continue
        if lesson:
            files[lesson.name] += 1
            attempts[lesson.name] += autograde.has_work(lesson, submission)
    ranked = sorted(files, key=lambda name: (-attempts[name], -files[name], name))
    return {name: attempts[name] for name in ranked}


def is_from_download(file: str, path: Path) -> bool:
    """Whether an LMS named `file`, and `path` holds more than that one student's hand-in."""
    label = label_of(file)
    return bool(label and label.path.split("/")[0] not in map(one_line, path.resolve().parts))


def with_known_names(
    found: Sequence[Submission], path: Path, root: Path | None, known: Collection[str]
) -> list[Submission]:
    """The files under the names that their rows have, when `path` is only a part of the class.

    `root` is the folder that the class was first marked from.
    """
    is_container = path.is_dir() or archives.is_archive(path.name)
    base = path.resolve() if is_container else path.parent.resolve()
    files = [submission.file for submission in found]
    if root and base.is_relative_to(root):
        prefix = "".join(f"{one_line(part)}/" for part in base.relative_to(root).parts)
    else:
        prefix = _likeliest_prefix(base, files, known)
    files = [prefix + file for file in files]
    # The LMS's name stands for the student, whatever folder or archive the download is now in.
    free: dict[str, list[str]] = {}
    for file in set(known) - set(files):
        if label := label_of(file):
            free.setdefault(label.path, []).append(file)
    for at, file in enumerate(files):
        if file not in known and (label := label_of(file)) and len(free.get(label.path, [])) == 1:
            files[at] = free.pop(label.path)[0]
    return [replace(one, file=file) for one, file in zip(found, files, strict=True)]


def _likeliest_prefix(base: Path, files: Sequence[str], known: Collection[str]) -> str:
    """As many of the folders above the files as make them fit rows, or say whose they are."""
    parts = [one_line(part) for part in base.parts[1:]]
    prefixes = ["".join(f"{part}/" for part in parts[at:]) for at in range(len(parts) + 1)]
    fitting = {prefix: sum(prefix + file in known for file in files) for prefix in prefixes}
    if any(fitting.values()):
        return max(fitting, key=fitting.__getitem__)
    for at, part in enumerate(parts):
        if (label := label_of(part)) and label.lms == MOODLE:
            return prefixes[at]
    is_one_students = base.is_file() and label_of(parts[-1]) and not any(map(label_of, files))
    return prefixes[-2] if is_one_students else ""
