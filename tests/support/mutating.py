"""Make every small change to a piece of Python that a careless hand might make."""

import ast
import collections
import copy
import difflib
import itertools
from typing import NamedTuple

OPERATORS = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Add],
    ast.Div: [ast.FloorDiv],
    ast.FloorDiv: [ast.Mod],
    ast.Mod: [ast.FloorDiv],
    ast.Pow: [ast.Mult],
    ast.LShift: [ast.RShift],
    ast.RShift: [ast.LShift],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd],
    ast.BitXor: [ast.BitOr],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.Lt: [ast.LtE, ast.Gt],
    ast.LtE: [ast.Lt, ast.GtE],
    ast.Gt: [ast.GtE, ast.Lt],
    ast.GtE: [ast.Gt, ast.LtE],
    ast.Eq: [ast.NotEq, ast.GtE],
    ast.NotEq: [ast.Eq],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
}
# A name, attribute or string, and the one that it is easily mistaken for.
LOOKALIKES = {
    "max": "min",
    "min": "max",
    "maximum": "minimum",
    "minimum": "maximum",
    "sum": "max",
    "cumsum": "sum",
    "atomic_add": "atomic_xchg",
    "atomic_max": "atomic_xchg",
    "program_id": "num_programs",
    "num_programs": "program_id",
    "new_zeros": "new_empty",
    "int64": "int32",
    "int32": "int16",
    "float32": "float16",
    "bisect_left": "bisect_right",
    "sorted": "list",
    "inf": "-inf",
    "-inf": "inf",
}


class Mutant(NamedTuple):
    change: str  # the function and its changed line, so edits elsewhere do not affect it
    text: str


def mutants(source, lines):
    """Each distinct program that differs from `source` by one change within `lines`."""
    tree = ast.parse(source)
    original = ast.unparse(tree)
    texts = {}
    for scope in tree.body:
        for node, put in _places(scope):
            if getattr(node, "lineno", None) in lines:
                for other in _replacements(node, scope):
                    put(other)
                    texts[ast.unparse(ast.fix_missing_locations(tree))] = getattr(scope, "name", "")
                put(node)
    texts.pop(original, None)
    found, seen = [], collections.Counter()
    for text, function in texts.items():
        seen[change := _change(original, text, function)] += 1
        found.append(Mutant(change + f" ({seen[change]})" * (seen[change] > 1), text))
    return found


def _places(parent):
    """Each node below `parent`, with a function that puts another in its place."""
    for field, value in ast.iter_fields(parent):
        if field in ("decorator_list", "annotation"):
            continue
        for i, node in enumerate(value) if isinstance(value, list) else [(None, value)]:
            if isinstance(node, ast.AST):

                def put(other, field=field, value=value, i=i):
                    setattr(parent, field, other) if i is None else value.__setitem__(i, other)

                yield node, put
                yield from _places(node)


def _with(node, **fields):
    other = copy.copy(node)
    vars(other).update(fields)
    return other


def _without_one(items):
    return [items[:i] + items[i + 1 :] for i in range(len(items))]


