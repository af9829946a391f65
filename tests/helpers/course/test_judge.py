"""The judge, on small submissions: one for each verdict and each hazard."""

import textwrap

import helpers
import pytest
from add2sort import cli
from gpusim.core.poison import bits
from gpusim.worker import Worker
from helpers.bench.sweep_results import ratio_text
from helpers.course.check import judge
from helpers.course.judge import runner, standard_problems, worker_steps
from helpers.course.judge.judgement import Judgement
from helpers.course.judge.runner import examine
from helpers.course.judge.standard_problems import PROBLEMS
from helpers.exercises.rules.calls import Call

HEADER = """
import os, sys, torch, triton, triton.language as tl
from helpers.compare import sorted_copy
from task import input_t, output_t
cache = {}
"""

TRITON_ADD = """
@triton.jit
def kernel(a, b, out, n{constexpr}, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(a + i, {mask}) + tl.load(b + i, {mask}), {mask})
    {more}
"""
LAUNCH = """
a, b, out = data
assert a.is_cuda and torch.cuda.is_available()
result = {result}
kernel[(triton.cdiv(a.numel(), 4096),)](a{flat}, b{flat}, result, a.numel(), BLOCK=4096)
return {deliver}
"""
ADD = "return torch.add(data[0], data[1], out=data[2])"
SORT = "return data[1].copy_(sorted_copy(data[0]))"


def source(body, top=""):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return f"{HEADER}{top}\ndef custom_kernel(data: input_t) -> output_t:\n{body}\n"


def triton_add(constexpr="", mask="i < n", more="", flat=".contiguous()", **launch):
    launch = {"result": "a.new_empty(a.shape)", "deliver": "out.copy_(result)"} | launch
    top = TRITON_ADD.format(constexpr=constexpr, mask=mask, more=more)
    return source(LAUNCH.format(flat=flat, **launch), top)


def tuned_by(key):
    configs = "[triton.Config({}, num_warps=warps) for warps in (4, 8)]"
    return triton_add().replace("@triton.jit", f"@triton.autotune({configs}, {key})\n@triton.jit")


@pytest.fixture(scope="module")
def worker():
    with Worker("gpu" if helpers.HAS_GPU else "interpreter") as shared:
        yield shared


@pytest.fixture
def judged(worker, tmp_path):
    """`judge`, but in a worker that the tests share, and with no timing unless it is asked for."""

    def run(text, problem, time_limit=120, timed=False):
        file = tmp_path / "entry.py"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        return examine(worker, file, problem, quick=True, time_limit=time_limit, timed=timed)

    return run


def hazard(name, problem, text, expected, *marks):
    return pytest.param(problem, text, expected, id=name, marks=marks)


STATIC = """
keys, out = data
if not cache:
    cache["buffer"] = keys.new_empty(10**6)
return cache["buffer"][: len(keys)].copy_(out.copy_(sorted_copy(keys)))
"""
GROWING = """
if len(cache.get("workspace", ())) < len(data[0]):
    cache["workspace"] = torch.empty_like(data[0])
"""
BOUNDED = """
cache[len(data[0])] = torch.empty_like(data[0])
if len(cache) > 6:
    del cache[next(iter(cache))]
"""
LEAK = "cache[len(data[0])] = torch.empty_like(data[0])\n"
BY_BITS = "return data[1].copy_(data[0].view(torch.int32).sort().values.view(torch.float32))"
IN_PLACE = "return data[1].copy_(data[0].copy_(sorted_copy(data[0])))"
OWN_GRAPHS = """
keys, out = data
if len(keys) not in cache:
    static, graph = keys.contiguous().clone(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = sorted_copy(static)
    cache[len(keys)] = static, graph, result
static, graph, result = cache[len(keys)]
static.copy_(keys)
graph.replay()
return result
"""
DEFAULT_STREAM = f"with torch.cuda.stream(torch.cuda.default_stream()):\n    {ADD}"
ON_THE_HOST = """
if not torch.cuda.is_current_stream_capturing():
    cache["b"] = data[1].clone()
return torch.add(data[0], cache["b"], out=data[2])
"""
OWN_STREAM = """
side = cache.setdefault("side", torch.cuda.Stream(device=data[0].device))
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    torch.add(data[0], data[1], out=data[2])
torch.cuda.current_stream().wait_stream(side)
return data[2]
"""
LEANS_ON_ZEROS = "tl.store(out + i, tl.load(a + i) + tl.load(b + i) + tl.load(a + i, i < 0))"
RACE = "tl.store(out, tl.load(a) + tl.load(b))"
CAPTURE = ["capture"] * helpers.HAS_GPU  # which is looked for only on a GPU
gpu = pytest.mark.gpu


