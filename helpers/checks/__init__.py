"""Each exercise's check and hints, in one module for each lesson. See docs/writing-lessons.md.

Each has a function under `@exercise` for each exercise. `lesson01` is the model to follow.
"""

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
    return {name: exercise.hints for name, exercise in exercises_of(source).items()}
