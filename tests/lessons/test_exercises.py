"""For every exercise: the solution passes, the blank does not, and wrong answers are diagnosed."""

import re

import helpers
import pytest
from helpers.checks import exercises_of
from helpers.exercises import Answer, mark
from helpers.notebook.answer_source import Written
from helpers.notebook.sources import answer_cell, read_cells
from support.answers import EXERCISES, SOURCES, right_answers, written, wrong_answers

QUICK_LESSONS = ("01", "03", "05", "09", "11")  # between them, they use each kind of check


def case(source, task, *rest, suffix=""):
    marks = [pytest.mark.gpu] * task.needs_gpu
    marks += [pytest.mark.slow] * (source.name[:2] not in QUICK_LESSONS)
    return pytest.param(source, task, *rest, id=f"{source.stem}-{task.name}{suffix}", marks=marks)


EACH = [case(*pair) for pair in EXERCISES]
EACH_WRONG = [
    case(source, task, *wrong, suffix=f"-{number}")
    for source, task in EXERCISES
    for number, wrong in enumerate(wrong_answers(source, task.name))
]
EACH_RIGHT = [
    case(source, task, *right, suffix=f"-{number}")
    for source, task in EXERCISES
    for number, right in enumerate(right_answers(source, task.name))
]


def mark_edited(source, task, old, new):
    solution = answer_cell(source, task.name).solution()
    for before, after in zip(old, new, strict=True) if isinstance(old, tuple) else [(old, new)]:
        assert before in solution
        solution = solution.replace(before, after)
    return mark(task, written(source, task.name, solution))


@pytest.mark.parametrize(("source", "task"), EACH)
def test_solution_passes_and_its_kernels_compile(source, task, monkeypatch):
    cases, trace = [], Answer.trace
    monkeypatch.setattr(Answer, "trace", lambda self, *x: cases.append(x) or trace(self, *x))
    solution = written(source, task.name, answer_cell(source, task.name).solution())
    verdict = mark(task, solution)
    assert verdict.passed, verdict
    if "@triton.jit" in answer_cell(source, task.name).text and not task.needs_gpu:
        for arch in (80, 90):
            assert helpers.ptx(solution, *cases[-1], arch=arch)


@pytest.mark.parametrize(("source", "task"), EACH)
def test_blank_does_not_pass(source, task):
    verdict = mark(task, written(source, task.name, answer_cell(source, task.name).starter()))
    assert verdict.status in ("wrong", "not attempted"), verdict


ODD_RESULTS = [
    *("None", "1", "0.5", "'text'", "[]", "[None]", "(1, 2)", "[(1,), 'a']", "{}", "a[0]", "a"),
    *(f"torch.ones({shape}, device='cuda')" for shape in ("()", "0", "3", "2, 3")),
    *(f"lambda *a: {inner}" for inner in ("None", "1", "torch.ones(3, device='cuda')")),
]


@pytest.mark.parametrize(("source", "task"), [one for one in EACH if not one.values[1].needs_gpu])
@pytest.mark.slow
def test_a_result_of_another_form_is_wrong_and_breaks_no_check(source, task):
    """A check that raises leaves the answer unmarked, and then an instructor has to look at it."""
    things = ["None", "[]", "{}", "'text'", *(f"lambda *a, **k: {odd}" for odd in ODD_RESULTS)]
    for thing in things:
        verdict = mark(task, Written(f"import torch\n{task.name} = {thing}", task.name))
        assert verdict.status == "wrong", f"{thing}\n{verdict}\n{verdict.traceback}"


@pytest.mark.parametrize(("source", "task", "old", "new", "diagnosis"), EACH_WRONG)
def test_wrong_answer_gets_its_diagnosis(source, task, old, new, diagnosis):
    verdict = mark_edited(source, task, old, new)
    assert verdict.status == "wrong", verdict
    assert re.search(diagnosis, repr(verdict), re.DOTALL), verdict
    if source.name < "05":
        assert not re.search(r"\brace", repr(verdict)), "lesson 05 introduces that word"


@pytest.mark.parametrize(("source", "task", "old", "new"), EACH_RIGHT)
@pytest.mark.slow
def test_other_right_answer_passes(source, task, old, new):
    verdict = mark_edited(source, task, old, new)
    assert verdict.passed, verdict


@pytest.mark.parametrize("source", list(SOURCES.values())[1:], ids=lambda path: path.stem)
def test_lesson_has_a_full_set_of_exercises(source):
    tasks = exercises_of(source).values()
    cells = read_cells(source)
    code = "\n".join(cell.text for cell in cells if cell.kind == "code")
    headings = re.findall(r"^(### Exercise .*?)(?: \(optional\))?$", source.read_text(), re.M)
    assert len(tasks) >= 3
    assert sum(not task.needs_gpu for task in tasks) >= 2
    assert re.findall(r'^lesson\.check\("(\w+)", \1\)$', code, re.M) == [
        task.name for task in tasks
    ]
    assert sum(cell.solution_only for cell in cells) >= len(tasks)
    assert code.endswith("lesson.summary()")
    for number, task in enumerate(tasks, start=1):
        assert f"### Exercise {number} · {task.title}" in headings
        assert len(task.hints) >= 2
        assert len(wrong_answers(source, task.name)) >= 2
