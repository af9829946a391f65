"""A check's handle on the learner's code, which runs only in a worker."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from gpusim.core import launching
from gpusim.triton_ir import autotuning
from gpusim.worker import Raised, Worker
from helpers.tracing import Trace, recording


@dataclass(frozen=True)
class Answer:
    """What the learner defined, and the worker process in which it runs."""

    thing: Any  # a function, a class, a dict or a string; or the source that defines one
    worker: Worker
    seconds: float  # the time limit for each call
    # The arguments and the trace of each traced call so far.
    traced: list[tuple[tuple[Any, ...], Trace]] = field(default_factory=list)
    # The configurations that autotuners had in those calls, and whether each was chosen.
    tuned: list[tuple[autotuning.Configuration, bool]] = field(default_factory=list)

    def call(self, *args: Any, **settings: Any) -> Any:
        """Call the answer on copies of `args`. `settings` are the simulator's, for this call."""
        fn: Any = _WithSettings(self.thing, settings) if settings else self.thing
        return self.worker.call(fn, *args, timeout=self.seconds)

    def probe(self, test: Callable[..., Any], *args: Any) -> Any:
        """`test(answer, *args)` in the worker: for when one call does not show enough."""
        return self.worker.call(test, self.thing, *args, timeout=self.seconds)

    def trace(self, *args: Any) -> Trace:
        """Like `helpers.trace(answer, *args)`."""
        try:
            trace = Trace(self.probe(recording.record, args, {}), self.worker.printed)
        except Raised:
            self.tuned.extend(self.probe(_tuned_before_error, args))
            raise
        self.traced.append((args, trace))
        self.tuned.extend(trace.tuned)
        return trace

    def with_configuration(
        self, configuration: autotuning.Configuration = autotuning.FIRST
    ) -> "Answer":
        """The same answer, whose autotuners take `configuration` and make no trial runs."""
        fixed = _WithSettings(self.thing, {"configuration": configuration})
        return Answer(fixed, self.worker, self.seconds)


@dataclass(frozen=True)
class _WithSettings:
    """In a worker, this becomes the function `thing`, run under `launching.using(**settings)`."""

    thing: Any
    settings: dict[str, Any]

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _with_settings, (self.thing, self.settings)


def _with_settings(fn: Callable[..., Any], settings: dict[str, Any]) -> Callable[..., Any]:
    return launching.using(**settings)(fn)


def _tuned_before_error(fn: Callable[..., Any], args: tuple[Any, ...]) -> list[Any]:
    """In the worker: the configurations that autotuners had in a call that raises."""
    with autotuning.recording_choices() as tuned, suppress(Exception, SystemExit):
        fn(*args)
    return tuned
