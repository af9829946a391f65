"""Pack a Gradescope autograder: its two scripts, the assignment, and a copy of the packages."""

import importlib.metadata
import io
import json
import sys
import zipfile
from dataclasses import asdict
from pathlib import Path

from add2sort.classroom.assignments import Assignment
from add2sort.classroom.schemes import Scheme
from helpers import paths

_SCRIPTS = Path(__file__).with_name("scripts")
_SCHEME = "assignment/scheme.json"
# What the checks, and the first cells of the lessons, import. It needs no Jupyter.
_NEEDED = """torch triton numpy matplotlib cloudpickle filelock pydantic tqdm tabulate ipython
ipywidgets jupytext nbformat psutil setuptools cuda-pathfinder"""
# NVRTC and its headers. This machine may have them from a system toolkit, and not as packages.
_COMPILER = ("cuda-bindings==13.*", "cuda-toolkit[nvrtc,cudart,cccl,crt]==13.0.*")


def archive(assignment: Assignment) -> bytes:
    # The versions installed here, so that Gradescope marks as this machine does.
    pins = [f"{n}=={importlib.metadata.version(n).partition('+')[0]}" for n in _NEEDED.split()]
    files = {
        **{script.name: script.read_bytes() for script in _SCRIPTS.iterdir()},
        "requirements.txt": "\n".join([*pins, *_COMPILER, ""]).encode(),
        "python-version": "{}.{}\n".format(*sys.version_info).encode(),
        f"assignment/{assignment.source.name}": assignment.source.read_bytes(),
        _SCHEME: json.dumps(asdict(assignment.scheme)).encode(),
    }
    # Handed-in code can read package/, so the bundled lessons and solutions stay out of it.
    for path in (path for package in paths.PACKAGES for path in package.rglob("*")):
        inside = path.relative_to(paths.PACKAGE.parent)
        if path.is_file() and {"bundled", "__pycache__"}.isdisjoint(inside.parts):
            files[f"package/{inside}"] = path.read_bytes()
    for path in (paths.EXPERIMENTS / assignment.source.stem).glob("*.json"):
        files[f"package/helpers/bundled/{path.relative_to(paths.ROOT)}"] = path.read_bytes()

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as packed:
        for name, content in sorted(files.items()):
            entry = zipfile.ZipInfo(name)  # with a fixed date: equal files give an equal archive
            entry.external_attr = (0o100755 if content.startswith(b"#!") else 0o100644) << 16
            packed.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def unpacked(folder: Path) -> Assignment:
    """The assignment of an archive that was unpacked into `folder`."""
    scheme = json.loads((folder / _SCHEME).read_bytes()) if (folder / _SCHEME).exists() else {}
    return Assignment.at(next(folder.glob("assignment/*.py"))).under(Scheme(**scheme))
