"""Describe an answer as plain data, so that two processes can compare their copies of it.

`lesson.check` marks an answer's code, which it runs afresh in a worker. If the outline there
differs from that of the notebook's own object, the verdict may not be about what the learner sees.
"""

import dis
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

import torch
import triton.language as tl

_MAX_ITEMS, _MAX_DEPTH = 1000, 6
_OPCODES_WITH_OPERAND = {*dis.hasconst, *dis.hasname, *dis.hascompare, dis.opmap["BINARY_OP"]}


def outline(answer: Any, name: str) -> dict[str, str]:
    """A description of `answer`, called `name`, and of each global that its code reads.

    Devices and the values in tensors are left out, since they may rightly differ.
    """
    found: dict[str, str] = {}
    worklist = [(name, answer)]

    def describe(thing: Any, depth: int = 0) -> object:
        if depth > _MAX_DEPTH:
            return None
        if isinstance(thing, str) and thing in ("cpu", "cuda"):
            return "a device"
        if isinstance(thing, int | float | str):
            return thing
        if isinstance(thing, torch.Tensor):
            return tuple(thing.shape), thing.dtype
        if isinstance(thing, tl.constexpr):
            return describe(thing.value, depth + 1)
        if isinstance(thing, dict):
            thing = list(thing.items())
        if isinstance(thing, type) and thing.__module__ == "__main__":
            thing = [item for item in vars(thing).items() if not isinstance(item[1], int)]
        if isinstance(thing, list | tuple):
            return [describe(item, depth + 1) for item in thing[:_MAX_ITEMS]]
        if isinstance(thing, FunctionType) and thing.__module__ == "__main__":
            read = {*globals_read(thing.__code__)} & thing.__globals__.keys()
            worklist.extend((one, thing.__globals__[one]) for one in read)
            return list(_operands(thing.__code__)), describe(thing.__defaults__, depth + 1)
        attributes = getattr(thing, "__dict__", {})  # of a kernel, or of a decorated function
        inner = attributes.get("fn") or attributes.get("__wrapped__") if callable(thing) else None
        return describe(inner, depth + 1) if inner else None

    while worklist:
        name, thing = worklist.pop()
        if name not in found:
            found[name] = repr(describe(thing))
    return found


def globals_read(code: CodeType) -> list[str]:
    return [name for is_global, name in _operands(code) if is_global]


def _operands(code: CodeType) -> Iterator[tuple[bool, Any]]:
    """The names, constants and operators of `code`, and whether each is a global's name."""
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            yield from _operands(step.argval)
        elif step.opcode in _OPCODES_WITH_OPERAND and not isinstance(step.argval, frozenset):
            yield step.opname == "LOAD_GLOBAL", step.argval
