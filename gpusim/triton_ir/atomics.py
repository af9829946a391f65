"""Atomic updates. Lanes that meet at one address are served in the order of their numbers."""

from collections.abc import Iterator

import numpy as np
from gpusim.core.number_formats import Array, Element, Float, flushed, unsigned
from gpusim.triton_ir import tensor_descriptors
from gpusim.triton_ir.ir_parser import Op
from gpusim.triton_ir.memory_ops import locate
from gpusim.triton_ir.op_table import Frame, Function, effect, needs_gpu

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
        run = frame.run
        old = np.full(pointers.shape or 1, element.encode(run.settings.masked_lanes))
        for memory, indices, on in locate(frame, op, "atomic", pointers, mask, element):
            given, seen = [np.atleast_1d(a)[on] for a in operands], memory[indices]
            before = seen.tobytes()
            if isinstance(update, np.ufunc) and not run.instruction.is_used:
                update.at(memory, indices, *given)
            else:
                for lanes in _rounds(indices) if len(indices) > 1 else [slice(None)]:
                    seen[lanes] = memory[indices[lanes]]
                    memory[indices[lanes]] = update(seen[lanes], *[a[lanes] for a in given])
            old[on] = seen
            if memory[indices].tobytes() != before:
                for observer in run.observers:
                    observer.changed(run)
        if run.instruction.is_used and not pointers.shape:  # all threads wait for the one value
            for observer in run.observers:
                observer.barrier(run)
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

    def reduce(frame: Frame, window: tensor_descriptors.Window, *rest: Array) -> list[Array]:
        pointers, mask, _ = tensor_descriptors.lanes(op, window, rest[:-1])
        apply(frame, pointers, mask, rest[-1])
        return []

    return reduce
