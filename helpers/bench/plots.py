"""Plots of measurements. Each names the card, and says whether it was measured here or recorded."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal

from helpers import units
from helpers.bench.sweep_results import MatmulLimit, Sweep
from helpers.bench.timing import Clock, Timing
from helpers.show import style
from helpers.show.display import Picture
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

_MARKERS = "osD^vP*X"


def plot_throughput(
    sweep: Sweep, clock: Clock = "device", title: str = "", marks: Mapping[str, float] | None = None
) -> Picture:
    """GB/s or keys/s against size, under the copy limit. `marks` labels sizes of interest."""
    in_bytes = sweep.unit == "GB/s"
    limit = sweep.copy_bandwidth / 1e9 / (1 if in_bytes else sweep.bytes_at(1))
    unit = "GB/s" if in_bytes else "billion keys/s"

    fig, ax = style.figure()
    ends = _curves(ax, sweep, clock, lambda size, seconds: sweep.amount(size) / 1e9 / seconds)
    label = "copy limit" if in_bytes else "copy limit (each key read once, written once)"
    if not sweep.copy_disturbed:
        _limit_line(ax, limit, f"{label}: {units.figures(limit)} {unit}")
    if in_bytes:
        ax.set_ylim(0, max(ax.get_ylim()[1], 1.12 * limit))
    else:
        log_axis(ax, "y", units.figures)
        ax.set_ylim(top=max(ax.get_ylim()[1], 1.8 * limit))
    for text, size in (marks or {}).items():
        ax.axvline(size, color=style.MUTED, linestyle=":", linewidth=1)
        place = {"xycoords": ax.get_xaxis_transform(), "xytext": (4, 0)}
        ax.annotate(text, (size, 0.03), textcoords="offset points", fontsize=9, **place)
    ax.set_ylabel(f"{unit} (higher is better)")
    alt = f"Throughput against size. In {unit} at the largest size: {_listed(ends)}."
    return _finish(fig, ax, sweep, clock, title, alt)


def plot_flops(sweep: Sweep, clock: Clock = "device", title: str = "") -> Picture:
    """TFLOP/s against size, under the matmul limit. The problem must count its `flops`."""
    fig, ax = style.figure()
    ends = _flop_curves(ax, sweep, clock)
    if (limit := sweep.matmul_limit) and not limit.disturbed:
        _limit_line(ax, limit.flops / 1e12, _matmul_label(limit))
    ax.set_ylim(0, 1.08 * ax.get_ylim()[1])
    return _finish(fig, ax, sweep, clock, title, f"Arithmetic rate against size. {ends}")


def plot_roofline(sweep: Sweep, clock: Clock = "device", title: str = "") -> Picture:
    """TFLOP/s against arithmetic intensity, under the roof that the two limits make.

    The intensity counts the least bytes that the problem needs, and not what a contender moves.
    """
    intensity = {size: sweep.flops_at(size) / sweep.bytes_at(size) for size in sweep.sizes}
    fig, ax = style.figure(7.5, 4.2)
    ends = _flop_curves(ax, sweep, clock, intensity)
    limit = sweep.matmul_limit
    if limit and intensity and not (limit.disturbed or sweep.copy_disturbed):
        ridge = limit.flops / sweep.copy_bandwidth
        spanned = [ridge, *intensity.values()]
        corners = [min(spanned) / 2, ridge, max(spanned) * 2]
        roof = [min(x, ridge) * sweep.copy_bandwidth / 1e12 for x in corners]
        ax.plot(corners, roof, color=style.MUTED, linestyle="--", linewidth=1.2)
        slope = f"copy limit: {units.figures(sweep.copy_bandwidth / 1e9)} GB/s"
        words = f"{_matmul_label(limit)}\n{slope}\nridge: {units.figures(ridge)} FLOP per byte"
        ax.text(0.02, 0.98, words, transform=ax.transAxes, va="top", fontsize=9, c=style.MUTED)
    log_axis(ax, "y", units.figures)
    axis = "arithmetic intensity, FLOP per byte"
    return _finish(fig, ax, sweep, clock, title, f"A roofline. {ends}", axis)


def _flop_curves(
    ax: Any, sweep: Sweep, clock: Clock, places: Mapping[int, float] | None = None
) -> str:
    """Draw each contender's TFLOP/s. Returns a sentence about where the curves end."""
    ends = _curves(ax, sweep, clock, lambda n, seconds: sweep.flops_at(n) / 1e12 / seconds, places)
    ax.set_ylabel("TFLOP/s (higher is better)")
    return f"In TFLOP/s at the largest size: {_listed(ends)}."


