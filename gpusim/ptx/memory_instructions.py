"""Loads and stores, each checked before it happens."""

from collections.abc import Iterator
from typing import NoReturn

import numpy as np
from gpusim.core.faults import VERBS, ThreadOutOfBounds
from gpusim.core.memory import Region
from gpusim.ptx import shuffle_taint
from gpusim.ptx.instruction_table import DTYPES, Array, Group, NotModelled, Operands, Step, builds
from gpusim.ptx.ptx_parser import Address, Instruction
from gpusim.ptx.spaces import WINDOWS, Copies, Lanes, Target, elements_of, space_of
from gpusim.ptx.thread_races import Site

_SPACES = {name: name for name in WINDOWS} | {"param": "local", "shared::cta": "shared"}
_NULL_PAGE = 2**32
_NEAR_IN_SHARED = range(-(2**18), 2**22)  # offsets that a slip in an index could give


class Access:
    """What loads, stores and atomics share: from an address operand to places in memory."""

    def __init__(self, step: Instruction, operands: Operands, kind: str, address: Address) -> None:
        modifiers = step.modifiers
        self.type_name = modifiers[-1]
        if self.type_name not in DTYPES or "shared::cluster" in modifiers or "v8" in modifiers:
            raise NotModelled
        self.step, self.kind = step, kind
        self.space = next((_SPACES[m] for m in modifiers if m in _SPACES), "")
        self.dtype = DTYPES[self.type_name]
        self.width = self.dtype.itemsize * (
            4 if "v4" in modifiers else 2 if "v2" in modifiers else 1
        )
        narrow = operands.sizes.get(address.base) == 4
        self._base = operands.reader(address.base, "u32" if narrow else "s64")
        self._offset = np.int64(address.offset)
        self._releases = "release" in modifiers or "acq_rel" in modifiers

    def places(self, group: Group, stored: list[Array]) -> Iterator[tuple[Target, Array, Lanes]]:
        """Each array that is touched, the indices in its `elements_of`, and whose those are."""
        machine, size = group.machine, self.dtype.itemsize
        machine.reach(self.step)
        if self._releases and machine.order:
            machine.order.fence(group.ids, "cta" not in self.step.modifiers)
        addresses = group.spread(self._base(group) + self._offset)
        for target, offsets, lanes in machine.spaces.resolve(self.space, addresses):
            ids = group.ids[lanes]
            if target is None or offsets.view(np.uint64).max() >= max(
                target.nbytes - self.width + 1, 0
            ):
                self._out_of_bounds(group, target, offsets, ids)
            if np.bitwise_or.reduce(addresses[lanes]) % self.width:
                self._misaligned(group, target, offsets, ids, addresses[lanes])
            if isinstance(target, Region):
                machine.announce(self.kind, target, offsets, self.width)
            if machine.order and space_of(target) != "local" and self.space != "const":
                values = [group.spread(value)[lanes] for value in stored]
                machine.order.access(self._site(group, target), ids, offsets, values)
                if id(self.step) in machine.program.speculation.loads:
                    machine.order.until_used(id(self.step))
            if isinstance(target, Copies):
                owners = machine.block_of[ids] if target.declared.space == "shared" else ids
                offsets = offsets + owners * target.pitch
                if machine.order and target.declared.space == "local":
                    shuffle_taint.follow_local(group, self.step, target, offsets, lanes, size)
            yield target, offsets >> size.bit_length() - 1, lanes

    def _site(self, group: Group, target: Target) -> Site:
        program, step = group.machine.program, self.step
        return Site(
            *(step.where, self.kind, target.name, space_of(target), self.width),
            part=self.dtype.itemsize,
            scope=program.synchronisation.scope_of(step),
            volatile="volatile" in step.modifiers,
            awaited=id(step) in program.synchronisation.awaited,
            in_turn=self.kind == "atomic" and program.serves_in_turn(step),
            reads=program.needs_old_value(step),
        )

    def _itemsize(self, target: Target) -> int:
        known = target.tensor.itemsize if isinstance(target, Region) else target.declared.itemsize
        return known or self.dtype.itemsize

    def _out_of_bounds(
        self, group: Group, target: Target | None, offsets: Array, ids: Array
    ) -> NoReturn:
        machine, space, index, size = group.machine, space_of(target), 0, 0
        outside = np.ones(len(ids), bool)
        if target:
            outside = (offsets < 0) | (offsets > target.nbytes - self.width)
        first = int(outside.argmax())
        if space == "shared" and int(offsets[first]) not in _NEAR_IN_SHARED:
            target = None  # it may have been meant for any of the arrays
        if target:
            size = target.nbytes // self._itemsize(target)
            index = int(offsets[first]) // self._itemsize(target)
            index = index if index < 0 else max(index, size)  # the part of a wide one that is out
            space = "dynamic" if isinstance(target, Copies) and target.declared.dynamic else space
        elif (
            self.space in ("", "global")
            and space == "global"
            and abs(int(offsets[first])) < _NULL_PAGE
        ):
            space = "null"
        mates = machine.block_of[ids] == machine.block_of[ids[first]]
        if machine.order and target and space != "local":
            machine.order.stopped(self._site(group, target), ids[mates], offsets[mates])
        block, thread = machine.position(ids[first])
        name, count = target.name if target else None, int((outside & mates).sum())
        facts = (self.kind, name, index, size, count, False, self.step.where, thread, space)
        raise ThreadOutOfBounds(machine.program.name, block, *facts)

    def _misaligned(
        self, group: Group, target: Target, offsets: Array, ids: Array, addresses: Array
    ) -> NoReturn:
        first = int((addresses % self.width != 0).argmax())
        place = f"{target.name}[{offsets[first] // self._itemsize(target)}]"
        message = (
            f"tried to {VERBS[self.kind]} {place}, {self.width} bytes at once.\n"
            f"    {self.step.where}\nThe address must be a multiple of {self.width}, and it is "
            f"{addresses[first] % self.width} past one. A GPU stops with `misaligned address`."
        )
        raise group.machine.undefined("misaligned", ids[first], self.step, message)


