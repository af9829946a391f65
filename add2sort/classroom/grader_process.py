"""The process that runs the checks, and `GraderProcess`, by which the command controls it.

    the command  ->  grader process (runs the checks)  ->  workers (run handed-in code, sandboxed)

The grader process runs no handed-in code. It is still a separate process, because what an answer
returns can make a check slow or use much memory. The command then kills and replaces it.

`GraderProcess` sends requests through a pipe. `main` and `_serve` answer them at the other end.
"""

import contextlib
import functools
import math
import os
import re
import subprocess
import sys
import threading
import time
from dataclasses import astuple, dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from add2sort.classroom.assignments import Assignment
from add2sort.classroom.marks import NOT_MARKED, Mark, not_marked, printable
from gpusim import worker
from gpusim.core.errors import Unavailable
from gpusim.worker import processes
from gpusim.worker.client import Confinement
from helpers import device, paths, units
from helpers.exercises import Exercise, mark
from helpers.notebook.answer_source import AnswerSource

_START_SECONDS = 600
_KINDS = ("interpreter", "gpu")  # of workers
_MAX_FEEDBACK, _MAX_NOTE = 5000, 300  # characters
_MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '([\w.]{1,80})'")


@dataclass(frozen=True)
class ResourceLimits:
    seconds: float = 180  # for one whole check, on a `processes.Stopwatch`
    memory: int = 4_000_000_000  # bytes, for a grader process and its workers together
    threads: int = 128  # also together. Each process has at least one, so this limits processes too
    # The limits of a small container. Meeting one is not the student's fault: it is "not marked".
    deadline: float = math.inf  # for the whole run, on the clock of `time.monotonic`
    container_memory: float = math.inf


class Cancelled(Exception):
    """The run was cancelled, so there is no verdict."""


class _ContainerLimit(Exception):
    """The container has run out of time or memory. The message says which."""


class _OverLimit(Exception):
    """The grader process and its workers went over a limit. The message says which."""


class _Died(Exception):
    """The grader process has died. It runs no handed-in code, so this is no fault of an answer."""


@dataclass
class GraderProcess:
    """Marks one student at a time. Unless `gpu` is set, it is in no-GPU mode on every machine."""

    source: Path
    confinement: Confinement
    limits: ResourceLimits
    cancelled: threading.Event
    gpu: bool = False
    _running: tuple[subprocess.Popen, Connection] | None = None

    def mark(self, name: str, answer: AnswerSource) -> Mark:
        try:
            if fault := self._warm_up(name):
                return not_marked(f"the sandbox did not start: {fault.strip().splitlines()[-1]}")
            return self._request(("mark", name, astuple(answer)), self.limits.seconds)
        except _ContainerLimit as reason:
            return not_marked(str(reason))
        except _OverLimit as reason:
            return Mark("wrong", f"Your code had to be stopped: it {reason}.", note=str(reason))
        except _Died:
            return not_marked("the process that ran the check crashed")

    def _warm_up(self, name: str) -> str:
        """Start the worker that the exercise needs. Returns why that failed, or ""."""
        for _ in range(2):  # The student's previous answer may have left the worker unusable.
            try:
                if not (fault := self._request(("warm up", name), _START_SECONDS)):
                    break
            except (_OverLimit, _Died) as reason:
                fault = f"it {reason}"
            self.stop()
        return fault

    def stop_workers(self) -> None:
        """End the workers, and with them all that this student's code has left behind."""
        if self._running:
            with contextlib.suppress(_OverLimit, _Died, _ContainerLimit):
                self._request(("stop workers",), _START_SECONDS)

    def stop(self) -> None:
        if self._running:
            (process, connection), self._running = self._running, None
            processes.kill(process.pid)
            process.wait()
            connection.close()

    def _start(self) -> tuple[subprocess.Popen, Connection]:
        path = os.pathsep.join(filter(None, [str(paths.PACKAGE.parent), os.getenv("PYTHONPATH")]))
        settings = {"PYTHONPATH": path, "ADD2SORT_MODE": "auto" if self.gpu else "no-gpu"}
        settings["PYTHONHASHSEED"] = "0"  # so that a check's sets have one order in every run
        # Otherwise these libraries start a thread for each core, which counts against the student.
        settings |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
        ours, theirs = Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.grader_process", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=device.USER_ENVIRONMENT | settings,
                start_new_session=True,  # out of the reach of the terminal's Ctrl-C
            )
        ours.send((self.source, self.confinement))
        return process, ours

    def _request(self, request: tuple[Any, ...], seconds: float) -> Any:
        """Send `request`, and enforce the limits until the reply. Any failure ends the process."""
        process, connection = self._running = self._running or self._start()
        stopwatch = processes.Stopwatch(process.pid)
        try:
            try:
                connection.send(request)
                while not connection.poll(processes.INTERVAL):
                    self._enforce_limits(process.pid, seconds - stopwatch.read())
                return connection.recv()
            except (EOFError, OSError):
                raise _Died("crashed") from None
        except BaseException:
            self.stop()
            raise

    def _enforce_limits(self, pid: int, seconds_left: float) -> None:
        if self.cancelled.is_set():
            raise Cancelled
        if time.monotonic() > self.limits.deadline:
            raise _ContainerLimit("the time for the whole submission was used up")
        memory, threads = processes.usage(pid)
        if threads > self.limits.threads:
            raise _OverLimit(f"started more than {self.limits.threads} processes and threads")
        if memory > self.limits.memory:
            raise _OverLimit(f"used more than {units.size(self.limits.memory)} of memory")
        if memory > self.limits.container_memory:
            raise _ContainerLimit("it needs more memory than there is here")
        if seconds_left < 0:
            raise _OverLimit("ran out of time")


