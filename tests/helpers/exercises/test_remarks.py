"""A remark is given only when the evidence singles it out, whatever the random inputs are."""

import re

import pytest
import torch
import triton
import triton.language as tl
from helpers.exercises import (
    Clue,
    Control,
    Expected,
    check_function,
    check_kernel,
    check_predictions,
    exercise,
    mark,
)
from helpers.notebook.sources import find_lesson
from support.answers import mark_edited


def verdict(lesson, name, *edits, seed=None):
    return mark_edited(find_lesson(lesson), name, *edits, seed=seed)


def marked(answer, check, *args, **options):
    return mark(exercise("Trial")(lambda x: check(x, *args, **options) and ""), answer)


ONE_BUFFER = (
    "    for shift in range(0, bits, 4):\n        out = torch.empty_like(keys)",
    "    out = torch.empty_like(keys)\n    for shift in range(0, bits, 4):",
)
NARROW_SUM = ("tl.sum(x.to(tl.float32), axis=0)", "tl.sum(x).to(tl.float32)")
INDEXED = ("row * K + place)", "row * K + lanes)[place]")
NARROW_TOTAL = ("(), dtype=torch.float32", "()")
# The lesson, the exercise, the edits, what the verdict has to say, and what it must not.
CASES = [
    ("01", "scale", [("tl.program_id(0) * BLOCK + ", "")], "same elements", r"\brace"),
    ("01", "scale", [("x * factor", "a * factor")], "not defined in the kernel", "instan"),
    ("01", "scale", [("x * factor", "x * tl.load(factor)")], "`pointer` of `tl.load`", "raised"),
    ("05", "half_sum", [NARROW_SUM, ("256", "1024")], "wide enough.*rounded", "2 bytes"),
    ("05", "half_sum", [NARROW_TOTAL, ("256", "64")], "only 2 bytes wide", "wide enough"),
    ("05", "digit_counts", [(" & 255", "")], "has no bin for", "masked"),
    ("05", "where_largest", [("- offsets)", "- tl.arange(0, BLOCK))")], "its lane", "negative"),
    ("06", "window_sum", [(">= nearest", "> nearest")], "own value", "…"),
    ("07", "row_medians", [("x = network(x, LOG)", "pass")], "unsorted", "padding"),
    ("07", "row_medians", [("length // 2", "0")], r"should hold 4.0\.\n", "padding"),
    ("08", "my_sort", [ONE_BUFFER], "same memory", "mask"),
    ("17", "draw_tokens", [INDEXED], "block cannot be indexed", "triton.jit"),
]


@pytest.mark.parametrize(("lesson", "name", "edits", "true", "false"), CASES)
def test_diagnosis_does_not_depend_on_luck(lesson, name, edits, true, false):
    for seed in range(1, 4):
        said = repr(verdict(lesson, name, *edits, seed=seed))
        assert re.search(true, said, re.DOTALL) and not re.search(false, said), said


def test_endless_stall_does_not_spoil_the_next_verdict():
    assert not verdict("03", "device_time", ("100_000", "10**23")).passed
    assert verdict("03", "device_time").passed


@triton.jit
def relu_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, mask=offsets < n)
    tl.store(out_ptr + offsets, x * (x > 0), mask=offsets < n)


def relu(x):
    out = torch.empty_like(x)
    relu_kernel[(triton.cdiv(len(x), 8),)](x, out, len(x), BLOCK=8)
    return out


@triton.jit
def means_kernel(x_ptr, out_ptr, width):
    cols = tl.arange(0, 8)
    x = tl.load(x_ptr + tl.program_id(0) * width + cols, mask=cols < width, other=0)
    tl.store(out_ptr + tl.program_id(0), tl.sum(x) * (1.0 / width))


def means(x):
    out = x.new_empty(len(x))
    means_kernel[(len(x),)](x, out, x.shape[1])
    return out


def test_kernel_may_round_differently_or_give_minus_zero():
    assert marked(relu, check_kernel, [(torch.tensor([-2.0, 3.0]),)], torch.relu).passed
    x = torch.arange(140.0).view(20, 7) ** 2 % 101
    assert not torch.equal(x.sum(1) * (1.0 / 7), x.sum(1) / 7)
    assert marked(means, check_kernel, [(x,)], lambda x: x.sum(1) / 7).passed
    assert not marked(means, check_kernel, [(x,)], lambda x: x.sum(1) / 7.001).passed


