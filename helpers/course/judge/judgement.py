"""What the judge found, as text for a terminal and as HTML for a notebook."""

import textwrap
from dataclasses import dataclass, field
from typing import Literal

from helpers import units
from helpers.bench.sweep_results import Sweep, disturbance_notes, ratio_text
from helpers.bench.timing import Clock
from helpers.course.judge.leaderboard import Objection, listed
from helpers.show.display import Notice, Table, Tone, printable

JudgeVerdict = Literal["right", "wrong", "crashed", "timed out", "cannot be judged", "needs a GPU"]

# For each verdict: the exit status of `add2sort check`, and the tone and title of its notice.
_VERDICTS: dict[JudgeVerdict, tuple[int, Tone, str]] = {
    "right": (0, "good", "Right."),
    "wrong": (1, "bad", "Wrong."),
    "crashed": (1, "bad", "Crashed."),
    "timed out": (1, "bad", "Timed out."),
    "cannot be judged": (2, "bad", "Cannot be judged."),
    "needs a GPU": (3, "info", "Not judged: needs a GPU."),
}
_WIDTH = 100  # characters, in a terminal


@dataclass(frozen=True)
class Hazard:
    """A fault that does not change the verdict, such as a result that a later call overwrites."""

    title: str
    evidence: str
    why: str


@dataclass(repr=False)
class Judgement:
    """What `judge` returns. docs/check.md lists its attributes, so their names are public."""

    verdict: JudgeVerdict
    message: str
    position: int | None = None  # of the first wrong element, in the flattened result
    detail: str = ""
    hazards: dict[str, Hazard] = field(default_factory=dict)  # by name
    cleared: list[str] = field(default_factory=list)  # the hazards looked for and not found
    unchecked: dict[str, str] = field(default_factory=dict)  # what was not checked, and why
    times: Sweep | None = None  # its first contender is the submission
    caveats: list[str] = field(default_factory=list)  # what to bear in mind about the times
    scope: str = ""  # the sizes that a right answer was tried at, if not every standard size
    objections: list[Objection] = field(default_factory=list)  # why GPU MODE would refuse the file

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


def time_table(times: Sweep, clock: Clock = "device") -> Table:
    """The first contender's times, and how many times faster than each peer that is."""
    own, *peers = times.contenders
    rows = []
    for n, mine in times.curve(own).items():
        row = [units.count(n), mine.on(clock).text]
        for peer in peers:
            if theirs := times.curve(peer).get(n):
                row += [theirs.on(clock).text, ratio_text(times.speedups(own, peer, clock)[n])]
            else:
                row += ["", ""]
        rows.append(row)
    header = ["size", own, *(cell for peer in peers for cell in (peer, "speed-up"))]
    note = f"Median {clock} time, {times.cache} L2, {times.origin}. Above 1×, {own} is faster."
    warnings = disturbance_notes(point.timing.on(clock) for point in times.points)
    return Table(header, rows, "\n".join([note, *times.missing(), *warnings]))


def _as_text(part: Notice | Table) -> str:
    if isinstance(part, Table):
        return repr(part)
    first, *rest = repr(Notice(part.tone, part.title, part.text)).splitlines()
    lines = [first, *(f"  {line}" for line in rest)]
    lines = [textwrap.fill(line, _WIDTH, subsequent_indent="  ") for line in lines]
    return "\n".join([*lines, textwrap.indent(part.detail, "    ")]).rstrip()
