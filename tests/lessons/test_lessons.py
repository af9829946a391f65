"""Run each lesson as a learner without a GPU first meets it: untouched, with "Run all"."""

import ast
import re

import pytest
from add2sort.authoring import editions, executing
from helpers.checks import exercises_of, hints_of
from helpers.notebook.sources import lesson_sources, read_cells
from nbformat.v4 import new_code_cell
from support import TESTS

SPY = f"import sys; sys.path.append({str(TESTS)!r}); from support import launch_spy"
# Each explorer is drawn again with all its controls at their first, then their last, setting.
MOVE_EXPLORERS = """
for explorer in [shown for shown in Out.values() if hasattr(shown, "controls")]:
    for end in (0, -1):
        for control in explorer.controls.values():
            if hasattr(control, "options"):
                control.unobserve_all()
                control.index = end % len(control.options)
                control.value = control._options_values[end]
        assert explorer._picture().png
"""
LESSONS = [
    pytest.param(source, id=source.stem, marks=[pytest.mark.slow] * (number != "01"))
    for number, source in lesson_sources().items()
]


def plain_text(output):
    return output.get("text") or output.get("data", {}).get("text/plain", "")


@pytest.mark.no_gpu
@pytest.mark.parametrize("source", LESSONS)
def test_run_all(source):
    notebook = editions.edition(source, hints_of(source), solutions=False)
    lesson = [cell for cell in notebook.cells if cell.cell_type == "code"]
    compiling = new_code_cell("launch_spy.compiled_for(75) & launch_spy.compiled_for(90)")
    notebook.cells = [new_code_cell(SPY), *lesson, new_code_cell(MOVE_EXPLORERS), compiling]
    executing.execute(notebook)

    outputs = [output for cell in lesson for output in cell.outputs]
    text = "\n".join(map(plain_text, outputs))
    assert text.count("○ Not attempted.") == len(exercises_of(source))
    assert "Passed." not in text
    assert "not your code's result" not in text
    assert "measured on" not in text
    assert "Recorded on NVIDIA" in text
    assert not [output.text for output in outputs if output.get("name") == "stderr"]

    pictures = [output for output in outputs if "image/png" in output.get("data", {})]
    assert all(len(output.metadata["image/png"]["alt"]) > 20 for output in pictures)
    assert any(executing.WIDGET in output.data for output in pictures), "it has no explorer"

    code = "\n".join(c.text for c in read_cells(source) if c.kind == "code" and not c.is_answer)
    kernels = re.findall(r"@triton\.jit.*\ndef (\w+)", code)
    launched = {name for name in kernels if re.search(rf"\b{name}\[", code)}
    compiled = plain_text(compiling.outputs[-1])
    assert launched <= (set() if compiled == "set()" else ast.literal_eval(compiled))
