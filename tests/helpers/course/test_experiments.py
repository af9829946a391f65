"""Recording and replaying what needs a GPU, and noticing when its code has been edited."""

import json
import re
import shutil

import helpers
import pytest
import torch
from gpusim.core.poison import bits
from helpers import inputs, paths
from helpers.bench import serialisation
from helpers.course.experiments import fingerprints, kernel_files
from helpers.notebook import history
from helpers.notebook.statements import statements_in
from helpers.report import Report
from hypothesis import given
from hypothesis import strategies as st
from support import measurements

CELLS = [
    "import math\nfrom helpers.kernels import cub_sort\nSIZE = 8\nSIZES = [1]\nunrelated = 1",
    "def work(x):\n    'Doubles.'\n    return [2 * x for unrelated in range(SIZE)]",
    "def contest():\n    return work(math.pi), cub_sort(SIZES), f'{SIZE:>{SIZE}} a' 'b{{'",
]


def fingerprint(*cells):
    return fingerprints.fingerprint(statements_in(cells), "contest")


def differing(before, after):
    names = (before.keys() & after.keys()) - {fingerprints.FILES}
    return {name for name in names if before[name] != after[name]}


@pytest.mark.parametrize(
    ("later_cell", "changed"),
    [
        ("unrelated = 2; x = 3", set()),
        ("def work(x):  # a comment\n\n    return [2*x for unrelated in range( SIZE )]", set()),
        ("this is not Python", set()),
        ("\n".join(CELLS), set()),
        ("%%time\n" + CELLS[2], set()),
        ("import math, os; print(SIZES); contest()", set()),
        ("SIZES.count(1)", set()),
        ("SIZE = 9", {"SIZE"}),
        ("SIZE = 8.0", {"SIZE"}),
        ("%%time\nSIZE = 9", {"SIZE"}),
        ("def work(x):\n    return [3 * x for unrelated in range(SIZE)]", {"work"}),
        ("from helpers.kernels import fast_sort as cub_sort", {"cub_sort"}),
        ("cub_sort = torch.sort", {"cub_sort"}),
        ("math.pi = 3", {"math"}),
        ("SIZES.append(2)", {"SIZES"}),
        ("def grow(sizes): sizes += [2]\ngrow(SIZES)", {"SIZES"}),
    ],
)
def test_only_a_real_edit_changes_the_fingerprint(later_cell, changed):
    assert differing(fingerprint(*CELLS), fingerprint(*CELLS, later_cell)) == changed


def test_a_fingerprint_is_the_same_on_every_version_of_python():
    notebook = {key: value for key, value in fingerprint(*CELLS).items() if "/" not in key}
    assert notebook == {
        "SIZE": "a79b339028bf",
        "SIZES": "93a72ae7c1c9",
        "contest": "218e7ac6b5e2",
        "cub_sort": "b858871ac16b",
        "math": "58a6d6801ae7",
        "work": "baf4e0e3d56c",
    }


# A module that reads C++ as text. One of its files has the same name as one of `fast_sort`'s.
PARTS = """
from pathlib import Path
import numpy
from gpusim.core.errors import Unavailable
from helpers import device
CSRC = Path(__file__).with_name("csrc") / "toy"
PARTS = [(CSRC / "keys.cuh").read_text(), (CSRC / "toy_count.cuh").read_text()]
if not device.HAS_GPU:
    raise Unavailable(numpy.pi)
"""


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    copy = shutil.copytree(kernel_files.KERNELS, tmp_path / "kernels")
    (copy / "toy_parts.py").write_text(PARTS)
    (copy / "csrc" / "toy").mkdir()
    (copy / "csrc" / "toy" / "keys.cuh").write_text("int keys;")
    (copy / "csrc" / "toy" / "toy_count.cuh").write_text("int count;")
    monkeypatch.setattr(kernel_files, "KERNELS", copy)
    return copy


