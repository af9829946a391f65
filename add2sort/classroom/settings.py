"""What a folder of marks remembers, so that marking one file again needs no options."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from add2sort.classroom import filing, gradebook
from add2sort.classroom.assignments import Assignment
from add2sort.classroom.lms import Roster
from add2sort.classroom.schemes import Scheme
from add2sort.classroom.submissions import Submission
from add2sort.retirements import retired_from
from helpers.checks import exercises_of
from helpers.notebook.sources import lesson_sources
from pydantic import BaseModel

SETTINGS = "settings.json"


class Settings(BaseModel):
    format: Literal[1] = 1
    lessons: list[str] = []  # The first has its gradebook in the folder, and the others below it.
    counted: list[str] = []  # those that make up the grade
    named: bool = False  # they were given with --lesson, so no others are looked for
    scheme: Scheme = Scheme()
    roster: Roster | None = None
    roster_file: str = ""  # which is no hand-in, even if it lies among them
    root: str = ""  # the folder that the class was first marked from

    def choose_lessons(self, out: Path, named: Sequence[str], found: Sequence[Submission]) -> None:
        """Take the lessons that are `named`, or else add those that the files have work on."""
        chosen = [Assignment.named(name) for name in named]
        if not self.lessons and (sheet := gradebook.sheet_in(out)):
            self.lessons = [_lesson_with(sheet.columns, chosen, out)]
        if chosen:
            first = Path(self.lessons[0]).stem if self.lessons else chosen[0].source.stem
            chosen.sort(key=lambda one: one.source.stem != first)
            if chosen[0].source.stem != first:
                raise _other_lesson(out, first, chosen[0].source.stem)
            self.lessons = list({one.source.stem: one.name for one in chosen}.values())
            self.counted, self.named = self.lessons, True
            return
        attempts = filing.recognise(found, [Assignment.named(name) for name in self.lessons])
        worked = [name for name, count in attempts.items() if count]
        if self.lessons and worked and attempts.keys().isdisjoint(self.lessons):
            raise _other_lesson(out, Path(self.lessons[0]).stem, worked[0])
        if not self.lessons and not attempts:
            raise ValueError(
                "nothing here can be read as one of the course's lessons. Name the lesson, or the "
                "file of a private exercise, with --lesson"
            )
        if not self.named:
            self.lessons = list(dict.fromkeys([*(self.lessons or list(attempts)[:1]), *worked]))
            record = gradebook.record_in(out)
            before = sum(row.attempted for row in record.rows) if record else 0
            half = max(before, attempts.get(self.lessons[0], 0)) / 2
            common = [name for name in worked if attempts[name] > half]
            self.counted = list(dict.fromkeys([self.lessons[0], *self.counted, *common]))

    def assignments(self) -> list[Assignment]:
        """The lessons under the scheme, but for those that it leaves nothing of."""
        whole = [Assignment.named(name) for name in self.lessons]
        self.scheme.refuse_unknown([name for one in whole for name in one.exercises])
        first, *others = (one.under(self.scheme) for one in whole)
        if not first.exercises:
            raise ValueError(f"--only leaves nothing of {first.source.stem}. Choose with --lesson")
        return [first, *(one for one in others if one.exercises)]


def _lesson_with(columns: list[str], chosen: list[Assignment], out: Path) -> str:
    """The lesson whose exercises head a gradebook."""
    names = {one.name: set(one.exercises) for one in chosen if one.private}
    for source in lesson_sources().values():
        names[source.stem] = {*exercises_of(source), *retired_from(source)}
    best = max(names, key=lambda lesson: len(names[lesson].intersection(columns)))
    if names[best].isdisjoint(columns):
        raise ValueError(
            f"{out / gradebook.GRADEBOOK} is not of a lesson of the course. Name its private "
            "exercise with --lesson, or choose another --out"
        )
    return best


def _other_lesson(out: Path, held: str, other: str) -> ValueError:
    return ValueError(f"{out} holds the marks for {held}. Choose another --out for {other}")
