"""Tensor descriptors and block pointers. Each stands for a block of pointers and a mask."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gpusim.core.number_formats import Array
from gpusim.triton_ir.ir_parser import Op
from gpusim.triton_ir.op_table import Function, pure

_PADDINGS = {"1": 0.0, "2": math.nan, "zero": 0.0, "nan": math.nan}


class Descriptor(NamedTuple):
    """A tensor descriptor, or a block pointer, which also holds the `corner` of its block."""

    base: Array
    shape: Sequence[Array]
    strides: Sequence[Array]
    padding: float = 0.0
    corner: Sequence[Array] = ()


def lanes(op: Op, descriptor: Descriptor, corner: Sequence[Array]) -> tuple[Array, Array, Array]:
    """The pointers, the mask and the `other` of an access through `descriptor`."""
    block = op.operand_types[0]
    checked: Sequence[int] = range(len(block.shape))
    padding: float | None = descriptor.padding
    if descriptor.corner:
        corner, checked = descriptor.corner, op.numbers("boundaryCheck")
        padding = _PADDINGS.get(op.attribute("padding"))
    pointers, mask = np.full(block.shape, descriptor.base), np.ones(block.shape, bool)
    for axis, steps in enumerate(np.indices(block.shape, sparse=True)):
        indices = steps + corner[axis]
        pointers += indices * descriptor.strides[axis] * block.element.width
        if axis in checked:
            mask &= (indices >= 0) & (indices < descriptor.shape[axis])
    other = None if padding is None else block.element.encode(padding)
    return pointers, mask if checked else None, other


@pure("tt.make_tensor_descriptor")
def _descriptor(op: Op) -> Function:
    rank, padding = len(op.shape), _PADDINGS[op.attribute("padding") or "zero"]
    return lambda base, *sizes: Descriptor(base, sizes[:rank], sizes[rank:], padding)


@pure("tt.make_tensor_ptr")
def _block_pointer(op: Op) -> Function:
    rank = len(op.shape)
    return lambda base, *sizes: Descriptor(
        base, sizes[:rank], sizes[rank:-rank], corner=sizes[-rank:]
    )


@pure("tt.advance")
def _advance(op: Op) -> Function:
    return lambda descriptor, *steps: descriptor._replace(
        corner=list(np.add(descriptor.corner, steps))
    )
