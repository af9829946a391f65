"""From an LMS's download and roster to the files that go back to it."""

import json
import zipfile
from html.parser import HTMLParser

import nbformat
import pytest
from add2sort.classroom import lms
from helpers.notebook.sources import find_lesson
from support import DATA
from support.handing_in import (
    answering,
    cells_of,
    edit,
    hand_in,
    needs_sandbox,
    pretend_to_mark,
    run_grade,
    solution,
    table,
    zipped,
)
from support.lms_exports import (
    canvas_gradebook,
    canvas_name,
    moodle_gradebook,
    moodle_name,
    moodle_worksheet,
)

LESSON = find_lesson("01")
COUNTS, SCALE = solution(LESSON, "lane_counts"), solution(LESSON, "scale")
COLUMN = "Homework 1 (71)"
NEXT_DAY = (2026, 3, 3, 9, 0, 0)


@pytest.fixture
def pretending(monkeypatch):
    pretend_to_mark(monkeypatch)


def mark_class(folder, files, roster, *options, date=(2026, 3, 2, 9, 0, 0)):
    hand_in(folder, {"submissions.zip": zipped(files, date), "roster.csv": roster})
    options = ["--roster", folder / "roster.csv", "--column", "homework 1", *options]
    assert run_grade(folder / "submissions.zip", folder / "out", *options) == 0
    return grades(folder)


def grades(folder):
    """The import file's last column, by the student's ID."""
    lines = table(folder / "out" / "import.csv")
    ids = [line.get("ID", next(iter(line.values()))) for line in lines]
    return {id_: list(line.values())[-1] for id_, line in zip(ids, lines, strict=True) if id_}


def delivered(folder):
    """Each text in feedback.zip, by the number that tells Moodle whose it is."""
    with zipfile.ZipFile(folder / "out" / "feedback.zip") as upload:
        return {name.split("_")[1]: upload.read(name).decode() for name in upload.namelist()}


def apply(folder, changes, *options):
    edit(folder / "out", changes)
    assert run_grade(None, folder / "out", *options) == 0
    return grades(folder)


@needs_sandbox
def test_a_canvas_class_from_its_zip_to_its_import_file(tmp_path, capsys):
    two_of_three = cells_of(LESSON, solved=False, lane_counts=COUNTS.replace("768", "1024"))
    right = cells_of(LESSON, solved=False, lane_counts=COUNTS, scale=SCALE)
    files = {
        canvas_name(1, 9001, "hw.ipynb"): cells_of(LESSON, solved=False),
        canvas_name(1, 9050, "hw-1.ipynb", late=True): right,
        canvas_name(2, 9002, "hw.zip"): zipped({"hw/a.ipynb": two_of_three, "hw/a.png": b"PNG"}),
        canvas_name(3, 9003, "hw.pdf"): b"%PDF-1.7",
    }
    options = ["--only", "lane_counts", "scale", "--points", "lane_counts=3", "--partial-credit"]
    mark_class(tmp_path, files, canvas_gradebook([1, 2, 3, 4]), *options, "--jobs", 1)
    assert (tmp_path / "out" / "import.csv").read_text().splitlines() == [
        f'"Student","ID","SIS User ID","SIS Login ID","Section","{COLUMN}"',
        '"    Points Possible","","","","",10',
        '"01, Student","1001","001","s01","GPU",10',
        '"02, Student","1002","002","s02","GPU",5',
    ]
    assert len(table(tmp_path / "out" / "gradebook.csv")) == 4
    said = capsys.readouterr().out
    assert "Handed in nothing (1):\n  04, Student (1004)\n" in said
    assert "No grade yet (1):\n  03, Student (1003)" in said and "(1001): late" in said
    with zipfile.ZipFile(tmp_path / "out" / "feedback.zip") as upload:
        assert upload.namelist() == list(files)[1:3]
        book = nbformat.reads(upload.read(upload.namelist()[0]), 4)
        assert book.cells[0].source.startswith("Grade: 10 of 10")
        inner = zipfile.ZipFile(upload.open(upload.namelist()[1]))
        assert b"Program ids count from 0" in inner.read("feedback.txt")


