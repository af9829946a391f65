"""Tell the user's own code from the libraries that it uses.

An error names the innermost line of the user's code. A worker imports libraries for itself, and
is sent a copy of the user's code.
"""

import functools
import os
from pathlib import Path
from types import ModuleType

import numpy
import torch
import triton

_INSTALLED = [Path(module.__path__[0]).parent for module in (numpy, torch, triton)]
_FOLDERS = [Path(__file__).parents[1], Path(os.__file__).parent, *_INSTALLED]

registered: list[str] = []  # the packages that every worker imports when it starts


def register(package: ModuleType) -> None:
    """Treat `package` as a library, wherever its files are."""
    registered.append(package.__name__)
    _FOLDERS.append(Path(package.__path__[0]))
    is_library.cache_clear()


@functools.cache
def is_library(file: str) -> bool:
    path = Path(file)
    return (
        file.startswith("<frozen ")
        or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        or any(path.is_relative_to(folder) for folder in _FOLDERS)
    )
