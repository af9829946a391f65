"""Loops, branches and calls, a program's place in the grid, barriers, assertions and `print`."""

import numpy as np
from gpusim.core.number_formats import POINTER, Array, Element, Float, unsigned
from gpusim.triton_ir.ir_parser import Op
from gpusim.triton_ir.op_table import Frame, Function, effect, fault, needs_gpu, runnable


@effect("tt.call")
def _call(op: Op) -> Function:
    body = runnable(op.regions[0])
    return lambda frame, *arguments: body(frame, arguments)


@effect("scf.if")
def _if(op: Op) -> Function:
    then, *otherwise = map(runnable, op.regions)

    def branch(frame: Frame, condition: Array) -> list[Array]:
        if condition:
            return then(frame, ())
        return otherwise[0](frame, ()) if otherwise else []

    return branch


@effect("scf.for")
def _for(op: Op) -> Function:
    body, element = runnable(op.regions[0]), op.operand_types[0].element
    read = unsigned if "unsigned" in op.keywords else np.asarray

    def loop(frame: Frame, start: Array, stop: Array, step: Array, *carried: Array) -> list[Array]:
        # A GPU tests `counter < stop` whatever the sign of a step that is not a constant.
        if read(start) < read(stop) and read(step) <= 0:
            raise fault(frame, f"a loop from {start} to {stop} has the step {step}, and runs away")
        counter, values = start, list(carried)
        while read(counter) < read(stop):
            values = body(frame, [counter, *values])
            counter = element.encode(counter + step)
        return values

    return loop


@effect("scf.while")
def _while(op: Op) -> Function:
    test, body = map(runnable, op.regions)

    def loop(frame: Frame, *carried: Array) -> list[Array]:
        again, *values = test(frame, carried)
        while again:
            again, *values = test(frame, body(frame, values))
        return values

    return loop


@effect("tt.get_program_id")
def _program_id(op: Op) -> Function:
    axis = "xyz".index(op.keywords[0])
    return lambda frame: [np.int32((*frame.program, 0, 0)[axis])]


@effect("tt.get_num_programs")
def _num_programs(op: Op) -> Function:
    axis = "xyz".index(op.keywords[0])
    return lambda frame: [np.int32((*frame.run.grid, 1, 1)[axis])]


@effect("gpu.barrier", "ttg.barrier")
def _barrier(op: Op) -> Function:
    def wait(frame: Frame) -> list[Array]:
        frame.log.barrier()
        return []

    return wait


@effect("llvm.intr.assume")
def _assume(op: Op) -> Function:
    return _checking("`tl.assume` promised the compiler something that is false")


@effect("tt.assert")
def _assert(op: Op) -> Function:
    return _checking(f"a device-side assertion failed: {op.quoted}")


def _checking(complaint: str) -> Function:
    def check(frame: Frame, condition: Array) -> list[Array]:
        if not condition.all():
            raise fault(frame, complaint)
        return []

    return check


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
    """In a GPU's format, with a line for each lane. A GPU repeats a lane in each of its threads."""
    prefix, in_hex, signs = op.quoted, op.attribute("hex") == "true", op.numbers("isSigned")
    if in_hex and any(isinstance(type_.element, Float) for type_ in op.operand_types):
        return needs_gpu("Printing floats with `hex=True`", op)

    def show(frame: Frame, *blocks: Array) -> list[Array]:
        program = f"pid {(*frame.program, 0, 0)[:3]}"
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
