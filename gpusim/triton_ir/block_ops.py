"""Operations that make blocks, or move their lanes without computing with them."""

import re

import numpy as np
from gpusim.core.number_formats import Array, Float
from gpusim.triton_ir.ir_parser import Op
from gpusim.triton_ir.op_table import Frame, Function, effect, fault, needs_gpu, pure


@pure("arith.constant")
def _constant(op: Op) -> Function:
    if not (found := re.match(r" (?:dense<)?([\w.+\-]+)(?:>| |$)", op.text)):
        return needs_gpu("A constant block whose lanes differ", op)
    literal, element = found[1], op.element
    if literal.startswith("0x"):  # the bits of a float that decimals would not give exactly
        value = np.array(int(literal, 16), f"u{element.width}").view(element.dtype)
    elif literal in ("true", "false"):
        value = np.array(literal == "true")
    else:
        value = element.encode((float if isinstance(element, Float) else int)(literal))
    block = np.broadcast_to(value, op.shape)[()]
    return lambda: block


@pure("ub.poison")
def _undefined(op: Op) -> Function:
    return lambda: np.zeros(op.shape, op.element.dtype)


@pure("tt.make_range")
def _range(op: Op) -> Function:
    lanes = np.arange(int(op.attribute("start")), int(op.attribute("end")), dtype=np.int32)
    return lambda: lanes


@pure("tt.splat", "tt.broadcast")
def _broadcast(op: Op) -> Function:
    shape, dtype = op.shape, op.element.dtype

    def fill(a: Array) -> Array:
        block = np.empty(shape, dtype)
        block[...] = a
        return block

    return fill


@pure("tt.reshape", "tt.expand_dims", "tt.unsplat")
def _reshape(op: Op) -> Function:
    shape = op.shape
    return lambda a: a.reshape(shape)


@pure("tt.trans")
def _transpose(op: Op) -> Function:
    order = op.numbers("order")
    return lambda a: a.transpose(order)


@pure("arith.bitcast", "tt.bitcast")
def _bitcast(op: Op) -> Function:
    dtype = op.element.dtype
    return lambda a: a.view(dtype)


@pure("arith.select")
def _select(op: Op) -> Function:
    if op.result_types[0].is_window:
        return lambda condition, a, b: a if condition else b
    return np.where


@pure("tt.join")
def _join(op: Op) -> Function:
    return lambda a, b: np.stack([a, b], axis=-1)


@effect("tt.split")
def _split(op: Op) -> Function:
    return lambda frame, a: [a[..., 0], a[..., 1]]


@pure("tt.cat")
def _concatenate(op: Op) -> Function:
    return lambda a, b: np.concatenate([a, b])


@effect("tt.gather")
def _gather(op: Op) -> Function:
    axis = int(op.attribute("axis"))

    def gather(frame: Frame, a: Array, indices: Array) -> list[Array]:
        size = a.shape[axis]
        if (outside := (indices < 0) | (indices >= size)).any():
            index = indices[outside][0]
            raise fault(frame, f"tl.gather got the index {index}, and the block has {size} lanes")
        return [np.take_along_axis(a, indices, axis)]

    return gather