@needs_sandbox
@pytest.mark.slow
def test_a_moodle_class_from_its_zip_to_its_import_file(tmp_path, capsys):
    script = "\n\n# In[ ]:\n".join(cells_of(LESSON, solved=False, lane_counts=COUNTS, scale=SCALE))
    files = {
        moodle_name(1, "hw.py"): script.encode(),
        moodle_name(1, "notes.pdf"): b"%PDF-1.7",
        "Student 02_502_assignsubmission_file_hw.ipynb": cells_of(LESSON, solved=False),
        moodle_name(9, "hw.ipynb"): cells_of(LESSON, solved=False),
    }
    mark_class(tmp_path, files, moodle_worksheet([1, 2, 3]))
    assert (tmp_path / "out" / "import.csv").read_text().splitlines() == [
        '"Identifier","Last modified (grade)","Full name","Grade"',
        '"Participant 501","-","Student 01",50',
        '"Participant 502","-","Student 02",0',
    ]
    said = capsys.readouterr().out
    assert "nothing (1):\n  Student 03 (503)" in said and "nobody on the roster has the ID" in said
    with zipfile.ZipFile(tmp_path / "out" / "feedback.zip") as upload:
        assert b"Total: 2 of 4" in upload.read("Student 01_501_assignsubmission_file_/feedback.txt")


def test_nobody_gets_the_mark_of_another(tmp_path, pretending):
    files = {
        moodle_name(1, "hw.ipynb", name="Group A"): answering(1),  # a group's number
        moodle_name(8, moodle_name(2, "hw.ipynb")): answering(1),  # a name that a student chose
        canvas_name(3, 1, "hw.ipynb"): answering(1),
        moodle_name(4, "hw.ipynb"): answering(1),
        "s05.ipynb": answering(1, 1),
        "by email.ipynb": answering(1, 1, 1),
    }
    roster = moodle_worksheet(range(1, 7))
    assert mark_class(tmp_path, files, roster) == {"Participant 504": "25", "Participant 505": "50"}
    typed = {"by email.ipynb": "s06", moodle_name(4, "hw.ipynb"): "501", "s05.ipynb": "nobody"}
    edit(tmp_path / "out", {file: {"student": text} for file, text in typed.items()})
    assert mark_class(tmp_path, files, roster) == {"Participant 506": "75"}
    assert mark_class(tmp_path, {"by email.ipynb": answering(0)}, roster) == {}  # another's, maybe


def test_a_shared_name_is_listed_and_not_guessed(tmp_path, pretending, capsys):
    names = {1: "Student Ä", 2: "Student B", 3: "Student B", 4: "Student C"}
    files = {moodle_name(n, "hw.ipynb", name): answering(1) for n, name in names.items()}
    assert mark_class(tmp_path, files, moodle_gradebook("ÄBCC")) == {"s1@example.org": "1"}
    assert "Files that match no student (3)" in capsys.readouterr().out


def test_the_latest_download_counts_and_two_in_one_are_listed(tmp_path, pretending, capsys):
    roster, first = moodle_worksheet([1, 2]), moodle_name(1, "a.ipynb")
    files = {first: answering(1, 1), moodle_name(2, "a.ipynb"): answering(1)}
    files |= {moodle_name(2, "b.ipynb"): answering(0), moodle_name(1, "blank.ipynb"): answering()}
    assert mark_class(tmp_path, files, roster) == {"Participant 501": "50"}
    assert "the latest could be" in capsys.readouterr().out
    typed = {first: {"comment": "Good"}, moodle_name(2, "b.ipynb"): {"student": "nobody"}}
    edit(tmp_path / "out", typed)
    later = {moodle_name(1, "new.ipynb"): answering(1)}
    got = mark_class(tmp_path, later, roster, date=NEXT_DAY)
    assert got == {"Participant 501": "25", "Participant 502": "25"}
    assert f"the earlier {first} has more points" in capsys.readouterr().out
    assert f"Comment on {first}:\nGood" in delivered(tmp_path)["501"]
    apply(tmp_path, {first: {"scale": "0"}})
    assert f"what you typed is on {first}" in capsys.readouterr().out


