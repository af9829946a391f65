"""Figures for "Make it fast"."""

import re
import textwrap
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from helpers import draw, inputs, paths, units
from helpers.bench.sweep_results import Sweep, ratio_text
from helpers.bench.timelines import Timeline
from helpers.bench.timing import OTHER_CODE
from helpers.cuda_cpp import Kernels, cuda
from helpers.draw import OFF, Row
from helpers.figures.lesson08 import stable_moves, stable_order
from helpers.figures.lesson14 import draw_banks, shared_accesses
from helpers.kernels import tuned_sort
from helpers.kernels.sort_parts import to_keys
from helpers.kernels.tuned_sort import Version
from helpers.show import style
from helpers.show.display import Notice, Picture, Table
from helpers.show.widgets import Explorer, explore
from helpers.tracing import trace
from matplotlib.patches import Patch

Measured = Mapping[str, tuple[Sweep, Timeline]]  # by the kind of keys
_COLOURS = {"choose": style.MUTED, "count": style.SKY, "split": style.BLUE, "finish": style.ORANGE}
_OURS, _PEER, _TRIPS = "ours", "cub_sort", 8


class _WorklogEntry(NamedTuple):
    results: Measured
    kept: bool  # or else the change did not pay, and later versions are without it


def _speedup(times: Sweep) -> str:
    (ratio,) = times.speedups(_OURS, _PEER).values()
    return ratio_text(ratio)


class Worklog:
    """The versions of the sort that have been measured so far, by the change that each made."""

    def __init__(self) -> None:
        self.entries: dict[str, _WorklogEntry] = {}

    def add(self, change: str, results: Measured, kept: bool = True) -> Picture:
        """Note a version, and draw the log as far as that one."""
        self.entries[change] = _WorklogEntry(results, kept)
        changes = list(self.entries)[: list(self.entries).index(change) + 1]
        fig, axes = style.figure(9.5, 1.75 + 0.34 * len(changes), 1, 2, sharex=True, sharey=True)
        for ax, (kind, (times, _)) in zip(axes, results.items(), strict=True):
            for row, name in enumerate(changes):
                _bar(ax, row, *self.entries[name].results[kind], self.entries[name].kept)
            (n,) = times.sizes
            ax.axvline(1e3 * times.seconds(_PEER, n), color=style.GREEN, lw=1.8)
            ax.axvline(4e3 * _TRIPS * n / times.copy_bandwidth, color=style.INK, ls="--", lw=1)
            ax.set_title(f'{units.count(n)} "{kind}" keys', fontsize=10)
            ax.set_xlabel("device time, ms (shorter is better)")
        sweeps = [sweep for entry in self.entries.values() for sweep, _ in entry.results.values()]
        longest = max(times.seconds(_PEER, n), *(sweep.seconds(_OURS, n) for sweep in sweeps))
        axes[0].set_xlim(0, 1.17e3 * longest)
        axes[0].set_yticks(range(len(changes)), list(map(self._label, changes)), fontsize=9.5)
        axes[0].set_ylim(len(changes) - 0.4, -0.6)
        keys = [*(Patch(color=c) for c in _COLOURS.values()), *axes[0].lines[-2:]]
        names = [*_COLOURS, "CUB", "copy limit"]
        fig.legend(keys, names, loc="outside right center", frameon=False, fontsize=9)
        style.headline(fig, "The worklog, with each version's speed-up over CUB", _card(times))
        said = ", ".join(f"{_speedup(t)} on {kind} keys" for kind, (t, _) in results.items())
        alt = f'Time of each version, by kernel. With "{self._label(change)}": {said}.'
        return Picture(fig, alt)

    def table(self) -> Table:
        rows = []
        for change, (results, _) in self.entries.items():
            row = [self._label(change)]
            for times, _ in results.values():
                (n,) = times.sizes
                row += [times.at(n)[_OURS].device.text, _speedup(times)]
            rows.append(row)
        header = ["change", *(text for kind in results for text in (kind, "over CUB"))]
        note = f"{units.count(n)} keys: median device time, cold L2, {_card(times)}."
        return Table(header, rows, f"{note} Each ratio is against CUB in the same sweep.")

    def _label(self, change: str) -> str:
        results, kept = self.entries[change]
        other_code = any(times.origin.endswith(OTHER_CODE) for times, _ in results.values())
        return change + " (dropped)" * (not kept) + " (not your code)" * other_code


