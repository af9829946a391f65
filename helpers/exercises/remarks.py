"""What to tell a learner about a wrong answer, beyond where it differs from the reference.

A check lists the `mistakes` that learners make, as a dict from a remark to the evidence for it.
A false reason is worse than none, so a remark is given only when its evidence is found:

    a wrong function  the answer agrees with it on every case, and with no other in the dict
    Control(change)   no wrong function fits, and the answer is right on every changed case
    Clue(test)        the test holds for the trace of the wrong result
    Fault(test)       the test holds for a trace with a race, a stray access or undefined behaviour

The second half of this file finds the facts that hold for any exercise, such as an empty grid.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from gpusim import worker
from helpers import device, units
from helpers.compare import Mismatch
from helpers.exercises.failures import NotCompiled, Wrong
from helpers.exercises.rules.calls import Case
from helpers.tracing import Launch, Race, Trace


@dataclass(frozen=True)
class Control:
    """A control experiment: `change(*case)` returns the same case without one difficulty."""

    change: Callable[..., Case]


@dataclass(frozen=True)
class Clue:
    """`test(trace, case)` looks at a wrong result. Only the first clue that holds is given.

    The test returns a bool, or a dict that fills the `{fields}` of the remark.
    """

    test: Callable[[Trace, Case], bool | dict[str, Any]]


@dataclass(frozen=True)
class Fault:
    """`test(trace)` looks at `trace.races`, `.out_of_bounds` or `.undefined`. For `check_cuda`."""

    test: Callable[[Trace], bool]


# For `check_cuda`: evidence for a remark that is true however the compiled answer fails these
# cases, as when it has already passed cases that differ from them in one way.
ANY_FAILURE = Fault(lambda trace: True)

Evidence = Callable[..., Any] | Control | Clue | Fault
Mistakes = Mapping[str, Evidence]
Agree = Callable[[Any, Any], bool]  # compares what a run returned with a function's result


class Reruns:
    """Runs an answer that has just failed a case on the other cases too, to find out why.

    On one small input, many mistakes give the same result, so a remark has to fit all the cases.
    `done` holds what `run(*case)` has returned for the first of the `cases`, up to the failed one.
    """

    def __init__(self, run: Callable[..., Any], cases: Sequence[Case], done: Sequence[Any]) -> None:
        self.run = run
        self.outcomes = {id(case): outcome for case, outcome in zip(cases, done, strict=False)}
        # The failed case goes first, since it rules out the most.
        self.cases = [*reversed(cases[: len(done)]), *cases[len(done) :]]

    def by_function(self, mistakes: Mistakes, agree: Agree) -> str:
        """The remark of the only wrong function that gives the answer's results, or ""."""

        def fits(function: Callable[..., Any], case: Case) -> bool:
            if id(case) not in self.outcomes:
                self.outcomes[id(case)] = self.run(*case)
            return agree(self.outcomes[id(case)], function(*case))

        return self._only({said: x for said, x in mistakes.items() if callable(x)}, fits)

    def by_control(self, mistakes: Mistakes, reference: Callable[..., Any], agree: Agree) -> str:
        """The remark of the only control under which the answer is right, or ""."""

        def fits(control: Control, case: Case) -> bool:
            easier = control.change(*case)
            return agree(self.run(*easier), reference(*easier))

        return self._only({said: x for said, x in mistakes.items() if isinstance(x, Control)}, fits)

    def _only(self, rivals: Mapping[str, Any], fits: Callable[[Any, Case], bool]) -> str:
        try:
            for case in self.cases:
                rivals = {remark: rival for remark, rival in rivals.items() if fits(rival, case)}
        except (worker.WorkerError, device.NeedsGPU, Wrong):
            return ""  # the answer has another fault, so none of these explains it
        return next(iter(rivals)) if len(rivals) == 1 else ""


def by_clue(mistakes: Mistakes, trace: Trace, case: Case) -> str:
    """The remark of the first clue that the trace of a wrong result shows, or ""."""
    for remark, evidence in mistakes.items():
        if isinstance(evidence, Clue) and (found := evidence.test(trace, case)):
            return remark.format(**found) if isinstance(found, dict) else remark
    return ""


