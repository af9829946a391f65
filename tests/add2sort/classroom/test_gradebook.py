"""A gradebook that is marked again, in part or whole, keeps its rows and all that was typed."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest
from add2sort.classroom import gradebook
from add2sort.classroom.grader_process import GraderProcess
from add2sort.classroom.marks import Mark
from support import DATA
from support.handing_in import (
    answering,
    edit,
    grade,
    hand_in,
    pretend_to_mark,
    rows,
    run_grade,
    table,
)

# What `grade` of that version wrote, for lessons 01 and 09.
RELEASED = json.loads((DATA / "marks_of_0.1.0.json").read_bytes())
CLASS = {"a.ipynb": answering(1, 0), "Zoë 李/b.ipynb": answering(0, 0), "=c.ipynb": b""}
A, B = "a.ipynb", "Zoë 李/b.ipynb"


@pytest.fixture(autouse=True)
def pretending(monkeypatch):
    pretend_to_mark(monkeypatch)


@pytest.fixture
def folder(tmp_path):
    return hand_in(tmp_path / "in", CLASS)


@pytest.fixture
def out(folder, tmp_path):
    grade(folder, tmp_path / "out")
    return tmp_path / "out"


def line(out, file):
    return next(row for row in table(out / "gradebook.csv") if row["file"] == file)


def test_one_file_updates_its_row_from_wherever_it_lies(folder, out, tmp_path):
    before = rows(out)
    hand_in(folder, {B: answering(1, 1), "new/a.ipynb": answering(0)})
    after = grade(folder / B, out)
    assert after == before | {B: ("1,1,0,0,2", "")}
    assert grade(folder / "new", out) == after | {"new/a.ipynb": ("0,0,0,0,0", "")}
    copy = hand_in(tmp_path / "elsewhere", {B: answering(1, 1, 1)})
    assert grade(copy / B, out)[B] == ("1,1,1,0,3", "")
    assert len(rows(out)) == len(before) + 1


@pytest.mark.parametrize(
    "saved", [(",", "utf-8"), (",", "cp1252"), (";", "utf-8-sig"), ("\t", "utf-16")], ids=str
)
def test_what_was_typed_survives(folder, out, saved):
    half = "0,5" if saved[0] == ";" else "0.5"
    typed = {"scale": half, "note": "asked in class", "Comment": 'Très "bien";\nsee me'}
    edit(out, {A: typed, B: {"total": "3"}, "on paper": {"total": "4"}}, *saved)
    for handed_in in (None, folder / A, folder):
        assert run_grade(handed_in, out) == 0
        by_file = {row["file"]: row for row in gradebook.read_csv(out).rows}
        a, b, paper = by_file[A], by_file[B], by_file["on paper"]
        assert (a["scale"], a["total"], a["Comment"]) == (half, f"1{half[1:]}", typed["Comment"])
        assert a["note"] == "scale: set by hand, in place of 0; asked in class"
        assert (b["total"], paper["total"], len(gradebook.read_csv(out).rows)) == ("3", "4", 4)
    feedback = (out / "feedback" / "a.txt").read_text()
    assert "Total: 1.5 of 4" in feedback and "see me" in feedback and "asked" not in feedback


def test_an_override_lasts_until_its_cell_is_emptied(folder, out):
    edit(out, {A: {"scale": "1", "total": "2"}})  # the total only follows the mark
    assert grade(hand_in(folder, {A: answering(1, 1)}), out)[A][0] == "1,1,0,0,2"
    marks, note = grade(hand_in(folder, {A: answering(1, 0, 1)}), out)[A]
    assert marks == "1,1,1,0,3" and "has changed since" in note
    edit(out, {A: {"scale": ""}})
    assert grade(None, out)[A] == ("1,0,1,0,2", "")
    edit(out, {A: {"scale": "ask TA"}})
    assert grade(None, out)[A][0] == "1,ask TA,1,0,"


def test_a_tidied_heading_is_still_its_exercise(out):
    edit(out, {A: {"block_maxima": "1"}})
    path = out / "gradebook.csv"
    path.write_bytes(b"Marks, week 1\n" + path.read_bytes().replace(b"block_m", b"Block M"))
    assert run_grade(None, out) == 0
    sheet = gradebook.read_csv(out)
    assert sheet.above == [["Marks", "week 1"]] and "2" in [row["total"] for row in sheet.rows]


def test_a_spreadsheet_that_stays_open_does_not_freeze_the_total(out):
    edit(out, {A: {"scale": "1"}})
    still_open = (out / "gradebook.csv").read_bytes()
    grade(None, out)
    (out / "gradebook.csv").write_bytes(still_open)
    edit(out, {A: {"differences": "1"}})
    assert grade(None, out)[A][0] == "1,1,0,1,3"
    edit(out, {A: {"total": "1"}})
    assert grade(None, out)[A][0] == "1,1,0,1,1"


def test_a_copy_that_was_open_during_a_run_brings_only_its_edits(folder, out):
    still_open = (out / "gradebook.csv").read_bytes()
    grade(hand_in(folder, {A: answering(1, 1), "new.ipynb": answering(1)}), out)
    after = grade(None, out, "--points", "lane_counts=2")
    (out / "gradebook.csv").write_bytes(still_open)
    edit(out, {A: {"differences": "1"}})
    got = grade(None, out)
    assert got == after | {A: ("2,1,0,1,4", "differences: set by hand, in place of 0")}
    edit(out, {A: {"lane_counts": "1", "scale": "0", "differences": ""}})  # as at first, on purpose
    assert grade(None, out)[A][0] == "1,0,0,0,1"


def test_a_newer_workbook_is_not_ignored(out, capsys):
    workbook = hand_in(out, {"gradebook.xlsx": b"PK"}) / "gradebook.xlsx"
    os.utime(out / "gradebook.csv", (1e9, 1e9))
    assert run_grade(None, out) == 2
    assert "gradebook.xlsx is newer than gradebook.csv" in capsys.readouterr().err
    os.utime(workbook, (1e9 + 1, 1e9 + 1))
    edit(out, {A: {"scale": "1"}})
    assert grade(None, out)[A][0] == "1,1,0,0,2"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_lines_typed_into_feedback_stay_even_if_the_checks_say_the_same(folder, out, encoding):
    path, own = out / "feedback" / "a.txt", "Voilà:\n\nIt is not 0.\nIt is not 7.\n\n    Right."
    still_open = path.read_text()
    grade(hand_in(folder, {A: answering(0, 1)}), out)
    typed = still_open.replace("Right.\n", "Right.\nRight.\n") + own
    path.write_text(typed, encoding=encoding, newline="\r\n")
    for verdict in (7, 1):
        grade(hand_in(folder, {A: answering(1, verdict)}), out)
        assert path.read_text().endswith(f"instructor\n--------------------\nRight.\n{own}\n")


def test_a_killed_run_loses_no_mark_and_no_edit(folder, out, tmp_path, monkeypatch):
    def copying(marker, name, answer):
        if name == "scale":  # What is on the disk now is what a kill would leave.
            shutil.copytree(out, tmp_path / "killed")
        return Mark("passed", "")

    monkeypatch.setattr(GraderProcess, "mark", copying)
    grade(hand_in(folder, {"new.ipynb": answering(1, 1)}) / "new.ipynb", out)
    with open(tmp_path / "killed" / "record.json", "a") as record:
        record.write('{"file":"new.ip')
    edit(tmp_path / "killed", {"new.ipynb": {"differences": "1"}})
    assert grade(None, tmp_path / "killed")["new.ipynb"][0] == "1,not marked,0,1,"


def test_twice_the_class_writes_twice_the_bytes(tmp_path):
    def bytes_written():
        return int(Path("/proc/self/io").read_text().split()[3])

    def cost(size):
        files = {f"{n}.ipynb": answering(1, 0) for n in range(size)}
        folder, start = hand_in(tmp_path / f"in{size}", files), bytes_written()
        grade(folder, tmp_path / f"out{size}", "--lesson", "01")
        return bytes_written() - start

    assert cost(8) * 2.2 > cost(16)


def test_a_comment_under_no_heading_or_in_the_feedback_survives(folder, out):
    text = (out / "gradebook.csv").read_bytes().replace(b'1,"",3\r', b'1,"",3,"stray remark"\r')
    (out / "gradebook.csv").write_bytes(text)
    with open(out / "feedback" / "a.txt", "a") as file:
        file.write("Come to my office.\n")
    for verdict in (1, 0):
        grade(hand_in(folder, {A: answering(1, verdict)}), out)
        assert line(out, A)["column 9"] == "stray remark"
        feedback = (out / "feedback" / "a.txt").read_text()
        assert feedback.endswith("instructor\n--------------------\nCome to my office.\n")


def test_ctrl_c_leaves_every_earlier_mark(folder, out, monkeypatch):
    edit(out, {A: {"scale": "1"}})
    before = grade(None, out)
    hand_in(folder, {B: answering(1, "KeyboardInterrupt")})
    assert run_grade(folder, out, "--jobs", 1) == 130
    assert rows(out) == before | {
        B: ("0,0,0,0,0", "these marks are for an earlier version of the file")
    }
    assert grade(hand_in(folder, {B: answering(1, 1)}), out) == before | {B: ("1,1,0,0,2", "")}
    monkeypatch.setattr(
        GraderProcess, "mark", lambda *_: Mark("not marked", "No GPU.", note="no GPU")
    )
    assert grade(folder, out)[B] == ("1,1,0,0,2", "")


@pytest.mark.parametrize("survives", [".record.next", "gradebook.csv"])
def test_a_run_that_dies_between_two_writes_makes_up_no_override(
    folder, out, monkeypatch, survives
):
    write = gradebook.replace_file

    def dying(path, content, **options):
        write(path, content, **options)
        if path.name == survives:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(gradebook, "replace_file", dying)
        assert run_grade(None, out, "--points", "lane_counts=5") == 130
    assert grade(None, out, "--points", "lane_counts=2")[A] == ("2,0,0,0,2", "")


def test_an_edit_that_is_saved_during_a_run_survives(folder, out, monkeypatch):
    def typing(marker, name, answer):
        edit(out, {B: {"differences": "1"}})
        return Mark("passed", "")

    monkeypatch.setattr(GraderProcess, "mark", typing)
    assert grade(folder / A, out)[B][0] == "0,0,0,1,1"


def test_points_partial_credit_and_a_choice_of_exercises_are_remembered(folder, out):
    edit(out, {B: {"differences": "1"}})
    options = ["--only", "lane_counts", "scale", "--points", "scale=3", "--partial-credit"]
    marks = grade(None, out, *options)
    assert marks["file"][0] == "lane_counts,scale,differences,total"
    assert (marks[A][0], marks[B][0]) == ("1,1.5,,2.5", "0.5,1.5,1,2")
    assert grade(folder / A, out) == marks
    assert "Points: 1.5 of 3" in (out / "feedback" / "a.txt").read_text()
    grade(None, out, "--only", "--points", "--no-partial-credit")
    assert [line(out, file)["total"] for file in (A, B)] == ["1", "1"]


def test_what_cannot_be_merged_is_refused_and_left_as_it_is(folder, out, tmp_path, capsys):
    before = (out / "gradebook.csv").read_bytes()
    assert run_grade(hand_in(tmp_path / "next", {A: answering(1, lesson="02")}), out) == 2
    assert run_grade(folder, out, "--lesson", "02") == 2
    assert capsys.readouterr().err.count("holds the marks for 01_vector_add") == 2
    assert (out / "gradebook.csv").read_bytes() == before
    (out / "gradebook.csv").write_text("by hand")
    assert run_grade(folder, out) == 2
    assert (out / "gradebook.csv").read_text() == "by hand"


def test_marks_inside_the_folder_are_not_handed_in_and_earlier_ones_are_copied(folder):
    first = grade(hand_in(folder, {"a.json": answering()}), folder / "marks")
    assert grade(folder, folder / "marks") == first
    copied = {path.name for path in folder.glob("marks/earlier/*/feedback/a*")}
    assert copied == {"a.txt", "a-2.txt"}


def test_a_deleted_row_stays_out_until_its_file_is_marked_again(folder, out):
    before = rows(out)
    lines = (out / "gradebook.csv").read_text().splitlines()
    (out / "gradebook.csv").write_text("\n".join(x for x in lines if not x.startswith('"a.')))
    assert A not in grade(folder / B, out)
    assert grade(folder, out) == before


def released(tmp_path, lesson, with_feedback=True):
    files = {name: text.encode() for name, text in RELEASED[lesson].items()}
    kept = files if with_feedback else {"gradebook.csv": files["gradebook.csv"]}
    return hand_in(tmp_path / "old", kept)


@pytest.mark.parametrize("with_feedback", [True, False])
@pytest.mark.parametrize("lesson", RELEASED)
def test_a_gradebook_of_0_1_0_opens_whole(tmp_path, lesson, with_feedback):
    out = released(tmp_path, lesson, with_feedback)
    before = table(out / "gradebook.csv")
    grade(None, out)
    for old, new in zip(before, table(out / "gradebook.csv"), strict=True):
        assert old.pop("note") in new["note"] and old.items() <= new.items()


def test_a_gradebook_of_0_1_0_keeps_its_edits_and_takes_new_marks(tmp_path):
    out, zoe = released(tmp_path, "01"), "Zoë/a.ipynb"
    typed = {"scale": "1", "note": "a typo only", "late": "2 days"}
    edit(out, {"b.ipynb": typed}, ";", "cp1252")
    with open(out / "feedback" / "Zoë" / "a.txt", "a") as file:
        file.write("Do not abort.\n")
    folder = hand_in(tmp_path / "in", {zoe: answering(1, 1), "b.ipynb": answering(0, 0)})
    for handed_in in (folder / zoe, folder):
        assert run_grade(handed_in, out) == 0
        empty, a, b = gradebook.read_csv(out).rows
        assert (empty["file"], empty["note"]) == ("'=c.ipynb", "the file is empty")
        assert (a["file"], a["total"], a["note"]) == (zoe, "2", "")
        assert (b["scale"], b["total"], b["late"]) == ("1", "1", "2 days")
        assert b["note"].endswith("a typo only")
    feedback = (out / "feedback" / "Zoë" / "a.txt").read_text()
    assert feedback.endswith("---\nDo not abort.\n") and "crashed" not in feedback


def test_the_points_of_retired_exercises_stay_in_the_total(tmp_path):
    old = (DATA / "lesson09_of_0.1.0.json").read_bytes()
    out = released(tmp_path, "09")
    grade(hand_in(tmp_path / "in", {A: old}), out)
    row = line(out, A)
    assert (row["sum_thread"], row["KEEP_POSITIVE_KERNEL"], row["total"]) == ("1", "0", "3")


def test_any_order_of_edits_and_runs_shows_the_last_word(folder, out):
    rng, names = random.Random(0), ["lane_counts", "scale"]
    checked, typed, still_open = {A: [1, 0], B: [0, 0]}, {}, None
    for _ in range(12):
        file, at = rng.choice([A, B]), rng.randrange(2)
        typed[file, at] = rng.choice(["", "0.25", "0.75"])
        if rng.random() < 0.5 and still_open and typed[file, at]:
            (out / "gradebook.csv").write_bytes(still_open)
        edit(out, {file: {names[at]: typed[file, at]}})
        still_open = (out / "gradebook.csv").read_bytes()
        file = rng.choice([A, B])
        checked[file] = [rng.randrange(2), rng.randrange(2)]
        grade(rng.choice([hand_in(folder, {file: answering(*checked[file])}), folder / file]), out)
        for file, verdicts in checked.items():
            expected = [float(typed.get((file, at)) or verdicts[at]) for at in range(2)]
            got = [float(line(out, file)[name]) for name in (*names, "total")]
            assert got == [*expected, sum(expected)]
