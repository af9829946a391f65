"""Streams and events: which work is sure to come after which, and when it would finish.

Work really runs in the order in which it was asked for. That is one of the orders that a GPU
allows, so the result is the GPU's unless two pieces of work that share memory are unordered.
"""

import itertools
import threading
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from gpusim.core.errors import NeedsGPU
from gpusim.fake_torch_cuda.clock import CYCLES_PER_SECOND, clock
from gpusim.fake_torch_cuda.placement import Part
from gpusim.fake_torch_cuda.work import Work, announce

if TYPE_CHECKING:
    from gpusim.fake_torch_cuda.graphs import Capture

CARD = torch.device("cuda", 0)
_POLL_SECONDS = 1e-6  # so that a loop which asks "is it done?" comes to an end

# By storage: for each stream, extent and "does it write?", the number and name of the latest work.
Unfinished = weakref.WeakKeyDictionary[torch.UntypedStorage, dict[tuple, tuple[int, str]]]


class StreamRace(RuntimeError):
    """Two pieces of work share memory, one writes it, and nothing says which comes first."""


@dataclass
class Moment:
    """A point in a stream's queue, or in the host's program."""

    after: dict[int, int] = field(default_factory=dict)  # by stream: how much of its work is done
    time: float = 0.0
    capture: "Capture | None" = None  # the one that it belongs to

    def joined(self, other: "Moment") -> "Moment":
        after = {key: max(done, other.after.get(key, 0)) for key, done in self.after.items()}
        return Moment(other.after | after, max(self.time, other.time), self.capture)


class _State:
    host = Moment()
    unfinished: Unfinished = weakref.WeakKeyDictionary()
    capture: "Capture | None" = None  # torch allows one at a time
    numbers = itertools.count()
    tickets = itertools.count(1)
    ends: dict[int, Moment] = {}  # by stream: the end of its queue, if the host has not seen that


state = _State()


def check_card(where: Any) -> None:
    """Raise unless `where` is the one card that there is."""
    if isinstance(where, str | torch.device):
        if (where := torch.device(where)).type != "cuda":
            raise ValueError(f"Expected a cuda device, but got: {where}")
        where = where.index
    if where is not None and where > 0:
        raise NeedsGPU(f"A second card, cuda:{where}, needs real GPUs.")


