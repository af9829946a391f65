"""The look of every figure: its colours, its frame and its title."""

from collections.abc import Iterable
from typing import Any

from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, PINK = "#0072B2", "#E69F00", "#009E73", "#CC79A7"
SKY, VERMILION, YELLOW = "#56B4E9", "#D55E00", "#F0E442"
PALETTE = (BLUE, ORANGE, GREEN, PINK, SKY, VERMILION, "#332288", "#999933")
INK, MUTED, FAINT, BAD = "#222222", "#6B6B6B", "#E6E6E6", "#C1121F"

# A contender keeps its colour throughout the course.
_TORCH = ("add", "sum", "bincount", "cumsum", "sort")
_TRITON = ("add", "reduce_sum", "histogram", "scan", "sort_rows", "radix_sort")
_CONTENDERS = {
    **{f"torch.{name}": ORANGE for name in _TORCH},
    **{f"{prefix}{name}": BLUE for name in _TRITON for prefix in ("", "Triton ")},
    "cuBLAS": GREEN,
    "cuBLAS in float32": MUTED,
    "Triton matmul": BLUE,
    "cub_sort": GREEN,
    "bare CUB": INK,
    "GraphCache(torch.sort)": VERMILION,
    "GraphCache(cub_sort)": SKY,
    "GraphCache(radix_sort)": "#332288",
    "fast_sort": PINK,
    "tuned": BLUE,
    "copy": MUTED,
}
# For names that belong to one figure only: from Paul Tol's colour-blind-safe "muted" set.
_SPARE = ("#882255", "#44AA99", "#999933", "#AA4499", "#CC6677", "#117733", "#88CCEE", "#DDCC77")


def contender_colours(names: Iterable[str]) -> dict[str, str]:
    names = list(names)
    others = [name for name in names if name not in _CONTENDERS]
    return {
        name: _CONTENDERS.get(name) or _SPARE[others.index(name) % len(_SPARE)] for name in names
    }


def tint(colour: str, strength: float = 0.3) -> str:
    """`colour` thinned with white, so that dark text reads on it."""
    red, green, blue = (1 - strength * (1 - part) for part in to_rgb(colour))
    return to_hex((red, green, blue))


def figure(
    width: float = 7.5, height: float = 3.8, *grid: int, **options: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, in inches. `grid` and `options` go to `Figure.subplots`.

    It is opaque white, so that it reads in a dark theme, and unknown to pyplot, so that it is
    shown only when asked for.
    """
    fig = Figure(figsize=(width, height), facecolor="white")
    fig.set_layout_engine("constrained", w_pad=0.08, h_pad=0.06)
    axes = fig.subplots(*grid, **options)
    for ax in fig.axes:
        ax.set_facecolor("white")
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color(MUTED)
        ax.tick_params(color=MUTED, labelcolor=INK, labelsize=9)
        ax.set_axisbelow(True)
    return fig, axes


def headline(fig: Figure, title: str, origin: str = "") -> None:
    """The title at the top left and, for measurements, their `origin` at the bottom right."""
    if title:
        fig.suptitle(title, x=0.01, ha="left", fontsize=11.5, fontweight="bold", color=INK)
    if origin:
        fig.supxlabel(origin, x=0.99, ha="right", fontsize=8.5, color=MUTED)