USERS = {
    "add": "import helpers\ndef contest(): helpers.kernels.add(helpers.fit(1))",
    "cub": "from helpers import kernels as k\ndef contest(): k.cub_sort()",
    "fast": "def contest():\n    from helpers.kernels.fast import plan",
    "parts": "from helpers.kernels.toy_parts import PARTS\ndef contest(): PARTS",
    "none": "import helpers\nfrom helpers.kernels import add\ndef contest(): helpers.fit(1)",
}


@pytest.mark.parametrize(
    ("file", "addition", "stale"),
    [
        ("vector_add.py", "X = 1", {"add"}),
        ("vector_add.py", "# a comment\n'A docstring.'", set()),
        ("contract.py", "X = 1", {"add", "cub", "fast"}),
        ("csrc/nan_last.cuh", "int x;", {"cub", "fast"}),
        ("csrc/nan_last.cuh", "  // a comment\n/* and another */", set()),
        ("csrc/fast_sort/finish.cuh", "int x;", {"fast"}),
        ("csrc/fast_sort/keys.cuh", "int x;", {"fast"}),
        ("csrc/toy/keys.cuh", "int x;", {"parts"}),
        ("cuda_build_child.py", "X = 1", {"cub", "fast"}),
        ("radix_pass.py", "X = 1", set()),
    ],
)
def test_a_changed_kernel_dates_the_experiments_that_reach_it(kernels, file, addition, stale):
    before = {name: fingerprint(cell) for name, cell in USERS.items()}
    (kernels / file).write_text(f"{(kernels / file).read_text()}\n{addition}\n")
    assert {name for name, cell in USERS.items() if fingerprint(cell) != before[name]} == stale


@pytest.mark.parametrize(
    ("old", "new", "mention", "new_mention"),
    [
        ("contract.py", "agreed.py", r"\bcontract\b(?=[.,\n])", "agreed"),
        ("vector_add.py", "a/b.py", "vector_add", "a.b"),
        ("toy_parts.py", "pieces.py", "toy_parts", "pieces"),
        ("cuda_build_child.py", "child.py", "cuda_build_child", "child"),
        ("csrc/nan_last.cuh", "csrc/a/b.h", "nan_last.cuh", "a/b.h"),
        ("csrc/cub_sort.cpp", "csrc/a/b.cpp", "cub_sort.cpp", "a/b.cpp"),
        ("csrc/toy", "csrc/block", '/ "toy"', '/ "block"'),
        ("csrc/toy/keys.cuh", "csrc/toy/a/b.h", '/ "keys.cuh"', '/ "a" / "b.h"'),
    ],
)
def test_a_moved_kernel_dates_no_experiment(kernels, old, new, mention, new_mention):
    cell = "\n".join(USERS.values()).replace("contest", "_{}").format(*range(len(USERS)))
    cell += "\ndef contest(): _0(), _1(), _2(), _3()"
    before = fingerprint(cell)
    (kernels / new).parent.mkdir(exist_ok=True)
    (kernels / old).rename(kernels / new)
    for file in [*kernels.rglob("*.py"), *kernels.rglob("*.cu*")]:
        file.write_text(re.sub(mention, new_mention, file.read_text()))
    assert fingerprint(cell := re.sub(mention, new_mention, cell)) == before

    moved = kernels / new if "." in new else kernels / new / "toy_count.cuh"
    moved.write_text(f"{moved.read_text()}\nX = 1\n")
    assert fingerprint(cell) != before


def test_two_kernel_files_that_swap_places_date_an_experiment(kernels):
    before = fingerprint(USERS["parts"])
    one, other = (kernels / "csrc" / "toy" / name for name in ("keys.cuh", "toy_count.cuh"))
    texts = one.read_text(), other.read_text()
    one.write_text(texts[1]), other.write_text(texts[0])
    assert fingerprint(USERS["parts"]) != before


