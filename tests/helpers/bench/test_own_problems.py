"""A sweep of one's own kernel, with a tolerance, FLOP/s and a roofline."""

import re
import runpy

import helpers
import pytest
import torch
from helpers import device, paths, problems
from helpers.bench import serialisation, sweeps, timing
from support import measurements


@pytest.fixture
def card(monkeypatch):
    """The GPU, or else a clock by which every call takes 1 ms."""
    if not helpers.HAS_GPU:
        monkeypatch.setattr(device, "require_gpu", lambda what: None)
        monkeypatch.setattr(device, "free_memory", lambda: 10**9)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(timing, "origin", lambda: measurements.ORIGIN)
        monkeypatch.setattr(timing, "measure_silently", lambda *_: measurements.timing(1e-3))
        monkeypatch.setattr(timing, "measure_copy", lambda: (1e12, False))
        monkeypatch.setattr(timing, "measure_matmul", lambda dtype: (5e13, False))
        monkeypatch.setattr(sweeps, "_copy_limits", {})
        monkeypatch.setattr(sweeps, "_matmul_limits", {})


def scaled_product(a, b, scale):
    return scale * a @ b


def products(**options):
    def make(n):
        return *torch.rand(2, n, n, device=helpers.DEVICE), 2.0

    return problems.custom("product", make, scaled_product, **options)


def test_the_example_in_the_docs_runs(card, tmp_path, monkeypatch):
    section = (paths.ROOT / "docs/helpers.md").read_text().split("\n## ")[1]
    code = "\n".join(re.findall(r"```python\n(.*?)```", section, re.S))
    if not helpers.HAS_GPU:  # the interpreter takes a while over each row
        code = code.replace("[16, 256, 4096, 16384]", "[2, 4]")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "example.py").write_text(code)
    times = runpy.run_path("example.py")["times"]
    assert len(times.points) == 2 * len(times.sizes) >= 4
    assert all(times.bytes_at(rows) == 2 * rows * 4096 * 4 for rows in times.sizes)
    assert {path.name for path in tmp_path.glob("*.png")} == {"bytes.png", "roofline.png"}


def test_bytes_and_arithmetic_need_not_follow_the_size(card):
    times = helpers.sweep({"mine": scaled_product}, [8, 32], products(flops=lambda n: 2 * n**3))
    assert (times.bytes_at(32), times.flops_at(32)) == (3 * 4 * 32**2, 2 * 32**3)
    assert times.matmul_limit.dtype == "float32"
    replayed = serialisation.decode(serialisation.encode(times))
    assert (replayed.work, replayed.matmul_limit) == (times.work, times.matmul_limit)
    if not times.disturbed:
        rate = helpers.units.figures(2 * 32**3 / times.seconds("mine", 32) / 1e12)
        for plot in (helpers.plot_flops, helpers.plot_roofline):
            assert f"at the largest size: mine {rate}." in plot(replayed).alt


def test_the_tolerance_decides_what_is_timed(card):
    contenders = {"rough": lambda a, b, scale: 1.001 * scale * a @ b}
    assert helpers.sweep(contenders, [16], products()).wrong
    assert not helpers.sweep(contenders, [16], products(rtol=2e-3)).wrong


def test_each_of_several_results_has_to_be_written_again(card):
    kept = {}

    def stale(x):
        return x + 1, kept.setdefault(len(x), x - 1)

    def make(n):
        return (torch.rand(n, device=helpers.DEVICE),)

    problem = problems.custom("two", make, lambda x: (x + 1, x - 1))
    [gap] = helpers.sweep({"stale": stale}, [16], problem).wrong
    assert "In result 2, position 0 was never written" in gap.detail


def test_mistakes_in_a_problem_are_named(card):
    with pytest.raises(TypeError, match="`flops` must be a function, and is an int"):
        products(flops=1000)
    with pytest.raises(TypeError, match=r"such as `\(x,\)`, not a tensor"):
        helpers.sweep({"neg": torch.neg}, [4], problems.custom("neg", torch.ones, torch.neg))
    elsewhere = problems.custom("neg", lambda n: (torch.ones(n, device="meta"),), torch.neg)
    with pytest.raises(ValueError, match="no tensor on the GPU"):
        helpers.sweep({"neg": torch.neg}, [4], elsewhere)
    for times in (helpers.sweep({"mine": scaled_product}, [8], products()), measurements.sweep()):
        with pytest.raises(ValueError, match="give the problem `flops=`"):
            helpers.plot_roofline(times)


@pytest.mark.parametrize(
    ("problem", "right"),
    [
        (problems.add(square=True), torch.add),
        (problems.reduce_sum(), torch.sum),
        (problems.histogram(), lambda x: torch.bincount(x, minlength=256)),
        (problems.sort("normal"), lambda x: x.sort().values),
    ],
)
def test_the_courses_problems_count_their_own_bytes_and_refuse_a_changed_input(
    card, problem, right
):
    def spoils(*tensors):
        result = right(*tensors)
        tensors[0].flatten()[0] += 1
        return result

    times = helpers.sweep({"right": right, "spoils": spoils}, [64], problem)
    assert [point.contender for point in times.points] == ["right"]
    assert [gap.contender for gap in times.wrong] == ["spoils"]
    assert (times.work, times.bytes_at(64)) == ([], 64 * problem.bytes_each)
