"""Lead a submission through its steps, and turn whatever happens to it into a judgement."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from gpusim.core.errors import Unavailable
from gpusim.worker import Crashed, Raised, TimedOut, Worker, WorkerError
from helpers import device
from helpers.course.judge import exporting, sources, trials, worker_steps
from helpers.course.judge.judgement import Hazard, Judgement
from helpers.course.judge.leaderboard import Objection
from helpers.course.judge.standard import LEADERBOARDS, PROBLEMS
from helpers.course.judge.timed import BUILD_SECONDS, time_submission
from helpers.exercises import Answer, Wrong, rules
from helpers.exercises.rules import hazards
from helpers.exercises.rules.configurations import WrongTuning
from helpers.problems import Problem

QUICK_SIZES = 3
LONGEST_LIMIT = 86_400  # seconds
MODEL_SECONDS = 20  # for the model's one try at a standard size
UNSAFE = "unsafe"  # the hazard that a trace finds, where the others have probes
NO_GPU = f"That needs a GPU ({device.WHY_NO_GPU})."
NO_MEMORY = "There is too little free memory on the GPU."
# The exceptions by which the model of the GPU reports what a real one would let pass.
_FAULTS = {"OutOfBounds": "it reached outside a tensor", "StreamRace": "two streams raced"}


@dataclass
class _Submission:
    """A file in a worker. After a step that kills the worker, the next step gets a new one."""

    worker: Worker
    file: Path
    name: str  # of the problem
    time_limit: float
    loaded: bool = False

    def run(self, step: Callable[..., Any], *args: Any, at_most: float = math.inf) -> Any:
        if not self.loaded and step is not worker_steps.nothing:
            self.run(worker_steps.nothing)  # the import has a time limit to itself
        call = (str(self.file), self.name, step, *args)
        try:
            result = self.worker.call(
                worker_steps.run, *call, timeout=min(self.time_limit, at_most)
            )
        except (Crashed, TimedOut):
            self.loaded = False
            raise
        self.loaded = True
        return result

    def broken_rule(self, model: Worker) -> Wrong | None:
        """What the trace of a small call shows that its values hide, such as a race."""
        problem = PROBLEMS[self.name]
        n = problem.sizes.small[-1]
        answer = Answer(partial(worker_steps.call, str(self.file)), model, self.time_limit)
        try:
            rules.check_on_model(answer, problem, problem.fresh(n))
        except Wrong as fault:
            return type(fault)(f"Traced at {problem.describe(n)}. {fault.message}", fault.detail)
        return None


def examine(
    worker: Worker, file: Path, name: str, *, quick: bool, time_limit: float, timed: bool = True
) -> Judgement:
    if name not in PROBLEMS:
        raise ValueError(f"problem must be one of {', '.join(PROBLEMS)}, not {name!r}")
    if not 0 < time_limit <= LONGEST_LIMIT:
        raise ValueError(f"the time limit must be above 0 and at most {LONGEST_LIMIT:,} seconds")
    try:
        source = sources.read(file)
    except sources.NotPython as error:
        return Judgement("cannot be judged", error.message, detail=error.detail)
    try:
        worker.call(worker_steps.ready, timeout=BUILD_SECONDS)
    except (WorkerError, Unavailable) as error:
        return Judgement("cannot be judged", "The judge could not start.", detail=str(error))
    objections = exporting.objections_as_it_is(source, name, LEADERBOARDS[name])
    try:
        submission = _Submission(worker, file.absolute(), name, time_limit)
        judgement = _examine(submission, quick, timed)
    except device.NeedsGPU as lack:
        unchecked = dict.fromkeys(("verdict", "times", "hazards"), NO_GPU)
        judgement = Judgement("needs a GPU", str(lack), unchecked=unchecked)
    except Unavailable as trouble:
        return Judgement("cannot be judged", "This machine could not run it.", detail=str(trouble))
    judgement.objections[:0] = objections
    return judgement


def _examine(submission: _Submission, quick: bool, timed: bool) -> Judgement:
    try:
        submission.run(worker_steps.nothing)
    except Raised as error:
        message = f"Importing {submission.file.name} failed."
        return Judgement("cannot be judged", message, detail=str(error))
    except WorkerError as error:
        return _stopped(error, "While the file was being imported")

    judgement, sizes = _exactness(submission, quick)
    if judgement.verdict == "wrong":
        _look_at_autotuners(submission, judgement)
    elif judgement.verdict == "right" and not device.HAS_GPU:
        judgement = _on_the_model(submission, judgement)
    elif judgement.verdict == "right" and timed:
        judgement = _time(submission, sizes, judgement)
    if judgement.verdict == "right":
        _leaderboard_tests(submission, judgement)
        _probe(submission, judgement)
        if device.HAS_GPU:
            _trace_too(submission, judgement)
    elif judgement.exit_status == 1:
        judgement.unchecked = dict.fromkeys(("times", "hazards"), "The right answer comes first.")
    return judgement


def _is(error: Exception, kind: str) -> bool:
    return isinstance(error, Raised) and error.kind == kind


def _stopped(error: WorkerError, when: str) -> Judgement:
    """The judgement on a submission that gave no answer."""
    if isinstance(error, TimedOut):
        return Judgement("timed out", f"{when}, it ran out of time.", detail=str(error))
    if not isinstance(error, Raised):
        return Judgement("crashed", f"{when}, it brought its process down.", detail=str(error))
    if fault := _FAULTS.get(error.kind):
        return Judgement("wrong", f"{when}, {fault}.", detail=str(error))
    return Judgement("crashed", f"{when}, it raised an exception.", detail=str(error))


def _exactness(submission: _Submission, quick: bool) -> tuple[Judgement, list[int]]:
    """The judgement so far, and the sizes at which the answer was right."""
    problem, passed, unchecked = PROBLEMS[submission.name], [], {}
    for number, n in enumerate(problem.sizes.here):
        if quick and number >= QUICK_SIZES:
            unchecked[problem.describe(n)] = "A quick check leaves out the largest sizes."
            continue
        try:
            if wrong := submission.run(trials.exactness, n):
                return Judgement("wrong", *wrong), []
            passed.append(n)
        except WorkerError as error:
            if not _is(error, "OutOfMemoryError"):
                return _stopped(error, f"At {problem.describe(n)}"), []
            unchecked[problem.describe(n)] = NO_MEMORY
    if not passed:
        return Judgement("cannot be judged", "The GPU's memory ran out at every size."), []
    message = (
        f"{problem.claim} on three inputs at each of {'; '.join(map(problem.describe, passed))}"
    )
    where = device.card_name() if device.HAS_GPU else "a model of the GPU"
    scope = "" if tuple(passed) == problem.sizes.standard else _up_to(problem, passed[-1])
    return Judgement("right", f"{message}, on {where}.", unchecked=unchecked, scope=scope), passed


def _up_to(problem: Problem, n: int) -> str:
    return f"up to {problem.describe(n)}, and not tried above that"


def _on_the_model(submission: _Submission, judgement: Judgement) -> Judgement:
    """With no GPU: the rules that a trace can check, and the least standard size if it is quick."""
    problem = PROBLEMS[submission.name]
    try:
        if fault := submission.broken_rule(submission.worker):
            return Judgement("wrong", fault.message, detail=fault.detail)
        judgement.cleared.append(UNSAFE)
    except WorkerError as error:
        judgement.unchecked[UNSAFE] = f"The trace failed. {error}"
    n, untried = problem.sizes.standard[0], "standard sizes"
    try:
        if wrong := submission.run(trials.once, n, at_most=MODEL_SECONDS):
            return Judgement("wrong", *wrong)
        judgement.message += f" {problem.claim} on one input at {problem.describe(n)}."
        judgement.scope, untried = _up_to(problem, n), "larger sizes"
    except TimedOut:
        pass  # the model is slow, which is no fault of the file's
    except WorkerError as error:
        return _stopped(error, f"At {problem.describe(n)}")
    judgement.unchecked |= dict.fromkeys((untried, "times"), NO_GPU)
    return judgement


def _trace_too(submission: _Submission, judgement: Judgement) -> None:
    """With a GPU, whose verdict stands: a fault in a trace is a hazard."""
    try:
        with Worker("interpreter") as model:
            fault = submission.broken_rule(model)
            _watch_bounds(replace(submission, worker=model), judgement)
    except (WorkerError, device.NeedsGPU) as error:
        judgement.unchecked[UNSAFE] = f"The model of the GPU could not trace it. {error}"
        return
    if fault:
        evidence = f"{fault.message}\n{fault.detail}".strip()
        why = "It gave the right values this time. Another card, or another run, may give others."
        judgement.hazards[UNSAFE] = Hazard("Right only by luck", evidence, why)
    else:
        judgement.cleared.append(UNSAFE)


def _watch_bounds(on_model: _Submission, judgement: Judgement) -> None:
    """Repeat probes that the GPU has cleared. Only the bounds count: it has judged the values."""
    for kind in hazards.KINDS:
        if kind.watch_bounds and kind.name in judgement.cleared:
            try:
                on_model.run(kind.probe, at_most=MODEL_SECONDS)
            except (WorkerError, device.NeedsGPU) as error:
                if _is(error, "OutOfBounds"):
                    judgement.cleared.remove(kind.name)
                    judgement.hazards[kind.name] = Hazard(kind.title, str(error), kind.why)


def _look_at_autotuners(submission: _Submission, judgement: Judgement) -> None:
    """Add to a wrong result what the model shows, if it points to an autotuner."""
    if b"autotune" not in submission.file.read_bytes():  # spares other files a second worker
        return
    # In a new worker, the autotuners have not chosen yet.
    with suppress(WorkerError, device.NeedsGPU), Worker("interpreter") as model:
        fault = submission.broken_rule(model)
        if isinstance(fault, WrongTuning):
            judgement.message += f"\n{fault.message}"


def _time(submission: _Submission, sizes: Sequence[int], judgement: Judgement) -> Judgement:
    timed = time_submission(submission.worker, submission.run, submission.name, sizes)
    if timed.stopped:
        return _stopped(*timed.stopped)
    if timed.wrong:
        return Judgement("wrong", timed.wrong)
    judgement.times, judgement.caveats = timed.times, timed.caveats
    judgement.unchecked |= timed.unchecked
    return judgement


def _leaderboard_tests(submission: _Submission, judgement: Judgement) -> None:
    try:
        failure = submission.run(trials.leaderboard_tests)
    except (device.NeedsGPU, WorkerError) as error:
        failure = str(error)
        if isinstance(error, device.NeedsGPU | TimedOut) or _is(error, "OutOfMemoryError"):
            judgement.unchecked["the leaderboard's tests"] = failure
            return
    if failure:
        judgement.objections.append(Objection(f"It fails on inputs like their tests. {failure}"))


def _probe(submission: _Submission, judgement: Judgement) -> None:
    for kind in hazards.KINDS:
        if not kind.applies_to(PROBLEMS[submission.name]):
            continue
        if kind.needs_gpu and not device.HAS_GPU:
            judgement.unchecked[kind.name] = NO_GPU
            continue
        try:
            evidence = submission.run(kind.probe)
        except device.NeedsGPU as lack:
            judgement.unchecked[kind.name] = str(lack)
            continue
        except WorkerError as error:
            evidence = str(error)
            if _is(error, "OutOfMemoryError"):
                judgement.unchecked[kind.name] = NO_MEMORY
                continue
            if not kind.failure_counts:
                judgement.unchecked[kind.name] = f"It failed on the inputs for that. {evidence}"
                continue
        if evidence:
            judgement.hazards[kind.name] = Hazard(kind.title, evidence, kind.why)
        else:
            judgement.cleared.append(kind.name)
