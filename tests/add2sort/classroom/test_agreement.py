"""`lesson.check`, `grade` and Gradescope give one verdict. The notebooks run in a real kernel."""

import pytest
from add2sort.authoring import executing
from add2sort.classroom import autograde, submissions
from add2sort.classroom.assignments import Assignment
from helpers.exercises import mark
from helpers.notebook.sources import answer_cell, find_lesson
from nbformat.v4 import new_code_cell, new_notebook
from support.handing_in import cells_of, grade, hand_in, needs_sandbox, on_gradescope, solution

LESSON = find_lesson("01")
START = cells_of(LESSON)[0]
COUNTS, SCALE = solution(LESSON, "lane_counts"), solution(LESSON, "scale")
BLANK = answer_cell(LESSON, "lane_counts").starter()
FILL = """
def fill(counts, n, block):
    programs = triton.cdiv(n, block)
    counts["programs"] = programs
    counts["first offset of the last program"] = (programs - 1) * block
    counts["lanes masked off"] = programs * block - n
"""


def scale_with(line):
    return SCALE.replace("    return out", f"    {line}\n    return out")


TRIAL = "scale(torch.ones(3, device=helpers.DEVICE), 2.0)"
UNSUPPORTED = scale_with("raise helpers.NeedsGPU('tensor memory needs a GPU')")
# The exercise, its status, and the cells. Only the kernel has the module `only_here`.
NOTEBOOKS = {
    "blank": ("lane_counts", "not attempted", [BLANK]),
    "filled": ("lane_counts", "passed", [BLANK, FILL, "fill(lane_counts, 1000, 256)"]),
    "misfilled": ("lane_counts", "wrong", [COUNTS, FILL, "t = lane_counts; fill(t, 10, 4)"]),
    "timed": ("lane_counts", "passed", [BLANK, f"%%time\n{COUNTS}"]),
    "exec": ("lane_counts", "not attempted", [BLANK, f"exec({COUNTS!r})"]),
    "imports": (
        "scale",
        "passed",
        [
            "import math, only_here\nfrom only_here import *",
            scale_with("if len(x) < 0: only_here.complain(math.pi)"),
        ],
    ),
    "display": ("scale", "passed", [scale_with("display(len(out))")]),
    "globals": (
        "scale",
        "passed",
        [
            "DEVICE = helpers.DEVICE\nZERO = torch.zeros(0, device=DEVICE)",
            scale_with("assert ZERO.device == x.device"),
            "helpers.trace(scale, ZERO, 2.0)",
        ],
    ),
    "cache": ("scale", "passed", ["seen = []", scale_with("seen.append(1)"), TRIAL]),
    "raises": ("scale", "wrong", ["n = 1", scale_with("x.no_such_thing")]),
    "unsupported": ("scale", "needs a GPU", [UNSUPPORTED]),
}


def check(name):
    return f'print(repr(lesson.check("{name}", {name})))'


# Cells as a learner might run them, and what the last one shows.
SESSIONS = {
    "a fixed mistake": (
        [
            COUNTS,
            "lane_counts['programs'] = typo",
            "lane_counts['programs'] = 4",
            check("lane_counts"),
        ],
        "✓ Passed.",
    ),
    "a cell that failed halfway": (
        [f"{COUNTS}\n1 / 0\nlane_counts = None", check("lane_counts")],
        "✓ Passed.",
    ),
    "a timed cell that failed halfway": (
        [BLANK, f"%%time\n{COUNTS}\n1 / 0\nlane_counts = None", check("lane_counts")],
        "✓ Passed.",
    ),
    "more below the check": ([f"{COUNTS}\n{check('lane_counts')}\nlane_counts = 0"], "✓ Passed."),
    "back to the blank": ([COUNTS, BLANK, check("lane_counts")], "○ Not attempted."),
    "a helper that came late": (
        [scale_with("late()"), check("scale"), "def late(): pass", check("scale")],
        "✓ Passed.",
    ),
    "another name": (
        [
            scale_with("display(1)").replace("def scale(", "def mine("),
            'lesson.check("scale", mine)',
        ],
        "✓ Passed.",
    ),
    "an edited file": (
        [
            f"open('own.py', 'w').write({BLANK!r})",
            "from own import lane_counts",
            check("lane_counts"),
            f"import sys; del sys.modules['own']; open('own.py', 'w').write({COUNTS!r})",
            "from own import lane_counts",
            check("lane_counts"),
        ],
        "✓ Passed.",
    ),
    "stop": (
        [
            "import os, signal, time; kernel = os.getpid()",
            "def press_stop(x, factor): os.kill(kernel, signal.SIGINT); time.sleep(60)",
            'lesson.check("scale", press_stop)',
        ],
        "The check of `scale` was stopped, so there is no verdict.",
    ),
}
HIDDEN = ["K = 0; exec('K = 1')", scale_with("K"), check("scale")]


