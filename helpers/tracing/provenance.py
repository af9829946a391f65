"""Follow data through a call, to tell who computed its results: the kernels, or torch.

Whatever torch does on the side, such as working out the right answer for an `assert`, never
reaches a result, and so does not count.
"""

import re
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np
import torch
from gpusim import fake_torch_cuda
from gpusim.core.libraries import is_library
from gpusim.core.source import Line
from gpusim.fake_torch_cuda import StorageBytes, Work
from gpusim.fake_torch_cuda.placement import TensorBytes

# Who last wrote a byte. An operator's result gets the highest among its inputs.
CONSTANT, INPUT, KERNEL = range(3)
_COPIES = ("copy_", "clone", "_to_copy")


@dataclass(frozen=True)
class Authorship:
    """Who made a call's result, and whatever it changed in its arguments."""

    torch_ops: list[str]  # the operators that contributed; "item" or the like if Python did
    kernels_wrote: bool  # whether kernels wrote any part of it
    moved_by_torch: int  # elements of an input that are in a new place, and that no kernel wrote


@dataclass
class _History:
    """Who wrote each byte of one storage, and which torch operators contributed to it."""

    writers: np.ndarray
    ops: dict[str, None] = field(default_factory=dict)  # an ordered set


class Provenance:
    """A watcher for `fake_torch_cuda.watched_by`."""

    def __init__(self, inputs: Sequence[torch.Tensor]) -> None:
        self._inputs = [x.clone().flatten() for x in inputs]
        self._histories: WeakKeyDictionary[torch.UntypedStorage, _History] = WeakKeyDictionary()
        self._in_python: dict[str, None] = {}  # the operators behind values that Python has read

    def __call__(self, work: Work) -> None:
        ops = {op: None for part in work.reads for op in self._history(part).ops}
        if work.kind == "launch":
            self._write(work, KERNEL, ops)
            return
        source = max((self._writers(part).max(initial=0) for part in work.reads), default=CONSTANT)
        if work.kind == "reading":
            if source != CONSTANT and not _is_only_looked_at(work):
                self._in_python |= ops | {work.name: None}
        elif work.name in _COPIES and source != CONSTANT:
            moved = self._writers(work.reads[0])[..., :1].copy()
            self._write(work, CONSTANT, ops | {work.name: None})
            self._writers(work.writes[0])[...] = moved
        else:
            self._write(work, source, ops if work.name in _COPIES else ops | {work.name: None})

    def _history(self, part: StorageBytes) -> _History:
        history, size = self._histories.get(part.storage), part.storage.nbytes()
        if history is None:  # made before the call, or from a list or an array
            writer = INPUT if fake_torch_cuda.holds(part.storage) else CONSTANT
            history = self._histories[part.storage] = _History(np.full(size, writer, np.uint8))
        if len(history.writers) < size:  # as an `out` argument may grow
            history.writers = np.pad(history.writers, (0, size - len(history.writers)))
        return history

    def _writers(self, part: StorageBytes) -> np.ndarray:
        assert isinstance(part.extent, TensorBytes)
        return part.extent.within(self._history(part).writers)

    def _write(self, work: Work, writer: int, ops: dict[str, None]) -> None:
        for part in work.writes:
            history = self._history(part)
            part.extent.mark(history.writers, writer)
            history.ops |= ops | self._in_python

    def authorship(self, outputs: Sequence[torch.Tensor], in_python: bool) -> Authorship:
        """Who made `outputs`. `in_python` says that the result also holds Python numbers."""
        ops, kernels_wrote, moved = dict(self._in_python) if in_python else {}, False, 0
        for x in outputs:
            ops |= self._history(StorageBytes.of(x)).ops
            writers = torch.from_numpy(self._writers(StorageBytes.of(x))[..., 0].flatten())
            kernels_wrote |= bool((writers == KERNEL).any())
            if (writers == INPUT).any():
                moved += int(((writers == INPUT) & ~self._as_in_an_input(x.flatten())).sum())
        return Authorship(list(ops), kernels_wrote, moved)

    def _as_in_an_input(self, x: torch.Tensor) -> torch.Tensor:
        """Where `x` holds what an input held at that position: a kernel may start from a copy."""
        same = torch.zeros(len(x), dtype=torch.bool)
        for original in self._inputs:
            mine, theirs = x[: len(original)], original[: len(x)].to(x.dtype)
            same[: len(mine)] |= (mine == theirs) | (mine.isnan() & theirs.isnan())
        return same


def _is_only_looked_at(work: Work) -> bool:
    """Whether the values became text or a truth value, or were read by an `assert` or `print`."""
    frames = traceback.walk_stack(sys._getframe())
    own = ((f.f_code.co_filename, n) for f, n in frames if not is_library(f.f_code.co_filename))
    line = Line.at(*next(own, ("", 0)))
    return work.name in ("print", "bool") or bool(re.match(r"(assert|print)\b", line.text))
