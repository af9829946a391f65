"""Digests of everything that an experiment's result depends on. A recording stores them.

`fingerprint` covers the code, in the notebook and in `helpers.kernels`. `value_digests` covers the
values of globals, because the same code can give other values: `lesson.passed`, for one, holds the
learner's own answers.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from types import FunctionType
from typing import Any

import triton.language as tl
from helpers.course.experiments.kernel_files import KernelFiles
from helpers.course.outlines import globals_read
from helpers.cuda_cpp import Kernel, Kernels
from helpers.notebook.dependencies import Dependencies, with_mutations
from helpers.notebook.digests import cpp_digest, digest_of
from helpers.notebook.statements import Statement
from triton.runtime import KernelInterface

FILES = "helpers/kernels"  # in a fingerprint, the key of the kernel files' digests
_MAX_DEPTH = 8  # of containers inside containers


def fingerprint(statements: Sequence[Statement], name: str) -> dict[str, str]:
    """For `name` and each name that it relies on, a digest of the statements that define it.

    The last of the `statements` must be the one that calls `name`.
    """
    needed = Dependencies(with_mutations(statements, name, conservative=False)).needed_for(name)
    kernels = KernelFiles()
    steps: dict[str, list[str]] = {}
    for statement in needed:
        if statement.imports.endswith("*"):
            steps[statement.imports] = [statement.digest]
        for affected in statement.affects:
            if statement.imports:  # Only what is imported counts, not how or how often.
                steps.setdefault(affected, [digest_of(kernels.resolve(statement.imports)[1])])
            # To run `SIZE = 8` again is no edit, but to run `SIZE += 8` again is.
            elif affected in statement.updates or statement.digest not in steps.get(affected, ()):
                steps.setdefault(affected, []).append(statement.digest)
    found = {key: one[0] if len(one) == 1 else digest_of(repr(one)) for key, one in steps.items()}
    if files := kernels.digests(statement.node for statement in needed):
        found[FILES] = " ".join(files)
    return dict(sorted(found.items()))


def value_digests(fn: Any, statements: Sequence[Statement]) -> dict[str, str]:
    """A digest for each global that `fn` reads, itself or through the notebook's functions.

    It covers numbers, text, CUDA C++, the notebook's functions, and containers of those. It has to
    be the same on any machine, so it leaves out devices, tensors and objects of other classes.
    """
    namespace = fn.__globals__
    definitions = {name: statement.digest for statement in statements for name in statement.assigns}
    read = globals_read(fn.__code__)

    def leaves(thing: Any, depth: int = 0) -> Iterator[str]:
        if isinstance(thing, str):
            yield "a device" if thing in ("cpu", "cuda") else cpp_digest(thing)
        elif isinstance(thing, int | float):
            yield str(thing)
        elif isinstance(thing, FunctionType) and thing.__globals__ is namespace:
            read.extend(globals_read(thing.__code__))
            yield definitions.get(thing.__qualname__, "")
        elif depth < _MAX_DEPTH:
            for part in _parts(thing):
                yield from leaves(part, depth + 1)

    found = {}
    for name in read:  # `leaves` appends to this list as it finds more functions
        if name in namespace and name not in found:
            found[name] = digest_of(" ".join(leaves(namespace[name])))
    return dict(sorted(found.items()))


def _parts(thing: Any) -> Iterable[Any]:
    """The values inside a container or a wrapper."""
    match thing:
        case dict():
            return thing.items()
        case list() | tuple():
            return thing
        case tl.constexpr():
            return [thing.value]
        case KernelInterface():  # a Triton kernel, autotuned or not
            return [thing.fn]
        case functools.partial():
            return [thing.func, thing.args, thing.keywords]
        case Kernels() | Kernel():
            return thing.__reduce__()[1]  # the source text, and a kernel's name
        case _ if isinstance(getattr(type(thing), "passed", None), property):  # a `Lesson`
            return [thing.passed]
    return [thing.__wrapped__] if "__wrapped__" in getattr(thing, "__dict__", ()) else []
