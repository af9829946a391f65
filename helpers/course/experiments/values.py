"""Digests of the values that an experiment reads.

The same statements can give other values: `lesson.passed` holds whatever the learner has passed.
"""

import dis
import functools
from collections.abc import Iterable, Iterator, Sequence
from types import CodeType, FunctionType
from typing import Any

import triton.language as tl
from helpers.cuda_cpp import Kernel, Kernels
from helpers.notebook.digests import cpp_digest, digest_of
from helpers.notebook.statements import Statement
from triton.runtime import KernelInterface

_MAX_DEPTH = 8


def value_digests(fn: Any, statements: Sequence[Statement]) -> dict[str, str]:
    """A digest for each global that `fn` reads, itself or through the notebook's functions.

    It covers numbers, text, CUDA C++, the notebook's functions, and containers of those. It has to
    be the same on any machine, so it leaves out devices, tensors and objects of other classes.
    """
    namespace = fn.__globals__
    definitions = {name: statement.digest for statement in statements for name in statement.assigns}
    read = list(_globals_read(fn.__code__))

    def leaves(thing: Any, depth: int = 0) -> Iterator[str]:
        if isinstance(thing, str):
            yield "a device" if thing in ("cpu", "cuda") else cpp_digest(thing)
        elif isinstance(thing, int | float):
            yield str(thing)
        elif isinstance(thing, FunctionType) and thing.__globals__ is namespace:
            read.extend(_globals_read(thing.__code__))
            yield definitions.get(thing.__qualname__, "")
        elif depth < _MAX_DEPTH:
            for part in _parts(thing):
                yield from leaves(part, depth + 1)

    found = {}
    for name in read:  # which grows
        if name in namespace and name not in found:
            found[name] = digest_of(" ".join(leaves(namespace[name])))
    return dict(sorted(found.items()))


def _parts(thing: Any) -> Iterable[Any]:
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


def _globals_read(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _globals_read(step.argval)
        elif step.opname == "LOAD_GLOBAL":
            yield step.argval
