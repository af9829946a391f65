"""Tell the learner's own code from the libraries that it uses, this package among them."""

import functools
import os
from pathlib import Path

import numpy
import torch
import triton

_PACKAGE = Path(__file__).parent.parent
_INSTALLED = [Path(module.__path__[0]).parent for module in (numpy, torch, triton)]
_LIBRARIES = (_PACKAGE, Path(os.__file__).parent, *_INSTALLED)


@functools.cache
def is_library(file: str) -> bool:
    path = Path(file)
    return (
        file.startswith("<frozen ")
        or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
        or any(path.is_relative_to(folder) for folder in _LIBRARIES)
    )
