"""Notebooks from an earlier version of a lesson, some of whose exercises have been retired."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Edition:
    version: str
    kept: tuple[str, ...]  # the exercises that the lesson still has
    retired: tuple[str, ...]  # their names are never used again

    @property
    def exercises(self) -> frozenset[str]:
        return frozenset(self.kept + self.retired)


# By lesson. To retire an exercise, list the last version that had it, and move its name to
# `retired` in the versions before that.
EARLIER_EDITIONS = {
    "09_cuda_cpp": [
        Edition(
            "0.1.0",
            kept=("KEEP_POSITIVE_KERNEL",),
            retired=("reverse_thread", "sum_thread", "group_thread"),
        )
    ],
}


def edition_of(source: Path, names: Collection[str]) -> Edition | None:
    """The earlier edition that a notebook is most like, if it defines a retired exercise."""
    editions = EARLIER_EDITIONS.get(source.stem, [])
    possible = [edition for edition in editions if any(name in names for name in edition.retired)]
    # Of two that have as many of the notebook's exercises, the one that it lacks least of.
    return max(
        possible,
        key=lambda one: (len(one.exercises.intersection(names)), -len(one.exercises)),
        default=None,
    )


def retired_from(source: Path) -> list[str]:
    editions = EARLIER_EDITIONS.get(source.stem, [])
    return list(dict.fromkeys(name for edition in editions for name in edition.retired))
