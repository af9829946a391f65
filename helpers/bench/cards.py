"""Lay benchmark runs from different cards over each other."""

from collections.abc import Sequence
from pathlib import Path

from helpers import units
from helpers.bench import plots
from helpers.bench.run_files import BenchmarkRun, load_run, recorded_runs
from helpers.bench.sweep_results import Sweep, disturbance_notes, ratio_text
from helpers.show import style
from helpers.show.display import Picture, Table, printable
from helpers.show.widgets import Explorer, explore

Runs = dict[str, BenchmarkRun]  # by label


def labelled_runs(files: Sequence[str | Path], recorded: bool = True) -> Runs:
    """The runs in `files`, then the recorded ones."""
    runs: Runs = {}
    named = [(printable(Path(file).stem), _timed_run(file)) for file in files]
    named += [("recorded", run) for run in recorded_runs()] if recorded else []
    for source, run in named:
        label = f"{run.card.removeprefix('NVIDIA ')} ({source})"
        if run not in runs.values():
            runs[f"{label} #{len(runs) + 1}" if label in runs else label] = run
    return runs


def _timed_run(file: str | Path) -> BenchmarkRun:
    run = load_run(file)
    if not any(sweep.points for sweep in run.sweeps):
        raise ValueError(f"{printable(str(file))} holds no times, so there is nothing to compare")
    return run


def timed_pairs(runs: Runs) -> list[tuple[str, str]]:
    """Each problem and contender that any of the runs timed."""
    sweeps = [sweep for run in runs.values() for sweep in run.sweeps]
    return list(dict.fromkeys((s.problem, point.contender) for s in sweeps for point in s.points))


def _sweeps(runs: Runs, problem: str, contender: str) -> dict[str, Sweep]:
    """For each run, the first sweep of this problem that timed this contender."""
    return {
        label: sweep
        for label, run in runs.items()
        for sweep in reversed(run.sweeps)
        if sweep.problem == problem and contender in sweep.contenders and sweep.curve(contender)
    }


def cards_table(runs: Runs, problem: str, contenders: Sequence[str]) -> Table:
    """Device time and share of the copy limit, at the largest size that all the runs reached."""
    rows, shown = [], []
    for contender in contenders:
        sweeps = _sweeps(runs, problem, contender)
        reached = [set(sweep.curve(contender)) for sweep in sweeps.values()]
        size = max(set.intersection(*reached) or reached[0])
        cells = {}
        for label, sweep in sweeps.items():
            if timing := sweep.curve(contender).get(size):
                share = ratio_text(sweep.share_of_copy(contender, size), "{:.0%}")
                cells[label] = f"{timing.device.text}, {share}"
                shown.append(timing.device)
        rows.append([contender, units.count(size), *(cells.get(label, "–") for label in runs)])
    return Table([problem, "size", *runs], rows, "\n".join(disturbance_notes(shown)))


def plot_cards(runs: Runs, problem: str, contender: str) -> Picture:
    """One contender on every card: in absolute terms, and as a share of each card's copy limit."""
    fig, (absolute, relative) = style.figure(9, 4.2, 1, 2)
    said, caveats = [], []
    for label, sweep in _sweeps(runs, problem, contender).items():
        number = list(runs).index(label)
        look = {"color": style.PALETTE[number % 8], "marker": "osD^vP*"[number % 7], "ms": 5}
        sizes = [n for n, timing in sweep.curve(contender).items() if not timing.device.disturbed]
        if sweep.copy_disturbed or len(sizes) < len(sweep.curve(contender)):
            caveats.append(f"{label}: what other work on the card disturbed is left out")
        rates = [sweep.amount(n) / sweep.seconds(contender, n) / 1e9 for n in sizes]
        shares = [100 * sweep.share_of_copy(contender, n) for n in sizes]
        absolute.plot(sizes, rates, label=label.replace("$", r"\$"), **look)
        relative.plot(sizes, shares, **look)
        absolute.set_ylabel("GB/s" if sweep.unit == "GB/s" else "billion keys/s")
        if shares and not sweep.copy_disturbed:
            said.append(f"{label} reaches {shares[-1]:.0f}% of its copy limit")
    relative.set_ylabel("% of the card's own copy limit")
    for ax in (absolute, relative):
        plots.log_axis(ax, "x", units.count)
        ax.set(xlabel="size", ylim=(0, None))
        ax.grid(color=style.FAINT)
    absolute.legend(frameon=False, fontsize=8)
    title = f"{contender} · {problem}"
    method = "\n".join([*caveats, "device time, recorded on the cards named"])
    style.headline(fig, title.replace("$", r"\$"), method.replace("$", r"\$"))
    return Picture(fig, f"{title}, by card: {'; '.join(said + caveats)}.")


def compare_cards(*files: str | Path) -> Explorer:
    """A widget that lays the runs in `files` over the recorded ones."""
    runs = labelled_runs(files)
    choices = {
        f"{contender} · {problem}": (problem, contender) for problem, contender in timed_pairs(runs)
    }
    first = next((name for name in choices if name.startswith("fast_sort")), next(iter(choices)))
    return explore(
        lambda kernel: plot_cards(runs, *choices[kernel]), {"kernel": first}, kernel=list(choices)
    )
