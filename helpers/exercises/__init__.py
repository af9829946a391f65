"""What an exercise's check is written in. See docs/writing-lessons.md."""

from helpers.exercises.answer import Answer
from helpers.exercises.cuda_checks import Budget, check_cuda, compiled
from helpers.exercises.failures import Wrong
from helpers.exercises.kernel_checks import check_kernel, fresh
from helpers.exercises.marking import Exercise, Verdict, exercise, mark, public_check
from helpers.exercises.value_checks import Expected, check_function, check_predictions

__all__ = [
    "Answer",
    "Budget",
    "Exercise",
    "Expected",
    "Verdict",
    "Wrong",
    "check_cuda",
    "check_function",
    "check_kernel",
    "check_predictions",
    "compiled",
    "exercise",
    "fresh",
    "mark",
    "public_check",
]