def _listed(ends: Mapping[str, float | None], form: Callable[[float], str] = units.figures) -> str:
    return ", ".join(
        f"{name} {'has no result' if value is None else form(value)}"
        for name, value in ends.items()
    )


def _matmul_label(limit: MatmulLimit) -> str:
    return f"{limit.dtype} matmul limit: {units.figures(limit.flops / 1e12)} TFLOP/s"


def plot_times(
    measured: Sweep | Mapping[str, Timing],
    clock: Clock | Literal["both"] = "device",
    title: str = "",
) -> Picture:
    """Time against size for a sweep, or bars for named timings. Bars can show "both" clocks."""
    if not isinstance(measured, Sweep):
        return _timing_bars(measured, ["device", "call"] if clock == "both" else [clock], title)
    if clock == "both":
        raise ValueError('a sweep is plotted for one clock at a time: "device" or "call"')
    fig, ax = style.figure()
    ends = _curves(ax, measured, clock, lambda size, seconds: seconds)
    log_axis(ax, "y", units.seconds)
    ax.set_ylabel(f"{clock} time (lower is better)")
    alt = f"Time against size. At the largest size: {_listed(ends, units.seconds)}."
    return _finish(fig, ax, measured, clock, title, alt)


def plot_bars(values: Mapping[str, float], unit: str, title: str, origin: str) -> Picture:
    """One bar a value. `origin` says where they came from, as an experiment's `.origin` does."""
    fig, ax = _bar_axes(list(values), 0.42)
    colours = style.contender_colours(values)
    bars = ax.barh(range(len(values)), list(values.values()), 0.62, color=list(colours.values()))
    ax.bar_label(bars, [units.figures(value) for value in values.values()], padding=4, fontsize=9)
    ax.set_xlabel(unit)
    style.headline(fig, title, origin)
    summary = ", ".join(f"{name} {units.figures(value)}" for name, value in values.items())
    return Picture(fig, f"{title}. Bars, in {unit}: {summary}; {origin}.")


def _timing_bars(timings: Mapping[str, Timing], clocks: list[Clock], title: str) -> Picture:
    if not timings:
        raise ValueError("there are no timings to plot")
    fig, ax = _bar_axes(list(timings), 0.2 + 0.24 * len(clocks))
    colours = list(style.contender_colours(timings).values())
    height, said = 0.72 / len(clocks), []
    for row, name in enumerate(clocks):
        spans = [timing.on(name) for timing in timings.values()]
        below = [abs(span.low - span.median) * 1e6 for span in spans]
        above = [abs(span.high - span.median) * 1e6 for span in spans]
        bars = ax.barh(
            [i + (row - (len(clocks) - 1) / 2) * height for i in range(len(spans))],
            [span.median * 1e6 for span in spans],
            height * 0.92,
            xerr=[below, above],
            color=[style.tint(colour, 0.4) for colour in colours] if row else colours,
            error_kw={"ecolor": style.INK, "elinewidth": 1},
        )
        suffix = f" {name}" if len(clocks) > 1 else ""
        labels = [span.text + suffix for span in spans]
        for bar, span in zip(bars, spans, strict=True):
            if span.disturbed:
                bar.set(hatch="xx", fill=False, edgecolor=style.MUTED)
        ax.bar_label(bars, labels, padding=4, fontsize=9)
        said += [f"{who} {label}" for who, label in zip(timings, labels, strict=True)]
    ax.set_xlabel(f"{' and '.join(clocks)} time, µs (shorter is better)")
    caches = " and ".join(sorted({timing.cache for timing in timings.values()}))
    origin = f"{caches} L2 · " + ", ".join(sorted({timing.origin for timing in timings.values()}))
    if any(timing.on(name).disturbed for timing in timings.values() for name in clocks):
        origin = f"? marks a time that was disturbed by other work on the card\n{origin}"
    style.headline(fig, title, origin)
    return Picture(fig, f"{title or 'Times'}. Bars: {', '.join(said)}; {origin}.")


