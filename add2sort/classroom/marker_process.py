"""The marker's side: a process that runs the checks, and whose every worker is confined.

It runs no handed-in code. It is apart from the command all the same, because what an answer
returns can make a check slow or greedy, and then the marker can be ended and replaced.
"""

import contextlib
import functools
import re
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from add2sort.classroom.assignments import Assignment
from add2sort.classroom.marks import NOT_MARKED, Mark, printable
from gpusim import worker
from gpusim.core.errors import Unavailable
from helpers.exercises import Exercise, mark
from helpers.notebook.answer_source import Written

_KINDS = ("interpreter", "gpu")
_MAX_FEEDBACK, _MAX_NOTE = 5000, 300  # characters


def _mark(task: Exercise, answer: Written) -> Mark:
    verdict = mark(task, answer)
    if verdict.traceback:
        _tell_the_instructor(task.name, verdict.traceback)
    status = NOT_MARKED if verdict.status == "needs a GPU" else verdict.status
    note = verdict.note[:_MAX_NOTE]
    if missing := re.search(
        r"ModuleNotFoundError: No module named '([\w.]{1,80})'", verdict.detail
    ):
        status, note = NOT_MARKED, f"uses {missing[1]}, which is not installed here"
    last_failures = [] if verdict.passed else [worker.get(kind).last_failure for kind in _KINDS]
    if any(last_failures):
        slow = any(isinstance(last_failure, worker.TimedOut) for last_failure in last_failures)
        note = "ran out of time" if slow else "crashed"
    message, detail = (str(text)[:_MAX_FEEDBACK] for text in (verdict.message, verdict.detail))
    return Mark(status, message, detail, note, verdict.credit)


@functools.cache  # once for a class, and not once for each student
def _tell_the_instructor(exercise: str, traceback: str) -> None:
    print(f"\nThe check of {exercise} failed:\n{printable(traceback)}", file=sys.stderr)


def _serve(assignment: Assignment, request: tuple[Any, ...]) -> Mark | str:
    match request:
        case ("warm up", name):
            for kind in _KINDS:
                worker.get(kind).last_failure = None
            worker.get(assignment.exercises[name].worker_kind).call(int)
        case ("mark", name, fields):
            return _mark(assignment.exercises[name], Written(*fields))
        case ("forget",):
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
