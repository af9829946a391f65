"""`add2sort bench` and `add2sort compare`: measure this card, and set it beside others."""

import datetime
import importlib.metadata
from collections.abc import Sequence
from pathlib import Path

import torch
from add2sort.benchmarks import ratios, suites
from helpers import device
from helpers.bench import cards, plots
from helpers.bench.run_files import FORMAT, BenchmarkRun, save_run
from helpers.bench.sweeps import Sweep, sweep
from helpers.files import create_file
from helpers.kernels.cub_versions import available_cubs
from helpers.show.display import Picture


def bench(only: Sequence[str], full: bool, keys: Path | None, out: Path) -> int:
    benchmarks = [suites.own_keys(keys)] if keys else []
    device.require_gpu("`add2sort bench`")
    for name in () if keys else only or suites.SUITES:
        benchmarks += suites.SUITES[name](full)
    out.mkdir(parents=True, exist_ok=True)  # find out now, not after measuring, if this fails

    run = _new_run("keys" if keys else "full" if full else "quick")
    try:
        for benchmark in benchmarks:
            measured = sweep(benchmark.contenders, benchmark.sizes, benchmark.problem)
            run.sweeps.append(measured)
            print(f"{measured.table()}\n", flush=True)
            if measured.interrupted:
                return 130
    finally:  # whatever stops the run, what was measured is kept
        if run.sweeps:
            _report(run, out)
    # On the user's own keys, torch.sort may misplace NaNs. That is a finding, not a failure.
    ours = [gap for one in run.sweeps for gap in one.wrong if "torch." not in gap.contender]
    return 1 if ours else 0


def _new_run(mode: str) -> BenchmarkRun:
    versions = {name: importlib.metadata.version(name) for name in ("torch", "triton")}
    assert device.MACHINE.toolkit is not None
    versions["cuda"] = str(torch.version.cuda)
    versions["nvcc"] = "{}.{}".format(*device.MACHINE.toolkit.version)
    versions["cub"] = " and ".join(cub.version for cub in available_cubs())
    date = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    return BenchmarkRun(FORMAT, device.card_name(), versions, date, mode, [])


def _report(run: BenchmarkRun, out: Path) -> None:
    saved = save_run(run, out)
    for table in ratios.tables(run).values():
        print(f"{table}\n")
    print(f"Saved {saved}")
    for measured in run.sweeps:
        if picture := _picture(run, measured):
            name = f"{saved.stem}-{measured.problem.split(',')[0]}.png"
            print(f"Saved {create_file(saved.with_name(name), picture.png)}")


def _picture(run: BenchmarkRun, measured: Sweep) -> Picture | None:
    if not measured.points:
        return None
    if run.mode == "keys":
        return plots.plot_times(measured.at(measured.sizes[0]), "both", measured.problem)
    return plots.plot_throughput(measured) if measured.problem in ratios.STANDARD else None


def compare(files: Sequence[Path], out: Path) -> int:
    runs = cards.labelled_runs(files)
    pairs = cards.timed_pairs(cards.labelled_runs(files, recorded=False) or runs)
    print("Median device time, and the share of the card's own copy limit that it stands for.\n")
    for problem in dict.fromkeys(problem for problem, _ in pairs):
        contenders = [contender for name, contender in pairs if name == problem]
        print(f"{cards.cards_table(runs, problem, contenders)}\n")
    for problem, contender in zip(ratios.STANDARD, ("add", "fast_sort"), strict=True):
        if (problem, contender) in pairs:
            picture = cards.plot_cards(runs, problem, contender)
            print(f"Saved {create_file(out / f'compare-{contender}.png', picture.png)}")
    return 0