def test_the_files_of_one_canvas_download_were_handed_in_together(tmp_path, pretending, capsys):
    roster, draft = canvas_gradebook([1, 2]), canvas_name(1, 6, "draft.ipynb")
    files = {canvas_name(1, 5, "hw.ipynb"): answering(1, 1), draft: answering(1)}
    files |= {canvas_name(2, 7, "hw.ipynb"): b"{", canvas_name(2, 8, "draft.ipynb"): answering(1)}
    for date in ((2026, 3, 1, 9, 0, 0), (2026, 3, 2, 9, 0, 0)):
        assert mark_class(tmp_path, files, roster, date=date) == {"1002": "2.5"}
        said = capsys.readouterr().out
        assert "(1001): the latest could be" in said and "7_hw.ipynb is not counted" in said
    assert apply(tmp_path, {draft: {"student": "nobody"}})["1001"] == "5"
    second_attempt = {canvas_name(1, 9, "hw-1.ipynb"): answering(1, 1, 1)}
    assert mark_class(tmp_path, second_attempt, roster, date=NEXT_DAY)["1001"] == "7.5"


@pytest.mark.parametrize("resent", ["s01.ipynb", canvas_name(1, 5, "hw.ipynb")])
def test_downloading_again_does_not_undo_a_resent_file(tmp_path, pretending, resent):
    files, roster = {canvas_name(1, 5, "hw.ipynb"): answering(1)}, canvas_gradebook([1])
    mark_class(tmp_path, files, roster)
    run_grade(hand_in(tmp_path, {resent: answering(1, 1)}) / resent, tmp_path / "out")
    assert mark_class(tmp_path, files, roster, date=(2099, 1, 1, 9, 0, 0)) == {"1001": "5"}
    run_grade(hand_in(tmp_path, {resent: answering(1)}) / resent, tmp_path / "out")
    assert grades(tmp_path) == {"1001": "2.5"}


def test_a_deleted_row_comes_back_with_its_first_date(tmp_path, pretending):
    files, roster = {canvas_name(1, 5, "hw.ipynb"): answering(1)}, canvas_gradebook([1])
    mark_class(tmp_path, files, roster)
    run_grade(hand_in(tmp_path, {"s01.ipynb": answering(1, 1)}) / "s01.ipynb", tmp_path / "out")
    header, _, resent = (tmp_path / "out" / "gradebook.csv").read_text().splitlines()
    (tmp_path / "out" / "gradebook.csv").write_text(f"{header}\n{resent}")
    assert mark_class(tmp_path, files, roster, date=(2099, 1, 1, 9, 0, 0)) == {"1001": "5"}


@pytest.mark.parametrize("total", ["75", "4.5", "-1"])
def test_a_total_that_the_lesson_cannot_give_is_held(tmp_path, pretending, capsys, total):
    file = canvas_name(1, 5, "hw.ipynb")
    mark_class(tmp_path, {file: answering(1)}, canvas_gradebook([1]))
    assert apply(tmp_path, {file: {"total": total}}) == {}
    assert f"is {total}, and must be from 0 to 4" in capsys.readouterr().out