def _several(operand: str | tuple[str, ...]) -> tuple[str, ...]:
    return operand if isinstance(operand, tuple) else (operand,)


@builds(["ld", "ldu"])
def _load(step: Instruction, operands: Operands) -> Step:
    target, address = step.operands[:2]
    if address.base in operands.arguments:
        read = operands.reader(address.base, step.modifiers[-1])
        write = operands.writer(target, step.modifiers[-1])
        return lambda group: write(group, read(group))
    access = Access(step, operands, "load", address)
    writers = [operands.writer(name, access.type_name) for name in _several(target)]

    def load(group: Group) -> None:
        values = np.empty((len(writers), len(group.ids)), f"u{access.dtype.itemsize}")
        for array, indices, lanes in access.places(group, []):
            elements = elements_of(array, access.dtype.itemsize)
            for part, value in enumerate(values):
                value[lanes] = elements[part:].take(indices)
        for write, value in zip(writers, values, strict=True):
            write(group, value.view(access.dtype))

    return load


@builds(["st"])
def _store(step: Instruction, operands: Operands) -> Step:
    address, source = step.operands[:2]
    access = Access(step, operands, "store", address)
    bits = f"b{8 * access.dtype.itemsize}"
    readers = [operands.reader(name, bits) for name in _several(source)]

    def store(group: Group) -> None:
        values = [read(group) for read in readers]
        for array, indices, lanes in access.places(group, values):
            elements = elements_of(array, access.dtype.itemsize)
            for part, value in enumerate(values):
                elements[part:][indices] = value if len(value) == 1 else value[lanes]

    return store


@builds(["cvta"])
def _convert_address(step: Instruction, operands: Operands) -> Step:
    if (space := step.modifiers[-2]) not in WINDOWS:
        raise NotModelled
    shift = np.int64(-WINDOWS[space] if "to" in step.modifiers else WINDOWS[space])
    return operands.lanewise(step, (lambda a: a + shift) if shift else lambda a: a, "s64", ["s64"])


@builds(["isspacep"])
def _is_in_space(step: Instruction, operands: Operands) -> Step:
    if (space := step.modifiers[0]) not in ("global", "shared", "local"):
        raise NotModelled

    def test(a: Array) -> Array:
        return a > 0 if space == "global" else abs(a - WINDOWS[space]) < 2**50

    return operands.lanewise(step, test, "pred", ["s64"])


@builds(["membar", "fence"])
def _fence(step: Instruction, operands: Operands) -> Step:
    def fence(group: Group) -> None:
        if group.machine.order:
            group.machine.order.fence(group.ids, "cta" not in step.modifiers)

    return fence


@builds(["nanosleep", "prefetch", "prefetchu"])
def _no_effect(step: Instruction, operands: Operands) -> Step:
    return lambda group: None
