"""A whole .cu file: it is built, its errors name their cell, and saving it loses nothing."""

import re
import subprocess
from pathlib import Path

import pytest
from helpers import device
from helpers.device.inspection import Finding
from helpers.exercises.programs import CudaProgram

HALF = "\n\nfloat half(float x) {\n  return x / 2;\n}\n"
MAIN = '#include <cstdio>\nint main() { printf("half %.3f ms\\n", half(3)); }\n'


def program(half=HALF):
    return CudaProgram("mine", {"HALF": half, "MAIN": MAIN})


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.nvcc
def test_the_saved_file_builds_by_its_own_last_line():
    program().save()
    command = Path("mine.cu").read_text().splitlines()[-1].removeprefix("// ")
    subprocess.run(command.replace(" FILE ", " mine.cu "), shell=True, check=True)
    assert subprocess.run(["./mine"], capture_output=True).stdout == b"half 1.500 ms\n"


def test_saving_replaces_nothing_and_repeats_nothing():
    Path("mine.cu").write_text("my own work")
    assert "mine-2.cu" in repr(program().save())
    assert "`mine-2.cu` already holds" in repr(program().save())
    assert "mine-3.cu" in repr(program(HALF.replace("2", "2.0f")).save())
    assert Path("mine.cu").read_text() == "my own work"
    assert len(list(Path().iterdir())) == 3


@pytest.mark.nvcc
def test_an_error_has_the_line_number_of_its_own_cell():
    said = repr(program(HALF.replace("x / 2", "y / 2")).build())
    assert re.search('did not build.*HALF, line 4: error: identifier "y"', said, re.DOTALL)


def test_without_a_compiler_it_says_so_and_still_saves(monkeypatch):
    monkeypatch.setattr(device, "FINDINGS", [Finding("compiler", "no g++", "Install it.")])
    assert re.search("Not compiled.*no g\\+\\+. Install it.", repr(program().build()))
    program().save()
    assert "// nvcc -O2" in Path("mine.cu").read_text()


@pytest.mark.gpu
def test_a_run_gives_the_printed_times_and_a_failure_raises(capsys):
    assert program().run("an argument") == {"half": 1.5}
    assert capsys.readouterr().out == "$ ./mine an argument\nhalf 1.500 ms\n"
    with pytest.raises(RuntimeError, match="exit code 3"):
        CudaProgram("failing", {"MAIN": "int main() { return 3; }"}).run()
