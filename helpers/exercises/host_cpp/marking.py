"""A check's handle on a function of host C++, and the rules that every run of it has to keep."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from helpers.exercises.answer import Answer
from helpers.exercises.failures import Wrong, blaming_the_answer
from helpers.exercises.host_cpp import compiling, process
from helpers.exercises.host_cpp.radix_sort import Sort
from helpers.exercises.host_cpp.runtime import CLEAN_UP, Call
from helpers.exercises.host_cpp.streams import STREAM


@dataclass(frozen=True)
class HostRun:
    """A run that has kept the rules."""

    result: Any  # of the function that drove it
    calls: list[Call]
    when: str  # the case in words, with which feedback starts
    printed: str
    program: compiling.Build
    duration: float  # of its work, on a card where each copy and each sort takes one unit of time
    peak_bytes: int  # the most device memory that it had allocated at one time

    @property
    def sorts(self) -> list[Sort]:
        """The calls of CUB that had a workspace."""
        return [sort for sort in self._of_cub() if not sort.is_query]

    @property
    def queries(self) -> list[Sort]:
        """The calls of CUB that only asked for the size of a workspace."""
        return [sort for sort in self._of_cub() if sort.is_query]

    def _of_cub(self) -> list[Sort]:
        return [Sort(**call.sort) for call in self.calls if call.sort]

    def wrong(self, fault: str, *lines: int) -> Wrong:
        """Feedback on this run. It quotes those `lines`, or else the lines that called CUB."""
        numbers = set(lines or (call.line for call in self.calls if call.sort))
        detail = [self.program.quoted(number) for number in sorted(numbers)]
        detail += [f"It printed:\n{self.printed.rstrip()}"] if self.printed else []
        return Wrong(f"{self.when}: {fault}", "\n".join(filter(None, detail)))


@dataclass(frozen=True)
class HostFunction:
    answer: Answer
    program: compiling.Build
    may_wait: bool

    def run(
        self,
        drive: Callable[..., Any],
        *args: Any,
        when: str,
        first: Callable[[HostRun], str] = lambda run: "",
    ) -> HostRun:
        """`drive(function, *args)` in the worker, with a new process of the program.

        `drive` calls `function` as C++ would, as often as it likes. It passes a contiguous tensor
        or None for a pointer, `OnHost(tensor)` for a pointer to the host's memory, a
        `ctypes.c_size_t` for a `size_t&`, STREAM for the stream, and an int for any other integer.
        This raises Wrong if the code crashes, misuses CUDA or CUB, returns an error, has a race or
        leaks. Unless it `may_wait`, it must also queue all its work on STREAM, and never wait.
        `first` names a fault of the run that is more basic than those, such as a missing step.
        """
        seen = self._in_the_worker(when, process.observe, drive, args)
        calls = [Call(**call) for call in seen["calls"]]
        measures = seen["duration"], seen["peak_bytes"]
        run = HostRun(seen["result"], calls, when, seen["printed"], self.program, *measures)
        if seen["fault"]:
            raise run.wrong(seen["fault"], seen["line"])
        if fault := first(run):
            raise run.wrong(fault)
        for rule in (_unfinished, _leak) if self.may_wait else (_wait, _other_stream, _leak):
            for call in calls:
                if fault := rule(call):
                    raise run.wrong(fault, call.line)
        for race in _races(run):
            raise race
        return run

    def require_error_checks(self, drive: Callable[..., Any], *args: Any, when: str) -> None:
        """Make each line's calls fail in turn, and raise Wrong if the function goes on.

        It has to exit, abort or return the error. Clean-up and CUB's size query need no check.
        """
        run = self.run(drive, *args, when=when)
        first: dict[tuple[int, str], int] = {}
        for number, call in enumerate(run.calls):
            if call.function not in CLEAN_UP and not (call.sort and Sort(**call.sort).is_query):
                first.setdefault((call.line, call.function), number)
        ignored = self._in_the_worker(when, process.first_ignored, drive, args, [*first.values()])
        if ignored is not None:
            call = run.calls[ignored]
            raise run.wrong(
                f"the check made this `{call.function}` fail, and your function went on as if it "
                "had worked. CUDA raises nothing: an error is only the code that a call returns.",
                call.line,
            )

    def _in_the_worker(self, when: str, fn: Callable[..., Any], *args: Any) -> Any:
        with blaming_the_answer(when):
            return self.answer.worker.call(fn, self.program, *args, timeout=self.answer.seconds)


def host_function(
    answer: Answer, signature: str, before: str = "", after: str = "", may_wait: bool = False
) -> HostFunction:
    """Compile the answer, for calls of the function `cudaError_t name(parameters)`, or `void ...`.

    `before` is C++ that the learner may use, such as an allocator. `after` may define the function
    of the `signature`, if the learner's own takes something other than pointers and integers.
    A function that `may_wait` does a whole job, on streams of its own choice.
    """
    return HostFunction(answer, compiling.build(answer, signature, before, after), may_wait)


def _wait(call: Call) -> str:
    if not call.waits:
        return ""
    if call.function in ("cudaMalloc", "cudaFree"):
        return (
            f"`{call.function}` can make the host wait for the GPU. `{call.function}Async` takes "
            "its turn in a stream instead."
        )
    return (
        f"`{call.function}` makes the host wait for the GPU. Work in one stream runs in order "
        "anyway, so queue yours and return."
    )


def _other_stream(call: Call) -> str:
    if call.stream in (None, STREAM):
        return ""
    which = "another stream" if call.stream else "the default stream"
    harm = (
        "the sort could run before its keys had arrived"
        if call.sort
        else "nothing keeps it in order with the caller's work"
    )
    return (
        f"`{call.function}` was queued on {which}, and not on the one that you were given. That is "
        f"wrong on a side stream: {harm}."
    )


def _unfinished(call: Call) -> str:
    if not call.is_unfinished:
        return ""
    return (
        f"your function can return before the work of this `{call.function}` is done, and its "
        "caller then uses the host's memory too early. Wait for every stream that has work."
    )


def _leak(call: Call) -> str:
    if not call.leaked:
        return ""
    if call.leaked == "memory":
        lost = "the memory that this line allocates is never freed"
    else:
        lost = f"the {call.leaked} that this line makes is never destroyed"
    return f"{lost}, so each call would lose some more memory."


def _races(run: HostRun) -> Iterator[Wrong]:
    for call in run.calls:
        if call.rival is None:
            continue
        rival = run.calls[call.rival]
        if call.stream is None:
            fault = (
                f"`{call.function}` frees memory that an earlier `{rival.function}` may still be "
                "using. Wait for that work first: a free often waits, but CUDA does not promise it."
            )
        else:
            fault = (
                f"a `{call.function}` uses the same memory as an earlier `{rival.function}` in "
                "another stream, and one of them writes it. Nothing orders the two, so this is a "
                "race: they can run at the same time, or the later one first."
            )
        yield run.wrong(fault, call.line, rival.line)
