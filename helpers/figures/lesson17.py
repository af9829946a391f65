"""Figures for "Picking the next token"."""

import math
from collections.abc import Mapping, Sequence

import torch
from helpers import compare, draw
from helpers.draw import OFF, Row
from helpers.figures.lesson06 import exclusive_scan
from helpers.show import style
from helpers.show.display import Picture
from helpers.show.widgets import Explorer, explore
from matplotlib.patches import Patch

_LOGITS = {
    "mat": 3.0,
    "floor": 2.5,
    "sofa": 2.2,
    "bed": 1.8,
    "roof": 1.4,
    "chair": 1.2,
    "table": 0.9,
    "grass": 0.6,
    "dog": 0.2,
    "moon": -0.3,
    "soup": -0.9,
    "of": -1.6,
}
_TOURNAMENTS = {
    "scattered": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 0, 2, 7, 8, 3],
    "neighbours": [3, 1, 4, 1, 7, 9, 8, 2, 5, 3, 5, 0, 2, 6, 1, 3],
    "ties": [3, 5, 4, 1, 5, 2, 2, 5, 5, 3, 5, 0, 2, 5, 1, 3],
}


def sampling(temperature: float, k: int, p: float) -> Picture:
    """Each token's probability, and its chance of being drawn after top-k and top-p."""
    probs = (torch.tensor(list(_LOGITS.values()), dtype=torch.float64) / temperature).softmax(0)
    best = probs[:k] / probs[:k].sum()
    kept = int((best.cumsum(0) - best < p).sum())
    chances = (probs[:kept] / probs[:kept].sum()).tolist()
    fates = {"kept": style.BLUE, "cut by top-p": style.ORANGE, "cut by top-k": "#BBBBBB"}
    colours = [list(fates.values())[(i >= kept) + (i >= k)] for i in range(len(probs))]

    fig, ax = style.figure(8.5, 3.5)
    labels = [f"{token}\n{logit:.1f}" for token, logit in _LOGITS.items()]
    bars = ax.bar(labels, probs.tolist(), 0.7, color=colours)
    ax.bar_label(bars, [f"{chance:.0%}" for chance in chances] + [""] * (len(probs) - kept))
    ax.set_ylim(0, max(0.4, 1.12 * float(probs[0])))
    ax.set_xlabel("token and logit. Above a bar: its chance of being drawn, among those kept.")
    ax.set_ylabel("softmax of all twelve")
    ax.legend(handles=[Patch(color=c, label=fate) for fate, c in fates.items()], frameon=False)
    title = f'"The cat sat on the …" with temperature {temperature}, k = {k} and p = {p}'
    style.headline(fig, title)
    said = ", ".join(f"{token} {c:.0%}" for token, c in zip(_LOGITS, chances, strict=False))
    return Picture(fig, f"{title}. The tokens that can be drawn: {said}.")


def explore_sampling() -> Explorer:
    return explore(
        sampling,
        start={"temperature": 1.0, "k": 8, "p": 0.8},
        temperature=[0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 4.0],
        k=range(1, len(_LOGITS) + 1),
        p=[0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0],
    )


