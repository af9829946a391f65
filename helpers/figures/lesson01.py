"""Figures for "Vector add"."""

from helpers import draw, units
from helpers.draw import OFF, Row
from helpers.show.display import Picture
from helpers.show.widgets import Explorer, explore


def blocks_of_an_add(a: list[float], b: list[float], block: int) -> Picture:
    n = len(a)
    owners = [i // block for i in range(n)]
    return draw.rows(
        Row("a", a, owners),
        Row("b", b, owners),
        Row("out", [x + y for x, y in zip(a, b, strict=True)], owners),
        Row("index", range(n), boxed=False),
        arrows=draw.moves(1, range(n)),
        braces=draw.stretches("block", n, block),
        alt=f"Vectors a, b and out of {n} elements, cut into blocks of {block}.",
    )


def lanes(n: int, BLOCK: int) -> Picture:
    """What each program computes for `offsets` and `mask`."""
    programs = -(-n // BLOCK)
    offsets = range(programs * BLOCK)
    groups = [i // BLOCK if i < n else OFF for i in offsets]
    title = (
        f"n = {n}, BLOCK = {BLOCK}: {units.plural(programs, 'program')}, "
        f"{units.plural(len(offsets) - n, 'lane')} masked off"
    )
    return draw.rows(
        Row("pid * BLOCK", [i // BLOCK * BLOCK for i in offsets], boxed=False),
        Row("+ arange(0, BLOCK)", [i % BLOCK for i in offsets], boxed=False),
        Row("= offsets", offsets, [i // BLOCK for i in offsets]),
        Row("mask", [i < n for i in offsets], groups),
        braces=draw.stretches("program" if BLOCK > 2 else "p", len(offsets), BLOCK),
        title=title,
        alt=f"Each program's offsets and mask. {title}.",
    )


def explore_lanes() -> Explorer:
    return explore(lanes, start={"n": 10, "BLOCK": 4}, n=range(1, 17), BLOCK=[1, 2, 4, 8, 16])
