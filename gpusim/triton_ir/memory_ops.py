"""Pointers, loads and stores. Every access is checked before it happens."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from gpusim.core import number_formats, source
from gpusim.core.memory import OutOfBounds
from gpusim.core.number_formats import POINTER, Array, Element, signed
from gpusim.triton_ir import tensor_descriptors
from gpusim.triton_ir.ir_parser import Op
from gpusim.triton_ir.op_table import Frame, Function, effect, fault, pure


class Part(NamedTuple):
    """The lanes of an access that go to one tensor."""

    memory: np.ndarray
    indices: np.ndarray  # into `memory`, for each lane that is on
    on: np.ndarray


def locate(
    frame: Frame, op: Op, kind: str, addresses: Array, mask: Array | None, element: Element
) -> list[Part]:
    """Where the active lanes point. Raises `OutOfBounds` if one points outside its tensor."""
    frame.run.instruction = frame.instructions[op]
    return list(_parts(frame, kind, np.atleast_1d(addresses), mask, element))


def _parts(
    frame: Frame, kind: str, addresses: Array, mask: Array | None, element: Element
) -> Iterator[Part]:
    run, width = frame.run, element.width
    active = np.ones(addresses.shape, bool) if mask is None else np.atleast_1d(mask)
    for region, on in run.memory.owners(addresses, active):
        if region:
            every_offset = addresses - region.base
            for observer in run.observers:
                observer.access(run, kind, region, every_offset, on, width)
            offsets = every_offset[on]
            outside = region.outside(offsets, width)
        else:
            offsets = np.zeros(on.sum(), np.int64)
            outside = offsets == 0
        if outside.any():
            raise OutOfBounds(
                kernel=run.kernel.__name__,
                program=run.program,
                kind=kind,
                tensor=region.name if region else None,
                index=int(offsets[outside][0]) // width,
                size=region.nbytes // width if region else 0,
                lanes=int(outside.sum()),
                masked=mask is not None and not (kind == "atomic" and active.all()),
                where=source.Line.at(*source.running_line()),
            )
        if region and len(offsets):
            skipped = -region.address % width
            if (np.bitwise_or.reduce(offsets - skipped if skipped else offsets)) % width:
                raise fault(frame, f"an address in {region.name} is not a multiple of {width}")
            yield Part(region.elements(skipped, element.dtype), offsets // width, on)


@pure("tt.addptr")
def _add_to_pointer(op: Op) -> Function:
    pointee = op.text.split("!tt.ptr<", 1)[1].split(">")[0]
    width = np.int64(number_formats.type_named(pointee).element.width)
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
        for memory, indices, on in locate(frame, op, "load", pointers, mask, element):
            values[on] = memory[indices]
        if element is POINTER:
            values = frame.run.memory.pointers_to(values)
        return [values.reshape(shape)]

    if not op.operand_types[0].is_window:
        return load
    return lambda frame, window, *at: load(frame, *tensor_descriptors.lanes(op, window, at))


@effect("tt.store", "tt.descriptor_store")
def _store(op: Op) -> Function:
    is_window = op.operand_types[0].is_window
    element = op.operand_types[0 if is_window else 1].element

    def store(frame: Frame, pointers: Array, values: Array, mask: Array = None) -> list[Array]:
        if element is POINTER:
            values = frame.run.memory.real_addresses(values)
        for memory, indices, on in locate(frame, op, "store", pointers, mask, element):
            memory[indices] = np.atleast_1d(values)[on]
        return []

    def store_block(frame: Frame, window: tensor_descriptors.Window, *rest: Array) -> list[Array]:
        pointers, mask, _ = tensor_descriptors.lanes(op, window, rest[:-1])
        return store(frame, pointers, rest[-1].reshape(pointers.shape), mask)

    return store_block if is_window else store
