import ctypes
import importlib
import linecache
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import helpers
import pytest
import torch
import triton
import triton.language as tl
from gpusim import worker
from gpusim.worker import CannotSend, Crashed, Raised, TimedOut, Worker, processes
from helpers.kernels import add

SCALE = tl.constexpr(3)
WIDTH = 4
HUGE = torch.empty(5_000_000)


@pytest.fixture
def call():
    return worker.get("interpreter").call


@triton.constexpr_function
def successor(n):
    return n + 1


@triton.jit
def scaled(x):
    return x * SCALE + successor(0)


@triton.autotune([triton.Config({"SHIFT": 10}), triton.Config({"SHIFT": 20})], key=["n"])
@triton.heuristics({"EVEN": lambda args: args["n"] % 2 == 0})
@triton.jit(do_not_specialize=["n"])
def fancy_kernel(x, out, n, SHIFT: tl.constexpr, EVEN: tl.constexpr, BLOCK: tl.constexpr = WIDTH):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, scaled(tl.load(x + i)) + SHIFT * EVEN)


def fancy(x):
    out = torch.empty_like(x)
    fancy_kernel[(1,)](x, out, len(x))
    return out


@triton.jit
def poke(x, offset: tl.int64):
    tl.store(x + offset, 1)


@triton.jit
def spin(flag):
    while tl.atomic_add(flag, 0) == 0:
        pass


def test_decorated_kernels_and_what_they_name_arrive(call):
    assert call(fancy, torch.arange(4, device=helpers.DEVICE)).tolist() == [11, 14, 17, 20]


def test_library_kernels_run(call):
    assert call(add, torch.ones(3), torch.ones(3)).tolist() == [2, 2, 2]


CELL = """\
import triton
import triton.language as tl

@triton.jit
def kernel(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), 7)

def fill(x, n):
    kernel[(1,)](x, n)
    return x
"""


def test_code_from_a_cell_runs_and_is_quoted_in_errors(call):
    linecache.cache["<cell>"] = (len(CELL), None, CELL.splitlines(keepends=True), "<cell>")
    cell = {"__name__": "__main__"}
    exec(compile(CELL, "<cell>", "exec"), cell)
    assert call(cell["fill"], torch.zeros(2), 2).tolist() == [7, 7]
    for n, kind in ((3, "CompilationError"), (4, "OutOfBounds")):
        with pytest.raises(Raised) as caught:
            call(cell["fill"], torch.zeros(2), n)
        assert caught.value.kind == kind
        assert str(caught.value).count("line 6: tl.store(x + tl.arange(0, N), 7)") == 1


