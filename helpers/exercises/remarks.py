"""Facts that a trace shows about a wrong answer, whatever the exercise."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from gpusim import worker
from helpers import device, units
from helpers.compare import Mismatch
from helpers.exercises.failures import Wrong
from helpers.tracing import Launch, ThreadLaunch, Trace
from helpers.tracing.races import Race

_UNWRITTEN = "was never written"  # as `compare` puts it


def describe_problem(trace: Trace, problem: Mismatch) -> str:
    """What is wrong with the result, and what the trace shows of how that came about."""
    reason = problem.reason
    if problem.position is None:
        return reason
    if fact := _about_launches(trace.launches):
        return f"{reason} {fact}"
    if not isinstance(trace.result, torch.Tensor):
        return reason
    stores, updates = trace.writes("result"), trace.updates("result")
    garbage = reason.replace(_UNWRITTEN, "holds garbage")
    if updates.any() and not stores.any() and all("empty" in op for op in trace.torch_ops):
        return f"{garbage} Atomics update it, but `empty` gave it no value to start from."
    if _UNWRITTEN not in reason or updates.any():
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
        # In C++ the compiler says that, and the kernel may be the check's own.
        return "Nothing was stored." + why * (not isinstance(launches[0], ThreadLaunch))
    return next(filter(None, map(_all_alike, launches)), "")


def races_between_programs(trace: Trace) -> list[Race]:
    """The races between programs that nothing tries to put in order."""
    return [race for race in trace.races if race.kind in ("write-write", "read-write")]


def lacks_only_a_barrier(trace: Trace) -> bool:
    """Whether there are races, and all are between two accesses of one Triton program."""
    in_triton = not any(isinstance(launch, ThreadLaunch) for launch in trace.launches)
    return in_triton and {race.kind for race in trace.races} == {"barrier"}


def check_sharing(trace: Trace, say_race: bool) -> None:
    """Raise Wrong for a race that has a plainer description than that word."""
    for race in races_between_programs(trace):
        (writer, other), launch = race.accesses, trace.launches[race.launch]
        if not trace.out_of_bounds and (repeats := _all_alike(launch)):
            raise Wrong(repeats)
        if writer.tensor != other.tensor:
            unit = "thread" if isinstance(launch, ThreadLaunch) else "program"
            # This comes before an access out of bounds, which it can cause.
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


def _all_alike(launch: Launch) -> str:
    """A sentence if the launch has several programs, and all accessed the very same blocks."""
    work = defaultdict(list)
    for x in launch.accesses:
        work[x.program].append((x.kind, x.tensor, x.offsets[x.active].tobytes()))
    first = next(iter(work.values()), [])
    alike = len(work) == launch.programs > 1 and all(mine == first for mine in work.values())
    if not (alike and any(x.active.sum() > 1 for x in launch.accesses)):
        return ""
    who = "Both" if launch.programs == 2 else f"All {launch.programs:,}"
    name = "blockIdx" if isinstance(launch, ThreadLaunch) else "tl.program_id"
    return (
        f"{who} {launch.unit}s of `{launch.kernel}` worked on the same elements. Each has to find "
        f"its own, from `{name}`."
    )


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