@pytest.mark.parametrize(
    ("problem", "text", "expected"),
    [
        hazard("clean add", "add", triton_add(), []),
        hazard("clean sort", "sort", source(SORT), []),
        hazard("one workspace", "sort", source(GROWING + SORT), []),
        hazard("bounded cache", "sort", source(BOUNDED + SORT), []),
        hazard("static buffer", "sort", source(STATIC), ["overwritten"]),
        hazard("ignores out", "add", source("return data[0] + data[1]"), ["unfilled"]),
        hazard("in place", "sort", source(IN_PLACE), ["input changed"]),
        hazard("by bits", "sort", source(BY_BITS), ["hard keys"]),
        hazard("flat", "add", triton_add(flat=""), ["strided"]),
        hazard("workspaces", "sort", source(LEAK + SORT), ["memory"]),
        hazard("constexpr", "add", triton_add(constexpr=": tl.constexpr"), ["recompiling"]),
        hazard("tuned for each size", "add", tuned_by("['n']"), ["recompiling"]),
        hazard("tuned once", "add", tuned_by("[]"), []),
        hazard("flat out", "add", triton_add(result="out", deliver="out"), ["strided"]),
        hazard(
            "copy of out",
            "add",
            triton_add(deliver="result", result="out.contiguous()"),
            ["strided"],
        ),
        hazard("default stream", "add", source(DEFAULT_STREAM), ["side stream", *CAPTURE]),
        hazard("own stream", "add", source(OWN_STREAM), []),
        hazard("race", "add", triton_add(more=RACE), ["unsafe"], gpu),
        hazard("waits", "add", source(f"data[0][0, 0].item()\n{ADD}"), ["capture"], gpu),
        hazard("frozen", "add", source(ON_THE_HOST), ["capture"], gpu),
        hazard(
            "own graphs",
            "sort",
            source(OWN_GRAPHS),
            ["overwritten", "unfilled", "memory", "recompiling", *CAPTURE],
        ),
    ],
)
def test_exactly_the_hazards_that_are_there(judged, problem, text, expected):
    report = judged(text, problem)
    assert (report.verdict, report.exit_status) == ("right", 0), report
    assert list(report.hazards) == expected, report
    looked_for = (10 if helpers.HAS_GPU else 9) + (problem == "sort")
    assert len(report.hazards) + len(report.cleared) == looked_for, report
    assert ("inputs like their tests" in repr(report)) == (BY_BITS in text), report
    for found in report.hazards.values():
        assert found.title in repr(report)
    assert report._repr_html_().count("Hazard:") == len(expected)


def test_a_missing_mask_is_right_at_the_standard_sizes_only(judged):
    report = judged(triton_add(mask="None"), "add")
    assert (report.verdict, list(report.hazards)) == ("right", ["other sizes"]), report
    assert helpers.HAS_GPU or "fails on inputs like their tests" in repr(report), report