def summaries(logits: Sequence[int], block: int) -> Picture:
    """Each block's maximum and total, and how the totals are corrected and added."""
    blocks = [logits[i : i + block] for i in range(0, len(logits), block)]
    owners = [i // block for i in range(len(logits))]
    maxima, largest = [max(one) for one in blocks], max(logits)
    powers = [math.exp(x - maxima[owner]) for x, owner in zip(logits, owners, strict=True)]
    totals = [sum(powers[i : i + block]) for i in range(0, len(logits), block)]
    factors = [math.exp(maximum - largest) for maximum in maxima]
    corrected = [total * factor for total, factor in zip(totals, factors, strict=True)]

    def one_per_block(label: str, values: Sequence[float], form: str = ".2f") -> Row:
        cells = [None if i % block else f"{values[i // block]:{form}}" for i in range(len(logits))]
        return Row(label, cells, owners)

    middle = len(blocks) // 2 * block
    return draw.rows(
        Row("logits x", logits, owners),
        one_per_block("the block's maximum m", maxima, "d"),
        Row("exp(x − m)", [f"{power:.2f}" for power in powers], owners),
        one_per_block("the block's total", totals),
        one_per_block(f"exp(m − M), with M = {largest}", factors),
        one_per_block("corrected total", corrected),
        Row("the row's total", [None] * middle + [f"{sum(corrected):.2f}"]),
        arrows=[((5, i * block), (6, middle)) for i in range(len(blocks))],
        braces=draw.stretches("block", len(blocks) * block, block),
        alt=f"{len(blocks)} blocks have the maxima {maxima}. Each block's total is multiplied by "
        f"exp of its maximum minus {largest}, and the results add up to {sum(corrected):.2f}.",
    )


def errors(
    results: Mapping[str, torch.Tensor], exact: torch.Tensor, rtol: float, atol: float
) -> Picture:
    """The worst relative error among probabilities of each size, under two tolerances."""
    exact = exact.flatten().cpu()
    sizes, bins = (10 ** ((4 * exact.log10()).round() / 4)).unique(return_inverse=True)
    fig, ax = style.figure(8.5, 3.9)
    said = []
    colours = style.BLUE, style.BAD
    for (name, result), marker, colour in zip(results.items(), "ox", colours, strict=False):
        relative = (result.flatten().cpu() - exact).abs() / exact
        worst = torch.zeros_like(sizes).scatter_reduce(0, bins, relative, "amax")
        ax.plot(sizes, worst, marker, color=colour, markersize=5, fillstyle="none", label=name)
        said.append(f"{name} {float(worst.max()):.1e}")
    default_rtol, default_atol = compare.TOLERANCES[torch.float32]
    default = default_rtol + default_atol / sizes
    ax.plot(sizes, default, "--", color=style.MUTED, label="the default tolerance")
    ax.plot(sizes, rtol + atol / sizes, color=style.INK, label="our tolerance")
    ax.set(xscale="log", yscale="log", ylim=(1e-9, 1e3))
    ax.set(xlabel="the right probability", ylabel="worst relative error")
    ax.grid(color=style.FAINT)
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    title = "The default tolerance hardly checks small values"
    style.headline(fig, title)
    return Picture(fig, f"{title}. Worst relative errors: {', '.join(said)}. Ours allows {rtol}.")


def tournament(row: str, k: int) -> Picture:
    """Top-k of sixteen logits, by way of the maxima of groups of four."""
    logits, group = _TOURNAMENTS[row], 4
    columns = range(len(logits))
    owners = [column // group for column in columns]

    def best(among: Sequence[int], count: int) -> list[int]:
        return sorted(among, key=lambda column: (-logits[column], column))[:count]

    leaders = [best(columns[i : i + group], 1)[0] for i in columns[::group]]
    chosen = best(leaders, k)
    members = [c for c in columns if owners[c] in {owners[leader] for leader in chosen}]
    winners = best(members, k)

    def only(label: str, shown: Sequence[int], going_on: Sequence[int]) -> Row:
        values = [logits[c] if c in shown else None for c in columns]
        return Row(label, values, [owners[c] if c in going_on else OFF for c in columns])

    title = f"The top {k}: columns {winners}"
    return draw.rows(
        Row("column", columns, boxed=False),
        Row("logits", logits, owners),
        only(f"maxima: keep the best {k}", leaders, chosen),
        only("open those groups", members, members),
        only(f"keep the best {k}", members, winners),
        arrows=[((1, c), (2, c)) for c in leaders]
        + [((2, leaders[owners[c]]), (3, c)) for c in members],
        title=title,
        alt=f"{title}. The groups' maxima are {[logits[c] for c in leaders]}, and only the "
        f"{len(members)} logits in the best groups are looked at again.",
    )


def explore_tournament() -> Explorer:
    return explore(tournament, start={"k": 2}, row=list(_TOURNAMENTS), k=[1, 2, 3])


def nucleus(probs: Sequence[float], p: float, u: float) -> Picture:
    """Probabilities laid end to end, with the cut at `p` and the point that `u` picks."""
    starts = exclusive_scan(probs)
    kept = sum(start < p for start in starts)
    total = sum(probs[:kept])
    place = sum(start <= u * total for start in starts) - 1

    fig, ax = style.figure(9.5, 2.5)
    for i, (start, length) in enumerate(zip(starts, probs, strict=True)):
        colour = style.GREEN if i == place else style.BLUE if i < kept else None
        draw.box(ax, (start, 0, length, 1), f"{length:.2f}" if length > 0.03 else "", colour)
    ax.text(starts[place] + probs[place] / 2, 0.15, "drawn", ha="center", fontsize=9)
    ax.plot([p, p], [0, 1.35], "--", color=style.VERMILION)
    ax.text(p, 1.42, f"p = {p}", ha="center", color=style.VERMILION)
    ax.plot([0, 0, total, total], [1.85, 2, 2, 1.85], color=style.MUTED, linewidth=1)
    ax.text(total / 2, 2.1, f"the nucleus: {kept} tokens, with a total of {total:.2f}", ha="center")
    point = f"u × total = {u} × {total:.2f}"
    arrow = {"arrowstyle": "-|>", "color": style.INK}
    ax.annotate(point, (u * total, 1), (u * total, 1.42), ha="center", arrowprops=arrow)
    ax.set(xlim=(-0.01, 1.01), ylim=(0, 2.5), yticks=[])
    ax.set_xticks(starts, [f"{start:.2f}" for start in starts])
    ax.set_xlabel("where each token starts: the exclusive scan")
    ax.spines[["left", "bottom"]].set_visible(False)
    return Picture(
        fig,
        f"{len(probs)} probabilities laid end to end. {kept} start before {p}, and add up to "
        f"{total:.2f}. The point {point} falls in the token at place {place}.",
    )
