"""Run the judge's steps on a submission, and turn their results and crashes into a `Judgement`.

This runs in the caller's process. The steps are in `worker_steps` and `exercises.rules.hazards`.
Without a GPU, the worker uses the simulator, which messages call "the model of the GPU".
"""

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
from helpers.bench import serialisation
from helpers.bench.sweep_results import Sweep
from helpers.course.judge import exporting, python_file, worker_steps
from helpers.course.judge.judgement import Hazard, Judgement
from helpers.course.judge.leaderboard import Objection
from helpers.course.judge.standard_problems import LEADERBOARDS, PROBLEMS
from helpers.exercises import Answer, Wrong, rules
from helpers.exercises.rules import hazards
from helpers.exercises.rules.configurations import WrongTuning
from helpers.problems import Problem

QUICK_SIZES = 3
MAX_TIME_LIMIT = 86_400  # seconds
BUILD_SECONDS = 900  # for starting the worker, and for building the course's own kernels
SIMULATOR_SECONDS = 20  # for a step on the simulator that is left out if it takes longer
UNSAFE = "unsafe"  # the name of the one hazard that a trace finds; probes find the others
NO_GPU = f"That needs a GPU ({device.WHY_NO_GPU})."
NO_MEMORY = "There is too little free memory on the GPU."
# The simulator raises these exceptions for faults that a real GPU would let pass.
_FAULTS = {"OutOfBounds": "it reached outside a tensor", "StreamRace": "two streams raced"}


@dataclass
class _SubmittedFile:
    """A file in a worker. After a step that kills the worker, the next step gets a new one."""

    worker: Worker
    file: Path
    name: str  # of the problem
    time_limit: float
    loaded: bool = False

    def run(self, step: Callable[..., Any], *args: Any, max_seconds: float = math.inf) -> Any:
        if not self.loaded and step is not worker_steps.only_import:
            self.run(worker_steps.only_import)  # the import has a time limit to itself
        seconds = min(self.time_limit, max_seconds)
        call = (str(self.file), self.name, step, *args)
        try:
            result = self.worker.call(worker_steps.run, *call, timeout=seconds)
        except (Crashed, TimedOut):
            self.loaded = False
            raise
        self.loaded = True
        return result

    def broken_rule(self, simulator: Worker) -> Wrong | None:
        """What the trace of a small call shows that its values hide, such as a race."""
        problem = PROBLEMS[self.name]
        n = problem.sizes.small[-1]
        answer = Answer(partial(worker_steps.call, str(self.file)), simulator, self.time_limit)
        try:
            rules.check_on_model(answer, problem, problem.fresh(n))
        except Wrong as fault:
            return type(fault)(f"Traced at {problem.describe(n)}. {fault.message}", fault.detail)
        return None


def examine(
    worker: Worker, file: Path, name: str, *, quick: bool, time_limit: float, timed: bool = True
) -> Judgement:
    """Judge `file` in `worker`, on the problem called `name`. Tests turn `timed` off for speed."""
    if name not in PROBLEMS:
        raise ValueError(f"problem must be one of {', '.join(PROBLEMS)}, not {name!r}")
    if not 0 < time_limit <= MAX_TIME_LIMIT:
        raise ValueError(f"the time limit must be above 0 and at most {MAX_TIME_LIMIT:,} seconds")
    try:
        source = python_file.read(file)
    except python_file.NotPython as error:
        return Judgement("cannot be judged", error.message, detail=error.detail)
    try:
        worker.call(worker_steps.start_up, timeout=BUILD_SECONDS)
    except (WorkerError, Unavailable) as error:
        return Judgement("cannot be judged", "The judge could not start.", detail=str(error))
    objections = exporting.objections_as_it_is(source, name, LEADERBOARDS[name])
    try:
        submission = _SubmittedFile(worker, file.absolute(), name, time_limit)
        judgement = _examine(submission, quick, timed)
    except device.NeedsGPU as error:
        unchecked = dict.fromkeys(("verdict", "times", "hazards"), NO_GPU)
        judgement = Judgement("needs a GPU", str(error), unchecked=unchecked)
    except Unavailable as error:
        return Judgement("cannot be judged", "This machine could not run it.", detail=str(error))
    judgement.objections[:0] = objections
    return judgement