def by_fault(mistakes: Mistakes, wrong: Wrong) -> str:
    """The remark of the first `Fault` that fits the failure `wrong`, or ""."""
    for remark, evidence in mistakes.items():
        if evidence is ANY_FAILURE and not isinstance(wrong, NotCompiled):
            return remark
        if isinstance(evidence, Fault) and wrong.trace and evidence.test(wrong.trace):
            return remark
    return ""


def describe_mismatch(trace: Trace, problem: Mismatch) -> str:
    """What is wrong with the result, and what the trace shows of how that came about."""
    reason = problem.reason
    if problem.position is None:
        return reason
    if fact := _about_launches(trace.launches):
        return f"{reason} {fact}"
    if not isinstance(trace.result, torch.Tensor):
        return reason
    stores, updates = trace.writes("result"), trace.updates("result")
    garbage = reason.replace("was never written", "holds garbage")
    if updates.any() and not stores.any() and all("empty" in op for op in trace.torch_ops):
        return f"{garbage} Atomics update it, but `empty` gave it no value to start from."
    if not problem.unwritten or updates.any():
        return garbage
    if stores.flatten()[problem.position]:
        return f"{garbage} What was stored there came from memory that nothing had written."
    programs = units.plural(trace.launches[-1].programs, trace.launches[-1].unit)
    return f"{reason} The last launch had {programs}, and no store reached that place."


def _about_launches(launches: list[Launch]) -> str:
    if not launches:
        return "No kernel was launched."
    if not any(launch.programs for launch in launches):
        return f"The grid was {launches[0].grid}, so no program ran."
    if all(access.kind == "load" for launch in launches for access in launch.accesses):
        why = " A kernel returns nothing, so it has to store its result."
        # C++ needs no such advice: its compiler refuses a kernel that returns a value.
        return "Nothing was stored." + why * launches[0].is_triton
    return next(filter(None, map(_about_identical_programs, launches)), "")


def races_between_programs(trace: Trace) -> list[tuple[Launch, Race]]:
    """The races between programs that use no lock or flag at all."""
    plain = ("write-write", "read-write")
    return [(x, race) for x in trace.launches for race in x.races if race.kind in plain]


def lacks_only_a_barrier(trace: Trace) -> bool:
    """Whether there are races, and all are between two accesses of one Triton program."""
    in_triton = all(launch.is_triton for launch in trace.launches)
    return in_triton and {race.kind for race in trace.races} == {"barrier"}


def check_plain_races(trace: Trace, say_race: bool) -> None:
    """Raise Wrong for a race whose cause is plain, such as two arguments that share memory.

    With `say_race` false, describe any other race too, without using the word "race".
    """
    for launch, race in races_between_programs(trace):
        writer, other = race.accesses
        if not trace.out_of_bounds and (repeats := _about_identical_programs(launch)):
            raise Wrong(repeats)
        if writer.tensor != other.tensor:
            unit = "program" if launch.is_triton else "thread"
            # Shared arguments can cause an access out of bounds, so they are reported first.
            raise Wrong(
                f"`{race.kernel}` was given the same memory as `{other.tensor}` and as "
                f"`{writer.tensor}`, so one {unit} writes over what another one uses."
            )
    if trace.races and not trace.out_of_bounds and not say_race:
        race = trace.races[0]
        writer, other = race.accesses
        one, two = race.parties
        verb = "reads" if other.kind == "load" else "also writes"
        raise Wrong(
            f"{one.capitalize()} writes `{race.tensor}[{race.index}]`, and {two} {verb} it. "
            "Nothing says which comes first, so each needs elements of its own.",
            "\n".join(dict.fromkeys(map(str, (writer.where, other.where)))),
        )


def _about_identical_programs(launch: Launch) -> str:
    """A sentence if the launch has several programs, and all accessed the very same blocks."""
    work = defaultdict(list)
    for x in launch.accesses:
        work[x.program].append((x.kind, x.tensor, x.offsets[x.active].tobytes()))
    first = next(iter(work.values()), [])
    alike = len(work) == launch.programs > 1 and all(mine == first for mine in work.values())
    if not (alike and any(x.active.sum() > 1 for x in launch.accesses)):
        return ""
    who = "Both" if launch.programs == 2 else f"All {launch.programs:,}"
    name = "tl.program_id" if launch.is_triton else "blockIdx"
    return (
        f"{who} {launch.unit}s of `{launch.kernel}` worked on the same elements. Each has to find "
        f"its own, from `{name}`."
    )
