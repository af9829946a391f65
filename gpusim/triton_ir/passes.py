"""Rewrite the IR before it runs: inline calls, fuse multiply-adds, and mark constant casts.

Triton's own passes are not used. They would also merge and drop loads, and a trace has to show
every load that the kernel's text has.
"""

import dataclasses
import itertools
from pathlib import Path

import triton
from gpusim.triton_ir.ir_parser import Block, Op

_TRITON = f"{Path(triton.__file__).parent}/"


def inline(functions: list[Op]) -> list[Block]:
    """The body of the first function, with no calls, and with a name of its own for each value.

    An operation from Triton's library, such as those of `tl.sum`, gets the line that called it.
    """
    bodies = {function.callee: function.regions[0] for function in functions}
    numbers = itertools.count()

    def define(values: list[str], names: dict[str, str]) -> list[str]:
        names.update({value: f"%{next(numbers)}" for value in values})
        return [names[value] for value in values]

    def copy_region(region: list[Block], names: dict[str, str], caller: Op) -> list[Block]:
        return [
            Block(block.label, define(block.arguments, names), copy_ops(block.ops, names, caller))
            for block in region
        ]

    def copy_ops(ops: list[Op], names: dict[str, str], caller: Op) -> list[Op]:
        copies = []
        for original in ops:
            op = dataclasses.replace(original, operands=[names[v] for v in original.operands])
            if op.where is None or op.where[0].startswith(_TRITON):
                op.where = caller.where
            if op.name != "tt.call":
                op.regions = [copy_region(region, names, op) for region in op.regions]
            elif (entry := bodies[op.callee][0]).ops[-1].name == "tt.return":
                passed = dict(zip(entry.arguments, op.operands, strict=True))
                *inner, returned = copy_ops(entry.ops, passed, op)
                names.update(zip(op.results, returned.operands, strict=True))
                copies += inner
                continue
            else:  # it returns from several places, so it stays a region of the call
                op.regions = [copy_region(bodies[op.callee], {}, op)]
            op.results = define(op.results, names)
            copies.append(op)
        return copies

    return copy_region(functions[0].regions[0], {}, functions[0])


SPREADING = ("tt.splat", "tt.broadcast", "tt.expand_dims", "tt.reshape")


def fuse(region: list[Block], ages: dict[str, tuple[int, int]] | None = None) -> None:
    """Turn each sum or difference that has a product as an operand into one multiply-add.

    That is rounded once, not twice. If both operands are products, a difference fuses the first,
    and a sum fuses the one that is ready earlier, as Triton's compiler does. To tell which that is,
    `ages` has for each value the latest load that it depends on, and the operations since then.
    """
    ages = {} if ages is None else ages
    for block in region:
        products: dict[str, Op] = {}
        ops, block.ops = block.ops, []
        for op in ops:
            for inner in op.regions:
                fuse(inner, ages)
            load, steps = max((ages.get(value, (0, 0)) for value in op.operands), default=(0, 0))
            if op.regions or op.name == "tt.load":
                load, steps = len(ages) + 1, 0
            ages.update(dict.fromkeys(op.results, (load, steps + (op.name not in SPREADING))))
            if op.name == "arith.mulf" or (op.name in SPREADING and op.operands[0] in products):
                products[op.results[0]] = op
            elif op.name in ("arith.addf", "arith.subf"):
                left, right = op.operands
                sign = "plus" if op.name == "arith.addf" else "minus"
                if sign == "plus" and right in products and ages[right] < ages.get(left, (0, 0)):
                    left, right = right, left
                if left in products:
                    op.name = f"fused.product_{sign}"
                    op.operands = [*_factors(left, products, block), right]
                elif right in products:
                    op.name = f"fused.{sign}_product"
                    op.operands = [*_factors(right, products, block), left]
            block.ops.append(op)


def _factors(value: str, products: dict[str, Op], block: Block) -> list[str]:
    """The two factors of `value`. If it was reshaped, `block` gets the same done to them."""
    op = products[value]
    if op.name == "arith.mulf":
        return op.operands
    names = [f"{value}.left", f"{value}.right"]
    for name, factor in zip(names, _factors(op.operands[0], products, block), strict=True):
        block.ops.append(dataclasses.replace(op, operands=[factor], results=[name]))
    return names


def mark_constant_casts(ops: list[Op]) -> None:
    """Rename each cast of a constant to an integer, because the compiler folds those."""
    constants = set()
    for op in ops:
        if op.name == "arith.constant" or (op.name in SPREADING and op.operands[0] in constants):
            constants.add(op.results[0])
        elif op.name in ("arith.fptosi", "arith.fptoui") and op.operands[0] in constants:
            op.name = op.name.replace("arith", "constant")
