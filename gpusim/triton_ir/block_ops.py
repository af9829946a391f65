"""Operations on whole blocks: making and reshaping them, reductions, scans and `tl.dot`.

A GPU combines lanes in a tree, and so does this. The tree's exact form depends on how the
compiler spreads a block over threads, so the last bits of a long sum of floats can differ.
"""

import re

import numpy as np
from gpusim.core.number_formats import Array, Float, multiply_add, unsigned
from gpusim.triton_ir.ir_parser import Op
from gpusim.triton_ir.op_table import (
    PURE,
    Frame,
    Function,
    Region,
    effect,
    fault,
    needs_gpu,
    pure,
    runnable,
)

# --- Making blocks, and moving their lanes ---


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
    if op.result_types[0].is_descriptor:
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


# --- Combining lanes ---


def _for_all_lanes(op: Op) -> Region:
    """The region of `op`, which is written for scalars, as a function of equally shaped blocks."""
    region = op.regions[0]
    body, inner = runnable(region), region[0].ops[:-1]

    def at_once(frame: Frame, blocks: Array) -> list[Array]:
        shape = blocks[0].shape
        return [a if a.shape == shape else np.broadcast_to(a, shape) for a in body(frame, blocks)]

    def lane_by_lane(frame: Frame, blocks: Array) -> list[Array]:
        lanes = [body(frame, lane) for lane in zip(*[a.flat for a in blocks], strict=True)]
        return [np.array(a).reshape(blocks[0].shape) for a in zip(*lanes, strict=True)]

    simple = len(region) == 1 and all(step.name in PURE and not step.shape for step in inner)
    return at_once if simple else lane_by_lane


@effect("tt.map_elementwise")
def _map(op: Op) -> Function:
    if op.attribute("pack") != "1":
        return needs_gpu("`tl.map_elementwise` with `pack`", op)
    body = _for_all_lanes(op)
    return lambda frame, *blocks: body(frame, blocks)


@effect("tt.reduce")
def _reduce(op: Op) -> Function:
    combine, axis = _for_all_lanes(op), int(op.attribute("axis"))
    shape, earlier_axes = op.shape, (slice(None),) * axis

    def reduce(frame: Frame, *blocks: Array) -> list[Array]:
        parts = list(blocks)
        while half := parts[0].shape[axis] // 2:
            low, high = (*earlier_axes, slice(half)), (*earlier_axes, slice(half, None))
            parts = combine(frame, [a[low] for a in parts] + [a[high] for a in parts])
        return [a.reshape(shape) for a in parts]

    return reduce


@effect("tt.scan")
def _scan(op: Op) -> Function:
    combine, axis = _for_all_lanes(op), int(op.attribute("axis"))
    direction = -1 if op.attribute("reverse") == "true" else 1

    def scan(frame: Frame, *blocks: Array) -> list[Array]:
        parts = [a.swapaxes(0, axis)[::direction].copy() for a in blocks]
        for level in range(len(parts[0]).bit_length() - 1):
            reach = 1 << level
            combined = combine(frame, [a[:-reach] for a in parts] + [a[reach:] for a in parts])
            parts = [np.concatenate([a[:reach], b]) for a, b in zip(parts, combined, strict=True)]
        return [a[::direction].swapaxes(0, axis) for a in parts]

    return scan


@effect("tt.histogram")
def _histogram(op: Op) -> Function:
    (bins,) = op.shape

    def count(frame: Frame, values: Array, mask: Array = None) -> list[Array]:
        counted = (values.ravel() if mask is None else values[mask]).astype(np.int64)
        if len(strays := counted[unsigned(counted) >= bins]):
            raise fault(
                frame,
                f"`tl.histogram` has no bin for {strays[0]}: its bins run from 0 to {bins - 1}. "
                "On a GPU, Triton 3.6 can count such a value in another bin, and 3.8 drops it. "
                "If it should be counted, bring it into that range: `%` keeps a minus sign, and "
                "`&` does not. If not, leave it out with `mask=`",
            )
        return [np.bincount(counted, minlength=bins).astype(np.int32)]

    return count


@pure("tt.dot")
def _dot(op: Op) -> Function:
    left, right, total = (type_.element for type_ in op.operand_types)
    precision = op.attribute("inputPrecision") or "ieee"

    def on_tensor_cores(a: Array, b: Array, c: Array) -> Array:
        if left.name == "f32" and precision == "tf32":  # they read 10 bits of the fraction
            a, b = ((x.view(np.int32) & -(1 << 13)).view(np.float32) for x in (a, b))
        product = left.decode(a).astype(np.float64) @ right.decode(b).astype(np.float64)
        exact = product if isinstance(total, Float) else product.astype(np.int64)
        return total.encode(exact + total.decode(c))

    def term_by_term(a: Array, b: Array, c: Array) -> Array:
        for k in range(a.shape[-1]):
            c = total.encode(multiply_add(a[..., :, k, None], b[..., None, k, :], c))
        return c

    return term_by_term if left.name == "f32" and precision == "ieee" else on_tensor_cores
