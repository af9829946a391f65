"""Say why Triton's compiler refuses an expression, in terms of the values that were in it.

Triton checks few of its arguments, so its own reason often describes its internals. The compiler
has just evaluated each part of the expression, and `private.value_of` gives what it found.
"""

import ast
import inspect
import re
from collections.abc import Callable
from typing import Any

import triton.language as tl
from gpusim.triton_ir import triton_internals
from gpusim.triton_ir.triton_internals import value_of
from triton.runtime.jit import JITFunction


def _is_block(value: Any) -> bool:
    return isinstance(value, tl.tensor) and value.type.is_block()


def _is_pointer(value: Any) -> bool:
    return isinstance(value, tl.tensor) and value.dtype.is_ptr()


def _is_mask(value: Any) -> bool:
    return isinstance(value, bool) or (isinstance(value, tl.tensor) and value.dtype.is_bool())


def _is_integer(value: Any) -> bool:
    return isinstance(value, int)


def _is_shape(value: Any) -> bool:
    return isinstance(value, tuple) and all(map(_is_integer, value))


_CONSTANT = "an integer that is known when the kernel is compiled, such as 0 or a `tl.constexpr`"
# What the functions of `tl` take, by the name of the parameter.
_PARAMETERS: dict[str, tuple[Callable[[Any], bool], str]] = {
    "pointer": (_is_pointer, "a pointer, such as `x_ptr + offsets`"),
    "mask": (_is_mask, "true or false in each lane, such as `offsets < n`"),
    "shape": (_is_shape, "a tuple of constant integers, such as `(BLOCK,)`"),
    "dtype": (lambda value: isinstance(value, tl.dtype), "a dtype of `tl`, such as `tl.float32`"),
    **dict.fromkeys(["src", "index"], (_is_block, "a block")),
    **dict.fromkeys(["axis", "dim", "start", "end", "num_bins"], (_is_integer, _CONSTANT)),
}
_ONE_LANE = "For the value in lane `i` of a block `x`, write `tl.sum(tl.where(lanes == i, x, 0))`."
# Advice on a function's parameter, for those who have given it the wrong thing.
_ADVICE_ON_ARGUMENTS = {
    ("max", "axis"): "For two blocks, or a block and a number, use `tl.maximum`.",
    ("min", "axis"): "For two blocks, or a block and a number, use `tl.minimum`.",
    ("gather", "index"): _ONE_LANE,
    ("arange", "start"): "Add the start afterwards: `start + tl.arange(0, BLOCK)`.",
}
# What to say in place of a reason of Triton's that matches the pattern.
_REWORDED = {
    r"Loop-carried variable .* in loop|initial value for .*": (
        "A variable has to keep its type and its shape through a loop or an `if`. Start a float "
        r"total from `0.0`, and a block from `tl.zeros`. Triton says: \g<0>."
    ),
    "__setitem__": (
        "Inside a kernel there is no `x[i] = ...`. Write to memory with `tl.store`, and change "
        "lanes of a block with `tl.where`."
    ),
    r"more than one value is ambiguous|Ternary expression|'scf\.condition'": (
        "The test of an `if` or a `while` is one value for the whole program, and both sides of a "
        "choice have one type. To choose lane by lane, use `tl.where`."
    ),
    r"'tt\.atomic_rmw' op .* (ptr|mask) type matches value type": (
        "An atomic takes one value for each address. For a single address, reduce the block first, "
        "as with `tl.sum`, and leave out the block's mask."
    ),
    r"'tt\.\w+' op operand #\d must be 1-bit": f"A mask has to be {_PARAMETERS['mask'][1]}.",
    "simultaneous multiple comparison": (
        "Comparisons cannot be chained, and `&` and `|` bind more tightly than a comparison. Write "
        "`(a < b) & (c < d)`."
    ),
    r"unexpected type (fp|bf)\d": (
        "In a kernel, `//` works on integers only. For floats, use `/`, with `tl.floor` if needed."
    ),
    "'MatMult' object": "Inside a kernel there is no `@`. Use `tl.dot`.",
    "attribute '__r?pow__'": "Inside a kernel there is no `**`. Multiply, or use `<<`.",
    "AST node type: (Break|Continue)|loop body should only have one block": (
        "A loop in a kernel cannot have a `break`, a `continue` or a `return`. Put the condition "
        "into the test of a `while`."
    ),
    "'(int|float)' object has no attribute 'to'": (
        "A constant has no `.to`, and Triton makes a constant of an integer argument that equals "
        "1. `tl.cast(value, dtype)` works on both."
    ),
    r"'torch\.dtype' object": (
        "Inside a kernel, dtypes come from `tl`: write `tl.float32`, and not `torch.float32`."
    ),
    "Unsupported function referenced: <function": (
        "A kernel can call only functions that have `@triton.jit` above them."
    ),
    "Unsupported function referenced|must be real number, not tensor": (
        "Inside a kernel there is no torch, NumPy or `math`. Look for such a function in `tl`."
    ),
}
# Reasons that describe Triton's internals, and not the kernel.
_INTERNAL = re.compile(
    "_semantic|incompatible function arguments|has no attribute|invalid operands|Cannot make_shape"
    "|index out of range|object is not|'tensor'|unsplat|cannot convert|cannot cast"
)
_NOT_DEFINED = re.compile(r"Cannot access global variable (\w+) |(\w+) is not defined")
# A kernel that uses one of these has forgotten a line, even if the notebook has such a number.
_USUAL_LOCALS = frozenset(
    "pid offsets offset mask n i x lanes row rows col cols start tile".split()  # noqa: SIM905
)


