"""Figures for "How fast is it?"."""

import statistics
from dataclasses import replace

from helpers import draw, units
from helpers.bench import plots, timelines
from helpers.bench.sweep_results import Sweep
from helpers.bench.timelines import Span, Timeline
from helpers.show import style
from helpers.show.display import Picture
from helpers.show.widgets import Explorer, explore


def each_call(times: list[float], origin: str) -> Picture:
    fig, ax = style.figure()
    ax.plot(range(1, len(times) + 1), times, ".", color=style.BLUE)
    mean, median = statistics.mean(times), statistics.median(times)
    ax.axhline(mean, color=style.VERMILION, linestyle="--", label=f"mean: {units.seconds(mean)}")
    ax.axhline(median, color=style.INK, linewidth=1, label=f"median: {units.seconds(median)}")
    first = f"first call: {units.seconds(times[0])}"
    ax.annotate(first, (1, times[0]), xytext=(8, -3), textcoords="offset points")
    ax.set(xlabel="call number", ylabel="time")
    plots.log_axis(ax, "y", units.seconds)
    ax.legend(frameon=False, loc="upper right")
    style.headline(fig, f"The same call, {len(times)} times", origin)
    return Picture(fig, f"The time of each call. The {first}; the median: {units.seconds(median)}.")


def model_timeline(launched_at: list[float], kernel_us: int) -> Timeline:
    """Kernels that run one after another, each no sooner than its launch.

    Kernels with the same launch time share one launch, as in the replay of a graph.
    """
    host = {at: Span("launch", at - 2e-6, 2e-6, i) for i, at in enumerate(launched_at)}
    gpu, free = [], 0.0
    for at in launched_at:
        gpu.append(Span("kernel", max(free, at), kernel_us * 1e-6, host[at].launch))
        free = gpu[-1].end
    return Timeline(list(host.values()), gpu, launched_at[-1], "a model, not a measurement")


def _queue(host_us: int, kernel_us: int) -> Picture:
    model = model_timeline([(i + 1) * host_us * 1e-6 for i in range(6)], kernel_us)
    title = "The host sets the pace" if host_us > kernel_us else "The GPU sets the pace"
    return timelines.plot_timelines({"": model}, title)


def explore_the_queue() -> Explorer:
    return explore(
        _queue,
        start={"host_us": 20, "kernel_us": 5},
        host_us=range(5, 45, 5),
        kernel_us=[2, 5, 10, 15, 20, 30, 50, 100],
    )


def events_with_and_without_a_stall() -> Picture:
    fig, ax = draw.canvas(7.5, 2.7)
    for bottom, title, start, kernel in (
        (1.5, "events alone", 1.4, 3.7),
        (0.1, "after a stall", 4.6, 4.6),
    ):
        ax.text(0, bottom + 0.3, title, va="center", fontweight="bold")
        if start == kernel:
            text = "stall, while the host queues the rest"
            draw.box(ax, (1.4, bottom + 0.05, 3.2, 0.5), text, style.MUTED)
        else:
            text = "idle: the host is in the wrapper"
            ax.text(2.55, bottom + 0.3, text, ha="center", va="center", fontsize=9.5)
        draw.box(ax, (kernel, bottom + 0.05, 1.0, 0.5), "kernel", style.BLUE)
        for x, name, side in ((start, "start ", "right"), (kernel + 1, " end", "left")):
            ax.plot([x, x], [bottom, bottom + 0.85], color=style.VERMILION, linewidth=2)
            ax.text(x, bottom + 0.75, name, ha=side, va="center", color=style.VERMILION)
        ends = (start, bottom + 0.75), (kernel + 1, bottom + 0.75)
        ax.annotate("", *ends, arrowprops={"arrowstyle": "<->", "color": style.INK})
        ax.text((start + kernel + 1) / 2, bottom + 0.92, "measured", ha="center", fontsize=9.5)
    style.headline(fig, "What the GPU does between two events")
    return Picture(
        fig,
        "With events alone, the measured stretch holds idle time and then the kernel. After a "
        "stall, it holds the kernel only.",
    )


def cold_against_warm(cold: Sweep, warm: Sweep, l2_bytes: int) -> Picture:
    points = [replace(p, contender=f"{s.cache} L2") for s in (cold, warm) for p in s.points]
    both = replace(cold, contenders=["cold L2", "warm L2"], points=points)
    marks = {"the three vectors\njust fill the L2": l2_bytes / cold.bytes_at(1)}
    return plots.plot_throughput(both, title="One kernel, two curves", marks=marks)
