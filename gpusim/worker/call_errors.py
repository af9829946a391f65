"""The ways in which a call in a worker fails."""

from gpusim.core.source import Line


class WorkerError(RuntimeError):
    where: Line | None = None  # the user's own line, if it is known
    printed: str = ""

    def _render_traceback_(self) -> list[str]:
        """What Jupyter shows: the traceback in this process would say nothing of the cause."""
        return [f"{self.printed}{type(self).__name__}: {self}"]


def _at(where: Line | None) -> str:
    return f"\n    {where}" if where else ""


class CannotSend(WorkerError):
    """The function or its arguments are too large, or cannot be copied to another process."""


class Crashed(WorkerError):
    """The process died, or its CUDA context did."""


class TimedOut(WorkerError):
    def __init__(self, seconds: float, where: Line | None = None, printed: str = "") -> None:
        super().__init__(seconds, where, printed)
        self.seconds, self.where, self.printed = seconds, where, printed

    def __str__(self) -> str:
        question = "Is there a loop that never ends?"
        return f"The code was still running after {self.seconds:g} s. {question}{_at(self.where)}"


class Raised(WorkerError):
    """The code raised an exception, whose class is named by `kind`."""

    def __init__(
        self, kind: str, message: str, where: Line | None = None, printed: str = ""
    ) -> None:
        super().__init__(kind, message, where, printed)
        self.kind, self.message, self.where, self.printed = kind, message, where, printed

    def __str__(self) -> str:
        quoted = str(self.where) in self.message
        return f"{self.kind}: {self.message}{'' if quoted else _at(self.where)}"

    def _render_traceback_(self) -> list[str]:
        return [f"{self.printed}{self}"]