def _mark(task: Exercise, answer: AnswerSource) -> Mark:
    verdict = mark(task, answer)
    if verdict.traceback:
        _tell_the_instructor(task.name, verdict.traceback)
    status = NOT_MARKED if verdict.status == "needs a GPU" else verdict.status
    note = verdict.note[:_MAX_NOTE]
    if missing := _MISSING_MODULE.search(verdict.detail):
        status, note = NOT_MARKED, f"uses {missing[1]}, which is not installed here"
    last_failures = [] if verdict.passed else [worker.get(kind).last_failure for kind in _KINDS]
    if any(last_failures):
        slow = any(isinstance(last_failure, worker.TimedOut) for last_failure in last_failures)
        note = "ran out of time" if slow else "crashed"
    message, detail = (str(text)[:_MAX_FEEDBACK] for text in (verdict.message, verdict.detail))
    return Mark(status, message, detail, note, verdict.credit)


@functools.cache  # so that a broken check is reported once, and not once for each student
def _tell_the_instructor(exercise: str, traceback: str) -> None:
    print(f"\nThe check of {exercise} failed:\n{printable(traceback)}", file=sys.stderr)


def _serve(assignment: Assignment, request: tuple[Any, ...]) -> Mark | str:
    """Answer one request of a `GraderProcess`. An empty string means that it succeeded."""
    match request:
        case ("warm up", name):
            for kind in _KINDS:
                worker.get(kind).last_failure = None
            worker.get(assignment.exercises[name].worker_kind).call(int)
        case ("mark", name, fields):
            return _mark(assignment.exercises[name], AnswerSource(*fields))
        case ("stop workers",):
            for kind in _KINDS:
                worker.get(kind).stop()
    return ""


def main() -> None:
    command = Connection(int(sys.argv[1]))
    source, confinement = command.recv()
    worker.confine(confinement)
    # Inherited by the workers. If memory runs out, the kernel ends these before anything else.
    Path("/proc/self/oom_score_adj").write_text("1000")
    assignment = Assignment.at(source)
    with contextlib.suppress(EOFError, ConnectionError):  # The command has ended.
        while True:
            try:
                command.send(_serve(assignment, command.recv()))
            except (worker.WorkerError, Unavailable) as error:  # from warming up
                command.send(str(error))


if __name__ == "__main__":
    main()