def shown(cell):
    texts = (
        o.get("text") or "\n".join(o.get("traceback", ())) or o.data["text/plain"]
        for o in cell.outputs
    )
    return "".join(texts).strip()


@pytest.fixture(scope="module")
def last_cells():
    """The last cell of each notebook and session, executed. One kernel runs them all."""
    scripts = {key: [*cells, check(name)] for key, (name, _, cells) in NOTEBOOKS.items()}
    scripts |= {key: cells for key, (cells, _) in SESSIONS.items()} | {"hidden": HIDDEN}
    fake = "import sys, types; sys.modules['only_here'] = types.ModuleType('only_here')"
    notebook, last = new_notebook(cells=[new_code_cell(fake)]), {}
    for key, cells in scripts.items():
        notebook.cells += map(new_code_cell, ["get_ipython().reset()", START, *cells])
        last[key] = len(notebook.cells) - 1
    executing.execute(notebook, allow_errors=True)
    return {key: notebook.cells[position] for key, position in last.items()}


@pytest.mark.parametrize("key", NOTEBOOKS)
@pytest.mark.slow
def test_the_notebook_and_the_grader_give_the_same_verdict(key, last_cells, tmp_path):
    name, status, cells = NOTEBOOKS[key]
    hand_in(tmp_path, {f"{key}.ipynb": [START, *cells, check(name)]})
    assignment = Assignment.at(LESSON)
    result = autograde.prepare(assignment, submissions.collect(tmp_path)[0])
    if name in result.answers:
        verdict = mark(assignment.exercises[name], result.answers[name])
        assert verdict.status == status
        # Messages about wrong answers may quote random inputs.
        assert repr(verdict)[:40] == shown(last_cells[key])[:40]
    else:
        assert result.marks[name].status == status == "not attempted"
        assert shown(last_cells[key]).startswith("○ Not attempted.")


@pytest.mark.parametrize("key", SESSIONS)
def test_a_check_follows_the_cells_that_really_ran(key, last_cells):
    assert shown(last_cells[key]).startswith(SESSIONS[key][1])


def test_only_an_answer_that_differs_from_its_code_gets_a_remark(last_cells):
    remarked = {key for key, cell in last_cells.items() if "came out different" in shown(cell)}
    assert remarked == {"exec", "hidden"}
    assert "`K` came out different" in shown(last_cells["hidden"])


def test_an_error_quotes_its_line_as_numbered_in_the_cell(last_cells):
    line = NOTEBOOKS["raises"][2][-1].split("\n").index("    x.no_such_thing") + 1
    assert f"line {line}: x.no_such_thing" in shown(last_cells["raises"])


def test_stop_prints_one_line_and_is_an_error_that_ends_run_all(last_cells):
    (output,) = last_cells["stop"].outputs
    assert output.output_type == "error" and output.traceback == [SESSIONS["stop"][1]]


@needs_sandbox
@pytest.mark.slow
def test_what_the_model_cannot_run_is_not_given_zero(tmp_path):
    missing = "import only_here\ndifferences = lambda x: only_here.differences(x)"
    cells = [START, *NOTEBOOKS["filled"][2], UNSUPPORTED, missing]
    marks, note = grade(hand_in(tmp_path / "in", {"a.ipynb": cells}), tmp_path / "out")["a.ipynb"]
    assert marks == "1,not marked,0,not marked," and "tensor memory" in note
    assert "differences: uses only_here, which is not installed here" in note

    report = on_gradescope(tmp_path, LESSON, cells)
    assert [test.get("score") for test in report["tests"]] == [1, None, 0, None]
    assert "counts it as 0 of 2" in report["output"]
    assert "tensor memory" in report["tests"][1]["output"]