def _bar_axes(names: list[str], inches_each: float) -> tuple[Figure, Any]:
    fig, ax = style.figure(7.5, 1.25 + inches_each * len(names))
    ax.set_yticks(range(len(names)), names, fontsize=10)
    ax.tick_params(axis="y", length=0)
    ax.invert_yaxis()
    ax.margins(x=0.22)
    ax.grid(axis="x", color=style.FAINT)
    return fig, ax


def _curves(
    ax: Any,
    sweep: Sweep,
    clock: Clock,
    height: Callable[[int, float], float],
    places: Mapping[int, float] | None = None,
) -> dict[str, float | None]:
    """Draw each contender's median inside its quantile band.

    Returns each one's height at the sweep's largest size, or None if its curve does not get there.

    A disturbed time is a cross that is not part of the curve. `places` says where on the x axis
    each size goes, if not at the size itself.
    """
    ends: dict[str, float | None] = dict.fromkeys(sweep.contenders)
    places = places or {size: size for size in sweep.sizes}
    for i, (name, colour) in enumerate(style.contender_colours(sweep.contenders).items()):
        curve = {size: timing.on(clock) for size, timing in sweep.curve(name).items()}
        spans = {size: span for size, span in curve.items() if not span.disturbed}
        if disturbed := [size for size in curve if size not in spans]:
            crosses = [height(size, curve[size].median) for size in disturbed]
            xs = [places[size] for size in disturbed]
            ax.plot(xs, crosses, "x", color=colour, label=f"{name}, disturbed")
        if not spans:
            continue
        low, median, high = (
            [height(size, getattr(span, part)) for size, span in spans.items()]
            for part in ("low", "median", "high")
        )
        xs = [places[size] for size in spans]
        ax.fill_between(xs, low, high, color=colour, alpha=0.2, linewidth=0)
        look = {"marker": _MARKERS[i % len(_MARKERS)], "markersize": 5, "markerfacecolor": "none"}
        ax.plot(xs, median, color=colour, label=name, linewidth=1.7, **look)
        ends[name] = dict(zip(spans, median, strict=True)).get(sweep.sizes[-1])
    return ends


def _limit_line(ax: Any, level: float, text: str) -> None:
    ax.axhline(level, color=style.MUTED, linestyle="--", linewidth=1.2)
    place = {"xycoords": ax.get_yaxis_transform(), "xytext": (0, 4), "textcoords": "offset points"}
    ax.annotate(text, (0.01, level), fontsize=9, color=style.MUTED, **place)


def log_axis(ax: Any, which: str, form: Callable[[float], str]) -> None:
    """Put the "x" or "y" axis, once its data is drawn, on a log scale with labels in `form`."""
    axis = getattr(ax, f"{which}axis")
    if math.isinf(axis.get_minpos()):  # there is no data: every ratio was disturbed, perhaps
        axis.set_ticks([])
        return
    ax.set(**{f"{which}scale": "log"})
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=20))
    axis.set_major_formatter(lambda value, _: form(value))
    axis.set_minor_formatter(NullFormatter())


def _finish(
    fig: Figure, ax: Any, sweep: Sweep, clock: Clock, title: str, alt: str, axis: str = ""
) -> Picture:
    """Add what every plot of a sweep has: the x axis, the legend, the title and the origin."""
    if sweep.points:
        log_axis(ax, "x", units.count)
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    what = axis or sweep.axis or ("elements" if sweep.unit == "GB/s" else "keys")
    ax.set_xlabel("\n".join([what, *sweep.remarks(clock)]))
    ax.grid(color=style.FAINT)
    caches = " and ".join(sorted({point.timing.cache for point in sweep.points}) or [sweep.cache])
    method = f"{sweep.problem} · {clock} time, {caches} L2 · {sweep.origin}"
    style.headline(fig, title or sweep.problem, method)
    disturbed = any(point.timing.on(clock).disturbed for point in sweep.points)
    caveat = " Times that were disturbed by other work on the card are left out." * disturbed
    return Picture(fig, f"{title or sweep.problem}. {alt} {sweep.origin}.{caveat}")
