"""Trouble that must never be reported as a mistake in the learner's code."""


class Unavailable(RuntimeError):
    """The machine, and not the code, is at fault."""
