"""`add2sort grade`, on a small class."""

import pytest
from add2sort import cli
from add2sort.classroom import grader_process
from add2sort.classroom.marks import Mark
from helpers.notebook.sources import find_lesson
from support.handing_in import cells_of, grade, hand_in, needs_sandbox, rows, solution

pytestmark = needs_sandbox

LESSON = find_lesson("01")
COUNTS, SCALE = solution(LESSON, "lane_counts"), solution(LESSON, "scale")


def only(**answers):
    return cells_of(LESSON, solved=False, **answers)


def counts_after(code):
    """A right answer that runs `code` on its way."""
    return f"def first():\n    import os, time\n    {code}\n\n{COUNTS} | (first() or {{}})"


def scale_after(code):
    return SCALE.replace("    return out", f"    import os, time\n    {code}\n    return out")


def test_a_class_is_marked(tmp_path):
    wrong = SCALE.replace("offsets < n", "offsets <= n")
    # The first leaves a file and a broken torch behind, and the next student needs neither.
    litter = "open('litter', 'w'); torch.empty_like = None"
    tidy = counts_after("assert not os.path.exists('litter')")
    fake = "lesson.check = lambda *args: print('✓ Passed.')"
    files = {
        "1 messy.ipynb": only(lane_counts=counts_after(litter)),
        "2 Zoë/right.ipynb": cells_of(LESSON, lane_counts=tidy)[::-1],
        "3 wrong.ipynb": [
            fake,
            *only(lane_counts=COUNTS, scale=wrong, differences="def differences("),
        ],
        "=blank.ipynb": only(),
        "corrupt.ipynb": b"",
    }
    assert grade(hand_in(tmp_path / "in", files), tmp_path / "out", "--jobs", 1) == {
        "file": ("lane_counts,scale,block_maxima,differences,total", "note"),
        "1 messy.ipynb": ("1,0,0,0,1", ""),
        "2 Zoë/right.ipynb": ("1,1,1,1,4", ""),
        "3 wrong.ipynb": ("1,0,0,0,1", "differences: the answer's cell has a syntax error"),
        "'=blank.ipynb": ("0,0,0,0,0", ""),
        "corrupt.ipynb": ("not marked," * 4, "the file is empty"),
    }
    feedback = (tmp_path / "out" / "feedback" / "3 wrong.txt").read_text()
    assert "Total: 1 of 4" in feedback
    assert "went out of bounds" in feedback
    assert "mask = offsets <= n" in feedback


@pytest.mark.slow
def test_broken_answers_cost_only_their_own_marks(tmp_path):
    touch = "m[::4096] = bytes(2**19); time.sleep(9)"
    files = {
        "a.ipynb": only(lane_counts=counts_after("os.kill(os.getpid(), 11)"), scale=SCALE),
        "b.ipynb": only(
            scale=scale_after("hoard = [b'x' * 10**8 for _ in range(30)]; time.sleep(9)")
        ),
        "b2.ipynb": only(scale=scale_after(f"import mmap; m = mmap.mmap(-1, 2**31); {touch}")),
        "c.ipynb": only(scale=scale_after("os.system('sleep 9 & ' * 200 + 'wait')")),
    }
    marks = grade(
        hand_in(tmp_path / "in", files), tmp_path / "out", "--jobs", 1, "--memory-limit", 1
    )
    assert marks["a.ipynb"] == ("0,1,0,0,1", "lane_counts: crashed")
    assert marks["b.ipynb"] == ("0,0,0,0,0", "scale: used more than 1 GB of memory")
    assert marks["b2.ipynb"] == marks["b.ipynb"]
    assert marks["c.ipynb"] == ("0,0,0,0,0", "scale: started more than 128 processes and threads")
    assert "Segmentation fault" in (tmp_path / "out" / "feedback" / "a.txt").read_text()


@pytest.mark.slow
def test_an_endless_answer_is_stopped(tmp_path):
    folder = hand_in(tmp_path / "in", {"a.ipynb": only(scale=scale_after("time.sleep(1e6)"))})
    marks = grade(folder, tmp_path / "out", "--time-limit", 1)
    assert marks["a.ipynb"] == ("0,0,0,0,0", "scale: ran out of time")


def test_ctrl_c_keeps_what_was_marked(tmp_path, monkeypatch):
    def until_the_second(grader, name, answer):
        if name == "scale":
            raise KeyboardInterrupt
        return Mark("passed", "")

    monkeypatch.setattr(grader_process.GraderProcess, "mark", until_the_second)
    folder = hand_in(tmp_path / "in", {"a.ipynb": only(lane_counts=COUNTS, scale=SCALE)})
    assert cli.main(["grade", str(folder), "--out", str(tmp_path / "out")]) == 130
    marks, note = rows(tmp_path / "out")["a.ipynb"]
    assert marks == "1,not marked,0,0,"
    assert note == "scale: marking was stopped before it got this far"