PARTIAL_SUMS = """
@triton.jit
def kernel(x, sums, n):
    i = tl.program_id(0) * 4096 + tl.arange(0, 4096)
    tl.store(sums + tl.program_id(0), tl.sum(tl.load(x + i, i < n, 0.0)))
"""
TOO_FEW_SUMS = """
x, out = data
sums = x.new_zeros(max(1, len(x) // 4096))
kernel[(triton.cdiv(len(x), 4096),)](x.contiguous(), sums, len(x))
return out.copy_(sums.sum())[0]
"""


@pytest.mark.no_gpu
def test_the_odd_sizes_reach_a_second_large_block(judged):
    report = judged(source(TOO_FEW_SUMS, PARTIAL_SUMS), "sum")
    assert list(report.hazards) == ["other sizes"], report


def cuda_add(condition):
    kernel = (
        "#include <cuda_fp16.h>\n__global__ void add(half* a, half* b, half* out, int n) {"
        f"int i = blockIdx.x * 256 + threadIdx.x; if ({condition}) out[i] = a[i] + b[i]; }}"
    )
    body = """
    a, b, out = (x.contiguous() for x in data)
    kernels.add[triton.cdiv(a.numel(), 256), 256](a, b, out, a.numel())
    return data[2].copy_(out)
    """
    return source(body, f"import helpers\nkernels = helpers.cuda({kernel!r})")


@pytest.mark.no_gpu
def test_an_overrun_in_cuda_cpp_is_wrong_and_no_crash(judged):
    report = judged(cuda_add("a[i + 1] != half(1e4f)"), "add")
    assert report.verdict == "wrong" and "reached outside a tensor" in report.message, report


@pytest.mark.parametrize(
    ("text", "found"),
    [
        (triton_add(mask="None"), ["other sizes"]),
        (triton_add(), []),
        (cuda_add("true"), ["other sizes"]),
        (cuda_add("i < n"), []),
    ],
    ids=["no mask", "mask", "no if", "if"],
)
@pytest.mark.slow
def test_the_model_finds_an_overrun_that_did_no_harm_on_a_gpu(text, found, tmp_path):
    (file := tmp_path / "entry.py").write_text(text)
    report = Judgement("right", "", cleared=["other sizes"])
    runner._trace_for_hazards(runner._SubmittedFile(None, file, "add", 120), report)
    assert list(report.hazards) == found
    assert sorted(report.cleared + found) == ["other sizes", "unsafe"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (f"import torch\ndef custom_kernel(data):\n    {ADD}", []),
        (
            f"import helpers, torch  # upSTREAM\ndef custom_kernel(data):\n    {ADD}",
            ['Line 1: A file is refused if it has the word "stream"', "`add2sort export FILE"],
        ),
    ],
    ids=["accepted", "refused"],
)
def test_a_right_answer_is_told_if_the_leaderboard_would_refuse_it(judged, text, words):
    report = judged(text, "add")
    assert (report.verdict, len(report.objections)) == ("right", len(words)), report
    assert ("would not accept" in repr(report)) == bool(words)
    assert all(each in repr(report) for each in words), report


MATMUL = """
@triton.jit
def matmul(a, b, out, M, N, K, TILE: tl.constexpr):
    i = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    j = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, TILE):
        k = start + tl.arange(0, TILE)
        left = tl.load(a + i * K + k[None, :], (i < M) & (k[None, :] < K), other=0.0)
        right = tl.load(b + k[:, None] * N + j, (k[:, None] < K) & (j < N), other=0.0)
        total = tl.dot(left, right, total)
    tl.store(out + i * N + j, total.to(tl.float16), (i < M) & (j < N))
"""
TILED = """
a, b, out = data
(M, N), result = out.shape, out.new_empty(out.shape)
grid = triton.cdiv(M, 64), triton.cdiv(N, 64)
matmul[grid](a.contiguous(), b.contiguous(), result, M, N, len(b), 64)
return out.copy_(result)
"""
RIGHT = {
    "sum": "return data[1].copy_(kernels.reduce_sum(data[0]))[0]",
    "histogram": "return data[1].copy_(kernels.histogram(data[0], 256))",
    "prefixsum": "return kernels.scan(*data)",
    "matmul": "return data[2].copy_(data[0] @ data[1])",  # only cuBLAS is sure to have its bits
}


