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
    for inst in _with_arrays_apart(function, source.body):
        skip = []
        if inst.guard and inst.opcode != "bra":
            skip = [Instruction("label", (), (f"skip#{next(ids)}",), inst.where)]
            opposite = inst.guard[1:] if inst.guard[0] == "!" else "!" + inst.guard
            function.body.append(replace(skip[0], opcode="bra", guard=opposite))
            inst = replace(inst, guard="")
        if inst.opcode == "call":
            _call(module, function, inst, (*callers, name), ids)
        elif inst.opcode == "ret" and callers:
            function.body.append(Instruction("bra", (), ("return",), inst.where))
        else:
            function.body.append(inst)
        function.body += skip
    if callers:
        function.body.append(Instruction("label", (), ("return",), function.body[-1].where))
    return function


def _call(
    module: Module, caller: Function, inst: Instruction, stack: tuple[str, ...], ids: Iterator[int]
) -> None:
    name = next(operand for operand in inst.operands if isinstance(operand, str))
    arguments = [a for operand in inst.operands if isinstance(operand, tuple) for a in operand]
    if name in BUILT_IN:
        caller.body.append(replace(inst, opcode=name, modifiers=(), operands=tuple(arguments)))
        return
    if name in stack or name not in module.functions:  # refused when a thread gets there
        caller.body.append(replace(inst, modifiers=("recursive",) * (name in stack)))
        return
    callee, number = _linked(module, name, stack, ids), next(ids)
    names = {own: f"{own}@{number}" for own in callee.own_names()}
    names |= {p.name: given for p, given in zip(callee.parameters, arguments, strict=True)}
    caller.absorb(callee, names)


def _with_arrays_apart(function: Function, body: list[Instruction]) -> list[Instruction]:
    """Cut the function's stack frame into its local arrays, so that each has bounds of its own.

    The compiler takes the address of each as `%SP + offset`, or `%SPL + offset`.
    """
    uses = [inst for inst in body if {"%SP", "%SPL"} & {*names_in(inst.operands[1:])}]
    uses += [inst for inst in body if inst.opcode == "st" and "%SP" in names_in(inst.operands)]
    starts = [inst for inst in uses if inst.operands[0] != "%SP"]
    frames = [v for v in function.locals.values() if v.name.startswith("__local_depot")]
    if len(frames) != 1 or not all(s.opcode == "add" and s.operands[2].isdigit() for s in starts):
        return body
    (frame,) = frames
    offsets = sorted({int(inst.operands[2]) for inst in starts})
    for start, end in itertools.pairwise([*offsets, frame.size]):
        name = f"{frame.name}+{start}"
        function.locals[name] = replace(frame, name=name, size=end - start)

    def direct(inst: Instruction) -> Instruction:
        target, pointer, offset = inst.operands
        opcode, *modifiers = ("cvta", "local", "u64") if pointer == "%SP" else ("mov", "u64")
        operands = (target, f"{frame.name}+{offset}")
        return replace(inst, opcode=opcode, modifiers=tuple(modifiers), operands=operands)

    return [direct(inst) if inst in starts else inst for inst in body]
