"""Feedback on an error that a kernel's answer raised."""

from helpers import worker
from helpers.exercises.answer import Answer
from helpers.exercises.feedback import Wrong, failure
from helpers.exercises.rules import Case


def explained(error: worker.WorkerError, when: str, answer: Answer, case: Case) -> Wrong:
    return failure(error, when)