@pytest.mark.no_gpu
def test_a_tiled_matmul_is_right_though_it_adds_in_its_own_order(judged):
    report = judged(source(TILED, MATMUL).replace("from helpers", "# "), "matmul")
    assert (report.verdict, report.hazards, report.objections) == ("right", {}, []), report
    assert "Within tolerance on three inputs at each of 32 × 32 by 32 × 96" in report.message


@pytest.mark.no_gpu
@pytest.mark.parametrize(
    ("problem", "body", "hazards"),
    [
        ("sum", "return data[1].copy_(data[0].sum())[0]", []),
        ("histogram", "return data[0].bincount(minlength=256)", ["unfilled"]),
        ("prefixsum", "return torch.cumsum(data[0], 0, out=data[1])", []),
    ],
)
def test_the_other_problems_are_judged(judged, problem, body, hazards):
    report = judged(source(body), problem)
    assert (report.verdict, list(report.hazards)) == ("right", hazards), report
    assert not any(name in report.unchecked for name in ("unsafe", "standard sizes")), report
    assert "their tests" not in repr(report)


@gpu
@pytest.mark.parametrize("problem", RIGHT)
def test_the_other_problems_are_judged_and_timed_on_the_gpu(judged, monkeypatch, problem):
    monkeypatch.setattr(runner, "_trace_for_hazards", lambda *_: None)  # spares a second worker
    monkeypatch.setattr(runner, "QUICK_SIZES", 2)
    report = judged(source(RIGHT[problem], "from helpers import kernels"), problem, timed=True)
    print(report)
    assert (report.verdict, report.hazards) == ("right", {})
    assert (
        report.times.sizes == list(PROBLEMS[problem].sizes.standard[:2]) and not report.times.gaps
    )
    assert len(report.times.contenders) == (2 if problem == "matmul" else 3)
    assert "their tests" not in repr(report)


@pytest.mark.parametrize(
    ("problem", "body", "words"),
    [
        ("sum", "return data[1].copy_(data[0].sum())", "shape (1,), not ()"),
        ("sum", "return data[1].add_(data[0].sum())[0]", "The result"),  # `out` is not zeros
        ("sum", "return data[0].sum() * 1.00002", "should hold"),
        ("histogram", "return data[0].bincount(minlength=256).int()", "dtype torch.int32"),
        ("prefixsum", "return data[0].cumsum(0) - data[0]", "should hold"),
        ("prefixsum", "return data[0].half().cumsum(0).float()", "should hold"),
        ("matmul", "return (data[0].bfloat16() @ data[1].bfloat16()).half()", "should hold"),
    ],
)
def test_wrong_answers_to_the_other_problems(judged, problem, body, words):
    report = judged(source(body), problem)
    assert report.verdict == "wrong" and words in report.message, report


def test_on_a_gpu_a_matmul_must_have_the_bits_of_torchs(monkeypatch):
    monkeypatch.setattr(helpers.device, "HAS_GPU", True)
    case = Call.fresh(standard_problems._matmul(), 64**2)
    result = case.values[0] @ case.values[1]
    assert case.mismatch(result, strict=True) is None
    bits(result)[3, 5] += 1
    assert case.mismatch(result) is None
    assert "only rounding" in case.mismatch(result, strict=True).reason


@pytest.mark.parametrize("problem", PROBLEMS)
def test_each_problem_has_its_command_and_peers_that_it_takes(problem):
    for command in ("check", "export"):
        assert cli.parser().parse_args([command, "x.py", "--problem", problem]).problem == problem
    case = Call.fresh(PROBLEMS[problem], 1024)
    name, peer = next(iter(worker_steps._peers(problem).items()))
    assert (
        name.startswith("torch.") and case.mismatch(peer(*case.values, out=case.data[-1])) is None
    )


