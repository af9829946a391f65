"""A profiler timeline: when the host asked for each piece of work, and when the GPU did it."""

import json
import re
import tempfile
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from helpers import device, units
from helpers.bench import disturbance, timing
from helpers.show import style
from helpers.show.display import Picture, Table

# The categories of events in the profiler's trace.
_ON_GPU = ("kernel", "gpu_memcpy", "gpu_memset")
_ON_HOST = ("cuda_runtime", "cuda_driver")
_ROUNDS = 7  # the profiler slows its first calls down, so the median round is the one kept
_ROUND, _CANARY = "add2sort round", "add2sort proof"  # marks in the profile


class ProfilerError(RuntimeError):
    """The profiler cannot see what the GPU does."""


@dataclass(frozen=True)
class Span:
    """One call on the host, or one kernel, copy or fill on the GPU."""

    name: str
    start: float  # seconds since the call began
    duration: float
    launch: int  # the same for a host call and the GPU work that it asked for

    @property
    def end(self) -> float:
        return self.start + self.duration


@dataclass(frozen=True, repr=False)
class Timeline:
    host: list[Span]  # the CUDA calls that queued work
    gpu: list[Span]  # kernels, copies and fills
    returned: float  # when the Python call returned
    origin: str

    @property
    def busy(self) -> float:
        return sum(span.duration for span in self.gpu)

    @property
    def end(self) -> float:
        return max([self.returned, *(span.end for span in self.gpu)])

    def table(self) -> Table:
        """The GPU's work by name, in order of first appearance."""
        times: dict[str, list[float]] = {}
        for span in self.gpu:
            times.setdefault(span.name, []).append(span.duration)
        rows = [
            [name, str(len(each)), units.seconds(sum(each)), f"{sum(each) / (self.busy or 1):.0%}"]
            for name, each in times.items()
        ]
        note = "" if rows else "The function launched nothing on the GPU. "
        return Table(["on the GPU", "runs", "time", "share"], rows, f"{note}By the {self.origin}.")

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return plot_timelines({"": self})._repr_mimebundle_(**options)


def timeline(fn: Callable[[], object]) -> Timeline:
    """Profile one warmed-up call of `fn()`. The profiler makes the host somewhat slower."""
    device.require_gpu("Profiling")
    fn()
    torch.cuda.synchronize()
    monitor = disturbance.ContentionMonitor()
    found, disturbed = monitor.retry_if_disturbed(lambda: _profile(fn, monitor))
    if disturbed:
        disturbance.warn("The profile")
        return replace(found, origin=f"{found.origin}, disturbed by other work on the card")
    return found


class _Profile(NamedTuple):
    timeline: Timeline
    disturbed: bool


def _profile(fn: Callable[[], object], monitor: disturbance.ContentionMonitor) -> _Profile:
    kinds = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.filterwarnings("ignore", module="torch.profiler")
        with torch.profiler.profile(activities=kinds) as profiler:
            monitor.collect()  # The profiler is slow to start, so earlier watches say little.
            for _ in range(_ROUNDS):
                monitor.between_samples()
                with torch.profiler.record_function(_ROUND):
                    fn()
                torch.cuda.synchronize()
            watches = monitor.collect()
            # If the profiler misses this launch too, it is at fault, and `fn` may not be idle.
            with torch.profiler.record_function(_CANARY):
                torch.cuda._sleep(1000)
            torch.cuda.synchronize()
        path = Path(folder) / "trace.json"
        profiler.export_chrome_trace(str(path))
        events = json.loads(path.read_bytes())["traceEvents"]
    found = from_events(events, f"profiler, {timing.origin()}")
    return _Profile(found, disturbance.is_disturbed(watches, found.end))