def _card(times: Sweep) -> str:
    """The origin without "not from your code", which `_label` says for each row instead."""
    return times.origin.removesuffix(OTHER_CODE)


def _bar(ax: Any, row: int, times: Sweep, profile: Timeline, kept: bool) -> None:
    """One piece for each launch, in order. The pale rest is torch's small kernels, and gaps."""
    total, left = 1e3 * times.seconds(_OURS, times.sizes[0]), 0.0
    ax.barh(row, total, 0.66, color=style.FAINT)
    for span in (span for span in profile.gpu if span.name in _COLOURS):
        colour = _COLOURS[span.name] if kept else style.tint(_COLOURS[span.name], 0.45)
        ax.barh(row, 1e3 * span.duration, 0.66, left, color=colour, ec="white", lw=0.5)
        left += 1e3 * span.duration
    look = {"va": "center", "fontsize": 9, "bbox": {"fc": "white", "ec": "none", "pad": 1}}
    ax.annotate(_speedup(times), (total, row), (4, 0), textcoords="offset points", **look)


def report(section: str) -> Notice:
    """One section of the recorded report on lesson 15's split."""
    text = (paths.REPORTS / "split.txt").read_text(encoding="utf-8")
    (body,) = (part for part in text.split("    Section: ") if part.startswith(section))
    title, _, body = body.partition("\n")
    lines = []
    for paragraph in re.split(r"\n\n|\n +-{5} -{50,}\n", body.strip("\n")):
        is_advice = paragraph.split()[0] in ("OPT", "INF")
        wrapped = textwrap.fill(" ".join(paragraph.split()), 84, subsequent_indent="    ")
        lines.append(wrapped if is_advice else textwrap.dedent(paragraph))
    where = text.partition(",")[0]
    said = f"From Nsight Compute, for the first split of 100M normal keys. {where}."
    return Notice("info", f"{title}.", said, "\n\n".join(lines))


