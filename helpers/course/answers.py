"""Find the answer to one exercise in a notebook. `lesson.check`, `grade` and Gradescope all do.

The answer is what "Run all" would hand to the exercise's last check. docs/marked-code.md has the
rules for notebooks in which that gives nothing, such as those whose cells were moved.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from helpers.notebook import sources
from helpers.notebook.answer_source import AnswerSource
from helpers.notebook.dependencies import Dependencies, with_mutations
from helpers.notebook.statements import ANY_EXERCISE, Statement, names_assigned, statements_in


class _Handout:
    """The code that the learner was given with the exercise `name`."""

    def __init__(self, source: Path, name: str) -> None:
        cells = [c for c in sources.read_cells(source) if c.kind == "code" and not c.is_check]
        at = cells.index(sources.answer_cell(source, name))
        code = [statements_in([cell.starter()]) for cell in cells]
        self.names = names_assigned(s for s in code[at] if not s.imports)  # that its cell defines
        # The digests of the statements in its cell, in earlier cells, and in later cells.
        self.starter = {s.digest for s in code[at]}
        self.before = {s.digest for cell in code[:at] for s in cell} - self.starter
        self.after = {s.digest for cell in code[at:] for s in cell} - self.starter - self.before


_handout = cache(_Handout)


def find_answer(
    statements: Sequence[Statement], source: Path, name: str, *, at_the_end: bool = False
) -> AnswerSource | None:
    """The code that defines `name`. None if there is none, or only what `source` handed out.

    `at_the_end` says that the check comes after all the statements, as when it is running now.
    """
    handout = _handout(source, name)
    # The lesson itself may use one of the answer's names for something else.
    given = handout.before | handout.after
    code = [
        statement
        for statement in with_mutations(statements, name)
        if not (statement.digest in given and handout.names & statement.affects)
    ]
    if name not in names_assigned(code):
        return None
    dependencies = Dependencies(code, last_resort=handout.after)
    for end in [len(code)] if at_the_end else [_last_check(code, name), len(code)]:
        needed = dependencies.needed_for(name, end)
        if any(handout.names & s.affects and s.digest not in handout.starter for s in needed):
            return AnswerSource.from_statements(needed, name)
    return None


def definition_of(name: str, statements: Sequence[Statement]) -> AnswerSource:
    """The code that gives `name` the value that it has after `statements`, whoever wrote it."""
    needed = Dependencies(with_mutations(statements, name)).needed_for(name)
    return AnswerSource.from_statements(needed, name)


def _last_check(code: Sequence[Statement], name: str) -> int:
    """The position just after the last `lesson.check` of `name` once defined, or else the end."""
    end, defined = len(code), False
    checking: set[str] = set()  # the notebook's functions that call that check
    for position, statement in enumerate(code):
        defined |= name in statement.assigns
        checks = statement.checks & {name, ANY_EXERCISE}
        if statement.text.startswith("def "):
            if checks or checking & statement.reads_when_called:
                checking |= statement.assigns
        elif defined and (checks or checking & statement.reads):
            end = position + 1
    return end
