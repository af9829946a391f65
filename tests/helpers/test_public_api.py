"""Public names load on first use, and are the very ones that editors and mypy are shown."""

import ast
import importlib
import inspect
import subprocess
import sys

import helpers
import pytest
from helpers import paths


def shown_to_editors(package):
    tree = ast.parse(inspect.getsource(package))
    (block,) = [n for n in tree.body if ast.unparse(n).startswith("if TYPE_CHECKING:")]
    # Only `import name as name` makes a name public in a typed package.
    return {
        alias.asname: getattr(importlib.import_module(line.module), alias.name)
        for line in block.body
        for alias in line.names
    }


@pytest.mark.parametrize("package", [helpers, helpers.kernels], ids=lambda p: p.__name__)
def test_editors_see_the_names_that_programs_get(package):
    lazy = set(package.__all__) - {"DEVICE", "HAS_GPU", "NeedsGPU"}
    assert shown_to_editors(package) == {name: getattr(package, name) for name in lazy}
    assert lazy <= set(dir(package))
    assert (paths.PACKAGE / "py.typed").exists()


def test_importing_the_packages_loads_no_kernel_and_no_plots():
    script = "import sys, helpers.kernels; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=paths.ROOT, text=True)
    assert "matplotlib" not in loaded and "helpers.kernels." not in loaded
