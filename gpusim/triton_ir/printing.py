"""`print` in a kernel, in a GPU's format: one line for each lane.

A GPU prints a line from every thread that holds the lane. Here each comes once.
"""

import numpy as np
from gpusim.core.number_formats import POINTER, Array, Element, Float, unsigned
from gpusim.triton_ir.ir_parser import Op
from gpusim.triton_ir.op_table import Frame, Function, effect, needs_gpu


def _texts(held: Array, element: Element, is_signed: bool, in_hex: bool) -> list[str]:
    if element is POINTER or in_hex:
        digits = 0 if element is POINTER else 2 * element.width
        bits = unsigned(held.astype(np.int32) if is_signed and element.width < 4 else held)
        return [f"0x{value:0{digits}x}" for value in bits.tolist()]
    if isinstance(element, Float):
        return [f"{value:f}" for value in element.decode(held).tolist()]
    return [f"{value:d}" for value in (held if is_signed else unsigned(held)).tolist()]


@effect("tt.print")
def _print(op: Op) -> Function:
    prefix, in_hex, signs = op.quoted, op.attribute("hex") == "true", op.numbers("isSigned")
    if in_hex and any(isinstance(type_.element, Float) for type_ in op.operand_types):
        return needs_gpu("Printing floats with `hex=True`", op)

    def show(frame: Frame, *blocks: Array) -> list[Array]:
        program = f"pid {(*frame.run.program, 0, 0)[:3]}"
        lines = [] if blocks else [program + prefix]
        for number, (block, type_) in enumerate(zip(blocks, op.operand_types, strict=True)):
            if type_.element is POINTER:
                block = frame.run.memory.real_addresses(block)
            operand = f"(operand {number}) " if len(blocks) > 1 else ""
            widths = [len(str(size - 1)) for size in type_.shape]
            texts = _texts(np.ravel(block), type_.element, bool(signs[number]), in_hex)
            for lane, text in zip(np.ndindex(type_.shape), texts, strict=True):
                index = ", ".join(f"{i:{width}}" for i, width in zip(lane, widths, strict=True))
                lines.append(f"{program} idx ({index}){prefix}{operand}{text}")
        print("\n".join(lines))
        return []

    return show