class Stream:
    """Stands for `torch.cuda.Stream`."""

    device, device_index = CARD, 0

    def __init__(self, device: Any = None, priority: int = 0) -> None:
        check_card(device)
        self.priority = priority
        self.stream_id = self.cuda_stream = next(state.numbers)
        self._outer: list[Stream] = []

    @property
    def end(self) -> Moment:
        return state.ends.get(self.stream_id, Moment())

    @end.setter
    def end(self, moment: Moment) -> None:
        state.ends[self.stream_id] = moment

    def queue(self, work: Work) -> None:
        """Put `work` at the end. Raises StreamRace if it clashes with work that may be running."""
        start, ticket = self.end.joined(state.host), next(state.tickets)
        unfinished = start.capture.unfinished if start.capture else state.unfinished
        check_ordered(work, start, unfinished)
        for writes, parts in ((False, work.reads), (True, work.writes)):
            for part in parts:
                touches = unfinished.setdefault(part.storage, {})
                touches[self.stream_id, part.extent, writes] = ticket, work.name
        finish = start.time if start.capture else max(start.time, clock.now) + work.seconds
        self.end = Moment(start.after | {self.stream_id: ticket}, finish, start.capture)
        announce(work)

    def wait_event(self, event: "Event") -> None:
        if moment := event.moment:
            if self.end.capture and not moment.capture:
                self.end.capture.spoil("a captured stream cannot wait for work outside the capture")
            if moment.capture and moment.capture is state.capture:
                moment.capture.join(self)
            self.end = self.end.joined(moment)

    def wait_stream(self, stream: "Stream") -> None:
        self.wait_event(stream.record_event())

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = event or Event()
        event.record(self)
        return event

    def query(self) -> bool:
        return _reached(self.end, "`query`")

    def synchronize(self) -> None:
        wait_for(self.end, "`synchronize`")

    def __enter__(self) -> "Stream":
        self._outer.append(current.stream)
        current.stream = self
        return self

    def __exit__(self, *exception: object) -> None:
        current.stream = self._outer.pop()

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={CARD} cuda_stream={self.cuda_stream:#x}>"


DEFAULT = Stream()


class _Current(threading.local):
    stream = DEFAULT


current = _Current()


class Event:
    """Stands for `torch.cuda.Event`."""

    def __init__(
        self, enable_timing: bool = False, blocking: bool = False, **options: bool
    ) -> None:
        if any(options.values()):
            raise NeedsGPU(f"An event with {', '.join(options)} needs a GPU.")
        self.timed = enable_timing
        self.moment: Moment | None = None

    def record(self, stream: Stream | None = None) -> None:
        end = (stream or current.stream).end.joined(state.host)
        self.moment = Moment(end.after, max(end.time, clock.now), end.capture)

    def wait(self, stream: Stream | None = None) -> None:
        (stream or current.stream).wait_event(self)

    def query(self) -> bool:
        return self.moment is None or _reached(self.moment, "`query`")

    def synchronize(self) -> None:
        if self.moment:
            wait_for(self.moment, "`synchronize`")

    def elapsed_time(self, end: "Event") -> float:
        if not (self.timed and end.timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if not (self.moment and end.moment):
            raise ValueError("Both events must be recorded before calculating elapsed time.")
        if max(self.moment.time, end.moment.time) > clock.now:
            raise RuntimeError("the GPU has not reached both events yet: record, then synchronise")
        if not clock.simulated:
            raise NeedsGPU("Timing with `Event.elapsed_time` needs a GPU.")
        clock.readings += 1
        return (end.moment.time - self.moment.time) * 1000


def check_on_host(work: Work) -> None:
    """Raise StreamRace if the host may not do `work` yet."""
    check_ordered(work, state.host, state.unfinished, "On the host, ", "Synchronise first.")


def check_ordered(
    work: Work,
    start: Moment,
    unfinished: Unfinished,
    who: str = "",
    cure: str = "Put `wait_stream`, an event or `synchronize` between them.",
) -> None:
    """Raise StreamRace if `work`, starting after `start`, clashes with any that is `unfinished`."""
    for writes, parts in ((False, work.reads), (True, work.writes)):
        for part in parts:
            touches = unfinished.get(part.storage, {})
            for (stream, extent, wrote), (ticket, name) in list(touches.items()):
                unordered = start.after.get(stream, 0) < ticket
                if unordered and (writes or wrote) and part.overlaps(extent):
                    raise StreamRace(
                        f"{who}{work.name} {'writes' if writes else 'reads'} memory that an "
                        f"earlier {name} may still be {'writing' if wrote else 'reading'}, on a "
                        f"stream that it has not waited for. {cure}"
                    )


def check_ready(results: Iterable[torch.Tensor]) -> None:
    """Raise StreamRace unless work on the current stream may now read `results`."""
    work = Work("reading", "the caller", [Part.of(x) for x in results])
    check_ordered(work, current.stream.end.joined(state.host), state.unfinished)


def wait_for(moment: Moment, what: str) -> None:
    """The host waits, in the call named `what`, until the card has reached `moment`."""
    _refuse_if_captured(moment, what)
    clock.wait_until(moment.time)
    state.host = state.host.joined(moment)
    announce(Work("wait", what))


def synchronize(device: Any = None) -> None:
    check_card(device)
    everything = state.host
    for end in state.ends.values():
        _refuse_if_captured(end, "`synchronize`")
        everything = everything.joined(end)
    wait_for(everything, "`synchronize`")
    state.ends.clear()
    state.unfinished.clear()


def stall(cycles: int) -> None:
    if not isinstance(cycles, int):
        raise RuntimeError("torch.cuda._sleep() takes a whole number of cycles: use int(...)")
    current.stream.queue(Work("stall", "_sleep", seconds=cycles / CYCLES_PER_SECOND))


def keep_busy(seconds: float) -> None:
    """Queue a kernel that takes this long, and touches no memory."""
    current.stream.queue(Work("launch", "a kernel", seconds=seconds))


def finish_all() -> None:
    """Leave the card idle, and start the clock again so that its floats stay precise."""
    current.stream = DEFAULT
    synchronize()
    clock.now = state.host.time = 0.0


def _reached(moment: Moment, what: str) -> bool:
    _refuse_if_captured(moment, what)
    seen = moment.after and state.host.joined(moment).after == state.host.after
    if reached := bool(seen) or moment.time <= clock.now:
        state.host = state.host.joined(moment)
    clock.spend(_POLL_SECONDS)
    return reached


def _refuse_if_captured(moment: Moment, what: str) -> None:
    if (capture := state.capture) and (moment.capture is capture or not capture.relaxed):
        capture.refuse(what)
