"""Figures for "Is it right?"."""

import torch
from helpers import draw
from helpers.draw import OFF, Row
from helpers.show.display import Picture
from helpers.show.widgets import Explorer, explore

_MEMORY = torch.arange(12)
_MATRIX = _MEMORY.view(3, 4)
_VIEWS = {
    "x[::2]": _MEMORY[::2],
    "x[3:9]": _MEMORY[3:9],
    "m": _MATRIX,
    "m.t()": _MATRIX.t(),
    "m[:, 1]": _MATRIX[:, 1],
    "m[:, :2]": _MATRIX[:, :2],
}


def _view(view: str) -> Picture:
    x = _VIEWS[view]
    places = x.flatten().tolist()
    width = x.shape[-1]
    groups = [i // width for i in range(len(places))]
    owner = dict(zip(places, groups, strict=True))
    kind = "contiguous" if x.is_contiguous() else "not contiguous"
    title = f"{view}: shape {tuple(x.shape)}, strides {x.stride()}, {kind}"
    rows = draw.stretches("row", len(places), width)
    return draw.rows(
        Row(view, places, groups),
        Row("memory", range(12), [owner.get(i, OFF) for i in range(12)]),
        arrows=draw.moves(0, places),
        braces=rows if x.ndim == 2 else [(0, width - 1, "in reading order")],
        title=title,
        alt=f"{title}. In reading order, its elements are at {places} in memory.",
    )


def explore_views() -> Explorer:
    """Views of `x = torch.arange(12)` and of `m = x.view(3, 4)`."""
    return explore(_view, view=list(_VIEWS))


def tile_offsets() -> Picture:
    def line(row: int) -> Row:
        label = "" if row else "rows[:, None] * 7"
        return Row(label, [row * 7, None, *range(row * 7, row * 7 + 4)], [0, None, 2, 2, 2, 2])

    return draw.rows(
        Row("cols[None, :] * 1", [None, None, 0, 1, 2, 3], [None, None, 1, 1, 1, 1]),
        draw.SPACER,
        *map(line, range(4)),
        title="A column plus a row: the offsets of a 4 × 4 tile, for strides (7, 1)",
        alt="The column 0, 7, 14, 21 plus the row 0, 1, 2, 3 gives a four by four table of sums.",
    )