VECTORS = [(torch.tensor([-1.0, -2.0]),), (torch.tensor([3.0, -4.0]),)]


@pytest.mark.parametrize(("check", "answer"), [(check_kernel, relu), (check_function, torch.relu)])
@pytest.mark.parametrize(
    ("mistakes", "said"),
    [
        ({"ZERO": torch.zeros_like}, []),  # it fits the first case only
        ({"ZERO": torch.zeros_like, "RELU": torch.relu}, ["RELU"]),
        ({"RELU": torch.relu, "CLAMP": lambda x: x.clamp(min=0)}, []),  # nothing tells them apart
    ],
)
def test_mistake_must_fit_every_case_and_have_no_rival(check, answer, mistakes, said):
    result = marked(answer, check, VECTORS, torch.abs, mistakes=mistakes)
    assert result.status == "wrong"
    assert re.findall("[A-Z]{4,}", result.message) == said


def test_control_must_make_the_answer_right():
    controls = {"SIGN": lambda x: (x.abs(),), "SIZE": lambda x: (x / 2,)}
    result = marked(relu, check_kernel, VECTORS, torch.abs, controls=controls)
    assert re.findall("[A-Z]{4,}", result.message) == ["SIGN"]


def test_mistakes_can_hold_every_kind_of_evidence():
    mistakes = {
        "NEVER": Clue(lambda trace, case: False),
        "FIRST of {n}.": Clue(lambda trace, case: {"n": len(trace.result)}),
        "SECOND": Clue(lambda trace, case: True),
        "ZERO": torch.zeros_like,
        "SIGN": Control(lambda x: (x.abs(),)),
    }
    result = marked(relu, check_kernel, VECTORS, torch.abs, mistakes=mistakes)
    assert re.findall("[A-Z]{4,}", result.message) == ["FIRST", "SIGN"]
    assert "FIRST of 2." in result.message


def test_clue_may_be_a_function_that_returns_its_sentence():
    result = marked(relu, check_kernel, VECTORS, torch.abs, clue=lambda trace, case: "{It} ran.")
    assert result.message.endswith("{It} ran.")


def test_remark_is_said_when_nothing_else_fits():
    result = marked(relu, check_kernel, VECTORS, torch.abs, remark="Mind the sign.")
    assert result.message.endswith("Mind the sign.")
    assert "input    [-1.0, -2.0]" in result.detail


@pytest.mark.parametrize(
    "evidence", [{"mistakes": {"FITS": torch.relu}}, {"controls": {"FITS": lambda x: (x.abs(),)}}]
)
def test_remark_gives_way_to_evidence(evidence):
    result = marked(relu, check_kernel, VECTORS, torch.abs, remark="GUESS", **evidence)
    assert re.findall("[A-Z]{4,}", result.message) == ["FITS"]


@pytest.mark.parametrize(
    ("answer", "reference", "passes"),
    [
        (lambda x: x * (1.0 / 7), lambda x: x / 7, True),
        (lambda x: (x * (1.0 / 7), len(x)), lambda x: [x / 7, len(x)], True),
        (lambda x: (x / 7).sum(), lambda x: sum(x.tolist()) / 7, True),
        (lambda x: 0.1 + 0.2 - 0.3, lambda x: 0.0, True),
        (lambda x: x / 7.001, lambda x: x / 7, False),
        (lambda x: 1e300, lambda x: float("inf"), False),
        (lambda x: 10**9 + 1, lambda x: 10**9, False),
    ],
)
def test_function_may_round(answer, reference, passes):
    assert marked(answer, check_function, [(torch.arange(50.0),)], reference).passed == passes


@pytest.mark.parametrize(
    ("given", "right", "said"),
    [
        ("False", False, None),
        (" false", False, None),
        ("4", 4, None),
        (["1", "2"], (1, 2), None),
        ("4", "4", None),
        ("True", False, "`it` is not True. Think."),
        ("no", False, "`it` has to be True or False, and 'no' is not."),
        ("4,889", 4889, "`it` has to be a number, and '4,889' is not."),
        (4, "four", "`it` has to be text in quotes, and 4 is not."),
        (3, [3], "`it` has to be a list, and 3 is not."),
        ([1, "x"], [1, 2], "`it` has to be a list in which each item is a number"),
    ],
)
def test_prediction_is_read_as_meant_or_told_its_type(given, right, said):
    result = marked({"it": given}, check_predictions, {"it": Expected(right, "Think.")})
    assert result.message.startswith(said) if said else result.passed, result
