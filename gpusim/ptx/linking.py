"""Make one kernel into a single function, with its calls inlined and guards only on branches."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from gpusim.ptx.ptx_parser import Function, Instruction, Module, names_in

BUILT_IN = ("vprintf", "__assertfail")


def link(module: Module, entry: str) -> Function:
    return _linked(module, entry, (), itertools.count())


def _linked(module: Module, name: str, callers: tuple[str, ...], ids: Iterator[int]) -> Function:
    source = module.functions[name]
    function = Function(name, source.parameters, [], dict(source.registers), dict(source.locals))
    for step in _with_arrays_apart(function, source.body):
        skip = []
        if step.guard and step.opcode != "bra":
            skip = [Instruction("label", (), (f"skip#{next(ids)}",), step.where)]
            opposite = step.guard[1:] if step.guard[0] == "!" else "!" + step.guard
            function.body.append(replace(skip[0], opcode="bra", guard=opposite))
            step = replace(step, guard="")
        if step.opcode == "call":
            _call(module, function, step, (*callers, name), ids)
        elif step.opcode == "ret" and callers:
            function.body.append(Instruction("bra", (), ("return",), step.where))
        else:
            function.body.append(step)
        function.body += skip
    if callers:
        function.body.append(Instruction("label", (), ("return",), function.body[-1].where))
    return function


def _call(
    module: Module, caller: Function, step: Instruction, stack: tuple[str, ...], ids: Iterator[int]
) -> None:
    name = next(operand for operand in step.operands if isinstance(operand, str))
    arguments = [a for operand in step.operands if isinstance(operand, tuple) for a in operand]
    if name in BUILT_IN:
        caller.body.append(replace(step, opcode=name, modifiers=(), operands=tuple(arguments)))
        return
    if name in stack or name not in module.functions:  # refused when a thread gets there
        caller.body.append(replace(step, modifiers=("recursive",) * (name in stack)))
        return
    callee, number = _linked(module, name, stack, ids), next(ids)
    names = {own: f"{own}@{number}" for own in callee.own_names()}
    names |= {p.name: given for p, given in zip(callee.parameters, arguments, strict=True)}
    caller.absorb(callee, names)


def _with_arrays_apart(function: Function, body: list[Instruction]) -> list[Instruction]:
    """Cut the function's stack frame into its local arrays, so that each has bounds of its own.

    The compiler takes the address of each as `%SP + offset`, or `%SPL + offset`.
    """
    uses = [step for step in body if {"%SP", "%SPL"} & {*names_in(step.operands[1:])}]
    uses += [step for step in body if step.opcode == "st" and "%SP" in names_in(step.operands)]
    starts = [step for step in uses if step.operands[0] != "%SP"]
    frames = [v for v in function.locals.values() if v.name.startswith("__local_depot")]
    if len(frames) != 1 or not all(s.opcode == "add" and s.operands[2].isdigit() for s in starts):
        return body
    (frame,) = frames
    offsets = sorted({int(step.operands[2]) for step in starts})
    for start, end in itertools.pairwise([*offsets, frame.size]):
        name = f"{frame.name}+{start}"
        function.locals[name] = replace(frame, name=name, size=end - start)

    def direct(step: Instruction) -> Instruction:
        target, pointer, offset = step.operands
        opcode, *modifiers = ("cvta", "local", "u64") if pointer == "%SP" else ("mov", "u64")
        operands = (target, f"{frame.name}+{offset}")
        return replace(step, opcode=opcode, modifiers=tuple(modifiers), operands=operands)

    return [direct(step) if step in starts else step for step in body]
