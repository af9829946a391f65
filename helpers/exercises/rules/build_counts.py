"""Count what a kernel has built for it: compilations, autotuning trials, graphs and extensions."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from gpusim import fake_torch_cuda
from gpusim.core import launching

_built: Counter[str] = Counter()


def counted(what: str, fn: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `fn`, so that each call counts as one build of the kind `what`. For a real GPU."""

    @functools.wraps(fn)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        _built[what] += 1
        return fn(*args, **kwargs)

    return wrapper


class _Variants(launching.Observer):
    """The model of the GPU builds nothing, so count what a real one would have to."""

    def __init__(self) -> None:
        self.seen: set[str] = set()

    def launch(self, run: launching.Run) -> None:
        if run.settings.trial:
            _built["autotuning trial"] += 1
        if run.code.hash not in self.seen:
            self.seen.add(run.code.hash)
            _built["Triton compilation"] += 1

    def __call__(self, work: fake_torch_cuda.Work) -> None:
        if work.kind == "capture":
            _built["graph capture"] += 1


@contextmanager
def counting() -> Iterator[Counter[str]]:
    """A running count, by kind, of what is built from here on."""
    _built.clear()
    with launching.observed_by(variants := _Variants()), fake_torch_cuda.watched_by(variants):
        yield _built