def from_events(events: list[dict[str, Any]], origin: str) -> Timeline:
    """The median round among the profiler's `events`, which are in Chrome's trace format."""

    def marked(name: str) -> list[Timeline]:
        marks = [e for e in events if (e.get("cat"), e.get("name")) == ("user_annotation", name)]
        return [_round(mark, events, origin) for mark in marks]

    rounds = marked(_ROUND)
    if not rounds or not any(one.gpu for one in rounds + marked(_CANARY)):
        raise ProfilerError(
            "The profiler cannot see the GPU: it missed a kernel that was launched to test it. It "
            "needs NVIDIA's CUPTI library and the permission to profile, which some containers and "
            "WSL2 set-ups lack, and no other profiler may be attached. `helpers.measure` needs "
            "none of that."
        )
    return sorted(rounds, key=lambda one: one.end)[len(rounds) // 2]


def _round(marker: dict[str, Any], events: list[dict[str, Any]], origin: str) -> Timeline:
    """The launches that the host made within one marked stretch, and their work on the GPU."""

    def spans(categories: tuple[str, ...]) -> list[Span]:
        found = [
            Span(
                _short(event["name"]),
                (event["ts"] - marker["ts"]) / 1e6,
                event["dur"] / 1e6,
                event["args"]["correlation"],
            )
            for event in events
            if event.get("cat") in categories and "correlation" in event.get("args", {})
        ]
        return sorted(found, key=lambda span: span.start)

    returned = marker["dur"] / 1e6
    calls = {span.launch: span for span in spans(_ON_HOST) if 0 <= span.start <= returned}
    gpu = [span for span in spans(_ON_GPU) if span.launch in calls]
    host = [calls[launch] for launch in sorted({span.launch for span in gpu})]
    return Timeline(host, gpu, returned, origin)


def _short(name: str) -> str:
    """A C++ kernel's own name, without its namespaces, template arguments and parameters."""
    name = name.removeprefix("void ").replace("(anonymous namespace)::", "")
    return re.split(r"[<(]", name)[0].split("::")[-1].strip()


def plot_timelines(timelines: Mapping[str, Timeline], title: str = "") -> Picture:
    """Timelines on one time axis. A thin line joins each launch to the work that it asked for."""
    fig, _ = style.figure(8, 0.9 + 1.45 * len(timelines), len(timelines), sharex=True)
    said = []
    for ax, (name, one) in zip(fig.axes, timelines.items(), strict=True):
        _draw(ax, one)
        said.append(f"{name + ': ' if name else ''}{_summary(one)}")
        ax.set_title(said[-1], loc="left", fontsize=10)
    fig.axes[-1].set_xlabel("µs since the call began")
    origin = ", ".join(sorted({one.origin for one in timelines.values()}))
    style.headline(fig, title, origin)
    return Picture(fig, f"Host and GPU timelines. {'; '.join(said)}; {origin}.")


def _summary(one: Timeline) -> str:
    if not one.gpu:
        return f"launched nothing on the GPU, and returned after {units.seconds(one.returned)}"
    busy = f"GPU busy for {units.seconds(one.busy)} of {units.seconds(one.end)}"
    return f"{units.plural(len(one.host), 'launch')}, {busy}"


def _draw(ax: Any, one: Timeline) -> None:
    def bars(spans: list[Span]) -> list[tuple[float, float]]:
        return [(span.start * 1e6, span.duration * 1e6) for span in spans]

    edge = {"edgecolor": "white", "linewidth": 0.4}
    ax.broken_barh([(0, one.returned * 1e6)], (1.2, 0.6), color=style.tint(style.ORANGE))
    ax.broken_barh(bars(one.host), (1.2, 0.6), facecolor=style.ORANGE, **edge)
    ax.broken_barh(bars(one.gpu), (0, 0.6), facecolor=style.BLUE, **edge)
    asked = {span.launch: span.start + span.duration / 2 for span in one.host}
    for span in one.gpu:
        ax.plot([asked[span.launch] * 1e6, span.start * 1e6], [1.2, 0.6], style.MUTED, lw=0.5)
    ax.set_yticks([0.3, 1.5], ["GPU", "host"], fontsize=10)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