@pytest.mark.parametrize("has_column", [True, False])
@pytest.mark.parametrize(
    "names", [("Team 1", "Team 2"), ("Красные", "Синие")], ids=["latin", "other"]
)
def test_the_feedback_of_a_group_goes_to_that_group(
    tmp_path, pretending, capsys, names, has_column
):
    # Each group has the number of a participant who is in the other.
    red, blue = moodle_name(2, "red.ipynb", names[0]), moodle_name(1, "blue.ipynb", names[1])
    columns = {"Group": [*names, names[0]]} if has_column else {}
    roster = moodle_worksheet([1, 2, 3], Full_name=["Студент Один", "学生二", "Three"], **columns)
    assert mark_class(tmp_path, {red: answering(1), blue: answering(1, 1)}, roster) == {}
    member = {"student": "s03", "total": "1", "comment": "For you alone"}
    got = apply(tmp_path, {red: {"student": "s01"}, blue: {"student": "s02"}, "third": member})
    assert got == {"Participant 501": "25", "Participant 502": "50", "Participant 503": "25"}
    texts = delivered(tmp_path)
    assert texts.keys() == {"501", "502"} and red in texts["502"] and blue in texts["501"]
    assert "alone" not in str(texts)
    assert "(503): the feedback on 'third' cannot be uploaded" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("in_download", "columns"),
    [
        (["Один Студент", "学生 二"], {"Full_name": ["Студент Один", "学生 二"]}),
        (["Teilnehmer_in"] * 2, {}),
        (["参加者"], {"Full_name": ["", ""]}),
        (["Red-Student 01", "Red-Student 02"], {"Group": ["Red"] * 2}),
        (["Red-Участник"] * 2, {"Group": ["Red"] * 2, "Full_name": ["", ""]}),
    ],
    ids=["alphabets", "anonymous", "anonymous and alone", "older groups", "older and anonymous"],
)
def test_moodle_s_names_for_a_student_are_matched(tmp_path, pretending, in_download, columns):
    names = dict(enumerate(in_download, start=1))
    files = {moodle_name(n, "a.ipynb", name): answering(*[1] * n) for n, name in names.items()}
    got = mark_class(tmp_path, files, moodle_worksheet([1, 2], **columns))
    assert got == {f"Participant 50{n}": str(25 * n) for n in names}
    assert all(f"Total: {n} of 4" in delivered(tmp_path)[f"50{n}"] for n in names)


def test_moodle_s_late_work_and_drafts_are_listed(tmp_path, pretending, capsys):
    on_time = "Submitted for grading - Graded"
    statuses = ["Submitted for grading - 2 hours late", "Draft (not submitted)", "No submission"]
    files = {moodle_name(n, "a.ipynb"): answering(1) for n in range(4)}
    mark_class(tmp_path, files, moodle_worksheet(range(4), Status=[*statuses, on_time]))
    said = capsys.readouterr().out
    assert "worth a look (3)" in said
    assert all(f"(50{n}): the worksheet says '{text}'" in said for n, text in enumerate(statuses))


def test_a_comment_on_paper_work_is_delivered_or_listed(tmp_path, pretending, capsys):
    paper = {"on paper": {"student": "s02", "scale": "1", "total": "3", "comment": "The mask!"}}
    moodle, canvas = tmp_path / "moodle", tmp_path / "canvas"
    mark_class(moodle, {moodle_name(1, "a.ipynb"): answering(1)}, moodle_worksheet([1, 2]))
    apply(moodle, paper)
    text = delivered(moodle)["502"]
    assert all(part in text for part in ("Total: 3 of 4", "The mask!", "Points: 1 of 1"))
    mark_class(canvas, {canvas_name(1, 5, "a.ipynb"): answering(1)}, canvas_gradebook([1, 2]))
    assert apply(canvas, paper)["1002"] == "7.5"
    assert "(1002): the feedback on 'on paper' cannot be uploaded" in capsys.readouterr().out
    assert "The mask!" in (canvas / "out" / "feedback" / "on paper.txt").read_text()


def test_a_lesson_that_few_handed_in_is_asked_about(tmp_path, pretending, capsys):
    files, out = {canvas_name(n, n, "a.ipynb"): answering(1, 1) for n in (1, 2)}, tmp_path / "out"
    mark_class(tmp_path, files, canvas_gradebook([1, 2, 3]))
    files[canvas_name(3, 3, "b.ipynb")] = answering(1, lesson="02")
    assert run_grade(hand_in(tmp_path / "in", files), out) == 2
    assert "--lesson 01_vector_add --lesson 02_is_it_right" in capsys.readouterr().err
    assert not (out / "import.csv").exists()
    both = apply(tmp_path, {}, "--lesson", "01", "--lesson", "02")
    assert both == {"1001": "2.5", "1002": "2.5", "1003": "1.25"}
    assert apply(tmp_path, {}, "--lesson", "01") == {"1001": "5", "1002": "5"}


