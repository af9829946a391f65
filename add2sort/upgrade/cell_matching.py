"""Match the cells of a learner's notebook with those of a newer edition of its lesson."""

import difflib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from add2sort.authoring.editions import cell_id
from helpers.notebook.statements import Statement, statements_in
from nbformat import NotebookNode

# Later editions list their own ids, in their metadata.
_IDS_OF_0_1_0 = Path(__file__).with_name("cell_ids_of_0.1.0.json")


@dataclass(eq=False)
class OldCell:
    node: NotebookNode
    origin: str | None  # the id that the course gave it; None if the learner added it
    place: int | None = None  # of the cell that stands for it in the new edition

    @property
    def is_work(self) -> bool:
        """Whether the learner wrote or edited it."""
        text = self.node.source.replace("\r\n", "\n")
        if self.origin is None:
            return bool(text.strip())
        return self.origin.rstrip("x") not in (cell_id(text), cell_id(text.strip()))


def statements_of_cells(*cells: NotebookNode) -> list[Statement]:
    return statements_in(cell.source for cell in cells if cell.cell_type == "code")


def defines(cell: NotebookNode, name: str) -> bool:
    """Whether the cell sets out to define `name`. A half-written answer may not be Python yet."""
    start = rf"^((def|class) +{name}\b|{name} *[:=])"
    return cell.cell_type == "code" and bool(re.search(start, cell.source, re.MULTILINE))


def exercise_place(cells: Sequence[NotebookNode], name: str) -> int | None:
    """The last cell that defines `name` above its check. A lesson may use the name earlier too."""
    checks = (
        i for i, c in enumerate(cells) if any(name in s.checks for s in statements_of_cells(c))
    )
    check = next(checks, len(cells))
    places = [i for i, cell in enumerate(cells) if defines(cell, name)]
    return max((i for i in places if i <= check), default=min(places, default=None))


def old_cells(old: NotebookNode, new: NotebookNode, lesson: str) -> list[OldCell]:
    """The cells of `old`, each with where it came from."""
    listed = old.metadata.get("add2sort", {}).get("cells")
    known = set((listed or json.loads(_IDS_OF_0_1_0.read_bytes()).get(lesson, "")).split())
    known.update(cell.id for cell in new.cells)
    taken, found = {cell.id for cell in old.cells}, []
    for cell in old.cells:
        name, by_text = cell.id, cell_id(cell.source)
        if name in known or name.rstrip("x") == by_text:
            found.append(OldCell(cell, name))
        elif by_text in known - taken:  # cut and pasted, or saved by a program that drops ids
            taken.add(by_text)
            found.append(OldCell(cell, by_text))
        else:
            found.append(OldCell(cell, None))
    return found


def match(
    cells: Sequence[OldCell],
    new: Sequence[NotebookNode],
    exercises: Mapping[str, int],
    retired: Collection[str],
) -> None:
    """Give places to `cells`: by id, then by the exercise that they answer, then by likeness."""
    free = {cell.id: place for place, cell in enumerate(new)}
    for cell in cells:
        cell.place = free.pop(cell.origin, None)

    for name, place in exercises.items():
        for given in (True, False):  # the learner's own cell, if they deleted the lesson's
            group = [c for c in cells if c.place is None and bool(c.origin) == given]
            at = exercise_place([cell.node for cell in group], name)
            if at is not None and new[place].id in free:
                group[at].place = free[new[place].id]
                del free[new[place].id]
        free.pop(new[place].id, None)

    for cell in cells:
        if cell.origin and cell.place is None and not any(defines(cell.node, n) for n in retired):
            likeness = {name: _likeness(cell.node, new[place]) for name, place in free.items()}
            if likeness and max(likeness.values()) > 0.6:
                cell.place = free.pop(max(likeness, key=likeness.__getitem__))


def _likeness(one: NotebookNode, other: NotebookNode) -> float:
    words = difflib.SequenceMatcher(None, one.source.split(), other.source.split())
    return words.ratio() if one.cell_type == other.cell_type else 0
