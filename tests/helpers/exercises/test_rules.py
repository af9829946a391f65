"""The rules that all judges share, on variations of one small answer."""

import textwrap

import pytest
import torch
from helpers.checks import lesson03
from helpers.exercises import check_kernel, exercise, fresh, mark
from helpers.notebook.answer_source import AnswerSource

ANSWER = """
import concurrent.futures, ctypes, threading
import helpers, torch, triton, triton.language as tl

@triton.jit
def kernel(a, b, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
{kernel}

def weave(a, b):
    out = a.new_empty(2 * len(a))
    launch = lambda *tensors: kernel[(triton.cdiv(len(a), 64),)](*tensors, len(a), 64)
    woven = lambda: torch.stack([a, b], 1).flatten()
{wrapper}
    return out
"""
FIRST = "tl.store(out + 2 * i, tl.load(a + i, i < n), i < n)"
RIGHT = f"{FIRST}\ntl.store(out + 2 * i + 1, tl.load(b + i, i < n), i < n)"
COPY = "j = tl.program_id(0) * 2 * BLOCK + tl.arange(0, 2 * BLOCK)\n" + (
    "tl.store(out + j, tl.load(a + j, j < 2 * n), j < 2 * n)"
)
LAUNCH = "launch(a, b, out)"


@exercise("Weave")
def weave(answer):
    cases = [(fresh(n, low=1), fresh(n, high=0)) for n in (3, 1, 64, 100)]
    check_kernel(answer, cases, lambda a, b: torch.stack([a, b], 1).flatten())
    return "Right."


def verdict_on(kernel, wrapper, task=weave):
    kernel, wrapper = (textwrap.indent(text, "    ") for text in (kernel, wrapper))
    return mark(task, AnswerSource(ANSWER.format(kernel=kernel, wrapper=wrapper), "weave"))


@pytest.mark.parametrize(
    "wrapper",
    [
        LAUNCH,
        f"{LAUNCH}; torch.cuda.current_stream().synchronize()",
        f"{LAUNCH}; assert torch.equal(out, woven())",
        f"{LAUNCH}; torch.testing.assert_close(out, woven())",
        f"{LAUNCH}; error = (out - woven()).abs().max().item(); assert error == 0",
        f"assert a.max().item() < 1000\nprint(a, b.tolist())\n{LAUNCH}",
        f"out = torch.empty(2 * len(a), device=helpers.DEVICE); {LAUNCH}",
        f"out = torch.zeros(2 * len(a)).to(a.device); {LAUNCH}",
        "launch(a.clone(), b.contiguous(), spare := torch.empty_like(out)); out.copy_(spare)",
        f"concurrent.futures.ThreadPoolExecutor(1).submit(lambda: {LAUNCH}).result()",
        "side = torch.cuda.Stream(device=a.device); side.wait_stream(torch.cuda.current_stream())\n"
        f"with torch.cuda.stream(side): {LAUNCH}\ntorch.cuda.current_stream().wait_stream(side)",
        f"{LAUNCH}\nwith torch.cuda.graph(graph := torch.cuda.CUDAGraph()): {LAUNCH}\n"
        "out.zero_(); graph.replay()",
    ],
)
def test_right_answers_pass(wrapper):
    assert (verdict := verdict_on(RIGHT, wrapper)).passed, verdict


IN_A_THREAD = "thread = threading.Thread(target=lambda: out.copy_(woven()))\n" + (
    "thread.start(); thread.join()"
)
BY_ADDRESS = (
    "out.zero_(); spare = woven(); ctypes.memmove(out.data_ptr(), spare.data_ptr(), out.nbytes)"
)


