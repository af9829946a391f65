"""A T4 gets GPU mode, and an older card beside a newer one does no harm. No real T4 is needed."""

import functools
import re
import subprocess
import sys

import helpers
import pytest
import torch
from helpers import device
from helpers.cuda_cpp import kernels as cuda_kernels
from helpers.kernels import cub, cuda_build, load_cuda, sort_parts, tuned_sort
from support import TESTS
from support.answers import strings_in
from test_cub_sort import SIZES, assert_sorted, awkward_keys


def on_a_t4(*arguments):
    """The kernels that old_card.py launched, for each part."""
    script = TESTS / "old_card.py"
    done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {line.split(":")[0]: set(line.split()[1:]) for line in done.stdout.splitlines()}


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_library_and_the_lessons_kernels_compile_for_a_t4_and_fit():
    """test_lessons.py does it for the published Triton kernels. old_card.py alone does all."""
    launched = on_a_t4("--quick", "library", "09", "13", "14", "15", "17")
    assert {"sort_rows_kernel", "scatter_kernel", "private_kernel"} <= launched["library"]
    assert "byte_kernel" not in launched["library"]
    assert {"add", "count_in_shared", "take_tickets"} <= launched["09"]
    assert "scatter_kernel" in launched["13"]  # it also calls `sort`, an operator with two results
    assert {"copy_wide<16>", "scan_often", "split<16>"} <= launched["14"]
    assert launched["15"] == {"sort_one", "choose", "count", "split", "finish"}
    assert {"normalise_kernel", "best_in_groups_kernel", "gradient_kernel"} <= launched["17"]


@pytest.fixture
def beside_a_gtx_1080(monkeypatch):
    monkeypatch.setattr(device, "HAS_GPU", True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", [(8, 6), (6, 1)].__getitem__)
    monkeypatch.setattr(torch.cuda, "get_device_name", ["RTX 3060", "GTX 1080"].__getitem__)
    monkeypatch.setattr(device, "check_card", device.check_card.__wrapped__)


def test_an_old_second_card_is_left_out_of_builds(beside_a_gtx_1080):
    assert cuda_build._visible_architectures() == {86}


def test_a_tensor_on_an_old_card_is_refused(beside_a_gtx_1080):
    class OnTheOldCard(torch.Tensor):
        is_cuda, get_device = True, lambda _: 1

    with pytest.raises(ValueError, match=r"cuda:1 \(GTX 1080\) is too old.* 6\.1"):
        helpers.kernels.reduce_sum(torch.ones(4).as_subclass(OnTheOldCard))


@pytest.fixture
def built_for_a_t4(monkeypatch):
    """All CUDA C++ is built for compute_75, so a newer card runs it from its PTX."""
    from helpers.cuda_cpp import on_gpu

    class Card(on_gpu.Card):
        def load(self, build):
            assert re.search(r"\.target sm_75\b", build.output.ptx)
            with self:
                ptx = build.output.ptx.encode() + b"\0"
                return on_gpu._call(on_gpu.driver.cuModuleLoadData, ptx)

    card = Card(torch.cuda.current_device())
    card.arch = 75
    monkeypatch.setattr(cuda_kernels, "card_for", lambda *args: card)
    monkeypatch.setattr(cuda_build, "_visible_architectures", lambda: {75})
    monkeypatch.setattr(cub, "_operators", functools.cache(cub._operators.__wrapped__))


@pytest.mark.gpu
def test_lesson_09s_binding_runs_from_ptx():
    nine = strings_in("09")
    ops = load_cuda(nine["ADD_BINDING"], nine["ADD_KERNEL"] + nine["ADD_LAUNCHER"], (75,))
    a = torch.arange(1000.0, device="cuda")
    ops.add(a, 10 * a, out := torch.empty_like(a), 256)
    assert torch.equal(out, 11 * a)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.int64], ids=str)
def test_cub_sort_runs_from_ptx(built_for_a_t4, dtype):
    for n in [*SIZES, 3_000_001]:
        x = awkward_keys(n, dtype)
        assert_sorted(cub.cub_sort(x), x)


@pytest.mark.gpu
def test_cub_sort_pairs_runs_from_ptx(built_for_a_t4):
    keys = torch.randint(-50, 50, (1_000_003,), device="cuda").float()
    got = cub.cub_sort_pairs(keys, torch.arange(len(keys), device="cuda"))
    assert all(map(torch.equal, got, keys.sort(stable=True)))


@pytest.mark.gpu
def test_the_lessons_sorts_run_from_ptx(built_for_a_t4):
    """They go through `helpers.cuda`. test_sorting.py does this for `fast_sort`'s kernels."""
    for program in (sort_parts.PLAIN, tuned_sort.TUNED):
        assert helpers.verify_sort(program.build(), seed=0).passed
