"""The error for trouble that a learner's code did not cause."""


class Unavailable(RuntimeError):
    """The machine, and not the code, is at fault. An answer is then left unmarked."""
