"""Operations that combine the lanes of a block: reductions, scans, histograms and `tl.dot`.

A GPU combines lanes in a tree, and so does this. The tree's exact form depends on how the
compiler spreads a block over threads, so the last bits of a long sum of floats can differ.
"""

import numpy as np
from gpusim.core.number_formats import Array, Float, unsigned
from gpusim.triton_ir.floats import multiply_add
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
