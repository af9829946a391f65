"""An HTML page about the class: pass rates, the commonest mistakes, and the rows to review."""

import re
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape

from add2sort.classroom.assignments import Assignment
from add2sort.classroom.final_grades import FinalGrades
from add2sort.classroom.gradebook import Gradebook
from add2sort.classroom.gradebook_row import NOTE, TOTAL, GradebookRow
from add2sort.classroom.marks import NOT_MARKED, Mark, as_number, as_points
from helpers import units

_COLORS = {"passed": "#009E73", "wrong": "#D55E00", "not attempted": "#BBB", NOT_MARKED: "#56B4E9"}
_MISTAKES_SHOWN, _LINES_SHOWN = 3, 8
_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width"><title>Class summary</title>
<style>
body { font: 14px/1.4 system-ui, sans-serif; color: #222; background: white; max-width: 60em;
       margin: 2em auto; padding: 0 1em; print-color-adjust: exact }
h1 { font-size: 1.5em } h2 { font-size: 1.2em; margin: 1.4em 0 .3em }
h3 { font-size: 1em; margin: 1em 0 .2em }
p, ul { margin: .2em 0 } li { overflow-wrap: anywhere } small, summary { color: #6B6B6B }
table { border-collapse: collapse; width: 100%; margin-top: .6em }
th, td { padding: .3em .6em; text-align: right; border-bottom: 1px solid #E6E6E6 }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
th { white-space: nowrap }
th i { display: inline-block; width: .7em; height: .7em; margin-right: .3em }
.bar { display: flex; height: 1em; min-width: 9em }
</style><h1>Class summary</h1>"""


def page(books: Sequence[Gradebook], grades: FinalGrades | None) -> bytes:
    parts = [_HEAD]
    if grades:
        parts.append(f"<p>{grades.headline}</p>")
    for book in books:
        rows = [row for row in book.rows if row.marks and not row.fault and not row.left_out]
        parts += [_lesson(book.assignment, rows), _mistakes(book.assignment, rows)]
    noted = [f"{r.file}: {r.cell(NOTE)}" for book in books for r in book.rows if r.cell(NOTE)]
    lists = (grades.to_review() if grades else {}) | ({"Rows with a note": noted} if noted else {})
    parts += ["<h2>To look at</h2>"] if lists else []
    for heading, lines in lists.items():
        parts.append(f"<h3>{heading} ({len(lines)})</h3>{_list(map(escape, lines[:_LINES_SHOWN]))}")
        if more := lines[_LINES_SHOWN:]:
            rest = _list(map(escape, more))
            parts.append(f"<details><summary>{len(more)} more</summary>{rest}</details>")
    return "\n".join(parts).encode()


def _list(items: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{item}</li>" for item in items) + "</ul>"


def _outcome(assignment: Assignment, row: GradebookRow, name: str) -> str:
    """The check's verdict, unless the instructor has set the points."""
    if (typed := as_number(row.typed.get(name, ""))) is None:
        return row.mark(name).status
    return "passed" if typed >= assignment.scheme.worth(name) else "wrong"


def _lesson(assignment: Assignment, rows: list[GradebookRow]) -> str:
    about = units.plural(len(rows), "hand-in")
    if totals := [total for row in rows if (total := as_number(row.cell(TOTAL))) is not None]:
        mean, median = (as_points(f(totals)) for f in (statistics.mean, statistics.median))
        about += f". Mean {mean} and median {median}, of {as_points(assignment.possible)} points"
    keys = "".join(f'<th><i style="background:{c}"></i>{name}' for name, c in _COLORS.items())
    lines = [f"<h2>{escape(assignment.source.stem)}</h2><p>{about}.</p>"]
    lines.append(f"<table><tr><th>exercise<th><th>pass rate{keys}")
    for name, task in assignment.exercises.items():
        counts = Counter(_outcome(assignment, row, name) for row in rows)
        marked = len(rows) - counts[NOT_MARKED]
        rate = f"{counts['passed'] / marked:.0%}" if marked else "–"
        bar = "".join(f'<i style="flex:{counts[o]};background:{_COLORS[o]}"></i>' for o in _COLORS)
        lines.append(f"<tr><td>{escape(task.title)} <small>{escape(name)}</small>")
        lines.append(f'<td><div class="bar">{bar}</div><td><b>{rate}</b>')
        lines.append("".join(f"<td>{counts[o]}" for o in _COLORS))
    return "\n".join([*lines, "</table>"])


def _mistakes(assignment: Assignment, rows: list[GradebookRow]) -> str:
    parts = []
    for name, task in assignment.exercises.items():
        alike: dict[str, list[str]] = {}
        for row in rows:
            if row.mark(name).status == _outcome(assignment, row, name) == "wrong":
                said = _said(row.mark(name))
                alike.setdefault(row.mark(name).note + _diagnosis(said), []).append(said)
        commonest = sorted(alike.values(), key=len, reverse=True)[:_MISTAKES_SHOWN]
        if commonest:
            items = (f"<b>{len(same)} ×</b> {_with_code(same[0][:300])}" for same in commonest)
            parts.append(f"<h3>Commonest mistakes in “{escape(task.title)}”</h3>{_list(items)}")
    return "\n".join(parts)


def _said(mark: Mark) -> str:
    """The mark's message, followed by the exception if its detail has one."""
    raised = re.search(r"^\w+(Error|Exception)\b.*", mark.detail, re.MULTILINE)
    return f"{mark.message} {raised[0]}" if raised else mark.message


def _diagnosis(message: str) -> str:
    """A key to group equal mistakes by: the message's last sentence, without its numbers."""
    last = re.split(r"(?<=[.?]) (?=[A-Z`])", re.sub(r"^Given `.*?`, ", "", message))[-1]
    return re.sub(r"-?\d[-+\d\s.,e…]*", "#", last)


def _with_code(text: str) -> str:
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))