def test_an_edited_module_is_not_stale(call, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for value in (1, 22):
        (tmp_path / "edited_answer.py").write_text(f"def answer():\n    return {value}\n")
        module = importlib.reload(importlib.import_module("edited_answer"))
        assert call(module.answer) == value


@pytest.mark.parametrize("size", [100, 100_000_000])
def test_views_keep_their_strides_alignment_and_aliasing(call, size):
    def look(a, b):
        a += 1
        return a.stride(), b.data_ptr() - a.data_ptr(), a.data_ptr() % 64, b.tolist()

    x = torch.empty(size, device=helpers.DEVICE)[-17:].copy_(torch.arange(17))
    assert call(look, x[::2], x[2:5]) == ((2,), 8, x.data_ptr() % 64, [3, 3, 5])
    assert x[2] == 2


def test_what_cannot_be_sent_is_refused_with_the_cause(call):
    with pytest.raises(CannotSend, match="`HUGE`, which holds 20 MB"):
        call(lambda: HUGE[0])
    with pytest.raises(CannotSend, match="400 MB"):
        call(len, torch.empty(100_000_000))
    with pytest.raises(CannotSend, match="lock"):
        call(print, threading.Lock())


def test_replies_are_plain_data(call):
    data = {"a": [1, 2.5, None, True], "b": (2**70, "text", torch.int8), "c": {3}}
    assert call(lambda: data) == data
    with pytest.raises(Raised, match="not a range"):
        call(range, 3)


def test_printing_and_input_do_not_disturb_the_channel(call):
    def noisy():
        os.write(1, b"raw bytes")
        for _ in range(1000):
            print("x" * 1000)
        return input()

    with pytest.raises(Raised) as caught:
        call(noisy)
    assert (caught.value.kind, caught.value.where.text) == ("EOFError", "return input()")
    assert 1000 < len(caught.value.printed) < 30_000
    assert call(print, "hello") is None
    assert worker.get("interpreter").printed == "hello\n"


@pytest.mark.parametrize("callers_device", ["cpu", "cuda"])
def test_a_wrapper_written_for_a_gpu_works(call, monkeypatch, callers_device):
    monkeypatch.setattr(helpers.device, "DEVICE", callers_device)

    def wrapper(x, device):
        assert x.is_cuda and x.device.type == "cuda" and x.device == torch.device(device)
        assert x.device.type == helpers.DEVICE
        with torch.cuda.device(x.device):
            parts = [torch.ones(2, device=place) for place in ("cuda", device, x.device)]
            parts += [x.cuda(), x.to("cuda"), x.to(x.device, torch.float64), x.to(device=device)]
            parts += [torch.tensor([1, 1], device=helpers.DEVICE), x.new_ones(2, device=0)]
        torch.cuda.synchronize()
        return sum(parts)

    assert call(wrapper, torch.ones(2), "cuda:0").tolist() == [9, 9]


def test_a_worker_outlives_an_endless_loop_a_crash_and_an_interrupt():
    with Worker("interpreter") as private:
        # With the flag set it ends at once, so that compiling takes none of the half second.
        private.call(lambda x: spin[(1,)](x) and None, torch.ones(1, dtype=torch.int32))
        with pytest.raises(TimedOut) as caught:
            private.call(lambda x: spin[(1,)](x), torch.zeros(1, dtype=torch.int32), timeout=0.5)
        assert caught.value.where.text in ("while tl.atomic_add(flag, 0) == 0:", "pass")
        with pytest.raises(Crashed, match="Segmentation fault"):
            private.call(ctypes.string_at, 0)
        with pytest.raises(KeyboardInterrupt):
            private.call(
                lambda caller: (os.kill(caller, signal.SIGINT), time.sleep(9)), os.getpid()
            )
        with pytest.raises(Raised, match="SystemExit"):
            private.call(sys.exit)
        assert private.call(abs, -2) == 2
        with pytest.raises(Crashed, match="status 3"):
            private.call(os._exit, 3)


def test_time_in_which_a_worker_cannot_run_is_not_counted_and_sleep_is(call):
    def suspended_for_a_while():
        subprocess.run(["sh", "-c", "(sleep 1.5; kill -CONT $0) & kill -STOP $0", str(os.getpid())])
        return "done"

    assert call(suspended_for_a_while, timeout=0.5) == "done"
    with pytest.raises(TimedOut) as caught:
        call(lambda: time.sleep(60), timeout=0.2)
    assert "time.sleep(60)" in caught.value.where.text


def test_a_caller_that_looks_long_after_the_limit_still_sees_a_timeout(call, monkeypatch):
    call(int)  # so that the worker has started
    monkeypatch.setattr(processes.Stopwatch, "read", lambda self: 100.0)
    with pytest.raises(TimedOut):
        call(time.sleep, 60, timeout=1)


@pytest.mark.slow
def test_an_idle_worker_ends_but_a_busy_one_does_not():
    with Worker("interpreter", idle_seconds=0.3) as private:
        pid = private.call(lambda: time.sleep(0.6) or os.getpid())
        deadline = time.monotonic() + 30
        while Path(f"/proc/{pid}").exists():
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert private.call(os.getpid) != pid


@pytest.mark.slow
def test_a_busy_worker_dies_with_its_parent():
    script = (
        "import os, time, gpusim.worker\n"
        "def orphan(parent):\n"
        "    os.kill(parent, 9)\n"
        "    time.sleep(100)\n"
        "call = gpusim.worker.get('interpreter').call\n"
        "print(call(os.getpid), flush=True)\n"
        "call(orphan, os.getpid(), timeout=100)\n"
    )
    pid = int(subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE).stdout)

    def alive():
        try:
            return "zombie" not in Path(f"/proc/{pid}/status").read_text()
        except OSError:
            return False

    for _ in range(300):
        if alive():
            time.sleep(0.1)
    assert not alive()


@pytest.mark.no_gpu
def test_the_gpu_worker_needs_a_gpu():
    with pytest.raises(helpers.NeedsGPU):
        Worker("gpu").call(abs, 1)


@pytest.mark.gpu
def test_the_gpu_worker_outlives_a_wild_store_and_an_endless_kernel():
    x = torch.zeros(1, dtype=torch.int32, device="cuda")
    with Worker("gpu") as card:
        assert card.call(lambda x: x.is_cuda, x)
        with pytest.raises(Crashed, match="on the GPU"):
            card.call(lambda x: poke[(1,)](x, 2**42) and None, x)
        assert card.call(lambda x: spin[(1,)](x) and x, x + 1).tolist() == [1]
        with pytest.raises(TimedOut):
            card.call(lambda x: spin[(1,)](x) and None, x, timeout=0.5)
        assert card.call(add, x + 1.0, x + 2.0).tolist() == [3]
    assert (x + 1).item() == 1