@pytest.mark.parametrize(
    ("edits", "stale"),
    [
        ({"gpusim.core.errors": "helpers.elsewhere"}, False),
        ({"helpers import device": "helpers import elsewhere", "device.": "elsewhere."}, False),
        ({"helpers import device": "helpers.elsewhere import HAS_GPU", "device.": ""}, False),
        ({"device.HAS_GPU": "device.FAKE_CUDA"}, True),
        ({"import Unavailable": "import Other as Unavailable"}, True),
        ({"gpusim.core.errors": "torch.errors"}, True),
        ({"import numpy": "import cupy as numpy"}, True),
        ({"import numpy": "import numpy, scipy"}, True),
    ],
)
def test_where_the_course_keeps_a_name_dates_no_experiment_but_another_import_does(
    kernels, tmp_path, monkeypatch, edits, stale
):
    before, text = fingerprint(USERS["parts"]), PARTS
    (tmp_path / "helpers").mkdir()
    (tmp_path / "helpers" / "elsewhere.py").touch()
    monkeypatch.setattr(paths, "PACKAGES", [*paths.PACKAGES, tmp_path / "helpers"])
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    (kernels / "toy_parts.py").write_text(text)
    assert (fingerprint(USERS["parts"]) != before) == stale


@pytest.mark.parametrize(
    ("one", "other", "stale"),
    [
        ("from helpers.bench.timing import fit", "from helpers.show.display import fit", False),
        ("from helpers import units as fit", "from helpers.bench import units as fit", False),
        ("from helpers import units as fit", "from helpers import inputs as fit", True),
        ("from numpy import fit", "from scipy import fit", True),
    ],
)
def test_the_same_holds_for_a_notebooks_imports(one, other, stale):
    cell = "def contest(): fit"
    assert (fingerprint(one, cell) != fingerprint(other, cell)) == stale


def test_every_cpp_file_is_named_in_a_string_literal():
    """An edit of a file that is read by a computed name would date no recording."""
    reached = fingerprint("from helpers import kernels\ndef contest(): kernels")[fingerprints.FILES]
    files = kernel_files.KernelFiles()
    found = {paths.PACKAGE.parent / name for name in files.with_digests(set(reached.split()))}
    # Text that a lesson gets from its checks is a global, so it has a digest of its value.
    checks = "".join(file.read_text() for file in (paths.PACKAGE / "checks").glob("*.py"))
    assert [file for file in {*files.files} - found if f'"{file.name}"' not in checks] == []


def round_trip(value):
    return serialisation.decode(json.loads(serialisation.to_text(serialisation.encode(value))))


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
        lambda inner: (
            st.lists(inner)
            | st.tuples(inner, inner)
            | st.dictionaries(st.text() | st.tuples(st.integers()), inner)
        ),
        max_leaves=12,
    )
)
def test_plain_data_survives_a_recording(value):
    assert round_trip(value) == value


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.int64, torch.uint8])
def test_tensors_keep_their_bits(dtype):
    x = inputs.any_bits(600, dtype, torch.Generator().manual_seed(0)).view(20, 30)
    assert torch.equal(bits(round_trip(x)), bits(x)) and round_trip(x).dtype == dtype


def test_every_figure_of_a_replay_says_recorded_on():
    sweep = round_trip(measurements.sweep())
    for picture in (
        helpers.plot_throughput(sweep),
        helpers.plot_times(sweep, "call"),
        helpers.plot_times(sweep.at(10**6), "both"),
    ):
        assert "recorded on Test Card" in picture.figure.get_supxlabel()
        assert picture.png.startswith(b"\x89PNG")


def test_the_throughput_plot_shows_the_numbers_and_the_limit():
    ax = helpers.plot_throughput(measurements.sweep()).figure.axes[0]
    curve, peer, limit = (list(line.get_ydata()) for line in ax.lines)
    assert (curve, peer, limit) == (pytest.approx([600] * 3), pytest.approx([300] * 2), [1200] * 2)
    assert ax.get_xscale() == "log" and "out of memory at 100M" in ax.get_xlabel()