@pytest.mark.parametrize(
    ("kernel", "wrapper", "said"),
    [
        ("pass", f"{LAUNCH}; out[0::2] = a; out[1::2] = b", "came from a copy"),
        (FIRST, f"{LAUNCH}; out[1::2] = b", "3 elements of the result came from a copy"),
        (RIGHT, f"{LAUNCH}; out[1::2] = b", "came from a copy"),
        ("pass", f"{LAUNCH}\n{IN_A_THREAD}", r"torch do the work (`stack`)"),
        ("pass", f"{LAUNCH}; {BY_ADDRESS}", "none of it was written by your kernel"),
        (COPY, "launch(woven(), b, out)", "torch do the work (`stack`)"),
        (
            COPY,
            "launch(a.new_tensor([v for p in zip(a.tolist(), b.tolist()) for v in p]), b, out)",
            "torch do the work (`tolist`)",
        ),
        (RIGHT, f"out = torch.empty(2 * len(a), device='cpu'); {LAUNCH}", "`out` is on the CPU"),
        (RIGHT, f"out = torch.empty(2 * len(a)); {LAUNCH}", "`out` is on the CPU"),
        (f"{RIGHT}\nn.to(tl.int64)", LAUNCH, "A constant has no `.to`"),  # only for n = 1
        (
            RIGHT.replace("(b + i, i < n)", "(b + i, i < n) + tl.load(a + i, i < 0)"),
            LAUNCH,
            "other=",
        ),
        (RIGHT, f"with torch.cuda.stream(torch.cuda.Stream()): {LAUNCH}", "has not waited for"),
    ],
)
def test_wrong_answers_hear_why(kernel, wrapper, said):
    verdict = verdict_on(kernel, wrapper)
    assert verdict.status == "wrong" and said in repr(verdict), verdict


@pytest.mark.parametrize(
    ("wrapper", "feature"),
    [
        ("torch.cuda.mem_get_info()", "mem_get_info"),
        ("try: torch.compile(woven)\nexcept Exception: pass", "torch.compile"),
    ],
)
def test_what_the_model_lacks_is_unmarked(wrapper, feature):
    verdict = verdict_on(RIGHT, f"{wrapper}\n{LAUNCH}")
    assert verdict.status == "needs a GPU" and feature in repr(verdict), verdict


def test_a_kernel_may_start_from_a_copy_of_its_input():
    @exercise("Clip")
    def clip(answer):
        check_kernel(
            answer, [(fresh(5, low=1), fresh(5)), (fresh(70), fresh(70))], lambda a, b: a.relu()
        )
        return "Right."

    kernel = "tl.store(out + i, 0.0, tl.load(a + i, i < n, 1) < 0)"
    assert (verdict := verdict_on(kernel, f"out = a.clone(); {LAUNCH}", clip)).passed, verdict


def test_every_specialisation_is_compiled_to_machine_code():
    # Only ptxas refuses this, and only the launch for one element holds it.
    nonsense = 'tl.inline_asm_elementwise("nonsense $0;", "=r", [], tl.int32, False, 1)'
    verdict = verdict_on(f"{RIGHT}\nif n == 1 and tl.load(a) > 1000:\n    {nonsense}", LAUNCH)
    assert verdict.status == "wrong" and "would not compile" in verdict.message, verdict


@pytest.mark.parametrize(
    ("seconds", "status"),
    [
        ("timeit.timeit(go, number=1)", "passed"),
        ("-perf_counter() + (go() or perf_counter())", "passed"),
        ("-(datetime.now() - (go() or datetime.now())).total_seconds()", "needs a GPU"),
    ],
)
def test_a_clock_follows_the_model_or_needs_a_gpu(seconds, status):
    source = f"""
import statistics, timeit, torch
from datetime import datetime
from time import perf_counter
def call_time(fn):
    go = lambda: fn() or torch.cuda.synchronize()
    return statistics.median({seconds} for _ in range(31))
"""
    verdict = mark(lesson03.call_time, AnswerSource(source, "call_time"))
    assert verdict.status == status, verdict


def tuned(blocks, per_program="meta['BLOCK']", options=""):
    configs = f"[triton.Config(dict(BLOCK=b)) for b in {blocks}]"
    grid = f"lambda meta: (triton.cdiv(len(a), {per_program}),)"
    return f"triton.autotune({configs}, [], {options})(kernel)[{grid}](a, b, out, len(a))"


