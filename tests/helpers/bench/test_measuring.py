"""What `measure`, `sweep` and `timeline` do. How fast anything is belongs in the benchmarks."""

import time

import helpers
import pytest
import torch
from helpers import problems
from helpers.bench import timelines
from helpers.bench.timing import Quantiles
from support import measurements


def test_quantiles():
    assert Quantiles.of([float(i) for i in range(101)]) == Quantiles(20, 50, 80)


def test_an_unknown_cache_is_refused():
    with pytest.raises(ValueError, match="cold"):
        helpers.measure(lambda: None, cache="hot")


@pytest.mark.no_gpu
@pytest.mark.parametrize(
    "attempt",
    [
        lambda: helpers.measure(lambda: None),
        lambda: helpers.sweep({"add": torch.add}, [8], problems.add()),
        lambda: helpers.timeline(lambda: None),
        helpers.copy_bandwidth,
    ],
)
def test_the_interpreter_is_never_timed(attempt):
    with pytest.raises(helpers.NeedsGPU):
        attempt()


def test_a_sweep_answers_questions():
    sweep = measurements.sweep()
    assert sweep.speedups("add", over="torch.add") == pytest.approx({10**6: 2, 10**7: 2})
    assert sweep.table().rows[-1] == ["100M", "1 ms", "out of memory"]
    assert sweep.remarks() == ["torch.add: out of memory at 100M"]


def event(cat, name, ts, dur, launch=0):
    return {"cat": cat, "name": name, "ts": ts, "dur": dur, "args": {"correlation": launch}}


MARKS = [event("user_annotation", f"add2sort {n}", t, 30) for n, t in (("round", 0), ("proof", 50))]
LAUNCH, KERNEL = event("cuda_runtime", "cudaLaunchKernel", 55, 5), event("kernel", "spin", 60, 2)


@pytest.mark.parametrize(
    "events",
    [[], MARKS, [*MARKS, LAUNCH], [*MARKS, KERNEL], [*MARKS, LAUNCH, KERNEL | {"args": {}}]],
)
def test_a_profiler_that_cannot_see_the_gpu_is_an_error(events):
    with pytest.raises(timelines.ProfilerError, match="cannot see the GPU.*CUPTI"):
        timelines.from_events(events, "measured on Test Card")


def test_a_function_that_launches_nothing_is_said_to():
    found = timelines.from_events([*MARKS, LAUNCH, KERNEL], "measured on Test Card")
    assert (found.host, found.gpu) == ([], [])
    assert "launched nothing" in repr(found.table())
    ax = helpers.plot_timelines({"idle": found}).figure.axes[0]
    assert "launched nothing" in ax.get_title("left")


def test_a_timeline_joins_gpu_work_to_its_launch():
    found = timelines.from_events(
        [
            event("user_annotation", "add2sort round", 1000, 30),
            event("cuda_runtime", "cudaGraphLaunch", 1010, 5, 7),
            event("cuda_runtime", "cudaGetDevice", 1020, 1, 8),
            event("kernel", "void cub::detail::Sweep<a::b>(int)", 1020, 10, 7),
            event("gpu_memset", "Memset (Device)", 1032, 8, 7),
            event("kernel", "from_another_round", 900, 10, 3),
        ],
        "measured on Test Card",
    )
    assert [span.name for span in found.host + found.gpu] == ["cudaGraphLaunch", "Sweep", "Memset"]
    assert (found.busy, found.end) == pytest.approx((18e-6, 40e-6))


@pytest.mark.gpu
class TestOnTheCard:
    def test_a_pause_on_the_host_is_call_time_and_not_device_time(self):
        x = torch.zeros(8, device="cuda")
        timing = helpers.measure(lambda: (x.add_(1), time.sleep(0.05), x.add_(1)))
        assert timing.device.median < 0.05 <= timing.call.median
        assert not timing.waits

    def test_a_function_that_waits_is_marked(self):
        x = torch.zeros(8, device="cuda")
        assert helpers.measure(lambda: x.sum().item(), cache="warm").waits

    def test_a_timeline_has_each_launch(self):
        x = torch.zeros(8, device="cuda")
        found = helpers.timeline(lambda: (x.add_(1), helpers.kernels.add(x, x)))
        assert len(found.host) == len(found.gpu) == 2
        assert found.gpu[1].name == "add_kernel"
        assert helpers.timeline(lambda: None).gpu == []

    def test_a_sweep_times_only_what_is_right_and_goes_on(self):
        def hungry(a, b):
            return a + b if len(a) < 100 else torch.empty(2**45, device="cuda")

        def stale(a, b):
            out = a + b
            return lambda: out

        contenders = {
            "wrong": torch.sub,
            "hungry": hungry,
            "stale": helpers.Prepared(stale),
            "in place": lambda a, b: a.add_(b),
            "right": torch.add,
        }
        sweep = helpers.sweep(contenders, [10, 1000, 2**45], problems.add())
        timed = [(point.contender, point.size) for point in sweep.points]
        assert timed == [("hungry", 10), ("right", 10), ("right", 1000)]
        assert {gap.contender for gap in sweep.wrong} == {"wrong", "stale", "in place"}
        assert "hungry: out of memory at 1k, 35,184B" in sweep.remarks()

    def test_an_interrupted_sweep_keeps_its_measurements(self):
        def impatient(a, b):
            if len(a) > 100:
                raise KeyboardInterrupt
            return a + b

        sweep = helpers.sweep({"add": impatient}, [10, 100, 1000], problems.add())
        assert sweep.interrupted and sweep.sizes == [10, 100]
