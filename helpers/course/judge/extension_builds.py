"""Let a submission build extensions with the course's nvcc, and count its builds.

The counts are for the hazard "recompiling".
"""

import functools
import hashlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import triton
import triton.testing
from filelock import FileLock
from helpers.exercises.rules.build_counts import counted
from helpers.kernels import cuda_build
from helpers.kernels.cuda_build_child import set_up_nvcc

# On import, torch warns if it finds a toolkit and no GPU. The judgement already says so.
logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
from torch.utils import cpp_extension  # noqa: E402


@functools.cache
def prepare() -> None:
    """Set up nvcc, and wrap each function that builds something so that its calls are counted.

    Call this before importing the submission, which may keep references to the original functions.
    """
    offer_toolkit()
    triton.knobs.compilation.listener = counted("Triton compilation", lambda **_: None)
    watched: list[tuple[object, str, str]] = [
        (triton.testing, "do_bench", "autotuning trial"),
        (torch.cuda.CUDAGraph, "capture_begin", "graph capture"),
        (cpp_extension, "load_inline", "extension build"),
        (cpp_extension, "load", "extension build"),
    ]
    for owner, name, what in watched:
        setattr(owner, name, counted(what, getattr(owner, name)))


def offer_toolkit() -> None:
    """Give a plain `load_inline` what it needs: nvcc, ninja and libraries that it can link."""
    home = Path(os.environ.get("CUDA_HOME") or cuda_build.usable_toolkit().home)
    set_up_nvcc(home, _folder("links", home, torch.__file__))
    vars(cpp_extension).update(load_inline=_in_own_folder(cpp_extension.load_inline))


def _in_own_folder(load_inline: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `load_inline` so that each different source is built in a folder of its own.

    Two submissions may give their extensions the same name. The wrapper also removes torch's lock
    file, which stays behind when the time limit ends a build.
    """

    @functools.wraps(load_inline)
    def load(name: str, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("build_directory"):
            return load_inline(name, *args, **kwargs)
        folder = _folder(name, args, kwargs, torch.__file__, torch.__version__)
        with FileLock(folder / "judge.lock"):  # which is released if its process dies
            (folder / "lock").unlink(missing_ok=True)
            return load_inline(name, *args, **kwargs | {"build_directory": str(folder)})

    return load


def _folder(name: str, *recipe: object) -> Path:
    digest = hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]
    folder = cuda_build.cache_folder() / "add2sort_check" / f"{name}-{digest}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
