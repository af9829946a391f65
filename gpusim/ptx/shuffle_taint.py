"""Taint tracking for undefined values.

A value is undefined if a shuffle read it from a lane that took no part. In a trace, so is a
thread's own variable or array element that it has not written.

Right code often makes such a value and never uses it. So it is a fault only to store it where
other threads can read it, or to let an unwritten value choose an address or a branch. Each register
has a shadow register for its taint: 0, or the number of the instruction that read the value first.
"""

import functools

import numpy as np
from gpusim.core.number_formats import Array
from gpusim.ptx.cfg import read_by, written_by
from gpusim.ptx.dataflow import conditions_of
from gpusim.ptx.ptx_parser import Address, Instruction, names_in
from gpusim.ptx.spaces import UNWRITTEN, ArrayCopies, Subset
from gpusim.ptx.thread_state import UNTAINTED, ThreadGroup, shadow


def taint_of(group: ThreadGroup, names: list[str]) -> Array:
    return functools.reduce(np.maximum, (group[shadow(name)] for name in names), UNTAINTED)


def propagate(group: ThreadGroup, inst: Instruction) -> None:
    """Pass taint on from the operands of `inst`, which is about to run, to its results."""
    conditions = conditions_of(inst)
    taint = taint_of(group, [name for name in read_by(inst) if name not in conditions])
    for name, condition in conditions.items():
        predicate = condition.removeprefix("!")
        matters = (group[predicate] == (predicate == condition)) | (group[shadow(predicate)] > 0)
        taint = np.maximum(taint, group[shadow(name)] * matters)
    if is_visible_write(inst) or inst.opcode in ("bra", "brx"):
        _report(group, inst, taint)
    elif addresses := [a.base for a in inst.operands if isinstance(a, Address)]:
        _report(group, inst, taint_of(group, addresses))
    for name in written_by(inst):
        group[shadow(name)] = taint


def propagate_local(
    group: ThreadGroup,
    inst: Instruction,
    array: ArrayCopies,
    offsets: Array,
    lanes: Subset,
    size: int,
) -> None:
    """Pass taint on between a local array and the registers, of `size` bytes each, that `inst`
    stores or loads. A value of which some bytes are written, as in a padded struct, is defined.
    """
    elements = array.shadow.reshape(-1, size)
    for part, name in enumerate(names_in(inst.operands[inst.opcode == "st"])):
        indices, taint = offsets // size + part, group.spread(group[shadow(name)])
        if inst.opcode == "st":
            elements[indices] = taint[lanes, None]
        elif (found := elements[indices].min(axis=1)).any():
            if (unwritten := found == UNWRITTEN).any():
                found[unwritten] = group.batch.taint_from(inst)
            taint = group[shadow(name)] = taint.copy()
            taint[lanes] = found


def _report(group: ThreadGroup, use: Instruction, taint: Array) -> None:
    """Raise if `use` stores an undefined shuffled value, and log each unwritten one it uses."""
    if not taint.any():
        return
    batch = group.batch
    for number, first in zip(*np.unique(taint, return_index=True), strict=True):
        if not number:
            continue
        origin, thread = batch.taint_sources[int(number) - 1], group.ids[first]
        lines = "".join(f"\n    {line}" for line in dict.fromkeys([origin.where, use.where]))
        if origin.opcode != "shfl" and batch.recorder:
            message = (
                f"uses a variable or an element of a local array that it has not written.{lines}\n"
                "They do not start as zeros. Give each a first value, as `int sums[8] = {};` does."
            )
            log, fault = batch.recorder.log, batch.undefined("unwritten", thread, origin, message)
            log.unwritten.setdefault(origin.where, (len(log.entries), fault))
        elif is_visible_write(use):
            message = (
                f"stored a value that a shuffle had read from a lane that took no part in it."
                f"{lines}\nThat lane had returned, or was not in the mask, or is beyond the end of "
                "the block. Let every lane reach the shuffle, with a harmless value if it has no "
                "data."
            )
            raise batch.undefined("lane", thread, origin, message)


def is_visible_write(inst: Instruction) -> bool:
    """Whether it writes to memory that others can read."""
    return inst.opcode in ("st", "atom", "red") and {"local", "param"}.isdisjoint(inst.modifiers)
