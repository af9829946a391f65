"""Code that is written once reaches both the package and the lesson that includes it."""

import pytest
from helpers import paths
from helpers.kernels import snippets
from helpers.notebook.sources import read_cells

CPP = """// ANCHOR: TWICE
int twice(int x) {
  // BEGIN SOLUTION
  return 2 * x;  // the answer
  // STARTER
  // // your code here
  // END SOLUTION
}
// ANCHOR_END: TWICE

// ANCHOR: TWICE_MORE
// A comment.
int y;
// ANCHOR_END: TWICE_MORE
"""
TWICE = '# %%\nTWICE = r"""\n{{#include helpers/kernels/a.cuh:TWICE}}\n"""\n'


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    (folder := tmp_path / "kernels").mkdir()
    (folder / "a.cuh").write_text(CPP)
    (folder / "a.py").write_text('def f(x: int) -> int:\n    """Doc."""\n    return x\n\n\ny = 1\n')
    monkeypatch.setattr(paths, "PACKAGE", tmp_path)
    monkeypatch.setattr(snippets, "FOLDER", folder)
    return folder


def cells_of(text, folder):
    (path := folder / "lesson.py").write_text(text)
    return read_cells(path)


def test_the_package_gets_the_solution_and_only_an_answer_is_signed(kernels):
    answer = "int twice(int x) {\n  return 2 * x;  // the answer\n}\n"
    assert snippets.solution("a.cuh", "TWICE") == answer + "// The course's answer to TWICE.\n"
    assert snippets.solution("a.cuh", "TWICE_MORE") == "// A comment.\nint y;\n"


def test_a_lesson_gets_an_exercise(kernels):
    [cell] = cells_of(TWICE, kernels)
    around = 'TWICE = r"""\nint twice(int x) {{\n  {}\n}}\n"""'
    assert cell.solution() == around.format("return 2 * x;  // the answer")
    assert cell.starter() == around.format("// your code here")


def test_a_lesson_gets_a_functions_body(kernels):
    [cell] = cells_of('# %%\ndef f(x):\n    """{{#include helpers/kernels/a.py:f}}"""\n', kernels)
    assert cell.text == 'def f(x):\n    """Doc."""\n    return x'


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (":TWICE", ":THRICE", "needs one `// ANCHOR: THRICE`"),
        ("a.cuh", "b.cuh", "no file helpers/kernels/b.cuh"),
        ("a.cuh", "a.py", "no function `TWICE`"),
        ("a.cuh", "../kernels/a.cuh", "is not like"),
        ("{{#", "{{ #", "is not like"),
        ("# %%\n", '# %% tags=["check"]\n1\n\n# %%\n', "which students can read"),
    ],
)
def test_a_wrong_directive_is_refused(kernels, old, new, said):
    with pytest.raises(ValueError, match=f"in lesson.py, .*{said}"):
        cells_of(TWICE.replace(old, new), kernels)


@pytest.mark.parametrize("marker", ["BEGIN SOLUTION", "STARTER", "END SOLUTION"])
def test_a_mistyped_marker_does_not_hand_out_the_solution(kernels, marker):
    (kernels / "a.cuh").write_text(CPP.replace(f"// {marker}", f"//{marker}"))
    try:
        [cell] = cells_of(TWICE, kernels)
        starter = cell.starter()
    except ValueError:
        return
    assert "2 * x" not in starter