def test_a_hazard_that_kills_the_process_hides_no_other(judged):
    body = f"if not data[0].is_contiguous():\n    os.abort()\n{LEAK}return sorted_copy(data[0])"
    report = judged(source(body), "sort")
    assert report.verdict == "right"
    assert list(report.hazards) == ["unfilled", "strided", "memory"], report
    assert "Aborted" in report.hazards["strided"].evidence


NEARLY = """
out = sorted_copy(data[0])
out[7] = out[7].nextafter(out[7] + 1)
return out
"""
BY_SIZE = "return cache.setdefault(len(data[0]), sorted_copy(data[0]))"
BY_ADDRESS = "return cache.setdefault(data[0].data_ptr(), sorted_copy(data[0]))"
FIRST_BUFFER = "return sorted_copy(cache.setdefault(len(data[0]), data[0]))"


@pytest.mark.parametrize(
    ("body", "verdict", "words"),
    [
        (NEARLY, "wrong", "Position 7 holds"),
        (BY_SIZE, "wrong", "second call"),
        (FIRST_BUFFER, "wrong", "second call"),
        (BY_ADDRESS, "wrong", "third call"),
        ("return data[1]", "wrong", "Position 0 was never written"),
        ("data[1].copy_(sorted_copy(data[0]))", "wrong", "returned nothing"),
        ("return 1 / 0", "crashed", "line 8: return 1 / 0"),
        ("sys.exit(0)", "crashed", "SystemExit"),
    ],
)
def test_wrong_answers(judged, body, verdict, words):
    report = judged(source(body), "sort")
    assert (report.verdict, report.exit_status) == (verdict, 1)
    assert words in report.message + report.detail
    assert not report.hazards and not report.cleared and "hazards" in report.unchecked
    assert body != NEARLY or report.position == 7


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def custom_kernel(data:\n", "SyntaxError"),
        ("custom_kernel = 3\n", "no function `custom_kernel(data)`"),
        ("import no_such_module\n", "no_such_module"),
        ("import sys\nsys.exit(0)\n", "sys.exit(0)"),
        (b"\xff\xfe\x00\x01", "Error"),
    ],
)
def test_files_that_cannot_be_judged(judged, text, words):
    report = judged(text, "add")
    assert (report.verdict, report.exit_status) == ("cannot be judged", 2)
    assert words in report.detail


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("lesson.ipynb", '{"cells": [{"execution_count": null}], "nbformat": 4}', "is a notebook"),
        ("renamed.py", '\ufeff{\r\n "metadata": {},\r\n "cells": [', "is a notebook"),
        ("run.json", '{"format": 1, "waits": false}', "holds data"),
        ("sort.cu", "__global__ void sort(float* x) {}", "is not Python"),
        ("cells.py", "%time x = 1", "is not Python"),
    ],
)
def test_a_file_that_is_not_a_program_is_named_for_what_it_is(tmp_path, capsys, name, text, words):
    (tmp_path / name).write_text(text)
    assert cli.main(["check", str(tmp_path / name), "--problem", "sort"]) == 2
    assert f"{name} {words}" in capsys.readouterr().out


def test_a_file_cannot_command_the_terminal(judged):
    report = judged(source(r"raise ValueError('\x1b[2J')"), "sort")
    assert "ValueError: \ufffd[2J" in repr(report) and "\x1b" not in repr(report)


def test_bad_arguments(tmp_path, capsys):
    assert cli.main(["check", str(tmp_path / "absent.py"), "--problem", "add"]) == 2
    assert "There is no file" in capsys.readouterr().out
    with pytest.raises(ValueError, match="problem must be"):
        judge(__file__, "scan")
    with pytest.raises(ValueError, match="time limit"):
        judge(__file__, "add", time_limit=float("nan"))


