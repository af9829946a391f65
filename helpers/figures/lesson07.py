"""Figures for "Sorting in a block"."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

import torch
from helpers import draw, units
from helpers.bench.sweep_results import Sweep
from helpers.draw import Row
from helpers.show import style
from helpers.show.display import BadInput, Picture
from helpers.show.widgets import Explorer, explore

Pair = tuple[int, int]  # the wire that gets the smaller key, and the one that gets the larger
Network = Sequence[Sequence[Pair]]

_STEP = 0.3  # between the arrows of a stage that would overlap
_SIXTEEN = {
    "shuffled": [11, 4, 14, 7, 2, 16, 9, 5, 13, 1, 8, 15, 3, 10, 6, 12],
    "sorted": list(range(1, 17)),
    "reversed": list(range(16, 0, -1)),
}


def compare_exchange(a: list[int], b: list[int]) -> Picture:
    swapped = [int(x > y) for x, y in zip(a, b, strict=True)]
    return draw.rows(
        Row("lane", range(len(a)), boxed=False),
        Row("a", a, [0] * len(a)),
        Row("b", b, [1] * len(b)),
        draw.SPACER,
        Row("minimum(a, b)", list(map(min, a, b)), swapped),
        Row("maximum(a, b)", list(map(max, a, b)), [1 - s for s in swapped]),
        alt=f"{len(a)} lanes each take the minimum and the maximum of a pair of keys.",
    )


def _checked(stages: Network, wires: int) -> Network:
    """`stages` without an exercise's blanks (`...`). Raises BadInput unless it is a network."""
    if not isinstance(stages, list | tuple):
        raise BadInput("A network is a list of stages, such as `[[(0, 1)], [(1, 2)]]`.")
    found = []
    for number, stage in enumerate(stages, start=1):
        pairs = stage if isinstance(stage, list | tuple) else [stage]
        found.append([pair for pair in pairs if pair is not ...])
        for pair in found[-1]:
            is_pair = isinstance(pair, list | tuple) and len(pair) == 2 and pair[0] != pair[1]
            if not (is_pair and all(isinstance(w, Integral) and 0 <= int(w) < wires for w in pair)):
                raise BadInput(
                    f"Stage {number} holds {pair!r}. With {wires} keys, a stage is a list of pairs "
                    f"of different wires from 0 to {wires - 1}, such as `[(0, 1)]`."
                )
    return found


def _history(stages: Network, keys: Sequence[float]) -> list[list[float]]:
    """The keys at the start and after each stage."""
    states = [list(keys)]
    for stage in stages:
        state = list(states[-1])
        for low, high in stage:
            state[low], state[high] = sorted((state[low], state[high]))
        states.append(state)
    return states


def _levels(stages: Network) -> list[int]:
    """The level of each stage of a bitonic network. A level ends with neighbours."""
    ends = [abs(stage[0][0] - stage[0][1]) == 1 for stage in stages]
    return [1 + sum(ends[:number]) for number in range(len(stages))]


def _direction(pair: Pair) -> str:
    return style.BLUE if pair[0] < pair[1] else style.ORANGE


def _wires(
    ax: Any, stages: Network, wires: int, gap: float, colour: Callable[[int, Pair], str]
) -> list[float]:
    """Draw the wires and arrows. Returns where each stage begins, and where the last ends."""
    edges = [0.0]
    for number, stage in enumerate(stages):
        reach: list[int] = []  # the lowest wire that each column of arrows has got to
        for pair in sorted(stage, key=min):
            column = next((i for i, end in enumerate(reach) if end < min(pair)), len(reach))
            reach[column : column + 1] = [max(pair)]
            x, ink = edges[-1] + gap + column * _STEP, colour(number, pair)
            look = {"arrowstyle": "-|>", "color": ink, "shrinkA": 0, "shrinkB": 0, "lw": 1.4}
            ax.annotate("", (x, pair[1]), (x, pair[0]), arrowprops=look)
            ax.plot(x, pair[0], "o", color=ink, markersize=3.5)
        edges.append(edges[-1] + 2 * gap + max(len(reach) - 1, 0) * _STEP)
    ax.hlines(range(wires), 0, edges[-1], color="#BBBBBB", linewidth=0.9, zorder=0.5)
    ax.set(xlim=(-0.4, edges[-1] + 0.4), ylim=(wires - 0.4, -1.3))
    ax.set(xticks=[], yticks=range(wires), ylabel="wire")
    ax.tick_params(length=0, labelcolor=style.MUTED)
    ax.spines[:].set_visible(False)
    return edges


def _name_levels(ax: Any, stages: Network, edges: list[float]) -> None:
    levels = _levels(stages)
    for level in set(levels):
        first = levels.index(level)
        left, right = edges[first] + 0.08, edges[first + level] - 0.08
        ax.plot([left, left, right, right], [-0.55, -0.7, -0.7, -0.55], color=style.MUTED, lw=1)
        ax.text((left + right) / 2, -0.85, f"level {level}", ha="center", fontsize=9)


