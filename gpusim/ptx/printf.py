"""`printf`, `assert` and `__trap` in a kernel. Threads print in their order, as they get there."""

import re
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from gpusim.core.faults import thread_name
from gpusim.core.memory import KernelFault
from gpusim.ptx.instruction_table import Group, Operands, Step, builds
from gpusim.ptx.ptx_parser import Instruction
from gpusim.ptx.spaces import WINDOWS, Copies, elements_of

_FIELD = re.compile(r"%([-+ #0]*\d*(?:\.\d*)?)(hh|h|ll|l|z)?([diuoxXcspfFeEgG%])")
_MOST_BYTES = 4096  # of a format, a string or the values


def _bytes_at(group: Group, thread: int, address: int) -> bytes:
    machine = group.machine
    ((target, offsets, _),) = machine.spaces.resolve("", np.array([address], np.int64))
    if target is None or not 0 <= (start := int(offsets[0])) < target.nbytes:
        return b""
    count = min(target.nbytes - start, _MOST_BYTES)
    if isinstance(target, Copies):
        owner = thread if target.declared.space == "local" else machine.block_of[thread]
        start += owner * target.pitch
    return elements_of(target, 1)[start : start + count].tobytes()


def _text_at(group: Group, thread: int, address: int) -> str:
    return _bytes_at(group, thread, address).partition(b"\0")[0].decode(errors="replace")


def _pointer_in(group: Group, thread: int, parameter: str) -> int:
    address = int(group[parameter][0]) + WINDOWS["local"]
    return int.from_bytes(_bytes_at(group, thread, address)[:8], "little", signed=True)


def _formatted(group: Group, thread: int, form: str, values: bytes) -> Iterator[str]:
    at = done = 0
    for field in _FIELD.finditer(form):
        yield form[done : field.start()]
        done, (flags, length, letter) = field.end(), field.groups()
        if letter == "%":
            yield letter
            continue
        code = "d" if letter in "fFeEgG" else "q" if length in ("l", "ll", "z") else "i"
        code = "q" if letter in "sp" else code.upper() if letter in "uoxX" else code
        size = struct.calcsize(code)
        at += -at % size + size
        value: Any = struct.unpack(code, values[at - size : at].ljust(size, b"\0"))[0]
        if letter == "p":
            letter, value = "s", hex(value % 2**64)
        elif letter in "sc":
            value = _text_at(group, thread, value) if letter == "s" else value % 256
        yield f"%{flags}{letter}" % value
    yield form[done:]


@builds(["vprintf"])
def _print(step: Instruction, operands: Operands) -> Step:
    def show(group: Group) -> None:
        pieces: list[str] = []
        for thread in group.ids.tolist():
            form, values = (_pointer_in(group, thread, name) for name in step.operands[-2:])
            text = _text_at(group, thread, form)
            pieces += _formatted(group, thread, text, _bytes_at(group, thread, values))
        print(end="".join(pieces))

    return show


@builds(["__assertfail", "trap"])
def _stop(step: Instruction, operands: Operands) -> Step:
    def stop(group: Group) -> None:
        machine, thread, event = group.machine, int(group.ids[0]), "called __trap()"
        if step.opcode == "trap" and "trap" not in step.where.text:
            event = (
                "got to code that the compiler found can never work, such as an atomic on an array "
                "that is the thread's own, or a null pointer. It is at or before this line"
            )
        elif step.operands:
            claim = _text_at(group, thread, _pointer_in(group, thread, step.operands[0]))
            event = f"found that `{claim}` is false"
        who = thread_name(*machine.position(thread))
        raise KernelFault(f"In {machine.program.name}, {who} {event}.", step.where)

    return stop
