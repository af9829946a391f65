"""Read the module that Triton's front end makes of a kernel, into operations and blocks.

Its Python bindings give the types, but few of the attributes. So those, and the structure, come
from the printed module, which has one operation on a line.
"""

import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gpusim.core.errors import NeedsGPU
from gpusim.core.number_formats import ELEMENTS, POINTER, Element

_STRING = r'"(?:[^"\\]|\\.)*"'
_VALUE = r"%[\w$.\-]+(?:#\d+)?"
_SYMBOL = rf"@({_STRING}|[\w$.\-]+)"
_STATEMENT = re.compile(r'(?:(%[^=]*) = )?"?([\w.]+)"?(.*)')


@dataclass(frozen=True)
class Type:
    element: Element
    shape: tuple[int, ...]  # () for a scalar
    # A block pointer or a tensor descriptor, whose loads have that element and shape.
    is_descriptor: bool = False

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.element.width


@functools.cache
def type_named(text: str) -> Type:
    """The type that the IR writes as `text`."""
    if descriptor := re.fullmatch(r"!tt\.(?:tensordesc<(?:tensor<)?|ptr<tensor<)([^>]*)>+", text):
        block = type_named(f"tensor<{descriptor[1]}>")
        return Type(block.element, block.shape, is_descriptor=True)
    if block_of := re.fullmatch(r"tensor<((?:\d+x)*)(.*)>", text):
        shape = tuple(int(size) for size in block_of[1].split("x")[:-1])
        return Type(type_named(block_of[2]).element, shape)
    if text.startswith("!tt.ptr<"):
        return Type(POINTER, ())
    if (name := re.sub("^[su]i", "i", text)) not in ELEMENTS:
        raise NeedsGPU(f"Triton's type `{text}` needs a GPU.")
    return Type(ELEMENTS[name], ())


@dataclass(eq=False)
class Op:
    name: str  # such as "arith.addi"
    text: str = ""  # the rest of its line
    operands: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    operand_types: list[Type] = field(default_factory=list)
    result_types: list[Type] = field(default_factory=list)
    regions: list[list["Block"]] = field(default_factory=list)
    # Of a branch: each label that it may go to, and how many of the operands that block takes.
    targets: list[tuple[str, int]] = field(default_factory=list)
    where: tuple[str, int] | None = None  # file and line

    @property
    def element(self) -> Element:
        return self.result_types[0].element

    @property
    def shape(self) -> tuple[int, ...]:
        return self.result_types[0].shape

    @property
    def keywords(self) -> list[str]:
        """The bare words before the operands, such as "slt" or "add", "relaxed" and "gpu"."""
        return re.findall(r"\w+", re.split("[%:]", self.text)[0])

    @property
    def quoted(self) -> str:
        """The first string on its line."""
        return _unescaped(re.findall(_STRING, self.text)[0])

    @property
    def callee(self) -> str:
        return re.findall(_SYMBOL, self.text)[0]

    def attribute(self, name: str) -> str:
        """The word or number after `name =`, or "" if there is none."""
        found = re.findall(rf'\b{name} = "?([\w\-]+)', self.text)
        return found[-1] if found else ""

    def numbers(self, name: str) -> list[int]:
        found = re.search(rf"\b{name} = array<i\d+:([^>]*)>", self.text)
        return [int(number) for number in found[1].split(",")] if found else []


@dataclass(eq=False)
class Block:
    label: str
    arguments: list[str]
    ops: list[Op] = field(default_factory=list)


def walk(region: list[Block]) -> Iterator[Op]:
    """Every operation, each after those in its own regions."""
    for block in region:
        for op in block.ops:
            for inner in op.regions:
                yield from walk(inner)
            yield op


