"""The outcome of one exercise (`Mark`) and of one submission (`GradingResult`)."""

import re
from dataclasses import dataclass, field, replace

from helpers.notebook.answer_source import AnswerSource
from helpers.show import display

NOT_MARKED = "not marked"
RETIRED = "retired"


@dataclass(frozen=True)
class Mark:
    """A mark is stored in the gradebook's record, so its fields keep their names."""

    status: str  # "passed", "wrong", "not attempted" or NOT_MARKED
    message: str
    detail: str = ""
    note: str = ""  # for the instructor
    credit: float = 0  # the share of a wrong answer that is right

    @property
    def decided(self) -> bool:
        return self.status != NOT_MARKED

    @property
    def explanation(self) -> str:
        return "\n\n".join(filter(None, [self.message, self.detail]))


def not_marked(reason: str) -> Mark:
    return Mark(NOT_MARKED, f"{reason[0].upper()}{reason[1:]}.", note=reason)


PENDING = not_marked("marking was stopped before it got this far")


@dataclass
class GradingResult:
    file: str
    marks: dict[str, Mark]  # by exercise, in the assignment's order
    fault: str = ""  # why the whole file cannot be marked
    answers: dict[str, AnswerSource] = field(default_factory=dict)  # the code to run, by exercise
    only_compiled: set[str] = field(default_factory=set)  # answers that need a missing GPU to run
    retired: dict[str, str] = field(default_factory=dict)  # the code of each retired exercise
    review_flags: dict[str, list[str]] = field(default_factory=dict)  # reasons to review a zero

    def reported(self, name: str) -> Mark:
        """The mark as people read it. A wrong mark quotes the code, and a zero shows its flags."""
        mark = self.marks[name]
        details, notes = [mark.detail], [mark.note]
        if mark.status == "wrong" and name in self.answers:
            lines = (f"{n:4}  {line}" for n, line in self.answers[name].numbered_lines())
            details += ["The code that was marked, numbered as in its cells:", "\n".join(lines)]
        if mark.decided and mark.status != "passed":
            notes += self.review_flags.get(name, [])
        return replace(
            mark,
            message=printable(mark.message),
            detail=printable("\n\n".join(filter(None, details))),
            note=one_line(", and ".join(filter(None, notes))),
        )


def explain_retired(code: str) -> str:
    why = "The lesson no longer has this exercise, so it is not marked. That is not a 0."
    return printable(f"{why} Its code:\n\n{code}")


def as_number(text: str) -> float | None:
    """The points that `text` spells, with a decimal point or a decimal comma."""
    plain = re.fullmatch(r"[-+]?(\d{1,9}([.,]\d*)?|[.,]\d+)", text.strip())
    return float(plain[0].replace(",", ".")) if plain else None


def as_points(points: float) -> str:
    return f"{points:.2f}".rstrip("0").rstrip(".")


def printable(text: str) -> str:
    return display.printable(text, keep="\n\t")


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ")