def _search(step: int, padding: bool) -> Picture:
    stride = 256 >> step
    buckets = np.random.default_rng(1).integers(256, size=32)
    looked_at = buckets // (2 * stride) * 2 * stride + stride - 1
    lanes = Counter((looked_at + padding * (looked_at // 32)).tolist())
    queues = Counter(word % 32 for word in lanes)
    passes = max(queues.values())
    fig, ax = style.figure(9, 3.1)
    draw_banks(ax, 256 + 8 * padding, lanes, padding)
    ax.set_ylim(8.5, -0.5)
    ax.set_xlabel("bank. A box is a word of the table, with the number of lanes that read it")
    words, banks = units.plural(len(lanes), "word"), units.plural(len(queues), "bank")
    title = (
        f"Step {step} of 8{', padded' * padding}: the warp reads {words} in {banks}, "
        f"and needs {passes} pass{'es' * (passes > 1)}"
    )
    style.headline(fig, title)
    return Picture(fig, f"The table of splitters, in rows of 32 banks. {title}.")


def explore_the_search() -> Explorer:
    return explore(_search, {"step": 4}, step=range(1, 9), padding=False)


def labels() -> Picture:
    keys = [31, 7, 52, 18, 44, 3, 26, 60, 12, 39]
    buckets = [sum(splitter < key for splitter in (18, 39)) for key in keys]
    tickets = [buckets[:p].count(b) for p, b in enumerate(buckets)]
    return draw.rows(
        Row("keys", keys, buckets),
        Row("count writes labels", buckets, buckets),
        Row("split takes tickets", tickets, buckets),
        Row("regrouped tile", [keys[p] for p in stable_order(buckets)], sorted(buckets)),
        arrows=stable_moves(2, buckets),
        title="With splitters 18 and 39. Only count needs to know them",
        alt="Ten keys each get a label, which is their bucket, and a ticket. Those two give each "
        "key its place in the regrouped tile.",
    )


def exact_bins() -> Picture:
    def row(keys: list[int], shift: int) -> Row:
        grouped = sorted(keys, key=lambda key: key >> shift)
        return Row(f"grouped, shift = {shift}", grouped, [key >> shift for key in grouped])

    return draw.rows(
        row([13, 2, 9, 0, 14, 6, 11, 4, 3, 12], 2),
        row([3, 0, 2, 0, 3, 1, 2, 1, 0, 3], 0),
        title="Two buckets, each in four bins. The second is in order already",
        alt="Keys from 0 to 14 in four bins are still out of order within each bin. Keys from 0 to "
        "3 in four bins have one value in each bin, and are sorted.",
    )


def loads_first() -> Picture:
    def row(name: str, steps: list[str]) -> Row:
        return Row(name, steps, [{"load": 0, "work": 1}.get(step, OFF) for step in steps])

    return draw.rows(
        row("one at a time", ["load", "…", "…", "work"] * 3),
        row("loads first", [*["load"] * 3, *["work"] * 3]),
        title="One warp and three keys per thread, with time going to the right",
        alt="Loading one key at a time, the warp waits three times. With all three loads first, "
        "their waits overlap, and it is done in half the time.",
    )


def _kernels(version: Version, names: tuple[str, ...]) -> Kernels:
    """Compiles only the half of the sort that is needed."""
    level = tuned_sort.ORDER[tuned_sort.ORDER.index("SEARCH") : -2]
    others = {*tuned_sort.ORDER[tuned_sort.ORDER.index("GROUP_BY_BIN") :]} - {*level}
    unused = (*level, "CHOOSE") if "finish" in names else others
    return cuda(tuned_sort.source(version | dict.fromkeys(unused, "")))


def _one_level(kernels: Any, labelled: bool, x: torch.Tensor, splitters: torch.Tensor) -> None:
    bits, fanout = x.view(torch.int32), len(splitters)
    starts, counts = bits.new_tensor([0, len(x)]), bits.new_zeros(512)
    notes = [torch.empty_like(bits, dtype=torch.uint8)] * labelled
    kernels.count[1, 256](bits, starts, splitters, fanout, counts[1:], *notes)
    cursors, out = counts.cumsum(0, dtype=torch.int32), torch.empty_like(bits)
    kernels.split[1, 256](bits, starts, *notes or [splitters], fanout, cursors, out)


def _one_bucket(kernels: Any, x: torch.Tensor) -> None:
    bits = x.view(torch.int32).clone()
    starts, splitters = bits.new_tensor([0, len(x)]), bits.new_tensor([2**31 - 1])
    kernels.finish[1, 256](bits, starts, splitters, 1, torch.empty_like(bits))


def counts(versions: Mapping[str, Version], *names: str, keys: str = "normal") -> Table:
    """What the kernels of these `names` do for each 32 keys, in each version."""
    rng, fanout, rows = torch.Generator().manual_seed(0), 200, []
    n = 3072 if "finish" in names else 12_288
    everything = torch.randn(n, generator=rng)
    if keys == "rows":  # we trace only the beginning, as a tile is a small part of a large input
        everything = inputs.rows(2 * 10**6, 6252, "cpu")
    picks = everything.sort().values[len(everything) // fanout :: len(everything) // fanout]
    splitters = torch.nn.functional.pad(to_keys(picks[: fanout - 1]), (0, 1), value=2**31 - 1)
    for name, version in versions.items():
        kernels = _kernels(version, names)
        if "finish" in names:
            traced = trace(_one_bucket, kernels, 1 + torch.rand(n, generator=rng))
        else:
            traced = trace(_one_level, kernels, "LABEL" in version, everything[:n], splitters)
        for launch in traced.launches:
            if launch.kernel in names:
                totals = [shared_accesses(launch) + launch.bank_conflicts, launch.bank_conflicts]
                totals += [launch.sectors_read, launch.sectors_written, launch.atomics]
                rows.append([launch.kernel, name, *(f"{32 * total / n:.1f}" for total in totals)])
    header = ["kernel", "version", "passes", "of which conflicts"]
    header += ["sectors read", "sectors written", "global atomics"]
    rows.sort(key=lambda row: row[0])
    return Table(header, rows, f"For each 32 keys, in a trace of {n:,}.")


def occupancy(versions: Mapping[str, Version], name: str) -> Table:
    rows = []
    for label, version in versions.items():
        kernel = _kernels(version, (name,))[name]
        used, on_one_sm = kernel.resources, kernel.occupancy(256)
        rows.append([label, str(used.registers), str(used.spilled_bytes), str(on_one_sm)])
    header = [name, "registers per thread", "bytes spilled", "on one SM"]
    return Table(header, rows, "For your card, or without one for an H100.")