def network(stages: Network, keys: Sequence[float], levels: bool = False) -> Picture:
    """A network with the keys on its wires. Those that a stage has moved are shaded."""
    stages = _checked(stages, len(keys))
    states = _history(stages, keys)
    fig, ax = style.figure(1.2 + 1.1 * len(stages), 0.6 + 0.38 * len(keys))
    edges = _wires(ax, stages, len(keys), 0.7, lambda number, pair: _direction(pair))
    for x, before, state in zip(edges, [states[0], *states], states, strict=False):
        for wire, key in enumerate(state):
            fill = "white" if key == before[wire] else style.tint(style.YELLOW, 0.6)
            frame = {"boxstyle": "round,pad=0.25", "facecolor": fill, "edgecolor": style.MUTED}
            ax.text(x, wire, f"{key:g}", ha="center", va="center", fontsize=10, bbox=frame)
    if levels and all(stages):
        _name_levels(ax, stages, edges)
    else:
        for number, (left, right) in enumerate(zip(edges, edges[1:], strict=False), start=1):
            name = f"stage {number}" + ("" if stages[number - 1] else ": blank")
            ax.text((left + right) / 2, -0.7, name, ha="center", fontsize=9)
    count = units.plural(len(stages), "stage")
    return Picture(fig, f"A network of {count} turns {states[0]} into {states[-1]}.")


def merging(mountain: Sequence[int]) -> Picture:
    """Each stage of a bitonic merge, as bars. Partners in the next stage share a colour."""
    n = len(mountain)
    distances = [n >> i for i in range(1, n.bit_length())]
    stages = [[(i, i + d) for i in range(n) if not i & d] for d in distances]
    fig, axes = style.figure(9, 2.4, 1, len(stages) + 1, gridspec_kw={"wspace": 0.14})
    states = _history(stages, mountain)
    for ax, state, distance in zip(axes, states, [*distances, 0], strict=True):
        colours = [style.MUTED] * n
        for number, low in enumerate(i for i in range(n) if distance and not i & distance):
            colours[low] = colours[low + distance] = style.PALETTE[number % len(style.PALETTE)]
        ax.bar_label(ax.bar(range(n), state, color=colours), fontsize=9)
        for edge in range(2 * distance, n, 2 * distance) if distance else ():
            ax.axvline(edge - 0.5, color=style.INK, linestyle=":", linewidth=1)
        ax.set(xticks=[], yticks=[], ylim=(0, 1.15 * max(mountain)))
        ax.set_xlabel(f"next: partners {distance} apart" if distance else "sorted")
        ax.spines["left"].set_visible(False)
    style.headline(fig, "A bitonic merge: bars of one colour are compared next")
    return Picture(fig, f"A bitonic merge: {', then '.join(map(str, states))}.")


def explore_network(stages: Network) -> Explorer:
    """Step through a bitonic network of sixteen wires."""
    stages = _checked(stages, 16)
    if list(map(len, stages)) != [8] * 10:
        raise BadInput("This explorer is for the ten stages of `bitonic_network(4)`: sixteen keys.")

    def after(stage: int, keys: str) -> Picture:
        state, level = _history(stages, _SIXTEEN[keys])[stage], [0, *_levels(stages)][stage]
        fig, (ax, bars) = style.figure(9, 4.6, 1, 2, width_ratios=(3, 1), sharey=True)
        edges = _wires(ax, stages, 16, 0.42, lambda i, p: _direction(p) if i < stage else "#D5D5D5")
        _name_levels(ax, stages, edges)
        runs = [style.ORANGE if wire >> level & 1 else style.BLUE for wire in range(16)]
        drawn = bars.barh(range(16), state, color=runs if stage else style.MUTED)
        bars.bar_label(drawn, fontsize=9, padding=2)
        bars.set_xlim(0, 18.5)
        bars.axis("off")
        title = "Before the first stage"
        if stage:
            ax.axvspan(*edges[stage - 1 : stage + 1], 0, 0.94, color=style.YELLOW, alpha=0.3, lw=0)
            aim = "one rising run" if level == 4 else "rising (blue) and falling (orange) runs"
            title = f"After stage {stage} of {len(stages)}: level {level} makes {aim} of {2**level}"
        style.headline(fig, title)
        return Picture(fig, f"{title}. The keys are {state}.")

    return explore(after, start={"stage": 6}, stage=range(len(stages) + 1), keys=list(_SIXTEEN))