def _examine(submission: _SubmittedFile, quick: bool, timed: bool) -> Judgement:
    try:
        submission.run(worker_steps.only_import)
    except Raised as error:
        message = f"Importing {submission.file.name} failed."
        return Judgement("cannot be judged", message, detail=str(error))
    except WorkerError as error:
        return _failed(error, "While the file was being imported")

    judgement, sizes = _check_sizes(submission, quick)
    if judgement.verdict == "wrong":
        _explain_autotuning(submission, judgement)
    elif judgement.verdict == "right" and not device.HAS_GPU:
        judgement = _check_on_simulator(submission, judgement)
    elif judgement.verdict == "right" and timed:
        judgement = _add_times(submission, sizes, judgement)
    if judgement.verdict == "right":
        _run_leaderboard_tests(submission, judgement)
        _probe_hazards(submission, judgement)
        if device.HAS_GPU:
            _trace_for_hazards(submission, judgement)
    elif judgement.exit_status == 1:
        judgement.unchecked = dict.fromkeys(("times", "hazards"), "The right answer comes first.")
    return judgement


def _raised(error: Exception, kind: str) -> bool:
    return isinstance(error, Raised) and error.kind == kind


def _failed(error: WorkerError, when: str) -> Judgement:
    """The judgement on a submission that raised, crashed or ran out of time."""
    if isinstance(error, TimedOut):
        return Judgement("timed out", f"{when}, it ran out of time.", detail=str(error))
    if not isinstance(error, Raised):
        return Judgement("crashed", f"{when}, it brought its process down.", detail=str(error))
    if fault := _FAULTS.get(error.kind):
        return Judgement("wrong", f"{when}, {fault}.", detail=str(error))
    return Judgement("crashed", f"{when}, it raised an exception.", detail=str(error))


def _check_sizes(submission: _SubmittedFile, quick: bool) -> tuple[Judgement, list[int]]:
    """The judgement so far, and the sizes at which the answer was right."""
    problem, passed, unchecked = PROBLEMS[submission.name], [], {}
    for number, n in enumerate(problem.sizes.here):
        if quick and number >= QUICK_SIZES:
            unchecked[problem.describe(n)] = "A quick check leaves out the largest sizes."
            continue
        try:
            if wrong := submission.run(worker_steps.check_size, n):
                return Judgement("wrong", *wrong), []
            passed.append(n)
        except WorkerError as error:
            if not _raised(error, "OutOfMemoryError"):
                return _failed(error, f"At {problem.describe(n)}"), []
            unchecked[problem.describe(n)] = NO_MEMORY
    if not passed:
        return Judgement("cannot be judged", "The GPU's memory ran out at every size."), []
    sizes = "; ".join(map(problem.describe, passed))
    where = device.card_name() if device.HAS_GPU else "a model of the GPU"
    message = f"{problem.claim} on three inputs at each of {sizes}, on {where}."
    scope = "" if tuple(passed) == problem.sizes.standard else _up_to(problem, passed[-1])
    return Judgement("right", message, unchecked=unchecked, scope=scope), passed


def _up_to(problem: Problem, n: int) -> str:
    return f"up to {problem.describe(n)}, and not tried above that"


def _check_on_simulator(submission: _SubmittedFile, judgement: Judgement) -> Judgement:
    """Without a GPU: trace a small call, then try the smallest standard size if that is quick."""
    problem = PROBLEMS[submission.name]
    try:
        if fault := submission.broken_rule(submission.worker):
            return Judgement("wrong", fault.message, detail=fault.detail)
        judgement.cleared.append(UNSAFE)
    except WorkerError as error:
        judgement.unchecked[UNSAFE] = f"The trace failed. {error}"
    n, untried = problem.sizes.standard[0], "standard sizes"
    try:
        if wrong := submission.run(worker_steps.check_once, n, max_seconds=SIMULATOR_SECONDS):
            return Judgement("wrong", *wrong)
        judgement.message += f" {problem.claim} on one input at {problem.describe(n)}."
        judgement.scope, untried = _up_to(problem, n), "larger sizes"
    except TimedOut:
        pass  # the simulator is slow, which is not the submission's fault
    except WorkerError as error:
        return _failed(error, f"At {problem.describe(n)}")
    judgement.unchecked |= dict.fromkeys((untried, "times"), NO_GPU)
    return judgement


def _trace_for_hazards(submission: _SubmittedFile, judgement: Judgement) -> None:
    """With a GPU: trace a small call too. The GPU decides the verdict, so a fault is a hazard."""
    try:
        with Worker("interpreter") as simulator:
            fault = submission.broken_rule(simulator)
            _check_bounds(replace(submission, worker=simulator), judgement)
    except (WorkerError, device.NeedsGPU) as error:
        judgement.unchecked[UNSAFE] = f"The model of the GPU could not trace it. {error}"
        return
    if fault:
        evidence = f"{fault.message}\n{fault.detail}".strip()
        why = "It gave the right values this time. Another card, or another run, may give others."
        judgement.hazards[UNSAFE] = Hazard("Right only by luck", evidence, why)
    else:
        judgement.cleared.append(UNSAFE)