def parse(module: Any) -> list[Op]:
    """The module's functions. The first is the kernel."""
    lines = [line.strip() for line in str(module).split("\n")]
    places = dict(line.split(" = ", 1) for line in lines if line.startswith("#loc"))
    top = Op("top", regions=[[Block("", [])]])
    nesting = [top]
    for line in lines:
        if line and not line.startswith("#"):
            _read(line, nesting, places)
    body = top.regions[0][0].ops[0].regions[0]
    _add_types(module, body)
    return body[0].ops


def _read(line: str, nesting: list[Op], places: dict[str, str]) -> None:
    """Add what `line` says to the innermost operation that is still open."""
    owner, op = nesting[-1], None
    if line.startswith("^"):
        block = Block(re.findall(r"\^\w+", line)[0], _values(line))
        region = owner.regions[-1]
        region[:] = [*region, block] if region[0].ops else [block]
    elif line.startswith("}"):
        ops = owner.regions[-1][-1].ops
        if owner.name.startswith("scf.") and not (ops and ops[-1].name in _LAST_IN_REGION):
            ops.append(Op("scf.yield"))  # one without operands is not printed
        if line.endswith("{"):
            owner.regions.append([Block("", [])])
        else:
            op = nesting.pop()
    else:
        op = _statement(line)
        owner.regions[-1][-1].ops.append(op)
        if op.regions:
            nesting.append(op)
    if op and (place := re.search(r"loc\((#loc\d*)\)$", line)):
        op.where = _file_and_line(place[1], places)


_LAST_IN_REGION = ("scf.yield", "scf.condition")


def _statement(line: str) -> Op:
    assigned, name, text = _STATEMENT.findall(line)[0]
    op = Op(name, text, operands=_values(text))
    for value, count in re.findall(rf"({_VALUE})(?::(\d+))?", assigned):
        op.results += [f"{value}#{i}" for i in range(int(count))] if count else [value]
    if name.startswith("cf."):
        jumps = re.findall(r"(\^\w+)(\([^)]*\))?", text)
        op.targets = [(label, len(_values(passed))) for label, passed in jumps]
    if text.endswith("{"):
        # A function lists its parameters, and a loop says `%counter = %start`.
        arguments = op.operands if name == "tt.func" else re.findall(rf"({_VALUE}) = ", text)
        op.operands = [value for value in op.operands if value not in arguments]
        op.regions = [[Block("", arguments)]]
    return op


def _values(text: str) -> list[str]:
    return re.findall(_VALUE, re.sub(_STRING, "", text) if '"' in text else text)


def _file_and_line(name: str, places: dict[str, str]) -> tuple[str, int] | None:
    if found := re.search(rf"({_STRING}):(\d+):\d+", places[name]):
        return _unescaped(found[1]), int(found[2])
    inner = re.search(r"#loc\d*", re.sub(_STRING, "", places[name]))
    return _file_and_line(inner[0], places) if inner else None


def _unescaped(string: str) -> str:
    def byte(escape: re.Match) -> bytes:
        return bytes.fromhex(escape[1].decode()) if escape[1] else b"\\"

    return re.sub(rb"\\(?:([0-9A-F]{2})|\\)", byte, string[1:-1].encode()).decode(errors="replace")


def _add_types(module: Any, body: list[Block]) -> None:
    originals: list[Any] = []
    module.walk(originals.append)
    originals = [op for op in originals[:-1] if op.get_name() != "scf.yield"]
    ops = [op for op in walk(body) if op.name != "scf.yield"]
    for op, original in zip(ops, originals, strict=True):
        operands = map(original.get_operand, range(original.get_num_operands()))
        results = map(original.get_result, range(original.get_num_results()))
        op.operand_types = [type_named(str(value.get_type())) for value in operands]
        op.result_types = [type_named(str(value.get_type())) for value in results]
        if op.name == "tt.func":
            entry = module.get_function(original.get_str_attr("sym_name"))
            parameters = map(entry.args, range(entry.get_num_args()))
            op.operand_types = [type_named(str(value.get_type())) for value in parameters]
