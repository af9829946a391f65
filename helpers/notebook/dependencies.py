"""Backward program slicing: select the statements that give a name its value, and no others."""

import ast
from collections.abc import Collection, Sequence
from dataclasses import replace

from helpers.notebook.points_to import PointsToAnalysis
from helpers.notebook.statements import Statement

_MAX_STEPS = 20_000


class SliceTooLarge(ValueError):
    """Slicing took more than `_MAX_STEPS` steps, which only a generated notebook would cause."""


def with_mutations(
    statements: Sequence[Statement], name: str | None, conservative: bool = True
) -> list[Statement]:
    """The statements, with `assigns` and `updates` extended by the points-to analysis.

    Those then include what a statement changes in place, or through a function that it calls.
    A statement that calls `name` only tries the answer out, so its effects, such as filling a
    cache, are ignored. `PointsToAnalysis` explains `conservative`.
    """
    analysis = PointsToAnalysis([statement.node for statement in statements], conservative)
    found = []
    for statement in statements:
        effects = analysis.effects_of(statement.node)
        if name not in effects.calls:
            replaced = statement.assigns - statement.updates
            statement = replace(
                statement,
                assigns=statement.assigns | effects.assigns,
                updates=statement.updates | ((effects.assigns | effects.changes) - replaced),
            )
        found.append(statement)
    return found


def changed_by_calling(name: str, statements: Sequence[Statement]) -> set[str]:
    """The globals, such as caches, that a call of `name` may change."""
    nodes = [statement.node for statement in statements]
    analysis = PointsToAnalysis(nodes)
    for node in nodes:
        analysis.effects_of(node)
    effects = analysis.effects_of(ast.parse(f"_ = {name}()").body[0])
    return (effects.changes | effects.assigns) - {name}


class Dependencies:
    """Slices `code`. A position is an index into it.

    `last_resort` holds the digests of statements to use only for a name that nothing earlier
    defines.
    """

    def __init__(self, code: Sequence[Statement], last_resort: Collection[str] = ()) -> None:
        self.code, self.last_resort = code, last_resort
        self.affecting: dict[str, list[int]] = {}
        for position, statement in enumerate(code):
            for name in statement.affects:
                self.affecting.setdefault(name, []).append(position)
        self.star_imports = [i for i, s in enumerate(code) if s.imports.endswith("*")]

    def needed_for(self, name: str, end: int | None = None) -> list[Statement]:
        """What to run, in order, to get `name` as it is just before the statement at `end`."""
        end = len(self.code) if end is None else end
        prerequisites: dict[int, set[int]] = {}  # for each needed statement, what must run first
        # A function reads its globals when it is called. So each entry has two positions: that of a
        # statement, and that from which the functions that the statement defines are called.
        worklist = [(position, end) for position in self._definition(name, end)]
        seen: set[tuple[int, int]] = set()
        while worklist:
            position, called = entry = worklist.pop()
            if entry in seen:
                continue
            seen.add(entry)
            if len(seen) > _MAX_STEPS:
                raise SliceTooLarge(f"`{name}` relies on too many statements to follow")
            statement = self.code[position]
            eager = {i for read in statement.reads for i in self._sources(read, position)}
            lazy = {i for read in statement.reads_when_called for i in self._sources(read, called)}
            prerequisites.setdefault(position, set()).update(eager)
            if called != end:
                prerequisites[called] |= lazy
            worklist += [(i, when) for i in eager for when in {position, called}]
            worklist += [(i, called) for i in lazy]
        futures = [s for s in self.code if s.imports.startswith("__future__.")]
        return futures[:1] + [self.code[position] for position in _in_order(prerequisites)]

    def _sources(self, name: str, end: int) -> list[int]:
        """The positions that define `name`, and of each `import *` that may have replaced it."""
        definition = self._definition(name, end)
        stars = [i for i in self.star_imports if min(definition, default=-1) < i < end]
        return definition + stars or self.star_imports

    def _definition(self, name: str, end: int) -> list[int]:
        """The reaching definition: the last plain assignment before `end`, and later updates.

        If `name` is not assigned before `end`, cells may have been moved, so look everywhere.
        """
        everywhere = self.affecting.get(name, [])
        earlier = [i for i in everywhere if i < end and self.code[i].digest not in self.last_resort]
        for candidates in (earlier, everywhere):
            if assigned := [i for i in candidates if name in self.code[i].assigns]:
                afresh = [i for i in assigned if name not in self.code[i].updates] or assigned[:1]
                return [i for i in candidates if i >= afresh[-1]]
        return []


def _in_order(prerequisites: dict[int, set[int]]) -> list[int]:
    """A topological order that keeps to the notebook's own order wherever it can."""
    order: dict[int, None] = {}
    worklist = sorted(prerequisites)
    while worklist:
        ready = next((i for i in worklist if prerequisites[i] - {i} <= order.keys()), worklist[0])
        worklist.remove(ready)
        order[ready] = None
    return list(order)