def explain(reason: str, node: ast.AST, function: JITFunction) -> str:
    """Triton's `reason` for refusing `node`, which is a part of `function`, or a better one."""
    reason = re.sub(r"""^\w+\((["'])(.*)\1\)$""", r"\2", reason)  # from an exception's repr
    if missing := _NOT_DEFINED.search(reason):
        return _undefined(missing[1] or missing[2], function)
    for pattern, wording in _REWORDED.items():
        if found := re.search(pattern, reason):
            return found.expand(wording)
    match node:
        case ast.Subscript(value=indexed) if _is_pointer(value_of(indexed)):
            return "A pointer cannot be indexed. Write `tl.load(x_ptr + offsets, mask=mask)`."
        case ast.Subscript(value=indexed) if isinstance(value_of(indexed), tl.tensor):
            return f"A block cannot be indexed or sliced. {_ONE_LANE}"
        case ast.Call(func=ast.Attribute(value=ast.Name(id="triton"), attr=name)):
            return f"`triton.{name}` takes only constants. {_suggestion(name)}".strip()
        case ast.Attribute(value=owner, attr=name) if "has no attribute" in reason:
            return f"`{ast.unparse(owner)}` has no `{name}`."
        case ast.Call() if complaint := _wrong_argument(node):
            return complaint
    if _INTERNAL.search(reason):
        code = ast.unparse(node).partition("\n")[0]
        return f"Triton cannot do `{code}` with such values."
    return f"Triton says: {reason}"


def _suggestion(name: str) -> str:
    return f"Did you mean `tl.{name}`?" if name in tl.__all__ else ""


def _undefined(name: str, function: JITFunction) -> str:
    if type(function.__globals__.get(name)) in (int, float) and name not in _USUAL_LOCALS:
        return (
            f"It uses `{name}`, a number from outside it, which a kernel cannot read. Pass it as "
            f"an argument, or define it as `{name} = tl.constexpr(...)`."
        )
    # Triton's own advice is to make the notebook's variable a constexpr, which is rarely meant.
    advice = _suggestion(name)
    if name in function.fn.__code__.co_varnames:
        advice = "A name from inside a loop, or from one side of an `if`, is gone afterwards."
    return (
        f"It uses `{name}`, which is not defined in the kernel. A kernel knows its parameters, and "
        f"the names that it has given a value. {advice}"
    ).strip()


def _wrong_argument(call: ast.Call) -> str:
    """Which argument a function of `tl` cannot take, or ""."""
    name, given = ast.unparse(call.func), call.args
    function: Any = value_of(call.func)
    if isinstance(call.func, ast.Attribute) and isinstance(value_of(call.func.value), tl.tensor):
        function, given = getattr(tl.tensor, call.func.attr, None), [call.func.value, *given]
        function = getattr(tl, call.func.attr, function)  # `x.max(0)` is `tl.max(x, 0)`
    if not (signature := triton_internals.signature_in_language(function)):
        return ""
    try:
        bound = signature.bind(*given, **{str(word.arg): word.value for word in call.keywords})
    except TypeError as error:
        usage = _usage(signature, skipped=len(given) - len(call.args))
        return f"The arguments do not fit `{name}{usage}`: {error}."
    if "strides" in bound.arguments:  # it describes a tensor, whose shape need not be constant
        return ""
    for parameter, argument in bound.arguments.items():
        if parameter in _PARAMETERS and isinstance(argument, ast.expr):
            (fits, wanted), value = _PARAMETERS[parameter], value_of(argument)
            if isinstance(value, tl.tensor | int | float | tuple | type) and not fits(value):
                advice = _ADVICE_ON_ARGUMENTS.get((function.__name__, parameter), "")
                return (
                    f"The `{parameter}` of `{name}` has to be {wanted}, and "
                    f"`{ast.unparse(argument)}` is not. {advice}"
                ).strip()
    return ""


def _usage(signature: inspect.Signature, skipped: int) -> str:
    """Such as "(pointer, mask=None, other=None, ...)"."""
    shown = [str(p.replace(annotation=p.empty)) for p in signature.parameters.values()][skipped:]
    return f"({', '.join(shown[:3] + ['...'] * (len(shown) > 3))})"


def operands(node: ast.AST) -> list[str]:
    """For each value that `node` works on, a sentence on what it is."""
    parts = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        parts = [*ast.iter_child_nodes(node.func), *node.args, *(k.value for k in node.keywords)]
    named = [part for part in parts if any(isinstance(n, ast.Name) for n in ast.walk(part))]
    kinds = {ast.unparse(part): _described(value_of(part)) for part in named}
    return [f"`{code}` is {kind}." for code, kind in kinds.items() if kind]


def _described(value: Any) -> str:
    if isinstance(value, int | float):
        return f"the constant {value}"
    if not isinstance(value, tl.tensor):
        return "None" if value is None else ""
    element = value.dtype.element_ty if _is_pointer(value) else value.dtype
    name = "bool" if element.is_bool() else re.sub(r"^(b?)fp?", r"\1float", str(element))
    if _is_block(value):
        shape = " × ".join(str(int(size)) for size in value.shape)
        return f"a block of {shape} {'pointers to ' * _is_pointer(value)}{name}"
    return f"a pointer to {name}" if _is_pointer(value) else f"a single {name}"