def test_a_folder_of_59c781c_opens_whole(tmp_path, pretending):
    written = json.loads((DATA / "marks_of_59c781c.json").read_bytes())
    out = hand_in(tmp_path / "out", {name: text.encode() for name, text in written.items()})
    before = table(out / "gradebook.csv")
    assert run_grade(None, out) == 0
    for old, new in zip(before, table(out / "gradebook.csv"), strict=True):
        assert old.items() <= new.items()
    for name in written.keys() - {"gradebook.csv", "record.json", "settings.json"}:
        assert (out / name).read_bytes().decode() == written[name]
    files = {moodle_name(1, "hw.ipynb"): answering(0, 1), moodle_name(2, "hw.ipynb"): answering(1)}
    assert run_grade(hand_in(tmp_path / "in", files), out) == 0
    assert list(grades(tmp_path).values()) == ["75", "62.5", "75"]
    texts = delivered(tmp_path)
    assert texts["501"].endswith("instructor\n--------------------\nCome to my office.\n")
    assert "Très bien" in texts["502"] and "From your instructor" not in texts["502"]


def test_typed_points_and_several_lessons_reach_the_import(tmp_path, pretending):
    files = {canvas_name(n, 10 + n, "a.ipynb"): answering(1, 1) for n in (1, 2, 3)}
    files |= {canvas_name(n, 20 + n, "b.ipynb"): answering(1, lesson="02") for n in (1, 2)}
    files[pdf := canvas_name(4, 30, "a.pdf")] = b"%PDF"
    roster = canvas_gradebook([1, 2, 3, 4], {2: "EX"})
    assert mark_class(tmp_path, files, roster) == {"1001": "3.75", "1003": "2.5"}
    edit(tmp_path / "out", {pdf: {"total": "4"}})
    one = hand_in(tmp_path / "unpacked", {canvas_name(3, 13, "a.ipynb"): answering(1, 1, 1, 1)})
    assert run_grade(one, tmp_path / "out") == 0
    assert grades(tmp_path) == {"1001": "3.75", "1003": "5", "1004": "5"}


@pytest.mark.parametrize(
    ("content", "column", "complaint"),
    [
        (canvas_gradebook([1]), None, "--column. The gradebook has 'Quiz"),
        (canvas_gradebook([1, 1]), "71", "the same ID"),
        (canvas_gradebook([1]).replace(b"1001", b"1.0E+03"), "71", "not a whole number"),
        (moodle_worksheet([]), None, "no students"),
        (b"PK\x03\x04\x00\x81", None, "not a CSV file"),
    ],
    ids=range(5),
)
def test_a_roster_that_cannot_be_used_is_refused(tmp_path, content, column, complaint):
    with pytest.raises(ValueError, match=complaint):
        lms.read_roster(hand_in(tmp_path, {"r.csv": content}) / "r.csv", column)


def test_the_summary_counts_each_student_once_and_keeps_text_as_text(tmp_path, pretending):
    attack = "'<script>alert(1)</script>'"
    verdicts = {1: (1, 7), 2: (1, 8), 3: (attack, 1), 4: (1,)}
    files = {canvas_name(n, 10 + n, "hw.ipynb"): answering(*v) for n, v in verdicts.items()}
    earlier = {canvas_name(1, 1, "old.ipynb"): answering(0), "<img src=x>.pdf": b"%PDF"}
    mark_class(tmp_path, earlier, canvas_gradebook(verdicts))
    mark_class(tmp_path, files, canvas_gradebook(verdicts), date=NEXT_DAY)
    tags, words = set(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = words.append
    parser.feed((tmp_path / "out" / "summary.html").read_text())
    text = " ".join(" ".join(words).split())
    assert tags.isdisjoint({"script", "img"}) and attack in text and "<img src=x>" in text
    assert "lane_counts 75% 3 1 0 0" in text and "scale 25% 1 2 1 0" in text
    assert "2 × It is not 7." in text
