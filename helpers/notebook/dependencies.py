"""Pick out the statements that give a name its value, and all that they rely on."""

import ast
from collections.abc import Collection, Sequence
from dataclasses import replace

from helpers.notebook.points_to import Mutations
from helpers.notebook.statements import Statement

_MAX_STEPS = 20_000


class TooTangled(ValueError):
    """The search got out of hand, as only a generated notebook would make it."""


def with_mutations(
    statements: Sequence[Statement], name: str | None, cautious: bool = True
) -> list[Statement]:
    """The statements, each now also naming what it changes in place or through a function.

    A statement that calls `name` is only trying it out, so what it leaves in a cache is left out.
    `cautious` is as for `Mutations`.
    """
    mutations, found = Mutations([statement.node for statement in statements], cautious), []
    for statement in statements:
        effects = mutations.effects_of(statement.node)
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
    mutations = Mutations(nodes)
    for node in nodes:
        mutations.effects_of(node)
    effects = mutations.effects_of(ast.parse(f"_ = {name}()").body[0])
    return (effects.changes | effects.assigns) - {name}


class Dependencies:
    """`last_resort` holds the digests of statements that count only if nothing else will do."""

    def __init__(self, code: Sequence[Statement], last_resort: Collection[str] = ()) -> None:
        self.code, self.last_resort = code, last_resort
        self.affecting: dict[str, list[int]] = {}
        for position, statement in enumerate(code):
            for name in statement.affects:
                self.affecting.setdefault(name, []).append(position)
        self.star_imports = [i for i, s in enumerate(code) if s.imports.endswith("*")]

    def needed_for(self, name: str, moment: int | None = None) -> list[Statement]:
        """What to run, in order, to get `name` as it is just before the statement at `moment`."""
        moment = len(self.code) if moment is None else moment
        first: dict[int, set[int]] = {}  # for each needed statement, those that must precede it
        # Each is a statement, and the place from which the functions that it defines are called.
        waiting = [(position, moment) for position in self._definition(name, moment)]
        seen: set[tuple[int, int]] = set()
        while waiting:
            position, called = entry = waiting.pop()
            if entry in seen:
                continue
            seen.add(entry)
            if len(seen) > _MAX_STEPS:
                raise TooTangled(f"`{name}` relies on too many statements to follow")
            statement = self.code[position]
            eager = {i for read in statement.reads for i in self._sources(read, position)}
            lazy = {i for read in statement.reads_when_called for i in self._sources(read, called)}
            first.setdefault(position, set()).update(eager)
            if called != moment:
                first[called] |= lazy
            waiting += [(i, when) for i in eager for when in {position, called}]
            waiting += [(i, called) for i in lazy]
        futures = [s for s in self.code if s.imports.startswith("__future__.")]
        return futures[:1] + [self.code[position] for position in _in_order(first)]

    def _sources(self, name: str, moment: int) -> list[int]:
        """The definition of `name`, and each `import *` that may have replaced it."""
        definition = self._definition(name, moment)
        stars = [i for i in self.star_imports if min(definition, default=-1) < i < moment]
        return definition + stars or self.star_imports

    def _definition(self, name: str, moment: int) -> list[int]:
        """What gives `name` its value before `moment`, or failing that, anywhere."""
        everywhere = self.affecting.get(name, [])
        earlier = [
            i for i in everywhere if i < moment and self.code[i].digest not in self.last_resort
        ]
        for candidates in (earlier, everywhere):
            if assigned := [i for i in candidates if name in self.code[i].assigns]:
                afresh = [i for i in assigned if name not in self.code[i].updates] or assigned[:1]
                return [i for i in candidates if i >= afresh[-1]]
        return []


def _in_order(first: dict[int, set[int]]) -> list[int]:
    """The notebook's order, except that a statement waits for what it needs from further down."""
    order: dict[int, None] = {}
    waiting = sorted(first)
    while waiting:
        ready = next((i for i in waiting if first[i] - {i} <= order.keys()), waiting[0])
        waiting.remove(ready)
        order[ready] = None
    return list(order)
