"""NVIDIA's compute-sanitizer finds no bad access and no race on any path of our CUDA C++."""

import shutil
import subprocess
import sys

import pytest
from helpers import paths

SORT_ON_EVERY_PATH = """
import sys, helpers, torch
from helpers.distributions import DISTRIBUTIONS
from helpers.kernels import sort, sort_engine, topk
from helpers.kernels.sort_plans import Level, Selection

element_bytes, key_bytes = map(int, sys.argv[1:])
engine, bare = sort_engine.engine(0, element_bytes, key_bytes), element_bytes == key_bytes
dtype = {4: torch.float32, 8: torch.float64}[element_bytes]

plans = [(engine.capacity - 99, None), (30_001, None)]
plans += [(40_001, [Level(3, 48, engine.capacity)] * depth) for depth in (1, 3)]  # 1 is oversize
plans += [(20_001, [Level(fanout, 1024, 1024), Level(2, 16, 512)]) for fanout in (65, 129)]
for name in ("normal", "half zeros", "cluster", "30 copies"):
    for n, levels in plans if name in ("normal", "half zeros") else plans[:3]:
        x = DISTRIBUTIONS[name](n, torch.float32, torch.Generator().manual_seed(n))
        x, right = x.to("cuda", dtype), x.to(dtype).sort(stable=True)
        launch = engine.sort(n, levels=levels)
        if bare:
            launch(x, values := torch.empty_like(x))
        else:
            values, indices = launch(n, 0, x, False)
            assert torch.equal(indices.cpu(), right.indices)
            assert torch.equal(launch(n // 2, 0, x, False)[1].cpu(), right.indices[: n // 2])
        assert torch.equal(values.cpu(), right.values)
    if not bare:
        for plan in (None, Selection(1, 0, 10)):  # the second has too little room
            _, indices = engine.select(n, 300, plan)(300, 0, x, False)
            assert torch.equal(indices.cpu(), right.indices[:300])
        for length in (7, 33, 512, 513, 2000):  # one warp takes each row, or several do
            short = x[: 9 * length].view(9, length)
            least = short.cpu().argsort(stable=True)[:, :3]
            assert torch.equal(topk(short, 3, largest=False).indices.cpu(), least)
            assert torch.equal(topk(short.t(), 3, 0, largest=False).indices.cpu(), least.t())
        short = x[:20_000].view(-1, 5, 2)
        assert torch.equal(sort(short, 1).indices.cpu(), short.cpu().argsort(dim=1, stable=True))
print("all right")
"""
SORT_BY_RADIX = """
import helpers, torch
from helpers.kernels import sort

for dtype, rows, n in ((torch.int8, 3, 30_001), (torch.bfloat16, 2, 70_001)):
    x = (30 * torch.randn(rows, n, generator=torch.Generator().manual_seed(n))).round().to(dtype)
    for result, right in zip(sort(x.cuda()), x.sort(stable=True)):
        assert torch.equal(result.cpu(), right)
print("all right")
"""
COUNT_BY_EACH_KERNEL = """
import helpers, torch
from helpers.kernels import histogram

for dtype, bins in ((torch.int16, 100), (torch.int64, 40_000), (torch.int32, 200_000)):
    x = torch.randint(-3, bins + 3, (20_011,), generator=torch.Generator().manual_seed(bins))
    x[::3] = 7
    right = torch.bincount(x[(x >= 0) & (x < bins)], minlength=bins)
    assert torch.equal(histogram(x.to("cuda", dtype), bins).cpu(), right)
print("all right")
"""
PROGRAMS = {f"sort {w}": [SORT_ON_EVERY_PATH, *w.split()] for w in ("4 4", "4 8", "8 16")}
PROGRAMS |= {"radix sort": [SORT_BY_RADIX], "histogram": [COUNT_BY_EACH_KERNEL]}


@pytest.mark.gpu
@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="needs the CUDA toolkit")
@pytest.mark.parametrize(("tool", "clean"), [("memcheck", "0 errors"), ("racecheck", "0 hazards")])
@pytest.mark.parametrize("program", PROGRAMS)
def test_sanitizer_finds_nothing(tool, clean, program, monkeypatch):
    monkeypatch.setenv("PYTORCH_NO_CUDA_MEMORY_CACHING", "1")  # or overruns hide in torch's slabs
    sanitizer = ["compute-sanitizer", "--tool", tool, "--target-processes", "application-only"]
    sanitizer += ["--launch-timeout", "300"]  # on a busy machine, Python needs over the usual 10 s
    options = ["--report-api-errors", "no"] if tool == "memcheck" else []
    command = [*sanitizer, *options, sys.executable, "-c", *PROGRAMS[program]]
    done = subprocess.run(command, cwd=paths.ROOT, capture_output=True, text=True)
    assert "all right" in done.stdout, done.stdout + done.stderr
    assert f"SUMMARY: {clean}" in done.stdout, done.stdout