def across_programs(stages: Network, block: int) -> Picture:
    """A bitonic network whose wires are shared among programs."""
    wires = 2 * len(stages[0])

    def colour(number: int, pair: Pair) -> str:
        return style.MUTED if pair[0] // block == pair[1] // block else style.BAD

    fig, ax = style.figure(8, 4.2)
    _name_levels(ax, stages, _wires(ax, stages, wires, 0.42, colour))
    for first in range(0, wires, block):
        ax.axhspan(first - 0.35, first + block - 0.65, color="#F1F1F1", zorder=0)
    programs = range(wires // block)
    ax.set_yticks([(p + 0.5) * block - 0.5 for p in programs], [f"program {p}" for p in programs])
    ax.set_ylabel("")
    crossing = sum(colour(0, stage[0]) == style.BAD for stage in stages)
    title = f"{crossing} of these {len(stages)} stages join keys of different programs"
    style.headline(fig, title)
    return Picture(fig, f"A bitonic network of {wires} wires in blocks of {block}. {title}.")


def _key_steps(number: float) -> tuple[int, int, int]:
    """A float32's bits as an int32, then with a negative's magnitude flipped, then as a key."""
    bits = int(torch.tensor(number, dtype=torch.float64).float().view(torch.int32))
    flipped = bits ^ 0x7FFFFFFF if bits < 0 else bits
    return bits, flipped, (flipped - 0x7FFFFF + 2**31) % 2**32 - 2**31


def three_orders() -> Picture:
    """Ten floats, sorted by their integers after each step of making a key."""
    names = [sign + size for sign in ("-", "") for size in ("0.0", "1.0", "2.5", "inf", "nan")]
    orders = [sorted(names, key=lambda name: _key_steps(float(name))[step]) for step in range(3)]
    labels = ("bitcast to int32", "1. flip the negatives", "2. subtract, and wrap")
    return draw.rows(
        *(
            Row(label, order, [3 if "nan" in name else int("-" in name) for name in order])
            for label, order in zip(labels, orders, strict=True)
        ),
        arrows=draw.moves(0, map(orders[1].index, orders[0][:5]))
        + draw.moves(1, [orders[2].index("-nan")]),
        braces=[(0, 9, "smallest integer on the left, largest on the right")],
        alt="Floats in the order of their integers. "
        + " ".join(f"{a}: {', '.join(b)}." for a, b in zip(labels, orders, strict=True)),
    )


def bits_of_a_key(number: str) -> Picture:
    try:
        steps = _key_steps(float(number))
    except ValueError:
        raise BadInput(f"{number!r} is not a number. Try `2.5`, `-1e-3`, `inf` or `nan`.") from None
    labels = ("bitcast", "flip if negative", "subtract: the key")
    fields = [3] + [1] * 8 + [0] * 23
    title = f"From the float32 {number.strip()} to its key"
    return draw.rows(
        *(
            Row(f"{label}\n{value:,}", f"{value % 2**32:032b}", fields)
            for label, value in zip(labels, steps, strict=True)
        ),
        arrows=[((0, bit), (1, bit)) for bit in range(1, 32) if steps[0] < 0],
        braces=[(0, 0, "sign"), (1, 8, "exponent"), (9, 31, "fraction")],
        title=title,
        alt=f"{title}. Bitcast: {steps[0]:,}. Flipped: {steps[1]:,}. Key: {steps[2]:,}.",
    )


def explore_bits() -> Explorer:
    return explore(bits_of_a_key, number="-2.5")


def times_by_row_length(sweeps: Mapping[int, Sweep]) -> Picture:
    """A panel of bars for each contender. Each sweep has one size, and its own length of row."""
    first = next(iter(sweeps.values()))
    n, said = first.sizes[0], []
    copy = first.bytes_at(n) / first.copy_bandwidth
    logs = [length.bit_length() - 1 for length in sweeps]
    labels = [f"{2**k:,}\n{k * (k + 1) // 2} stages" for k in logs]
    fig, axes = style.figure(9, 3.8, 1, len(first.contenders))
    colours = style.contender_colours(reversed(first.contenders))
    for ax, (name, colour) in zip(axes, colours.items(), strict=True):
        times = [sweep.seconds(name, n) for sweep in sweeps.values()]
        ticks = labels if name == "sort_rows" else [f"{length:,}" for length in sweeps]
        bars = ax.bar(ticks, [time * 1e6 for time in times], 0.6, color=colour)
        ax.bar_label(bars, [units.seconds(time) for time in times], padding=2, fontsize=9)
        ax.axhline(copy * 1e6, color=style.MUTED, linestyle="--", zorder=0.5, label="copy limit")
        ax.set_title(name, loc="left", fontsize=10)
        ax.set_xlabel("keys in a row")
        ax.margins(y=0.12)
        said.append(f"{name} {', '.join(map(units.seconds, times))}")
    axes[0].set_ylabel("device time, µs (shorter is better)")
    axes[0].legend(loc="upper left", frameon=False, fontsize=9)
    fig.align_xlabels()
    title = f"The same {units.count(n)} floats in longer and longer rows (note the two scales)"
    style.headline(fig, title, f"{first.cache} L2 · {first.origin}")
    return Picture(fig, f"{title}. Rows of {list(sweeps)}: {'; '.join(said)}; {first.origin}.")
