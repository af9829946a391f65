"""Other work on the card is noticed, and the times that it spoiled give no ratio."""

import json
import math
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import helpers
import pytest
import torch
from add2sort.authoring import published
from add2sort.benchmarks import ratios
from helpers import paths
from helpers.bench import cards, disturbance, run_files, serialisation
from helpers.bench.disturbance import ContentionMonitor, DisturbanceWarning, Watch, is_disturbed
from helpers.bench.sweep_results import Point
from helpers.course.judge import runner
from helpers.course.judge.judgement import Judgement, time_table
from support import DATA, measurements

# Measured on an NVIDIA H100 80GB HBM3, beside real neighbours.
NEIGHBOURS = json.loads((DATA / "shared_card.json").read_text())["neighbours"]
HARMLESS = [
    "none",
    "three idle",
    "none, and 40 busy processes on 16 cores",
    "0.4 ms of work every 16 ms",
]
STALL = 130e-6  # what `measure` puts before an add


def verdicts(neighbour):
    """For each add and clock: how much slower than alone it was, and whether that is noticed."""
    watches = [
        Watch.of([us / 1e6 for us in stalls], [False] * len(stalls))
        for stalls in NEIGHBOURS[neighbour]["watches"]
    ]
    found = {}
    for add, medians in NEIGHBOURS[neighbour]["adds"].items():
        for clock, us in medians.items():
            queued = us / 1e6 + STALL if clock == "device" else math.inf
            alone = NEIGHBOURS["none"]["adds"][add][clock]
            found[add, clock] = us / alone, is_disturbed(watches, us / 1e6, queued)
    return found


@pytest.mark.parametrize("neighbour", [name for name in NEIGHBOURS if name not in HARMLESS])
def test_every_time_that_a_neighbour_changed_is_noticed_and_a_short_kernel_keeps_its_time(
    neighbour,
):
    found = verdicts(neighbour)
    assert all(noticed for slowdown, noticed in found.values() if slowdown > 1.05)
    assert found["1M", "device"] == (pytest.approx(1, abs=0.05), False)
    assert found["268M, 12 times", "device"][1]


@pytest.mark.parametrize("neighbour", HARMLESS)
def test_an_idle_neighbour_a_desktop_and_a_busy_host_lose_nothing(neighbour):
    assert not any(noticed for _, noticed in verdicts(neighbour).values())


def test_a_late_host_and_a_change_of_clock_speed_are_not_preemptions():
    stalls = [1e-4, 1e-4, 4e-3, 1e-4]
    assert Watch.of(stalls, [False] * 4) == Watch(*map(pytest.approx, (4.3e-3, 3.9e-3, 2e-4)))
    assert Watch.of(stalls, [False, False, True, False]).lost == 0
    assert Watch.of([6e-4] * 3 + [3e-4] + [1e-4] * 3, [False] * 7).lost == 0


