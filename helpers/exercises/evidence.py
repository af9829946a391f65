"""Choose a remark for a wrong answer only when the evidence singles it out.

On one small input, many mistakes give the same result. So a remark is tested on all the cases.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gpusim import worker
from helpers import device
from helpers.exercises.feedback import Wrong

Case = tuple[Any, ...]
Agree = Callable[[Any, Any], bool]  # given what a run returned, and a function's result


class Trials:
    """The runs of an answer that has just been wrong on a case, and more of them as needed.

    `done` pairs the first of the `cases` with what `run(*case)` returned. It ends at the wrong one.
    """

    def __init__(
        self, run: Callable[..., Any], done: Sequence[tuple[Case, Any]], cases: Sequence[Case]
    ) -> None:
        self.run = run
        self.outcomes = {id(case): outcome for case, outcome in done}
        # The wrong case goes first, since it rules out the most.
        self.cases = [*reversed(cases[: len(done)]), *cases[len(done) :]]

    def mistake(self, mistakes: Mapping[str, Callable[..., Any]], agree: Agree) -> str:
        """The remark of the only mistake that gives the answer's result on every case, or ""."""

        def fits(mistake: Callable[..., Any], case: Case) -> bool:
            if id(case) not in self.outcomes:
                self.outcomes[id(case)] = self.run(*case)
            return agree(self.outcomes[id(case)], mistake(*case))

        return self._only(mistakes, fits)

    def control(
        self, controls: Mapping[str, Callable[..., Case]], right: Callable[..., Any], agree: Agree
    ) -> str:
        """The remark of the only control under which the answer is right on every case, or ""."""

        def fits(control: Callable[..., Case], case: Case) -> bool:
            easier = control(*case)
            return agree(self.run(*easier), right(*easier))

        return self._only(controls, fits)

    def _only(self, rivals: Mapping[str, Any], fits: Callable[[Any, Case], bool]) -> str:
        try:
            for case in self.cases:
                rivals = {remark: rival for remark, rival in rivals.items() if fits(rival, case)}
        except (worker.WorkerError, device.NeedsGPU, Wrong):
            return ""  # the answer has another fault, so none of these explains it
        return next(iter(rivals)) if len(rivals) == 1 else ""
