"""Each exercise's check and hints, one module a lesson. See docs/writing-lessons.md."""

import importlib
import importlib.util
from pathlib import Path

from helpers.exercises import Exercise


def exercises_of(source: Path) -> dict[str, Exercise]:
    """The exercises of the lesson with this source file, by name, in order."""
    name = f"helpers.checks.lesson{source.name[:2]}"
    things = vars(importlib.import_module(name)) if importlib.util.find_spec(name) else {}
    return {thing.name: thing for thing in things.values() if isinstance(thing, Exercise)}


def hints_of(source: Path) -> dict[str, tuple[str, ...]]:
    return {name: task.hints for name, task in exercises_of(source).items()}
