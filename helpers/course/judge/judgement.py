"""What the judge found, as text for a terminal and as HTML for a notebook."""

import textwrap
from dataclasses import dataclass, field
from typing import Literal

from helpers.bench.sweeps import Sweep
from helpers.bench.timing import Clock
from helpers.course.judge.leaderboard import Objection, listed
from helpers.course.judge.time_tables import time_table
from helpers.show.display import Notice, Table, Tone, printable

Verdict = Literal["right", "wrong", "crashed", "timed out", "cannot be judged", "needs a GPU"]

_VERDICTS: dict[Verdict, tuple[int, Tone, str]] = {
    "right": (0, "good", "Right."),
    "wrong": (1, "bad", "Wrong."),
    "crashed": (1, "bad", "Crashed."),
    "timed out": (1, "bad", "Timed out."),
    "cannot be judged": (2, "bad", "Cannot be judged."),
    "needs a GPU": (3, "info", "Not judged: needs a GPU."),
}
_WIDTH = 100


@dataclass(frozen=True)
class Hazard:
    title: str
    evidence: str
    why: str


@dataclass(repr=False)
class Judgement:
    verdict: Verdict
    message: str
    position: int | None = None  # the first wrong one, in the flattened result
    detail: str = ""
    hazards: dict[str, Hazard] = field(default_factory=dict)  # by name
    cleared: list[str] = field(default_factory=list)  # the hazards looked for and not found
    unchecked: dict[str, str] = field(default_factory=dict)  # what was not checked, and why
    times: Sweep | None = None  # its first contender is the submission
    caveats: list[str] = field(default_factory=list)  # about those times
    scope: str = ""  # how far a right answer was shown to be right, if not at every standard size
    objections: list[Objection] = field(default_factory=list)  # that GPU MODE would have

    @property
    def exit_status(self) -> int:
        return _VERDICTS[self.verdict][0]

    def table(self, clock: Clock = "device") -> Table:
        """The submission's times, and how many times faster than each peer that is."""
        if self.times is None:
            raise ValueError("nothing was timed: that takes a right answer and a GPU")
        return time_table(self.times, clock)

    def _parts(self) -> list[Notice | Table]:
        _, tone, title = _VERDICTS[self.verdict]
        if self.scope:
            tone, title = "info", f"Right for {self.scope}."
        parts: list[Notice | Table] = [Notice(tone, title, self.message, self.detail)]
        if self.times:
            parts += [self.table("device"), self.table("call")]
            parts += [Notice("info", "About these times.", text) for text in self.caveats]
        for hazard in self.hazards.values():
            text = f"{hazard.evidence}\n{hazard.why}"
            parts.append(Notice("bad", f"Hazard: {hazard.title}.", text))
        if self.cleared:
            parts.append(Notice("good", "Hazards not found:", f"{', '.join(self.cleared)}."))
        if self.objections:
            title = "GPU MODE's leaderboard would not accept this file."
            parts.append(Notice("info", title, detail=listed(self.objections)))
        for why in dict.fromkeys(self.unchecked.values()):
            names = ", ".join(name for name, reason in self.unchecked.items() if reason == why)
            parts.append(Notice("info", f"Not checked: {names}.", why))
        return parts

    def __repr__(self) -> str:
        return printable("\n\n".join(map(_as_text, self._parts())), keep="\n\t")

    def _repr_html_(self) -> str:
        blocks = (part._repr_html_() for part in self._parts())
        return "".join(f'<div style="margin-bottom:8px">{block}</div>' for block in blocks)


def _as_text(part: Notice | Table) -> str:
    if isinstance(part, Table):
        return repr(part)
    first, *rest = repr(Notice(part.tone, part.title, part.text)).splitlines()
    lines = [first, *(f"  {line}" for line in rest)]
    lines = [textwrap.fill(line, _WIDTH, subsequent_indent="  ") for line in lines]
    return "\n".join([*lines, textwrap.indent(part.detail, "    ")]).rstrip()
