"""Diagrams of small arrays: rows of boxes, with arrows between them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from helpers.show import style
from helpers.show.display import Picture
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch, Rectangle

Place = tuple[int, int]  # row, column
Arrow = tuple[Place, Place]
Brace = tuple[int, int, str]  # the first column, the last column, and a label above them
OFF = "off"  # as a group: a box that is there but takes no part, such as a masked lane
_CENTRED = {"ha": "center", "va": "center"}


@dataclass(frozen=True)
class Row:
    """A label and one box a value. None leaves a gap.

    `groups` colours the boxes, one entry each: a number picks a colour, None is plain, OFF is
    greyed out and "bad" is red. `boxed=False` draws the values alone, as for indices.
    """

    label: str
    values: Any  # a list, range, array or tensor
    groups: Any = None
    boxed: bool = True


SPACER = Row("", [None], boxed=False)


def stretches(name: str, columns: int, width: int) -> list[Brace]:
    """Braces that number each `width` of the `columns`: "block 0", "block 1", and so on."""
    firsts = range(0, columns, width)
    return [(i, min(i + width, columns) - 1, f"{name} {i // width}") for i in firsts]


def moves(row: int, places: Iterable[int]) -> list[Arrow]:
    """An arrow from each column of `row` to its place in the next row."""
    return [((row, column), (row + 1, place)) for column, place in enumerate(places)]


def rows(
    *lines: Row,
    alt: str,
    title: str = "",
    arrows: Iterable[Arrow] = (),
    braces: Iterable[Brace] = (),
) -> Picture:
    """Draw `lines` top to bottom. An arrow has the colour of the box that it leaves."""
    arrows, braces = list(arrows), list(braces)
    texts = [[_text(value) for value in _listed(line.values)] for line in lines]
    groups = [_groups(line, len(text)) for line, text in zip(lines, texts, strict=True)]
    longest = max((len(text) for line in texts for text in line if text), default=1)
    width = max(1.0, 0.27 * longest + 0.25)  # of a box, whose height is 1

    crossed = {row for (a, _), (b, _) in arrows for row in range(min(a, b), max(a, b))}
    tops = [0.0]
    for row, line in enumerate(lines):
        tops.append(tops[-1] + (1.0 if line.boxed else 0.7) + (1.3 if row in crossed else 0.22))
    left = -0.25 * max(len(part) for line in lines for part in line.label.split("\n")) - 0.5
    right, top = width * max(map(len, texts)) + 0.2, -1.1 if braces else -0.1
    inches = min(0.36, 9.5 / (right - left))  # for each unit of the coordinates
    points = 10 * inches / 0.36  # the font's size

    size = max((right - left) * inches, 0.105 * len(title)), (tops[-1] - top) * inches
    fig, ax = style.figure(size[0] + 0.15, size[1] + (0.5 if title else 0.15))
    ax.set(xlim=(left, right), ylim=(tops[-1], top), aspect="equal", anchor="W")
    ax.axis("off")
    for line, y, line_texts, line_groups in zip(lines, tops, texts, groups, strict=False):
        middle = y + (0.52 if line.boxed else 0.4)
        ax.text(-0.3, middle, line.label, ha="right", va="center", fontsize=points, c=style.INK)
        for column, (text, group) in enumerate(zip(line_texts, line_groups, strict=True)):
            if text is None:
                continue
            if line.boxed:
                ax.add_patch(Rectangle((column * width + 0.04, y), width - 0.08, 1, **_look(group)))
            ink = style.INK if line.boxed and group != OFF else style.MUTED
            ax.text((column + 0.5) * width, middle, text, fontsize=points, color=ink, **_CENTRED)
    for (row, column), (to_row, to_column) in arrows:
        start = (column + 0.5) * width, tops[row] + (row < to_row)
        end = (to_column + 0.5) * width, tops[to_row] + (row > to_row)
        bend = f"arc3,rad={(-0.4 if column < to_column else 0.4) * (row == to_row)}"
        arrow = FancyArrowPatch(start, end, arrowstyle="-|>", connectionstyle=bend)
        arrow.set(color=_colour(groups[row][column]), mutation_scale=9, linewidth=1.1)
        ax.add_patch(arrow)
    for first, last, text in braces:
        x, to_x = first * width + 0.1, (last + 1) * width - 0.1
        ax.plot([x, x, to_x, to_x], [-0.12, -0.3, -0.3, -0.12], color=style.MUTED, linewidth=1)
        ax.text((x + to_x) / 2, -0.42, text, ha="center", fontsize=points * 0.95, c=style.INK)
    style.headline(fig, title)
    return Picture(fig, alt)


def _listed(values: Any) -> list[Any]:
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _groups(line: Row, length: int) -> Sequence[Any]:
    groups = [None] * length if line.groups is None else _listed(line.groups)
    if len(groups) != length:
        raise ValueError(f"row {line.label!r} has {length} values but {len(groups)} groups")
    return groups


def _text(value: Any) -> str | None:
    if isinstance(value, bool):
        return "T" if value else "F"
    if isinstance(value, float):
        return f"{value:.4g}"
    return None if value is None else str(value)


def _colour(group: Any) -> str:
    if group is None or group == OFF:
        return style.MUTED
    return style.BAD if group == "bad" else style.PALETTE[int(group) % len(style.PALETTE)]


def _look(group: Any) -> dict[str, Any]:
    if group == OFF:
        return {"facecolor": "#F4F4F4", "edgecolor": "#AAAAAA", "linestyle": (0, (2, 2))}
    fill = "white" if group is None else style.tint(_colour(group))
    return {"facecolor": fill, "edgecolor": _colour(group)}


def canvas(width: float, height: float) -> tuple[Figure, Any]:
    """A blank figure for a free-form diagram, with coordinates in inches from the bottom left."""
    fig, ax = style.figure(width, height)
    ax.set(xlim=(0, width), ylim=(0, height))
    ax.axis("off")
    return fig, ax


def box(ax: Any, bounds: tuple[float, float, float, float], text: str, colour: str | None) -> None:
    """A labelled box at (left, bottom, width, height). With no colour, it is only an outline."""
    left, bottom, width, height = bounds
    fill, edge = (style.tint(colour), colour) if colour else ("none", style.MUTED)
    ax.add_patch(Rectangle((left, bottom), width, height, facecolor=fill, edgecolor=edge))
    ax.text(left + width / 2, bottom + height / 2, text, fontsize=9.5, color=style.INK, **_CENTRED)