@pytest.mark.parametrize(
    ("busy_until", "attempts", "disturbed"), [(0, 1, False), (0.3, 2, False), (9, 1, True)]
)
def test_it_measures_again_once_the_card_is_free(monkeypatch, busy_until, attempts, disturbed):
    clock, watched = SimpleNamespace(now=0.0), []

    def watch():
        clock.now += 0.004
        return Watch(0.004, 0.002, 0.002) if clock.now < busy_until else Watch(0.004, 0, math.inf)

    def attempt():
        for _ in range(100):
            monitor.between_samples()
            clock.now += 0.001
        watched.append(monitor.collect())
        return SimpleNamespace(disturbed=is_disturbed(watched[-1], 0.001))

    monkeypatch.setattr(disturbance, "watch", watch)
    monkeypatch.setattr(disturbance, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monitor = ContentionMonitor()
    assert monitor.retry_if_disturbed(attempt).disturbed == disturbed
    assert len(watched) == attempts and 5 <= len(watched[-1]) <= 6
    assert clock.now < 0.15 + disturbance.RETRY_SECONDS


def disturb(sweep, clock, contender="add", sizes=(10**6,)):
    def marked(point):
        times = replace(point.timing.on(clock), disturbed=True)
        return Point(point.contender, point.size, replace(point.timing, **{clock: times}))

    chosen = [p.contender == contender and p.size in sizes for p in sweep.points]
    points = [marked(p) if yes else p for p, yes in zip(sweep.points, chosen, strict=True)]
    return replace(sweep, points=points)


@pytest.mark.parametrize("contender", ["add", "torch.add"])
def test_only_the_disturbed_ratio_is_withheld(contender):
    sweep = disturb(measurements.sweep(), "call", contender)
    assert sweep.speedups("add", "torch.add") == pytest.approx({10**6: 2, 10**7: 2})
    calls = sweep.speedups("add", "torch.add", "call")
    assert calls == pytest.approx({10**6: math.nan, 10**7: 21 / 11}, nan_ok=True)
    assert f"{contender}: call time disturbed by other work at 1M" in sweep.remarks()
    assert [row[-1] for row in time_table(sweep, "call").rows] == ["disturbed", "1.91×", ""]
    for table in (sweep.table("call"), time_table(sweep, "call")):
        assert sum(cell.endswith(" ?") for row in table.rows for cell in row) == 1
        assert "taking turns" in repr(table)
    assert "?" not in repr(sweep.table()) + repr(time_table(sweep))
    assert "Disturbed timing" in repr(sweep.at(10**6)[contender])


def test_plots_keep_disturbed_times_off_the_curve():
    sweep = replace(disturb(measurements.sweep(), "device"), copy_disturbed=True)
    ax = helpers.plot_throughput(sweep).figure.axes[0]
    assert {line.get_label(): list(line.get_xdata()) for line in ax.lines} == {
        "add, disturbed": [10**6],
        "add": [10**7, 10**8],
        "torch.add": [10**6, 10**7],
    }
    assert "the copy limit: disturbed" in ax.get_xlabel()
    bars = helpers.plot_times(sweep.at(10**6), "both")
    assert "add 10 µs ? device" in bars.alt and "add 20 µs call" in bars.alt
    assert [bool(bar.get_hatch()) for bar in bars.figure.axes[0].patches] == [True] + [False] * 3


@pytest.mark.parametrize("plot", [helpers.plot_times, helpers.plot_throughput])
def test_a_description_gives_no_smaller_size_for_the_largest(plot):
    assert plot(disturb(measurements.sweep(), "device", sizes=[10**8])).alt.count("no result") == 2
    alt = plot(measurements.sweep()).alt
    assert "torch.add has no result" in alt and alt.count("no result") == 1


def test_a_disturbed_run_is_marked_wherever_it_goes(tmp_path, monkeypatch):
    quiet = run_files.load_run(paths.RUNS / published.HEADLINE_RUN)
    sweep = quiet.sweep(ratios.SORT)
    spoilt = replace(quiet, sweeps=[disturb(sweep, "device", "fast_sort", sweep.sizes)])
    files = [run_files.save_run(run, tmp_path) for run in (quiet, spoilt)]
    assert [json.loads(file.read_text())["format"] for file in files] == [1, 2]

    loaded = cards.labelled_runs(files[1:], recorded=False)
    tables = ratios.tables(*loaded.values())
    on_device, by_call = tables["against CUB"].rows
    assert on_device == ["rows", "device", *["disturbed"] * 5] and "disturbed" not in by_call
    claims = [row for row in tables["kernels"].rows if "disturbed" in row]
    assert [row[0] for row in claims] == ["fast_sort"]
    assert cards.cards_table(loaded, ratios.SORT, ["fast_sort"]).rows[0][2].endswith("?, disturbed")
    picture = cards.plot_cards(loaded, ratios.SORT, "fast_sort")
    assert "left out" in picture.alt and "reaches" not in picture.alt and picture.png

    monkeypatch.setattr(published, "recorded_runs", lambda: [quiet, spoilt])
    with pytest.raises(ValueError, match="disturbed, so it cannot be published"):
        published.pages()


def test_a_disturbed_copy_limit_gives_no_share():
    sweep = measurements.sweep()
    assert sweep.share_of_copy("add", 10**8) == pytest.approx(0.5)
    run = replace(measurements.run(), sweeps=[replace(sweep, copy_disturbed=True)])
    assert cards.cards_table({"mine": run}, sweep.problem, ["add"]).rows[0][2] == "1 ms, disturbed"
    assert cards.plot_cards({"mine": run}, sweep.problem, "add").png


def test_the_judge_gathers_times_with_their_marks_and_refuses_impossible_ones():
    def judged(fields):
        worker = SimpleNamespace(call=lambda *args, **options: None)
        reply = json.loads(json.dumps(fields).replace('"add"', '"custom_kernel"'))
        submission = SimpleNamespace(worker=worker, name="add", run=lambda *step: (reply, False))
        return runner._add_times(submission, [10**6], Judgement("right", ""))

    fields = serialisation.to_fields(disturb(measurements.sweep(), "call"))
    assert time_table(judged(fields).times, "call").rows[0][-1] == "disturbed"
    fields["points"][0]["timing"]["device"]["median"] = 0.0
    assert "greater than 0" in judged(fields).detail


NEIGHBOUR = """
import select, torch
torch.cuda._sleep(1)
print("busy", flush=True)
while not select.select([0], [], [], 0)[0]:  # until our input closes
    torch.cuda._sleep(10**8)
    torch.cuda.synchronize()
"""


@pytest.mark.gpu
def test_equal_adds_beside_a_real_neighbour_get_no_ratio_of_call_times():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    x = torch.zeros(8, device="cuda")
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR], **pipes) as neighbour:
        assert neighbour.stdout.readline() == b"busy\n"
        with pytest.warns(DisturbanceWarning, match="sweep"):
            sweep = helpers.sweep(dict.fromkeys("ab", torch.add), [1000], helpers.problems.add())
        with pytest.warns(DisturbanceWarning, match="device and call time"):
            helpers.measure(lambda: torch.cuda._sleep(10**7))
        with pytest.warns(DisturbanceWarning, match="profile"):
            assert "disturbed" in helpers.timeline(x.sum).origin
        neighbour.stdin.close()
    assert math.isnan(sweep.speedups("a", "b", "call")[1000])


@pytest.mark.gpu
def test_a_profile_is_taken_again_if_a_neighbour_came_during_it(monkeypatch):
    free, busy = Watch(0.004, 0, math.inf), Watch(0.004, 0.002, 0.002)
    watches, calls = iter([free, free, busy]), []
    monkeypatch.setattr(disturbance, "watch", lambda: next(watches, free))
    monkeypatch.setattr(disturbance, "WATCH_EVERY", math.inf)
    found = helpers.timeline(lambda: calls.append(torch.ones(8, device="cuda")))
    assert "disturbed" not in found.origin and len(found.gpu) == 1
    assert len(calls) == 1 + 2 * 7  # one to warm up, and two profiles
