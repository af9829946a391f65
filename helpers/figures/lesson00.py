"""Figures for "Your GPU"."""

import numpy as np
from helpers import draw, units
from helpers.bench import plots
from helpers.bench.sweep_results import Sweep
from helpers.draw import Row
from helpers.show import style
from helpers.show.display import Picture
from helpers.show.widgets import Explorer, explore
from matplotlib.patches import FancyArrowPatch


def machine() -> Picture:
    fig, ax = draw.canvas(7.5, 3.5)
    draw.box(ax, (0.1, 2.0, 1.5, 1.0), "CPU\nruns your Python", style.ORANGE)
    draw.box(ax, (0.1, 0.2, 1.5, 0.7), "host memory", style.ORANGE)
    draw.box(ax, (3.0, 0.05, 4.4, 3.3), "", None)
    ax.text(0.85, 3.17, "the host", ha="center", va="center", fontweight="bold")
    ax.text(5.2, 3.17, "the device", ha="center", va="center", fontweight="bold")
    for column in range(8):
        for row in range(2):
            label = "…" if (column, row) == (7, 0) else "SM"
            draw.box(ax, (3.2 + 0.505 * column, 2.2 + 0.42 * row, 0.46, 0.36), label, style.BLUE)
    draw.box(ax, (3.2, 1.7, 4.0, 0.38), "L2 cache: megabytes", style.SKY)
    draw.box(ax, (3.2, 0.2, 4.0, 0.7), "device memory: gigabytes\nyour tensors", style.GREEN)
    for start, end, width in (
        ((0.85, 0.9), (0.85, 2.0), 1.8),
        ((1.6, 0.55), (3.2, 0.55), 1.0),
        ((4.6, 0.9), (4.6, 1.7), 5.0),
    ):
        arrow = FancyArrowPatch(start, end, arrowstyle="<|-|>", mutation_scale=10 + 2 * width)
        arrow.set(linewidth=width, color=style.INK)
        ax.add_patch(arrow)
    ax.text(2.3, 0.68, 'x.to("cuda")', ha="center", family="monospace", fontsize=9)
    ax.text(4.85, 1.3, "memory bandwidth", va="center", fontweight="bold")
    return Picture(
        fig,
        "The host has a CPU and its own memory. A thin link leads to the device, where many SMs "
        "reach device memory through one L2 cache and a thick link labelled memory bandwidth.",
    )


def copy_of_eight() -> Picture:
    values = [3.0, 1.0, 4.0, 1.0, 5.0, 9.0, 2.0, 6.0]
    return draw.rows(
        Row("x: 8 × 4 bytes read", values, [0] * 8),
        Row("y: 8 × 4 bytes written", values, [2] * 8),
        arrows=draw.moves(0, range(8)),
        title="A copy of 32 bytes moves 64",
        alt="Eight floats are each read from x and written to y: 32 bytes read, 32 written.",
    )


def fit_the_model(copies: Sweep) -> Explorer:
    """The measured copy times, under a model whose two numbers the learner chooses."""
    sizes = np.array(copies.sizes)
    measured = np.array([copies.seconds("copy", int(n)) for n in sizes])

    def picture(overhead_us: float, GB_per_s: int) -> Picture:
        def model(n: np.ndarray) -> np.ndarray:
            return overhead_us * 1e-6 + n * copies.bytes_at(1) / (GB_per_s * 1e9)

        smooth = np.geomspace(sizes[0], sizes[-1], 100)
        fig, ax = style.figure()
        ax.plot(smooth, model(smooth), color=style.BLUE, label="overhead + bytes / bandwidth")
        ax.plot(sizes, measured, "o", color=style.MUTED, label="measured")
        ax.set(xlabel="elements", ylabel="time", ylim=(5e-7, 10 * measured[-1]))
        plots.log_axis(ax, "x", units.count)
        plots.log_axis(ax, "y", units.seconds)
        ax.grid(color=style.FAINT)
        ax.legend(frameon=False, loc="upper left")
        miss = np.exp(np.abs(np.log(model(sizes) / measured)).max())
        title = f"At its worst, this model is off by a factor of {miss:.1f}"
        style.headline(fig, title, copies.origin)
        return Picture(fig, f"Measured copy times against a two-number model. {title}.")

    return explore(
        picture,
        start={"overhead_us": 20, "GB_per_s": 500},
        overhead_us=[1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 14, 20, 30],
        GB_per_s=[int(round(125 * 2 ** (step / 4), -1)) for step in range(25)],
    )