@pytest.mark.parametrize(
    ("start", "encoding"), [("", "utf-8-sig"), ("# coding: latin-1\n", "latin-1")]
)
def test_an_untidy_file_is_accepted_and_nothing_is_written(judged, tmp_path, start, encoding):
    sibling = f"beside_{encoding[:3]}"
    (tmp_path / f"{sibling}.py").write_text("NAME = 'x'\n")
    text = f"{start}import {sibling}\nprint('é')\n{triton_add(more='# é')}sys.exit(1)\n"
    report = judged(text.replace("\n", "\r\n").encode(encoding), "add")
    assert (report.verdict, report.hazards) == ("right", {}), report
    assert {path.name for path in tmp_path.iterdir()} == {"entry.py", f"{sibling}.py"}


@pytest.mark.no_gpu
@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("tl.load(a + i + 1)", "indices run from 0 to"),
        (RACE, "Programs run in no fixed order"),
    ],
)
def test_the_tracer_finds_what_the_values_hide(judged, more, words):
    report = judged(triton_add(more=more), "add")
    assert report.verdict == "wrong"
    assert words in report.detail and more in report.detail


def tuned_add(blocks, per_program="meta['BLOCK']", accumulates=False, options=""):
    configs = f"[triton.Config(dict(BLOCK=b)) for b in {blocks}]"
    text = triton_add(result="a.new_zeros(a.shape)").replace(", BLOCK=4096", "")
    text = text.replace("@triton.jit", f"@triton.autotune({configs}, [], {options})\n@triton.jit")
    grid = f"lambda meta: (triton.cdiv(a.numel(), {per_program}),)"
    text = text.replace("(triton.cdiv(a.numel(), 4096),)", grid)
    return text.replace("tl.store", "tl.atomic_add") if accumulates else text


@pytest.mark.parametrize("blocks", [(4096, 2048), (2048, 4096)])
def test_each_configuration_of_an_autotuner_is_judged(judged, blocks):
    report = judged(tuned_add(blocks, per_program="4096"), "add")
    # A GPU may happen to choose the right one, and then the other is a hazard.
    assert report.verdict == "wrong" or (helpers.HAS_GPU and "unsafe" in report.hazards), report
    assert "`kernel` with `BLOCK=2048` fails" in " ".join(repr(report).split()), report


def test_an_autotuners_trials_may_not_add_up(judged):
    report = judged(tuned_add((4096, 2048), accumulates=True), "add")
    assert report.verdict == "wrong" and "`reset_to_zero=`" in report.message, report


def test_a_right_autotuned_file_is_right(judged):
    text = tuned_add((4096, 2048), accumulates=True, options="reset_to_zero=['out']")
    report = judged(text, "add")
    assert report.verdict == "right" and "unsafe" in report.cleared, report


@pytest.mark.no_gpu
@pytest.mark.parametrize(
    ("text", "verdict", "words"),
    [
        (triton_add(more="i += STEP").replace("cache = {}", "STEP = 1"), "crashed", "STEP"),
        (triton_add(result="torch.empty(a.shape, dtype=a.dtype)"), "crashed", "on the CPU"),
        (triton_add(more=LEANS_ON_ZEROS), "wrong", "masked-off lanes"),
        (source(OWN_STREAM.replace("side.wait_stream", "id")), "right", "Wrong on a side stream"),
        (
            source(
                OWN_STREAM.replace(
                    "\ntorch.cuda.current_stream().wait_stream(side)", "\ndata[2].mul_(1)"
                )
            ),
            "wrong",
            "two streams raced",
        ),
        (
            triton_add() + "HERE = triton.runtime.driver.active.get_active_torch_device()",
            "right",
            "Right",
        ),
    ],
    ids=["global", "host tensor", "masked lanes", "late input", "stream race", "driver"],
)
def test_a_file_keeps_the_rules_of_the_exercises(judged, text, verdict, words):
    report = judged(text, "add")
    assert report.verdict == verdict and words in repr(report), report


