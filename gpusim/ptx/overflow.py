"""Catch a product that loses its high bits and is then divided, as in `n * block / blocks`.

Other products may wrap around and do no harm: a hash does, and so does some of the compiler's own
arithmetic. A quotient is different, since it depends on the bits that were lost.
"""

from collections import defaultdict

import numpy as np
from gpusim.core.memory import KernelFault
from gpusim.ptx.cfg import read_by, written_by
from gpusim.ptx.instruction_table import Group, Operands, Step
from gpusim.ptx.ptx_parser import Instruction

_ON_THE_WAY = ("mov", "cvt", "add", "sub", "shl", "mul", "mad")  # from a product to a division


class Overflow(KernelFault):
    """Raised only under the setting `check_products`."""


def divided_products(body: list[Instruction]) -> set[int]:
    """The ids of the 32-bit multiplications from which a dividend is worked out."""
    writers = defaultdict(list)
    for step in body:
        for name in written_by(step) if step.opcode in _ON_THE_WAY else ():
            writers[name].append(step)
    names, found = [step.operands[1] for step in body if step.opcode == "div"], set()
    while names:
        for step in writers.pop(names.pop(), ()):
            names += read_by(step)
            if step.modifiers in (("lo", "s32"), ("lo", "u32")):
                found.add(id(step))
    return found


def checked(multiply: Step, instruction: Instruction, operands: Operands) -> Step:
    """PTX does not say whether the factors have a sign, so the product may fit in either way."""
    readers = [operands.reader(factor, "s32") for factor in instruction.operands[1:3]]

    def step(group: Group) -> None:
        if group.machine.run.settings.check_products:
            a, b = (group.spread(read(group)).astype(np.int64) for read in readers)
            if (lost := (a * b < -(2**31)) | (a * b >= 2**32)).any():
                first = lost.argmax()
                message = f"{a[first]:,} × {b[first]:,} overflows 32 bits, and is then divided."
                raise Overflow(message, instruction.where)
        multiply(group)

    return step
