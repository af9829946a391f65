"""Figures for "CUDA graphs"."""

from helpers import draw
from helpers.bench import timelines
from helpers.figures.lesson03 import model_timeline
from helpers.show import style
from helpers.show.display import Picture
from helpers.show.widgets import Explorer, explore


def capture_then_replay() -> Picture:
    fig, ax = draw.canvas(8, 2.5)
    names = ["count", "scan", "scatter", "count", "scan", "scatter"]
    arrow = {"arrowstyle": "->", "color": style.INK, "shrinkA": 0, "shrinkB": 0}
    for bottom, label in ((2.0, "capture, once"), (1.05, "the graph"), (0.1, "every call after")):
        ax.text(0, bottom + 0.2, label, va="center", fontweight="bold")
    for i, name in enumerate(names):
        left = 1.55 + 1.08 * i
        draw.box(ax, (left, 2.0, 0.85, 0.4), "launch", style.ORANGE)
        draw.box(ax, (left, 1.05, 0.85, 0.4), name, style.BLUE)
        dotted = arrow | {"linestyle": ":"}
        ax.annotate("", (left + 0.42, 1.45), (left + 0.42, 2.0), arrowprops=dotted)
        if i:
            ax.annotate("", (left, 1.25), (left - 0.23, 1.25), arrowprops=arrow)
    ax.text(2.05, 1.72, "noted down", va="center", fontsize=9, color=style.MUTED)
    draw.box(ax, (1.55, 0.1, 0.85, 0.4), "replay", style.ORANGE)
    ax.annotate("", (1.97, 1.05), (1.97, 0.5), arrowprops=arrow)
    ax.text(2.05, 0.77, "runs the whole chain", va="center", fontsize=9, color=style.MUTED)
    return Picture(
        fig,
        "During a capture, six launches are noted down as a chain of six kernels. After that, "
        "one replay runs the whole chain.",
    )


def _gain(launches: int, kernel_us: int, host_us: int) -> Picture:
    called = model_timeline([(i + 1) * host_us * 1e-6 for i in range(launches)], kernel_us)
    replayed = model_timeline([host_us * 1e-6] * launches, kernel_us)
    title = f"The graph is {called.end / replayed.end:.1f}× as fast"
    return timelines.plot_timelines({"called": called, "replayed": replayed}, title)


def explore_the_gain() -> Explorer:
    return explore(
        _gain,
        start={"launches": 12, "kernel_us": 4, "host_us": 15},
        launches=[1, 2, 4, 8, 12, 16, 24],
        kernel_us=[2, 4, 8, 16, 32, 64, 128],
        host_us=[5, 10, 15, 20, 30],
    )
