"""`printf`, `assert` and `__trap` in a kernel. Threads print in their order, as they get there."""

import re
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from gpusim.core.faults import KernelFault
from gpusim.core.grid import thread_name
from gpusim.ptx.instruction_table import Handler, Operands, implements
from gpusim.ptx.ptx_parser import Instruction
from gpusim.ptx.spaces import WINDOWS, ArrayCopies, elements_of
from gpusim.ptx.thread_state import ThreadGroup

_FIELD = re.compile(r"%([-+ #0]*\d*(?:\.\d*)?)(hh|h|ll|l|z)?([diuoxXcspfFeEgG%])")
_MOST_BYTES = 4096  # of a format, a string or the values


def _bytes_at(group: ThreadGroup, thread: int, address: int) -> bytes:
    batch = group.batch
    ((target, offsets, _),) = batch.spaces.resolve("", np.array([address], np.int64))
    if target is None or not 0 <= (start := int(offsets[0])) < target.nbytes:
        return b""
    count = min(target.nbytes - start, _MOST_BYTES)
    if isinstance(target, ArrayCopies):
        owner = thread if target.declared.space == "local" else batch.block_of[thread]
        start += owner * target.pitch
    return elements_of(target, 1)[start : start + count].tobytes()


def _text_at(group: ThreadGroup, thread: int, address: int) -> str:
    return _bytes_at(group, thread, address).partition(b"\0")[0].decode(errors="replace")


def _pointer_in(group: ThreadGroup, thread: int, parameter: str) -> int:
    address = int(group[parameter][0]) + WINDOWS["local"]
    return int.from_bytes(_bytes_at(group, thread, address)[:8], "little", signed=True)


def _formatted(group: ThreadGroup, thread: int, form: str, values: bytes) -> Iterator[str]:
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


@implements(["vprintf"])
def _print(inst: Instruction, operands: Operands) -> Handler:
    def show(group: ThreadGroup) -> None:
        pieces: list[str] = []
        for thread in group.ids.tolist():
            form, values = (_pointer_in(group, thread, name) for name in inst.operands[-2:])
            text = _text_at(group, thread, form)
            pieces += _formatted(group, thread, text, _bytes_at(group, thread, values))
        print(end="".join(pieces))

    return show


@implements(["__assertfail", "trap"])
def _stop(inst: Instruction, operands: Operands) -> Handler:
    def stop(group: ThreadGroup) -> None:
        batch, thread, event = group.batch, int(group.ids[0]), "called __trap()"
        if inst.opcode == "trap" and "trap" not in inst.where.text:
            event = (
                "got to code that the compiler found can never work, such as an atomic on an array "
                "that is the thread's own, or a null pointer. It is at or before this line"
            )
        elif inst.operands:
            claim = _text_at(group, thread, _pointer_in(group, thread, inst.operands[0]))
            event = f"found that `{claim}` is false"
        who = thread_name(*batch.position(thread))
        raise KernelFault(f"In {batch.run.kernel.__name__}, {who} {event}.", inst.where)

    return stop