def _replacements(node, scope):
    if isinstance(node, ast.BinOp | ast.BoolOp | ast.AugAssign):
        yield from (_with(node, op=op()) for op in OPERATORS.get(type(node.op), ()))
    match node:
        case ast.BinOp(left, _, right):
            yield from (left, right)
        case ast.BoolOp(_, values):
            yield from values
        case ast.UnaryOp(_, operand):
            yield operand
        case ast.Compare(_, [op], _):
            yield from (_with(node, ops=[other()]) for other in OPERATORS[type(op)])
        case ast.IfExp(_, body, orelse):
            yield from (body, orelse)
        case ast.Constant(bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(int(value) | float(value)):
            yield from (ast.Constant(other) for other in _near(value))
        case ast.Constant(str(value)) if value in LOOKALIKES:
            yield ast.Constant(LOOKALIKES[value])
        case ast.Attribute(_, name) if name in LOOKALIKES:
            yield _with(node, attr=LOOKALIKES[name])
        case ast.Name(name, ast.Load()):
            if other := LOOKALIKES.get(name) or _partners(scope).get(name):
                yield _with(node, id=other)
        case ast.Tuple(items, ast.Load()) if len(items) > 1:
            yield from (_with(node, elts=rest) for rest in _without_one(items))
        case ast.Call():
            yield from _other_calls(node)
        case ast.If(_, body, orelse):
            yield from (_with(node, test=ast.Constant(value)) for value in (True, False))
        case ast.With(_, body):
            yield ast.If(ast.Constant(True), body, [])
        case ast.Expr() | ast.AugAssign() | ast.Raise() | ast.Assert() | ast.Delete():
            yield ast.Pass()
        case ast.Assign() if not _introduces_a_name(node, scope):
            yield ast.Pass()


def _near(number):
    """Off by one. A size is halved instead, since Triton refuses all but powers of two."""
    if isinstance(number, int) and number >= 16 and number.bit_count() == 1:
        return [number // 2, number * 2]
    return [number + 1, number - 1] if number else [number + 1]


def _other_calls(call):
    yield from (_with(call, keywords=rest) for rest in _without_one(call.keywords))
    for i in range(len(call.args) - 1):
        args = list(call.args)
        args[i : i + 2] = args[i + 1], args[i]
        if "store" not in ast.unparse(call.func):  # a value for a pointer never compiles
            yield _with(call, args=args)
    match call.func, call.args:
        case ast.Attribute(ast.Name("triton"), "cdiv"), [total, part]:
            yield ast.BinOp(total, ast.FloorDiv(), part)
            yield ast.Constant(1)
        case ast.Attribute(ast.Name("tl"), "where"), [_, *choices]:
            yield from choices
        case ast.Attribute(ast.Name("tl"), "program_id"), _:
            yield ast.Constant(0)
        case ast.Attribute(ast.Name("tl" | "torch"), name), [first, *_]:
            if name not in ("load", "store", "arange", "zeros"):
                yield first
        case ast.Attribute(owner), _:
            yield owner
        case ast.Name(name), [first, *_] if name not in ("len", "range", "float"):
            yield first


def _partners(scope):
    """For each name, one like it: the next parameter of its kind, or its fellow in `a, b = ...`."""
    groups = []
    for node in ast.walk(scope):
        if isinstance(node, ast.arguments):
            names = [arg.arg for arg in node.args if not arg.annotation and arg.arg != "self"]
            groups += [list(g) for _, g in itertools.groupby(names, lambda x: x.endswith("_ptr"))]
        elif isinstance(node, ast.Tuple) and isinstance(node.ctx, ast.Store):
            groups.append([item.id for item in node.elts if isinstance(item, ast.Name)])
    return {a: b for group in groups for a, b in zip(group, group[1:] + group[:1], strict=True)}


def _introduces_a_name(assignment, scope):
    """Without such a statement, the code would only raise a NameError."""
    earlier = {
        node.arg if isinstance(node, ast.arg) else node.id
        for node in ast.walk(scope)
        if isinstance(node, ast.arg | ast.Name) and node.lineno < assignment.lineno
    }
    names = (node for target in assignment.targets for node in ast.walk(target))
    return any(isinstance(node, ast.Name) and node.id not in earlier for node in names)


def _change(original, text, function):
    lines = ([line.strip() for line in code.splitlines()] for code in (original, text))
    diff = list(difflib.unified_diff(*lines, n=0, lineterm=""))[2:]
    old, new = (next((x[1:] for x in diff if x[0] == sign), "pass") for sign in "-+")
    change = f"without {old}" if new in ("pass", "if False:") else new
    change = f"always {old}" if new == "if True:" else change
    return f"{function}: {change}" if function else change