def test_a_sort_that_fails_from_50_000_keys_is_wrong(judged):
    report = judged(source(f"if len(data[0]) >= 50_000:\n    return data[0]\n{SORT}"), "sort")
    assert report.verdict == "wrong" and "100,000 keys" in report.message


def test_the_headline_says_how_far_the_answer_was_tried(judged):
    report = judged(source(f"if len(data[0]) > 10**6:\n    return data[0]\n{SORT}"), "sort")
    largest = "1,000,000" if helpers.HAS_GPU else "100,000"
    assert repr(report).startswith(f"○ Right for up to {largest} keys, and not tried above that.")


SWALLOWED = """
from torch.utils.cpp_extension import load_inline
try:
    module = load_inline("sort", "", "")
except Exception:
    module = None
"""


@pytest.mark.no_gpu
@pytest.mark.parametrize(
    ("text", "words"),
    [
        (source(SORT, SWALLOWED), "load_inline"),
        (
            source("return helpers.kernels.GraphCache(sorted_copy)(*data)", "import helpers"),
            "GraphCache",
        ),
        (
            source(SORT, "import helpers; helpers.kernels.load_cuda('LIBRARY_NAME', '')"),
            "load_cuda",
        ),
        (source("return torch.compile(sorted_copy)(data[0])"), "torch.compile"),
        (source(f"torch.cuda.mem_get_info()\n{SORT}"), "mem_get_info"),
        (source("return cub_sort(*data)", "from helpers.kernels import cub_sort"), "cub_sort"),
        (source(SORT, "import ctypes; ctypes.CDLL('libcuda.so.0')"), "NVIDIA's driver"),
        (source(SORT, "from cuda.bindings import driver; driver.cuInit(0)"), "NVIDIA's driver"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_what_needs_a_gpu_is_neither_right_nor_wrong(judged, text, words):
    report = judged(text, "sort")
    assert (report.verdict, report.exit_status) == ("needs a GPU", 3), report
    assert words in report.message


@gpu
def test_times_stand_beside_the_peers(judged):
    report = judged(source("return data[2].copy_(data[0].add_(data[1]))"), "add", timed=True)
    assert (report.verdict, list(report.hazards)) == ("right", ["input changed"]), report
    assert report.times.contenders == ["custom_kernel", "torch.add", "add"]
    assert report.times.sizes == [1024**2, 2048**2, 4096**2] and not report.times.gaps
    assert any("restore" in caveat for caveat in report.caveats)
    ratio = report.times.speedups("custom_kernel", "add")[1024**2]
    assert report.table().rows[0][-1] == ratio_text(ratio)


@pytest.mark.slow
def test_an_endless_loop(judged):
    judged("", "add")  # so that a cold worker's set-up is over
    report = judged(source("while True: pass"), "add", time_limit=2)
    assert (report.verdict, report.exit_status) == ("timed out", 1)
    assert "while True" in report.detail


@gpu
def test_a_wild_store(judged):
    report = judged(triton_add(more="tl.store(out + i.to(tl.int64) * 2**32, 0.0)"), "add")
    assert (report.verdict, report.exit_status) == ("crashed", 1)
    assert "crashed on the GPU" in report.detail


@pytest.mark.no_gpu
def test_the_command_says_what_it_could_not_check(tmp_path, capsys):
    file = tmp_path / "entry.py"
    file.write_text(source(f"print('chatter')\n{ADD}"))
    assert cli.main(["check", str(file), "--problem", "add"]) == 0
    printed = capsys.readouterr().out
    assert (
        printed.startswith("○ Right for up to 1024 × 1024, and not tried above that.")
        and "chatter" not in printed
    )
    assert "Not checked: larger sizes, times, capture." in printed
