"""Follow undefined values: those that a shuffle has read from a lane that took no part, and, in a
trace, those of a thread's own variables and arrays that it has not written.

Right code often makes such a value, and never uses it. So it is a fault only to store it where
others can read it, or to let an unwritten one choose an address or a branch. Beside each register
is a shadow: 0, or the number of the instruction that first read the undefined value.
"""

import functools
from collections.abc import Collection

import numpy as np
from gpusim.ptx.cfg import Flow, read_by, written_by
from gpusim.ptx.instruction_table import Array, Group
from gpusim.ptx.ptx_parser import Address, Instruction, names_in
from gpusim.ptx.spaces import UNWRITTEN, Copies, Lanes
from gpusim.ptx.speculation import conditions_of

NO_DOUBT = np.zeros(1, np.uint32)
_ARITHMETIC = ("add", "sub", "mul", "mad", "fma", "min", "max", "and", "or", "xor", "setp")


def shadow(name: str) -> str:
    return "?" + name


def doubt_of(group: Group, names: list[str]) -> Array:
    return functools.reduce(np.maximum, (group[shadow(name)] for name in names), NO_DOUBT)


def unset_registers(flow: Flow, registers: Collection[str]) -> dict[str, Instruction]:
    """The registers that arithmetic reads before any earlier instruction writes them, as it does
    a sum that has no first value. Each comes with an instruction that reads it, or a copy of it.
    """
    unset = {name: name for name in registers}  # each with the register that it is a copy of
    found: dict[str, Instruction] = {}
    for step in (step for block in flow.blocks for step in block.steps):
        originals = [unset[name] for name in read_by(step) if name in unset]
        if step.opcode in _ARITHMETIC:
            found = dict.fromkeys(originals, step) | found
        for name in written_by(step):
            if name in unset and step.opcode == "mov" and step.operands[1] in unset:
                unset[name] = originals[0]
            else:
                unset.pop(name, None)
    return found


def follow(group: Group, step: Instruction) -> None:
    """Pass doubts on from the operands of `step`, which is about to run, to its results."""
    conditions = conditions_of(step)
    doubt = doubt_of(group, [name for name in read_by(step) if name not in conditions])
    for name, condition in conditions.items():
        predicate = condition.removeprefix("!")
        matters = (group[predicate] == (predicate == condition)) | (group[shadow(predicate)] > 0)
        doubt = np.maximum(doubt, group[shadow(name)] * matters)
    if is_visible_write(step) or step.opcode in ("bra", "brx"):
        _report(group, step, doubt)
    elif addresses := [a.base for a in step.operands if isinstance(a, Address)]:
        _report(group, step, doubt_of(group, addresses))
    for name in written_by(step):
        group[shadow(name)] = doubt


def follow_local(
    group: Group, step: Instruction, array: Copies, offsets: Array, lanes: Lanes, size: int
) -> None:
    """Pass doubts on between a local array and the registers, of `size` bytes each, that `step`
    stores or loads. A value of which some bytes are written, as in a padded struct, is defined.
    """
    elements = array.shadow.reshape(-1, size)
    for part, name in enumerate(names_in(step.operands[step.opcode == "st"])):
        indices, doubt = offsets // size + part, group.spread(group[shadow(name)])
        if step.opcode == "st":
            elements[indices] = doubt[lanes, None]
        elif (found := elements[indices].min(axis=1)).any():
            if (unwritten := found == UNWRITTEN).any():
                found[unwritten] = group.machine.doubt(step)
            doubt = group[shadow(name)] = doubt.copy()
            doubt[lanes] = found


def _report(group: Group, use: Instruction, doubt: Array) -> None:
    """Raise for a shuffled value that `use` stores, and log each unwritten one that it uses."""
    if not doubt.any():
        return
    machine = group.machine
    for number, first in zip(*np.unique(doubt, return_index=True), strict=True):
        if not number:
            continue
        origin, thread = machine.doubted[int(number) - 1], group.ids[first]
        lines = "".join(f"\n    {line}" for line in dict.fromkeys([origin.where, use.where]))
        if origin.opcode != "shfl" and machine.order:
            message = (
                f"uses a variable or an element of a local array that it has not written.{lines}\n"
                "They do not start as zeros. Give each a first value, as `int sums[8] = {};` does."
            )
            log, fault = machine.order.log, machine.undefined("unwritten", thread, origin, message)
            log.unwritten.setdefault(origin.where, (len(log.entries), fault))
        elif is_visible_write(use):
            message = (
                f"stored a value that a shuffle had read from a lane that took no part in it."
                f"{lines}\nThat lane had returned, or was not in the mask, or is beyond the end of "
                "the block. Let every lane reach the shuffle, with a harmless value if it has no "
                "data."
            )
            raise machine.undefined("lane", thread, origin, message)


def is_visible_write(step: Instruction) -> bool:
    """Whether it writes to memory that others can read."""
    return step.opcode in ("st", "atom", "red") and {"local", "param"}.isdisjoint(step.modifiers)
