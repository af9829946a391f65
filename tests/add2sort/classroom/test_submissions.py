"""What is found in a folder or an archive. None of this needs a sandbox."""

import io
import json
import random
import tarfile
import tracemalloc

import jupytext
import nbconvert
import nbformat
import pytest
from add2sort.classroom import archives, autograde, submissions
from add2sort.classroom.assignments import Assignment
from helpers.notebook.sources import find_lesson
from support.handing_in import (
    answering,
    cells_of,
    grade,
    hand_in,
    notebook,
    pretend_to_mark,
    rows,
    zipped,
)

CODE = ["x = 1"]
OTHER = "it is not a notebook"


def faults(path):
    return {one.file: one.fault[: len(OTHER)] for one in submissions.collect(path)}


def tarred(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def test_every_file_is_found_at_any_depth_under_any_name(tmp_path):
    names = ["Zoë B/hw (1).IPYNB", "no suffix", ".ipynb_checkpoints/a.ipynb", "__MACOSX/._a.ipynb"]
    names.append("venv/lib/site-packages/torch/a.py")
    files = dict.fromkeys(names, CODE) | {
        "essay.pdf": b"%PDF-1.7\xff",
        "a.tar.gz": tarred({"./hw/a.py": b"x = 1", "link.ipynb": "hw/a.py"}),
        "one_1_2_hw.zip": zipped({"hw\\in.zip": zipped({"b.ipynb": CODE}), "plot.png": b"PNG"}),
        "two_3_4_hw.zip": zipped({"plot.png": b"PNG"}),
        "cut.zip": zipped({"a.ipynb": CODE})[:50],
    }
    hand_in(tmp_path, files)
    (tmp_path / "link.ipynb").symlink_to(tmp_path / "no suffix")
    assert faults(tmp_path) == {
        "Zoë B/hw (1).IPYNB": "",
        "no suffix": "",
        "essay.pdf": OTHER,
        "link.ipynb": "it is a link or a de",
        "a.tar.gz/hw/a.py": "",
        "a.tar.gz/link.ipynb": "it is a link or a de",
        "one_1_2_hw.zip/hw/in.zip/b.ipynb": "",
        "two_3_4_hw.zip": "the archive holds no",
        "cut.zip": "the archive is damag",
    }


def test_an_archive_past_a_limit_costs_only_its_own_row(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "NESTED", archives.Quota(10, 100_000))
    deep = zipped({"a.ipynb": CODE})
    for _ in range(archives.MAX_DEPTH):
        deep = zipped({"z.zip": deep})
    files = {
        "many.zip": zipped({f"{n}.txt": b"" for n in range(11)}),
        "large.zip": zipped({"a.ipynb": bytes(100_001)}),
        "large.tgz": tarred({"a.ipynb": bytes(100_001)}),
        "deep.zip": deep,
        "fine.ipynb": CODE,
    }
    found = submissions.collect(hand_in(tmp_path, {"all.zip": zipped(files)}) / "all.zip")
    assert {one.file: one.fault for one in found} == {
        "many.zip": "the archive holds more than 10 files",
        "large.zip": "the archive unpacks to more than 100 kB",
        "large.tgz": "the archive unpacks to more than 100 kB",
        "deep.zip/z.zip/z.zip/z.zip": "archives are nested more than 4 deep",
        "fine.ipynb": "",
    }
    monkeypatch.setattr(archives, "ON_DISK", archives.Quota(4, 10**9))
    with pytest.raises(ValueError, match="all.zip: the archive holds more than 4 files"):
        submissions.collect(tmp_path / "all.zip")


def test_one_student_s_archive_has_the_same_limits_in_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "NESTED", archives.Quota(10, 100_000, code=12))
    monkeypatch.setattr(archives, "_MAX_LISTED", 20)
    files = {
        "one_1_2_hw.zip": zipped({f"{n}.ipynb": CODE for n in range(3)}),
        "two_3_4_hw.zip": zipped({f".git/{n}": b"" for n in range(21)}),
        "three_5_6_hw.zip": zipped({"x" * 60_000 + ".py": b"x = 1"}),
    }
    hand_in(tmp_path / "in", files)
    hand_in(tmp_path, {"in.zip": zipped(files)})
    for path in ("in", "in.zip"):
        assert {one.file: one.fault for one in submissions.collect(tmp_path / path)} == {
            "one_1_2_hw.zip/0.ipynb": "",
            "one_1_2_hw.zip/1.ipynb": "",
            "one_1_2_hw.zip/2.ipynb": "its archive holds more than 12 bytes of code",
            "two_3_4_hw.zip": "the archive holds more than 10 files",
            f"three_5_6_hw.zip/{'x' * 997}.py": "",
        }


