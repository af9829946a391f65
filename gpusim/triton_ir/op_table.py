"""The table of the IR's operations, and the loop that runs a block of them.

Each entry is a builder. It is called once for an operation of a kernel, and returns the function
that executes that operation. The `*_ops` modules fill the table. An operation that has no entry
raises `NeedsGPU` when a program reaches it.
"""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from gpusim.core import source
from gpusim.core.errors import NeedsGPU
from gpusim.core.faults import KernelFault
from gpusim.core.grid import Position, program_name
from gpusim.core.launching import Run
from gpusim.core.number_formats import Array
from gpusim.triton_ir.access_analysis import AccessFacts
from gpusim.triton_ir.ir_parser import Block, Op
from gpusim.triton_ir.program_races import ProgramLog


class Frame(dict[str, Array]):
    """The state of the running program: its values, by name, and its place in the grid."""

    def __init__(self, run: Run, log: ProgramLog, facts: dict[Op, AccessFacts]) -> None:
        self.run, self.log, self.facts = run, log, facts
        self.program: Position = ()


Function = Callable[..., Any]
Builder = Callable[[Op], Function]
Region = Callable[[Frame, Sequence[Array]], list[Array]]

PURE: dict[str, Builder] = {}  # their functions take the operands, and return one result
EFFECTS: dict[str, Builder] = {}  # their functions take the frame too, and return a list


def _adding_to(table: dict[str, Builder]) -> Callable[..., Callable[[Builder], Builder]]:
    def named(*names: str) -> Callable[[Builder], Builder]:
        def add(builder: Builder) -> Builder:
            table.update(dict.fromkeys(names, builder))
            return builder

        return add

    return named


pure, effect = _adding_to(PURE), _adding_to(EFFECTS)


def needs_gpu(feature: str, op: Op) -> Function:
    """What stands in for an operation that is not modelled. A branch may never reach it."""

    def refuse(*operands: Any) -> NoReturn:
        line = f"\n    {source.Line.at(*op.where)}" if op.where else ""
        raise NeedsGPU(f"{feature} needs a GPU.{line}")

    return refuse


def fault(frame: Frame, complaint: str) -> KernelFault:
    """The error for what the running program has just done."""
    place = f"In {frame.run.kernel.__name__}, {program_name(frame.program)}"
    return KernelFault(f"{place}: {complaint}.", source.Line.at(*source.running_line()))


def _step(op: Op) -> Callable[[Frame], None]:
    """A function that takes the operands from the frame, and puts the results into it."""
    operands, results = op.operands, op.results
    if op.name in EFFECTS:
        act, where = EFFECTS[op.name](op), op.where

        def step(frame: Frame) -> None:
            source.running.line = where
            values = act(frame, *[frame[name] for name in operands])
            frame.update(zip(results, values, strict=True))

        return step
    if op.name not in PURE:
        return needs_gpu(f"Triton's operation `{op.name}`", op)
    fn, result = PURE[op.name](op), results[0]
    match operands:  # most of the time goes here, so the common cases make no list
        case [a]:
            return lambda frame: frame.__setitem__(result, fn(frame[a]))
        case [a, b]:
            return lambda frame: frame.__setitem__(result, fn(frame[a], frame[b]))
    return lambda frame: frame.__setitem__(result, fn(*[frame[name] for name in operands]))


def runnable(region: list[Block]) -> Region:
    """A function that runs `region` on its arguments, and returns what the region hands back."""
    blocks = {
        block.label: (block.arguments, [_step(op) for op in block.ops[:-1]], block.ops[-1])
        for block in region
    }

    def run(frame: Frame, values: Sequence[Array]) -> list[Array]:
        label = region[0].label
        while True:
            arguments, steps, last = blocks[label]
            frame.update(zip(arguments, values, strict=True))
            for step in steps:
                step(frame)
            values = [frame[name] for name in last.operands]
            match last.targets:
                case []:
                    return values
                case [(label, _)]:
                    pass
                case [(label, count), _] if values[0]:
                    values = values[1 : 1 + count]
                case [(_, count), (label, _)]:
                    values = values[1 + count :]

    return run
