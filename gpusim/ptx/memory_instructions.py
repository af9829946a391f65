"""Loads, stores, fences and atomics. Every access is checked before it happens."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NoReturn

import numpy as np
from gpusim.core.access_log import Site
from gpusim.core.faults import VERBS, OutOfBounds
from gpusim.core.grid import thread_name
from gpusim.core.memory import Region
from gpusim.core.number_formats import ELEMENTS, Array, flushed, unsigned
from gpusim.ptx import shuffle_taint
from gpusim.ptx.dataflow import Semantics
from gpusim.ptx.instruction_table import Handler, NotModelled, Operands, implements
from gpusim.ptx.ptx_parser import DTYPES, Address, Instruction
from gpusim.ptx.spaces import LOCAL, WINDOWS, ArrayCopies, Subset, Target, elements_of, space_of
from gpusim.ptx.thread_state import ThreadGroup

_SPACES = {name: name for name in WINDOWS} | {"param": "local", "shared::cta": "shared"}
_NULL_PAGE = 2**32
_NEAR_IN_SHARED = range(-(2**18), 2**22)  # offsets that a slip in an index could give


class _MemoryAccess:
    """What loads, stores and atomics share: from an address operand to places in memory."""

    def __init__(self, inst: Instruction, operands: Operands, kind: str, address: Address) -> None:
        modifiers = inst.modifiers
        self.type_name = modifiers[-1]
        if self.type_name not in DTYPES or "shared::cluster" in modifiers or "v8" in modifiers:
            raise NotModelled
        self.inst, self.kind = inst, kind
        self.space = next((_SPACES[m] for m in modifiers if m in _SPACES), "")
        self.dtype = DTYPES[self.type_name]
        elements = 4 if "v4" in modifiers else 2 if "v2" in modifiers else 1
        self.width = self.dtype.itemsize * elements
        narrow = operands.sizes.get(address.base) == 4
        self._base = operands.reader(address.base, "u32" if narrow else "s64")
        self._offset = np.int64(address.offset)
        self._facts = operands.facts
        self._releases = "release" in modifiers or "acq_rel" in modifiers

    def locate(
        self, group: ThreadGroup, stored: list[Array]
    ) -> Iterator[tuple[Target, Array, Subset]]:
        """Each array that is touched, the indices in its `elements_of`, and the threads."""
        batch, size = group.batch, self.dtype.itemsize
        batch.reach(self.inst)
        if self._releases and batch.recorder:
            batch.recorder.fence(group.ids, "cta" not in self.inst.modifiers)
        addresses = group.spread(self._base(group) + self._offset)
        for target, offsets, lanes in batch.spaces.resolve(self.space, addresses):
            ids = group.ids[lanes]
            # Read as unsigned, a negative offset is a very large one.
            if target is None or int(offsets.view(np.uint64).max()) > target.nbytes - self.width:
                self._out_of_bounds(group, target, offsets, ids)
            if np.bitwise_or.reduce(addresses[lanes]) % self.width:
                self._misaligned(group, target, offsets, ids, addresses[lanes])
            if isinstance(target, Region):
                for observer in batch.run.observers:
                    everyone = np.ones(len(offsets), bool)
                    observer.access(batch.run, self.kind, target, offsets, everyone, self.width)
            if batch.recorder and space_of(target) != "local" and self.space != "const":
                values = [group.spread(value)[lanes] for value in stored]
                logged = batch.recorder.add_step(self._site(target), size, ids, offsets)
                batch.recorder.access(logged, self._semantics, ids, values)
                if id(self.inst) in self._facts.speculation.loads:
                    batch.recorder.until_used(id(self.inst))
            if isinstance(target, ArrayCopies):
                owners = batch.block_of[ids] if target.declared.space == "shared" else ids
                offsets = offsets + owners * target.pitch
                if batch.recorder and target.declared.space == "local":
                    shuffle_taint.propagate_local(group, self.inst, target, offsets, lanes, size)
            yield target, offsets >> size.bit_length() - 1, lanes

    def _site(self, target: Target) -> Site:
        serialised = self.kind == "atomic" and self._facts.is_serialised(self.inst)
        facts = self.kind, target.name, space_of(target), self.width
        return Site(self.inst.where, *facts, serialised=serialised)

    @cached_property
    def _semantics(self) -> Semantics:
        return self._facts.semantics(self.inst)

    def _itemsize(self, target: Target) -> int:
        known = target.tensor.itemsize if isinstance(target, Region) else target.declared.itemsize
        return known or self.dtype.itemsize

    def _out_of_bounds(
        self, group: ThreadGroup, target: Target | None, offsets: Array, ids: Array
    ) -> NoReturn:
        batch, space, index, size = group.batch, space_of(target), 0, 0
        outside = np.ones(len(ids), bool)
        if target:
            outside = (offsets < 0) | (offsets > target.nbytes - self.width)
        first = int(outside.argmax())
        offset = int(offsets[first])
        if space == "shared" and offset not in _NEAR_IN_SHARED:
            target = None  # it may have been meant for any of the arrays
        if target:
            size = target.nbytes // self._itemsize(target)
            index = offset // self._itemsize(target)
            index = index if index < 0 else max(index, size)  # a vector may start inside the array
            if isinstance(target, ArrayCopies) and target.declared.dynamic:
                space = "dynamic"
        elif self.space in ("", "global") and space == "global" and abs(offset) < _NULL_PAGE:
            space = "null"
        mates = batch.block_of[ids] == batch.block_of[ids[first]]
        if batch.recorder and target and space != "local":
            site, part = self._site(target), self.dtype.itemsize
            batch.recorder.add_step(site, part, ids[mates], offsets[mates], happened=False)
        block, thread = batch.position(ids[first])
        name, count = target.name if target else None, int((outside & mates).sum())
        place, advice = _place_outside(name, space, index, size)
        threads, verb = ("One thread", "is") if count == 1 else (f"{count} threads", "are")
        message = (
            f"{thread_name(block, thread)} tried to {VERBS[self.kind]} {place}.\n"
            f"    {self.inst.where}\n{threads} of that block {verb} outside.{advice}"
        )
        facts = self.kind, name, index, size, count, self.inst.where, message
        raise OutOfBounds(batch.run.kernel.__name__, block, *facts, thread=thread, space=space)

    def _misaligned(
        self, group: ThreadGroup, target: Target, offsets: Array, ids: Array, addresses: Array
    ) -> NoReturn:
        first = int((addresses % self.width != 0).argmax())
        place = f"{target.name}[{offsets[first] // self._itemsize(target)}]"
        message = (
            f"tried to {VERBS[self.kind]} {place}, {self.width} bytes at once.\n"
            f"    {self.inst.where}\nThe address must be a multiple of {self.width}, and it is "
            f"{addresses[first] % self.width} past one. A GPU stops with `misaligned address`."
        )
        raise group.batch.undefined("misaligned", ids[first], self.inst, message)


def _place_outside(array: str | None, space: str, index: int, size: int) -> tuple[str, str]:
    """Where an access that is out of bounds went, in words, and any advice."""
    name, advice = f"{array}[{index}]" + " in shared memory" * (space == "shared"), ""
    if space == "null":
        place, advice = "a null pointer", " That is what an empty tensor gives."
    elif array is None:
        place = "an address far from every array"
        advice = " Was the index read from memory that nothing has written?"
    elif size == 0:
        place = f"{name}, but that array is empty"
    else:
        name = f"index {index} of {LOCAL}" if space == "local" else name
        place = f"{name}, but its indices run from 0 to {size - 1}"
    if space == "dynamic":
        advice = " Its size is the third launch setting, in bytes: [blocks, threads, bytes]."
    elif 0 < 2**32 - index < 2**20 and size < 2**31:
        advice = " An unsigned number that goes below 0 becomes a very large one."
    return place, advice


def _several(operand: str | tuple[str, ...]) -> tuple[str, ...]:
    return operand if isinstance(operand, tuple) else (operand,)


@implements(["ld", "ldu"])
def _load(inst: Instruction, operands: Operands) -> Handler:
    target, address = inst.operands[:2]
    if address.base in operands.arguments:
        read = operands.reader(address.base, inst.modifiers[-1])
        write = operands.writer(target, inst.modifiers[-1])
        return lambda group: write(group, read(group))
    access = _MemoryAccess(inst, operands, "load", address)
    writers = [operands.writer(name, access.type_name) for name in _several(target)]

    def load(group: ThreadGroup) -> None:
        values = np.empty((len(writers), len(group.ids)), f"u{access.dtype.itemsize}")
        for array, indices, lanes in access.locate(group, []):
            elements = elements_of(array, access.dtype.itemsize)
            for part, value in enumerate(values):
                value[lanes] = elements[part:].take(indices)
        for write, value in zip(writers, values, strict=True):
            write(group, value.view(access.dtype))

    return load


@implements(["st"])
def _store(inst: Instruction, operands: Operands) -> Handler:
    address, source = inst.operands[:2]
    access = _MemoryAccess(inst, operands, "store", address)
    bits = f"b{8 * access.dtype.itemsize}"
    readers = [operands.reader(name, bits) for name in _several(source)]

    def store(group: ThreadGroup) -> None:
        values = [read(group) for read in readers]
        for array, indices, lanes in access.locate(group, values):
            elements = elements_of(array, access.dtype.itemsize)
            for part, value in enumerate(values):
                elements[part:][indices] = value if len(value) == 1 else value[lanes]

    return store


@implements(["cvta"])
def _convert_address(inst: Instruction, operands: Operands) -> Handler:
    if (space := inst.modifiers[-2]) not in WINDOWS:
        raise NotModelled
    shift = np.int64(-WINDOWS[space] if "to" in inst.modifiers else WINDOWS[space])
    return operands.lanewise(inst, (lambda a: a + shift) if shift else lambda a: a, "s64", ["s64"])


@implements(["isspacep"])
def _is_in_space(inst: Instruction, operands: Operands) -> Handler:
    if (space := inst.modifiers[0]) not in ("global", "shared", "local"):
        raise NotModelled

    def test(a: Array) -> Array:
        return a > 0 if space == "global" else abs(a - WINDOWS[space]) < 2**50

    return operands.lanewise(inst, test, "pred", ["s64"])


@implements(["membar", "fence"])
def _fence(inst: Instruction, operands: Operands) -> Handler:
    def fence(group: ThreadGroup) -> None:
        if group.batch.recorder:
            group.batch.recorder.fence(group.ids, "cta" not in inst.modifiers)

    return fence


@implements(["nanosleep", "prefetch", "prefetchu"])
def _no_effect(inst: Instruction, operands: Operands) -> Handler:
    return lambda group: None


# --- Atomics. Threads that want one address are served in a shuffled order. ---

Update = Callable[..., Array]  # the new value, from the old one and the operands
_UPDATES: dict[str, Update] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
    "inc": lambda old, last: np.where(old >= last, 0, old + 1),
    "dec": lambda old, last: np.where((old == 0) | (old > last), last, old - 1),
}
_LONG_QUEUE = 128


def _adder(type_name: str) -> Update:
    """For the floats that NumPy lacks, and for pairs."""
    element = ELEMENTS[type_name.removesuffix("x2")]

    def add(old: Array, more: Array) -> Array:
        a, b = (element.decode(x.view(element.dtype)) for x in (old, more))
        return element.encode(a + b).view(old.dtype)

    return add


def _add_flushing(old: Array, more: Array) -> Array:
    """In global memory, a subnormal float32 counts as zero. In shared memory it does not."""
    return flushed(flushed(old) + flushed(more))


def _serve(update: Update, memory: Array, indices: Array, values: list[Array]) -> Array:
    """Apply the updates, whose `indices` ascend, in their order. Returns what each one found."""
    found = np.empty(len(indices), memory.dtype)
    starts = np.flatnonzero(np.diff(indices, prepend=-1))
    lengths = np.diff(starts, append=len(indices))
    ufunc = np.add if update is _add_flushing else update
    if isinstance(ufunc, np.ufunc):
        for i in np.flatnonzero(lengths > _LONG_QUEUE):
            turns, at = slice(starts[i], starts[i] + lengths[i]), indices[starts[i]]
            queue = np.concatenate([memory[at, None], values[0][turns]])
            states = ufunc.accumulate(queue, dtype=memory.dtype)
            if ufunc is update or update(states[:-1], queue[1:]).tobytes() == states[1:].tobytes():
                found[turns], memory[at], lengths[i] = states[:-1], states[-1], 0
        starts, lengths = starts[lengths > 0], lengths[lengths > 0]
    while len(starts):  # the first of every queue, then the second...
        at = indices[starts]
        old = found[starts] = memory[at]
        new = memory[at] = update(old, *(value[starts] for value in values))
        served = 1
        if len(starts) == 1 and lengths[0] > 1 and old.tobytes() == new.tobytes():
            served = _unchanged(update, old, [v[starts[0] :][: lengths[0]] for v in values])
            found[starts[0] :][:served] = old
        starts, lengths = starts[lengths > served] + served, lengths[lengths > served] - served
    return found


def _unchanged(update: Update, old: Array, queue: list[Array]) -> int:
    """How many updates in a row leave `old` as it is, as failed tries at a lock do."""
    changes = unsigned(update(old.repeat(len(queue[0])), *queue)) != unsigned(old)
    return max(int(changes.argmax()), 1) if changes.any() else len(changes)


@implements(["atom", "red"])
def _atomic(inst: Instruction, operands: Operands) -> Handler:
    target = inst.operands[0] if inst.opcode == "atom" else "_"
    address, *sources = inst.operands[inst.opcode == "atom" :]
    name = next((modifier for modifier in inst.modifiers if modifier in _UPDATES), None)
    if name is None or isinstance(sources[0], tuple):
        raise NotModelled
    access = _MemoryAccess(inst, operands, "atomic", address)
    type_name = access.type_name
    in_shared = _adder(type_name) if type_name in ("bf16", "f16x2", "bf16x2") else _UPDATES[name]
    in_global = _add_flushing if (name, type_name) == ("add", "f32") else in_shared
    readers = [operands.reader(source, type_name) for source in sources[: 1 + (name == "cas")]]
    write = operands.writer(target, type_name)

    def atomic(group: ThreadGroup) -> None:
        batch = group.batch
        values = [group.spread(read(group)) for read in readers]
        found = np.empty(len(group.ids), access.dtype)
        for array, indices, lanes in access.locate(group, []):
            update = in_global if space_of(array) == "global" else in_shared
            order = batch.shuffled(len(indices))
            order = order[np.argsort(indices[order], kind="stable")]
            served = np.arange(len(found))[lanes][order]
            memory = elements_of(array, access.dtype.itemsize).view(access.dtype)
            queue = [value[served] for value in values]
            old = found[served] = _serve(update, memory, indices[order], queue)
            if batch.recorder:
                batch.recorder.served(order, update(old, *queue) != old)
        write(group, found)

    return atomic
