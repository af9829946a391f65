"""Each row of the package imports only from the rows above it, and from itself."""

import ast
import importlib.util

import pytest
from helpers import paths

ROWS = [
    "device units paths files faults",
    "kernels",
    "show",
    "codec compare distributions draw inputs nested poison problems report seeding",
    "bench",
    "emulation",
    "worker tracing compiling cuda_cpp",
    "notebook",
    "exercises",
    "checks figures verify",
    "judge classroom",
    "course",
]
ROW_OF = {name: number for number, row in enumerate(ROWS) for name in row.split()}
MODULES = sorted(set(paths.PACKAGE.rglob("*.py")) - {paths.PACKAGE / "__init__.py"})


def parts_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for package, *rest in (name.split(".") for name in names):
            if package == "helpers":
                assert rest, f"{path} imports the whole package, and so every row of it"
                assert importlib.util.find_spec(f"helpers.{rest[0]}"), f"{path}: {rest[0]}"
                yield rest[0]


@pytest.mark.parametrize("part", ROW_OF)
def test_imports_point_one_way(part):
    for path in MODULES:
        if path.relative_to(paths.PACKAGE).parts[0].removesuffix(".py") == part:
            below = {name for name in parts_imported_by(path) if ROW_OF[name] > ROW_OF[part]}
            assert not below, f"{path} imports {below}"


def test_every_module_has_a_row():
    parts = {path.relative_to(paths.PACKAGE).parts[0].removesuffix(".py") for path in MODULES}
    assert parts == ROW_OF.keys()


def test_kernels_import_only_the_device_and_its_faults():
    modules = (paths.PACKAGE / "kernels").glob("*.py")
    imported = {name for path in modules for name in parts_imported_by(path)}
    assert imported == {"device", "faults", "kernels"}
