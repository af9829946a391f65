"""Pointers, loads, stores and atomics. Every access is checked before it happens."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from gpusim.core import source
from gpusim.core.faults import VERBS, OutOfBounds
from gpusim.core.grid import program_name
from gpusim.core.memory import Region
from gpusim.core.number_formats import POINTER, Array, Element, Float, flushed, signed, unsigned
from gpusim.triton_ir import tensor_descriptors
from gpusim.triton_ir.ir_parser import Op, type_named
from gpusim.triton_ir.op_table import Frame, Function, effect, fault, needs_gpu, pure


class _Target(NamedTuple):
    """The lanes of an access that go to one tensor."""

    memory: np.ndarray
    indices: np.ndarray  # into `memory`, for each lane that is on
    on: np.ndarray


def _locate(
    frame: Frame, op: Op, kind: str, addresses: Array, mask: Array | None, element: Element
) -> list[_Target]:
    """Where the active lanes point. Raises `OutOfBounds` if one points outside its tensor."""
    run, width, addresses, targets = frame.run, element.width, np.atleast_1d(addresses), []
    active = np.ones(addresses.shape, bool) if mask is None else np.atleast_1d(mask)
    for region, on in run.memory.owners(addresses, active):
        if region:
            every_offset = addresses - region.base
            for observer in run.observers:
                observer.access(run, kind, region, every_offset, on, width)
            offsets = every_offset[on]
            outside = offsets[region.outside(offsets, width)]
            if frame.log.recording:
                access = kind, region.name, width, every_offset, on
                frame.log.access(frame.facts[op], *access, happened=not len(outside))
        else:
            offsets = outside = np.zeros(on.sum(), np.int64)
        if len(outside):
            masked = mask is not None and not (kind == "atomic" and active.all())
            raise _out_of_bounds(frame, kind, region, outside // width, width, masked)
        if region and len(offsets):
            skipped = -region.address % width
            if (np.bitwise_or.reduce(offsets - skipped if skipped else offsets)) % width:
                raise fault(frame, f"an address in {region.name} is not a multiple of {width}")
            targets.append(_Target(region.elements(skipped, element.dtype), offsets // width, on))
    return targets


def _out_of_bounds(
    frame: Frame, kind: str, region: Region | None, indices: Array, width: int, masked: bool
) -> OutOfBounds:
    """The error for the lanes whose `indices` are outside `region`."""
    name, size = (region.name, region.nbytes // width) if region else (None, 0)
    index, where = int(indices[0]), source.Line.at(*source.running_line())
    place = f"{name}[{index}], but "
    place += f"its indices run from 0 to {size - 1}" if size else "that tensor is empty"
    if not region:
        place = "an address far from every tensor that the kernel was given"
        advice = "Was the offset read from memory that nothing has written?"
    elif index < 0 and size >= 2**31:
        advice = "A 32-bit offset wraps round to a negative one at 2**31: compute it in tl.int64."
    elif masked:
        advice = "Either that lane's offset is wrong, or the mask should have switched it off."
    else:
        advice = "The access has no mask, so every lane takes part."
    lanes = "One lane is" if len(indices) == 1 else f"{len(indices)} lanes are"
    attempt = f"{program_name(frame.program)} tried to {VERBS[kind]} {place}"
    message = f"{attempt}.\n    {where}\n{lanes} outside. {advice}"
    facts = kind, name, index, size, len(indices), where, message, masked
    return OutOfBounds(frame.run.kernel.__name__, frame.program, *facts)


@pure("tt.addptr")
def _add_to_pointer(op: Op) -> Function:
    pointee = op.text.split("!tt.ptr<", 1)[1].split(">")[0]
    width = np.int64(type_named(pointee).element.width)
    return lambda pointers, offsets: pointers + signed(offsets) * width


@effect("tt.ptr_to_int")
def _to_integer(op: Op) -> Function:
    return lambda frame, pointers: [frame.run.memory.real_addresses(pointers)]


@effect("tt.int_to_ptr")
def _to_pointer(op: Op) -> Function:
    return lambda frame, addresses: [frame.run.memory.pointers_to(addresses)]


@effect("tt.load", "tt.descriptor_load")
def _load(op: Op) -> Function:
    element, shape = op.element, op.shape

    def load(frame: Frame, pointers: Array, mask: Array = None, other: Array = None) -> list[Array]:
        values = np.empty(shape or 1, element.dtype)
        if mask is not None:
            undefined = frame.run.settings.masked_lanes
            values[...] = element.encode(undefined) if other is None else other
        for memory, indices, on in _locate(frame, op, "load", pointers, mask, element):
            values[on] = memory[indices]
        if element is POINTER:
            values = frame.run.memory.pointers_to(values)
        return [values.reshape(shape)]

    if not op.operand_types[0].is_descriptor:
        return load
    return lambda frame, descriptor, *at: load(frame, *tensor_descriptors.lanes(op, descriptor, at))


@effect("tt.store", "tt.descriptor_store")
def _store(op: Op) -> Function:
    is_descriptor = op.operand_types[0].is_descriptor
    element = op.operand_types[0 if is_descriptor else 1].element

    def store(frame: Frame, pointers: Array, values: Array, mask: Array = None) -> list[Array]:
        if element is POINTER:
            values = frame.run.memory.real_addresses(values)
        for memory, indices, on in _locate(frame, op, "store", pointers, mask, element):
            memory[indices] = np.atleast_1d(values)[on]
        return []

    def store_block(
        frame: Frame, descriptor: tensor_descriptors.Descriptor, *rest: Array
    ) -> list[Array]:
        pointers, mask, _ = tensor_descriptors.lanes(op, descriptor, rest[:-1])
        return store(frame, pointers, rest[-1].reshape(pointers.shape), mask)

    return store_block if is_descriptor else store


# --- Atomics. Lanes that meet at one address are served in the order of their numbers. ---

_UPDATES: dict[str, Function] = {
    "add": np.add,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "max": np.maximum,
    "min": np.minimum,
    "umax": lambda old, new: np.where(unsigned(new) > unsigned(old), new, old),
    "umin": lambda old, new: np.where(unsigned(new) < unsigned(old), new, old),
    "exch": lambda old, new: new,
}


def _compare_and_swap(old: Array, expected: Array, new: Array) -> Array:
    return np.where(unsigned(old) == unsigned(expected), new, old)


def _adding(element: Element) -> Function:
    def add(old: Array, new: Array) -> Array:
        return element.encode(flushed(flushed(old) + flushed(new)))

    if element.name == "f32":
        return add
    return lambda old, new: element.encode(element.decode(old) + element.decode(new))


def _rounds(indices: np.ndarray) -> Iterator[np.ndarray]:
    """The lanes that come first at their index, then those that come second, and so on."""
    order = np.argsort(indices, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(indices[order], indices[order])
    yield from np.split(order[np.argsort(turns, kind="stable")], np.bincount(turns).cumsum()[:-1])


def _updating(op: Op, element: Element, update: Function) -> Function:
    def apply(frame: Frame, pointers: Array, mask: Array, *operands: Array) -> Array:
        is_used = frame.facts[op].is_used
        old = np.full(pointers.shape or 1, element.encode(frame.run.settings.masked_lanes))
        for memory, indices, on in _locate(frame, op, "atomic", pointers, mask, element):
            given, seen = [np.atleast_1d(a)[on] for a in operands], memory[indices]
            before = seen.tobytes()
            if isinstance(update, np.ufunc) and not is_used:
                update.at(memory, indices, *given)
            else:
                for lanes in _rounds(indices) if len(indices) > 1 else [slice(None)]:
                    seen[lanes] = memory[indices[lanes]]
                    memory[indices[lanes]] = update(seen[lanes], *[a[lanes] for a in given])
            old[on] = seen
            if memory[indices].tobytes() != before:
                frame.log.note_change()
        if is_used and not pointers.shape:  # all threads wait for the one value
            frame.log.barrier()
        return old.reshape(pointers.shape)

    return apply


@effect("tt.atomic_rmw")
def _read_modify_write(op: Op) -> Function:
    name = op.keywords[0]
    apply = _updating(op, op.element, _adding(op.element) if name == "fadd" else _UPDATES[name])
    return lambda frame, pointers, values, mask=None: [apply(frame, pointers, mask, values)]


@effect("tt.atomic_cas")
def _swap(op: Op) -> Function:
    apply = _updating(op, op.element, _compare_and_swap)
    return lambda frame, pointers, expected, new: [apply(frame, pointers, None, expected, new)]


@effect("tt.descriptor_reduce")
def _through_descriptor(op: Op) -> Function:
    name, element = op.keywords[0], op.operand_types[0].element
    if name not in ("add", "and", "or", "xor"):
        return needs_gpu(f"`atomic_{name}` of a tensor descriptor", op)
    apply = _updating(
        op, element, _adding(element) if isinstance(element, Float) else _UPDATES[name]
    )

    def reduce(
        frame: Frame, descriptor: tensor_descriptors.Descriptor, *rest: Array
    ) -> list[Array]:
        pointers, mask, _ = tensor_descriptors.lanes(op, descriptor, rest[:-1])
        apply(frame, pointers, mask, rest[-1])
        return []

    return reduce