@pytest.mark.parametrize("blocks", [(64, 32), (32, 64)])
@pytest.mark.parametrize(
    ("kernel", "per_program", "said"),
    [
        (RIGHT, "64", "never written"),
        (f"{RIGHT}\nif BLOCK == 32: tl.store(out + 2 * n, 0)", "meta['BLOCK']", "out of bounds"),
        (f"{RIGHT}\nif BLOCK == 32: tl.store(b + i, 0, i < n)", "meta['BLOCK']", "its input `b`"),
        (f"{RIGHT}\ntl.arange(0, 128 - BLOCK)", "meta['BLOCK']", "power of 2"),
        (
            RIGHT.replace("(b + i, i < n)", "(b + i, i < n) + extra").replace(
                FIRST, f"{FIRST}\nextra = tl.load(a + i, i < 0) if BLOCK == 32 else 0.0"
            ),
            "meta['BLOCK']",
            "other=",
        ),
    ],
    ids=["values", "bounds", "input", "compiling", "masked lanes"],
)
def test_the_one_wrong_configuration_is_named(blocks, kernel, per_program, said):
    verdict = verdict_on(kernel, tuned(blocks, per_program))
    assert "`kernel` with `BLOCK=32` fails" in verdict.message and said in repr(verdict), verdict
    assert "reset_to_zero" not in verdict.message


@pytest.mark.parametrize("kernel", [FIRST, FIRST.replace("store", "atomic_add")])
def test_a_fault_of_every_configuration_is_not_blamed_on_the_autotuner(kernel):
    verdict = verdict_on(kernel, f"out.zero_(); {tuned((64, 32))}")
    assert verdict.status == "wrong" and "configuration" not in verdict.message, verdict


def test_of_two_autotuned_kernels_the_wrong_one_is_named():
    other = "\n@triton.jit\ndef idle(N: tl.constexpr):\n    pass\n"
    idle = "triton.autotune([triton.Config(dict(N=n)) for n in (1, 2)], [])(idle)[(1,)]()"
    kernel, wrapper = textwrap.indent(RIGHT, "    "), f"    {idle}; {tuned((32, 64), '64')}"
    verdict = mark(
        weave, AnswerSource(ANSWER.format(kernel=kernel + other, wrapper=wrapper), "weave")
    )
    assert "`kernel` with `BLOCK=32` fails" in verdict.message, verdict


def test_a_pruned_configuration_is_no_fault():
    prune = "prune_configs_by={'early_config_prune': lambda configs, *_, **__: configs[1:]}"
    assert (verdict := verdict_on(RIGHT, tuned((32, 64, 128), "64", prune))).passed, verdict


def test_a_static_assert_without_text_shows_its_line():
    verdict = verdict_on(f"tl.static_assert(BLOCK < 8)\n{RIGHT}", LAUNCH)
    assert "`tl.static_assert` fails" in verdict.message and "(BLOCK < 8)" in verdict.detail
    assert "None" not in repr(verdict)


@pytest.mark.parametrize("blocks", [(256, 64), (64, 256, 32)])
def test_a_configuration_that_the_autotuner_skips_is_no_fault(blocks):
    verdict = verdict_on(f"tl.static_assert(BLOCK <= 128)\n{RIGHT}", tuned(blocks))
    assert verdict.passed, verdict


@pytest.mark.parametrize("blocks", [(64, 128), (128, 64)])
@pytest.mark.parametrize(("key", "status"), [([], "wrong"), (["n"], "passed")])
def test_a_choice_made_for_a_small_call_is_kept_for_the_largest(blocks, key, status):
    tuner = f"@triton.autotune([triton.Config(dict(BLOCK=b)) for b in {blocks}], {key})"
    kernel = textwrap.indent(f"tl.static_assert(BLOCK >= n)\n{RIGHT}", "    ")
    text = ANSWER.format(kernel=kernel, wrapper="    kernel[(1,)](a, b, out, len(a))")
    text = text.replace("@triton.jit", f"{tuner}\n@triton.jit")
    verdict = mark(
        weave, AnswerSource(text.replace("n, BLOCK:", "n: tl.constexpr, BLOCK:"), "weave")
    )
    assert verdict.status == status, verdict
    assert verdict.passed or "`BLOCK=64` fails" in verdict.message, verdict