@pytest.mark.parametrize("item", ["10\n", []], ids=["printed lines", "rows of a plot"])
def test_outputs_take_little_more_memory_than_their_text(tmp_path, item):
    cell = {"cell_type": "code", "source": "x = 1", "outputs": [{"🙂": [item] * 50_000}]}
    content = json.dumps({"cells": [cell]}, ensure_ascii=False).encode()
    hand_in(tmp_path, {"a.ipynb": content})
    submissions.collect(tmp_path)  # The first reading may import modules.
    tracemalloc.start()
    (found,), peak = submissions.collect(tmp_path), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.names == {"x"} and peak < 4 * len(content)


def test_a_damaged_archive_is_a_fault_and_never_an_exception(tmp_path):
    rng, files = random.Random(0), {"a.ipynb": notebook(CODE), "b/c.py": b"x = 1"}
    for name, content in {"a.zip": zipped(files), "a.tgz": tarred(files)}.items():
        for _ in range(150):
            damaged = bytearray(content)
            for _ in range(3):
                damaged[rng.randrange(len(damaged))] = rng.randrange(256)
            assert submissions.collect(hand_in(tmp_path / name, {name: bytes(damaged)}))


def test_odd_names_stay_text_and_write_nothing_outside(tmp_path, monkeypatch):
    pretend_to_mark(monkeypatch)
    names = ["../../up.ipynb", "/up.ipynb", "=1+1.ipynb", "007", "a\x1b[2J\n.ipynb", "up.txt/é"]
    work = hand_in(tmp_path / "a" / "b", {"in.zip": zipped(dict.fromkeys(names, answering(1)))})
    marks = grade(work / "in.zip", work / "out")
    assert marks == grade(work / "in.zip", work / "out")
    safe = {"up.ipynb", "up.ipynb (2)", "'=1+1.ipynb", "'007", "a\ufffd[2J .ipynb", "up.txt/é"}
    assert set(marks) == {"file", *safe}
    outside = [path.name for path in tmp_path.rglob("*") if not path.is_relative_to(work / "out")]
    assert outside == ["a", "b", "in.zip"]
    assert len(list((work / "out" / "feedback").rglob("*.txt"))) == len(names)


def test_each_lesson_in_a_mix_gets_a_gradebook(tmp_path, monkeypatch):
    pretend_to_mark(monkeypatch)
    files = {f"{n}/{k}.ipynb": answering(1, lesson=k) for n in "abc" for k in ("01", "02")}
    files |= {"d.ipynb": answering(1, lesson="04"), "blank.ipynb": answering(lesson="05")}
    out = tmp_path / "out"
    first = grade(hand_in(tmp_path / "in", files), out)
    assert list(first)[1:] == ["a/01.ipynb", "b/01.ipynb", "blank.ipynb", "c/01.ipynb", "d.ipynb"]
    assert "a notebook of 04_tuning" in first["d.ipynb"][1]
    others = [path.parent.name for path in sorted(out.glob("*/gradebook.csv"))]
    assert others == ["02_is_it_right", "04_tuning"]
    hand_in(tmp_path / "in", {"b/02.ipynb": answering(1, 1, lesson="02")})
    assert grade(tmp_path / "in/b/02.ipynb", out) == first
    assert [marks[-1] for marks, _ in rows(out / "02_is_it_right").values()][1:] == list("121")


def as_colab_does(book):
    def cell(one):
        if one.cell_type != "code":
            return f'"""{one.source}"""'
        if not one.source.startswith("%%"):
            return one.source
        heading = "Commented out IPython magic to ensure Python compatibility."
        return "\n".join(f"# {line}" for line in [heading, *one.source.split("\n")])

    return "\n\n".join(map(cell, book.cells))


@pytest.mark.parametrize("number", ["01", "09"])
@pytest.mark.parametrize(
    "export",
    [
        lambda book: nbconvert.PythonExporter().from_notebook_node(book)[0],
        lambda book: jupytext.writes(book, "py:percent"),
        as_colab_does,
    ],
    ids=["jupyter", "jupytext", "colab"],
)
def test_an_export_has_the_answers_of_its_notebook(tmp_path, export, number):
    assignment = Assignment.at(find_lesson(number))
    cells = [
        f"%%time\n{c}" if c.startswith("lane_counts") else c for c in cells_of(assignment.source)
    ]
    cells[3:3] = ["!pip list", "oops = = 1"]
    book = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_markdown_cell("x = 1"), *map(nbformat.v4.new_code_cell, cells)]
    )
    book.metadata.kernelspec = {"name": "python3", "display_name": "", "language": "python"}
    script = export(book).replace("\n", "\r\n").encode("utf-8-sig")
    hand_in(tmp_path, {"a.ipynb": json.dumps(book).encode(), "a.py": script})
    whole, exported = (
        {name: answer.source for name, answer in autograde.prepare(assignment, one).answers.items()}
        for one in submissions.collect(tmp_path)
    )
    assert exported == whole and whole.keys() == assignment.exercises.keys()
