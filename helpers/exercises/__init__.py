"""The tools in which an exercise's check is written. docs/writing-lessons.md shows their use.

A check runs in the caller's process. The learner's code runs only in a worker process.

    marking        `Exercise`, and `mark`, which runs its check and returns a `Verdict`
    answer         `Answer`: how a check calls, traces or probes the learner's code
    failures       `Wrong`, and the message for an exception, a crash or an endless loop
    kernel_checks  `check_kernel`: trace a kernel on each case, and compare it with a reference
    cuda_checks    `check_cuda`: the same for a string of CUDA C++, with a `Budget`
    value_checks   `check_function` and `check_predictions`, for answers that are not kernels
    remarks        which of an exercise's `mistakes` the evidence points to
    rules/         what makes any kernel right; `verify_*` and the judge use these too
    authorship     the learner's own kernel did the work, and not torch or the course's code
    long_inputs    checks on inputs that are too long to trace
    torch_traffic  the bytes that torch moves for a wrapper
    graph_events   the captures and replays of CUDA graphs that an answer makes
    cuda_answers   exercises whose C++ has host code, which nvcc has to build
    cuda_edits     `compile_if_edited`, for a lesson's own host code
"""

from helpers.exercises.answer import Answer
from helpers.exercises.cuda_checks import Budget, check_cuda, compiled
from helpers.exercises.failures import Wrong
from helpers.exercises.kernel_checks import check_kernel, fresh
from helpers.exercises.marking import Exercise, Verdict, exercise, mark, public_check
from helpers.exercises.remarks import ANY_FAILURE, Clue, Control, Fault, Mistakes
from helpers.exercises.rules.calls import Case
from helpers.exercises.value_checks import Expected, check_function, check_predictions

__all__ = [
    "ANY_FAILURE",
    "Answer",
    "Budget",
    "Case",
    "Clue",
    "Control",
    "Exercise",
    "Expected",
    "Fault",
    "Mistakes",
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
