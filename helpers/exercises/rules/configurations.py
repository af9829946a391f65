"""The rule for autotuned kernels: a check has to pass whichever configuration a GPU chooses."""

import random
from collections.abc import Callable
from typing import TypeVar

from gpusim.core.seeding import seeded
from helpers.exercises.answer import Answer
from helpers.exercises.failures import Wrong
from helpers.exercises.rules.traced import trials_change_the_result

T = TypeVar("T")

_ANY = "A GPU's autotuner may choose any of your configurations, and"
_TRIALS = (
    "Each configuration is right when it runs once. But the autotuner first tries them all on the "
    "same tensors, and that changes the result. In `triton.autotune`, `reset_to_zero=` wipes each "
    "tensor that it lists, so it is for outputs that start from zero, and never for an input. Any "
    "other tensor that the kernel updates belongs in `restore_value=`."
)


class WrongTuning(Wrong):
    """A fault that the evidence puts down to one configuration, or to the autotuner's trials."""


def check_each_configuration(answer: Answer, check: Callable[[Answer], T]) -> T:
    """`check(answer)`, and then again on the same inputs for each choice that an autotuner has.

    Of several autotuned kernels, one is varied at a time.
    """
    seed, last_failure = random.getrandbits(32), answer.worker.last_failure

    def again(fixed: Answer) -> T:
        with seeded(seed):
            return check(fixed)

    try:
        result = again(answer)
    except Wrong as fault:
        if not answer.tuned or answer.worker.last_failure is not last_failure:
            raise  # a crash or an endless loop is slow to repeat
        if not _check_each_alone(answer, again) and trials_change_the_result(answer):
            message = f"{fault.message} {_TRIALS}"
            raise WrongTuning(message, fault.detail, credit=fault.credit) from None
        raise
    if faults := _check_each_alone(answer, again):
        raise faults[0]
    return result


def _check_each_alone(answer: Answer, check: Callable[[Answer], object]) -> list[Wrong]:
    """Each configuration's failure. Raises if one fails where another of its kernel passes.

    The configuration that the autotuner chose is checked too, since the trial runs of the others
    may have written elements that it misses.
    """
    faults: list[Wrong] = []
    passing: set[str] = set()
    failing: dict[str, Wrong] = {}  # by kernel
    for kernel, constants in dict.fromkeys(name for name, _ in answer.tuned):
        try:
            check(fixed := answer.with_configuration((kernel, constants)))
            passing.add(kernel)
        except Wrong as fault:
            faults.append(fault)
            if ((kernel, constants), True) in fixed.tuned:  # the autotuner did not skip it
                message = f"{_ANY} the one of `{kernel}` with `{constants}` fails. {fault.message}"
                failing.setdefault(kernel, WrongTuning(message, fault.detail, credit=fault.credit))
        if kernel in passing and kernel in failing:
            raise failing[kernel] from None
    return faults