@pytest.mark.no_gpu
class TestReplay:
    @pytest.fixture
    def replay(self, tmp_path, monkeypatch):
        report = Report(True, "Exact.")
        recording = {
            "card": "Test Card",
            "code": fingerprint(*CELLS),
            "printed": f"{report}\nso it went\n",
            "result": serialisation.encode((42, {"report": report}, measurements.sweep())),
        }
        (tmp_path / "00").mkdir()
        (tmp_path / "00" / "contest.json").write_text(json.dumps(recording))
        monkeypatch.setattr(paths, "EXPERIMENTS", tmp_path)

        def after(*cells):
            monkeypatch.setattr(history, "statements_run", lambda: statements_in([*CELLS, *cells]))

            @helpers.experiment
            def contest():
                raise AssertionError("this needs a GPU, and must not run")

            return contest()

        return after

    def test_it_says_where_it_was_recorded(self, replay, capsys):
        number, reports, _ = replay()
        assert number == 42 and reports["report"].passed
        assert (out := capsys.readouterr().out).startswith("○ Recorded on Test Card.")
        assert out.endswith("so it went\n")

    @pytest.mark.parametrize(
        ("cell", "name"),
        [("SIZE = 100", "SIZE"), ("range = list", "range"), ("from torch import *", "torch.*")],
    )
    def test_nothing_passes_for_a_verdict_on_edited_code(self, replay, capsys, cell, name):
        _, reports, sweep = replay(cell)
        out = capsys.readouterr().out
        assert f"not your code's result. You have edited `{name}`" in out and "so it went" in out
        assert "✓" not in out + repr(reports) and not reports["report"].passed
        assert "not from your code" in helpers.plot_throughput(sweep).figure.get_supxlabel()

    def test_it_names_a_kernel_that_has_changed(self, kernels, replay, capsys):
        (kernels / "csrc" / "cub_sort.cu").write_text("int x;")
        assert not replay()[1]["report"].passed
        assert "`helpers/kernels/csrc/cub_sort.cu` changed" in capsys.readouterr().out

    def test_a_new_experiment_needs_a_gpu(self, replay):
        @helpers.experiment
        def my_own(): ...

        with pytest.raises(helpers.NeedsGPU, match="no recording"):
            my_own()


class TestOnAnOlderCard:
    CELL = "@helpers.experiment.needs((8, 0), to='fly')\ndef contest(): return SIZE"

    @pytest.fixture
    def call(self, tmp_path, monkeypatch):
        cells = ["import helpers\nSIZE = 8", self.CELL]
        recording = {"card": "Big", "code": fingerprint(*cells), "printed": "", "result": 42}
        (tmp_path / "00").mkdir()
        (tmp_path / "00" / "contest.json").write_text(json.dumps(recording))
        monkeypatch.setattr(paths, "EXPERIMENTS", tmp_path)
        monkeypatch.setattr(helpers.device, "HAS_GPU", True)
        monkeypatch.setattr(helpers.device, "card_name", lambda: "T4")

        def call(capability, *later):
            monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
            monkeypatch.setattr(history, "statements_run", lambda: statements_in([*cells, *later]))

            @helpers.experiment.needs((8, 0), to="fly")
            def contest():
                raise ZeroDivisionError

            return contest()

        return call

    def test_it_is_replayed_and_says_why(self, call, capsys):
        assert call((7, 5)) == 42
        said = capsys.readouterr().out
        assert "Recorded on Big" in said and "capability 8.0 to fly, and your T4 has 7.5" in said

    def test_a_card_that_meets_the_need_runs_it(self, call, capsys):
        with pytest.raises(ZeroDivisionError):
            call((8, 0))
        assert not capsys.readouterr().out

    def test_edited_code_runs_and_shows_its_errors(self, call, capsys):
        with pytest.raises(ZeroDivisionError):
            call((7, 5), "SIZE = 9")
        assert "may not show what the text says" in capsys.readouterr().out
