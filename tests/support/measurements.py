"""Made-up measurements, for tests of what is done with them."""

from helpers.bench.run_files import FORMAT, BenchmarkRun
from helpers.bench.sweep_results import Gap, Point, Sweep
from helpers.bench.timing import Quantiles, Timing

ORIGIN = "measured on Test Card"


def timing(seconds):
    device, call = (Quantiles(0.9 * s, s, 1.2 * s) for s in (seconds, seconds + 1e-5))
    return Timing(device, call, "cold", 10, False, ORIGIN)


def sweep(problem="add, float16", unit="GB/s"):
    """`add` takes 1 ms for each 10^8 elements, and `torch.add` twice that until memory runs out."""
    points = [Point("add", n, timing(n / 1e11)) for n in (10**6, 10**7, 10**8)]
    points += [Point("torch.add", n, timing(2 * n / 1e11)) for n in (10**6, 10**7)]
    gaps = [Gap("torch.add", 10**8, "out of memory")]
    return Sweep(problem, unit, 6, "cold", 1.2e12, ORIGIN, ["add", "torch.add"], points, gaps)


def run():
    return BenchmarkRun(
        FORMAT, "Test Card", {"torch": "2.11.0"}, "2026-01-02T03:04:05+00:00", "quick", [sweep()]
    )