def _check_bounds(simulated: _SubmittedFile, judgement: Judgement) -> None:
    """Repeat on the simulator the probes that passed on the GPU, to find accesses out of bounds.

    Any other failure is ignored, because the GPU has already judged the values.
    """
    for kind in hazards.KINDS:
        if kind.watch_bounds and kind.name in judgement.cleared:
            try:
                simulated.run(kind.probe, max_seconds=SIMULATOR_SECONDS)
            except (WorkerError, device.NeedsGPU) as error:
                if _raised(error, "OutOfBounds"):
                    judgement.cleared.remove(kind.name)
                    judgement.hazards[kind.name] = Hazard(kind.title, str(error), kind.why)


def _explain_autotuning(submission: _SubmittedFile, judgement: Judgement) -> None:
    """If a trace shows that an autotuner caused the wrong result, add that to the message."""
    if b"autotune" not in submission.file.read_bytes():  # spares other files a second worker
        return
    # In a new worker, the autotuners have not chosen yet.
    with suppress(WorkerError, device.NeedsGPU), Worker("interpreter") as simulator:
        fault = submission.broken_rule(simulator)
        if isinstance(fault, WrongTuning):
            judgement.message += f"\n{fault.message}"


def _add_times(submission: _SubmittedFile, sizes: Sequence[int], judgement: Judgement) -> Judgement:
    """`judgement` with the times at `sizes`, or a new one if the submission fails when timed."""
    name, caveats = submission.name, set()
    try:
        submission.worker.call(worker_steps.warm_up_peers, name, timeout=BUILD_SECONDS)
    except WorkerError as error:
        judgement.unchecked["times"] = f"The course's own contenders did not run. {error}"
        return judgement
    for n in sizes:
        size = PROBLEMS[name].describe(n)
        when = f"At {size}, when called again and again to be timed"
        try:
            fields, restored = submission.run(worker_steps.measure_at, name, n)
            measured = serialisation.from_fields(Sweep, fields)
        except TimedOut:
            judgement.unchecked[f"times from {size}"] = "Timing took too long."
            break
        except WorkerError as error:
            return _failed(error, when)
        except ValueError as error:
            return _failed(Crashed(f"It sent times that cannot be: {error}"), when)
        for gap in measured.wrong:
            if gap.contender == worker_steps.SUBMISSION:
                return Judgement("wrong", f"{when}: {gap.detail}")
        if not (own := measured.curve(worker_steps.SUBMISSION)):
            judgement.unchecked[f"times at {size}"] = NO_MEMORY
            continue
        if restored:
            caveats.add("It changes its input, so each timed call includes a copy to restore it.")
        if own[n].waits:
            caveats.add("It waits for the GPU, so its device time includes the host's gaps.")
        if judgement.times:
            judgement.times.points += measured.points
            judgement.times.gaps += measured.gaps
        else:
            judgement.times = measured
    judgement.caveats = sorted(caveats)
    return judgement


def _run_leaderboard_tests(submission: _SubmittedFile, judgement: Judgement) -> None:
    try:
        failure = submission.run(worker_steps.leaderboard_tests)
    except (device.NeedsGPU, WorkerError) as error:
        failure = str(error)
        if isinstance(error, device.NeedsGPU | TimedOut) or _raised(error, "OutOfMemoryError"):
            judgement.unchecked["the leaderboard's tests"] = failure
            return
    if failure:
        judgement.objections.append(Objection(f"It fails on inputs like their tests. {failure}"))


def _probe_hazards(submission: _SubmittedFile, judgement: Judgement) -> None:
    """Run each hazard's probe as a step of its own, so that one crash hides no other hazard."""
    for kind in hazards.KINDS:
        if not kind.applies_to(PROBLEMS[submission.name]):
            continue
        if kind.needs_gpu and not device.HAS_GPU:
            judgement.unchecked[kind.name] = NO_GPU
            continue
        try:
            evidence = submission.run(kind.probe)
        except device.NeedsGPU as error:
            judgement.unchecked[kind.name] = str(error)
            continue
        except WorkerError as error:
            evidence = str(error)
            if _raised(error, "OutOfMemoryError"):
                judgement.unchecked[kind.name] = NO_MEMORY
                continue
            if not kind.failure_counts:
                judgement.unchecked[kind.name] = f"It failed on the inputs for that. {evidence}"
                continue
        if evidence:
            judgement.hazards[kind.name] = Hazard(kind.title, evidence, kind.why)
        else:
            judgement.cleared.append(kind.name)
