"""The course works from a built wheel and from a git URL, far from the checkout."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest
from helpers import paths

pytestmark = [
    pytest.mark.no_gpu,
    pytest.mark.skipif(not shutil.which("uv"), reason="needs uv"),
    pytest.mark.skipif(not (paths.ROOT / ".git").exists(), reason="needs a git checkout"),
]

RUN_A_LESSON = """
import sys, nbformat
from add2sort.authoring import executing
from helpers import paths
assert not paths.IN_CHECKOUT, paths.ROOT
notebook = nbformat.read(sys.argv[1], 4)
executing.execute(notebook)
print(nbformat.writes(notebook))
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    run("uv", "build", "--python", sys.executable, "--out-dir", folder, paths.ROOT)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize(
    "origin", [wheel, lambda _: f"git+{paths.ROOT.as_uri()}"], ids=["wheel", "git"]
)
@pytest.mark.slow
def test_an_installed_course_copies_and_runs_a_lesson(origin, tmp_path):
    site = tmp_path / "site"  # only the course goes here; its dependencies are this Python's
    install = ("uv", "pip", "install", "--python", sys.executable, "--no-deps", "--target", site)
    run(*install, origin(tmp_path / "dist"), cwd=tmp_path)
    elsewhere = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    run(site / "bin" / "add2sort", "start", "mine", "--no-launch", **elsewhere)
    assert (tmp_path / "mine" / "reference" / "docs" / "glossary.md").exists()
    assert (site / "add2sort" / "jupyter" / "labextensions" / "add2sort" / "package.json").exists()
    ran = run(sys.executable, "-c", RUN_A_LESSON, "mine/01_vector_add.ipynb", **elsewhere)
    assert "Recorded on NVIDIA" in ran and "Not attempted" in ran and "Verified" in ran


def test_conda_takes_its_python_packages_from_pyproject():
    extras = tomllib.loads((paths.ROOT / "pyproject.toml").read_text())["project"]
    assert "pinned" in extras["optional-dependencies"]
    assert (paths.ROOT / "environment.yml").read_text().endswith("- pip:\n      - -e .[pinned]\n")
