"""Read PTX text into variables, functions and instructions. PTX's types are here too."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from gpusim.core import poison
from gpusim.core.number_formats import Array
from gpusim.core.source import Line

DTYPES: dict[str, np.dtype] = {
    **{
        f"{kind}{8 * size}": np.dtype(f"{code}{size}")
        for kind, code in ("bu", "uu", "si")
        for size in (1, 2, 4, 8)
    },
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
    "pred": np.dtype(bool),
    "bf16": np.dtype("u2"),
    "f16x2": np.dtype("u4"),
    "bf16x2": np.dtype("u4"),
}
UNSIGNED = {0: np.dtype(bool)} | {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}
POISON = {0: np.ones(1, bool)} | {
    size: np.array([pattern], UNSIGNED[size]) for size, pattern in poison.PATTERN.items()
}

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_FUNCTION = re.compile(
    r"\.(?P<kind>entry|func)\s*(?:\((?P<result>[^)]*)\))?\s*(?P<name>[\w$]+)\s*"
    r"(?:\((?P<parameters>[^)]*)\))?(?P<options>[^{;]*)(?P<end>[{;])"
)
_VARIABLE = re.compile(
    r"(?P<extern>\.extern\s+)?\.(?P<space>global|const|shared|local|param)\s+"
    r"(?:\.attribute\S*\s+)?(?:\.align\s+(?P<align>\d+)\s+)?\.[a-z]+(?P<bits>\d+)\s+"
    r"(?:\.ptr[^_]*?\d\s+)?(?P<name>[\w$]+)(?:\[(?P<count>\d*)\])?(?:\s*=\s*(?P<values>[^;]*))?"
)
_ITEM = re.compile(r"\s*(?:(\.loc\s[^\n]*)|([{}])|([\w$]+):(?!:)|([^;]*);)")
_OPERAND = re.compile(r"\{[^}]*\}|\([^)]*\)|[^,\s][^,]*")


@dataclass(frozen=True)
class Address:
    base: str
    offset: int


# A name or a number, an address, or several of those: `{a, b}`, `(a, b)` or `a|b`.
Operand = Any


@dataclass(frozen=True)
class Instruction:
    opcode: str  # "ld" of `ld.global.f32`. A label is the instruction "label".
    modifiers: tuple[str, ...]
    operands: tuple[Operand, ...]
    where: Line
    guard: str = ""  # a predicate register, after "!" if it must be false

    def __str__(self) -> str:
        return ".".join((self.opcode, *self.modifiers))

    @cached_property
    def mentions(self) -> list[tuple[str, ...]]:
        """The names in each operand, and then those in the guard."""
        return [tuple(names_in(operand)) for operand in (*self.operands, self.guard)]

    def renamed(self, names: Mapping[str, str]) -> "Instruction":
        def rename(operand: Operand) -> Operand:
            if isinstance(operand, tuple):
                return tuple(map(rename, operand))
            if isinstance(operand, Address):
                return Address(rename(operand.base), operand.offset)
            if operand.startswith("!"):
                return "!" + rename(operand[1:])
            return names.get(operand, operand)

        return replace(self, operands=rename(self.operands), guard=rename(self.guard))


@dataclass(frozen=True)
class Variable:
    name: str
    space: str
    size: int  # in bytes; 0 for shared memory whose size the launch gives
    align: int
    width: int = 1  # of each initial value
    values: tuple[str, ...] = ()


@dataclass
class Function:
    name: str
    parameters: list[Variable] = field(default_factory=list)  # a result comes first
    body: list[Instruction] = field(default_factory=list)
    registers: dict[str, int] = field(default_factory=dict)  # sizes in bytes; 0 for a predicate
    locals: dict[str, Variable] = field(default_factory=dict)

    def own_names(self) -> Iterator[str]:
        yield from (*self.registers, *self.locals)
        yield from (inst.operands[0] for inst in self.body if inst.opcode in ("label", "targets"))

    def absorb(self, inner: "Function", names: Mapping[str, str]) -> None:
        """Append the code of `inner`, with new `names` for what it declares."""
        self.body += [inst.renamed(names) for inst in inner.body]
        self.registers |= {names[name]: size for name, size in inner.registers.items()}
        self.locals |= {names[n]: replace(v, name=names[n]) for n, v in inner.locals.items()}


def names_in(operand: Operand) -> Iterator[str]:
    """The registers, variables and numbers in an operand."""
    if isinstance(operand, tuple):
        for part in operand:
            yield from names_in(part)
    else:
        yield operand.base if isinstance(operand, Address) else operand.removeprefix("!")


def literal(text: str, dtype: np.dtype) -> Array | None:
    """The value of a literal, or None for a name."""
    if re.fullmatch(r"0[fFdD][0-9a-fA-F]+", text):
        size = len(text) // 2 - 1
        value = np.array([int(text[2:], 16)], f"u{size}")
        return value.view(dtype) if size == dtype.itemsize else value.view(f"f{size}").astype(dtype)
    if re.fullmatch(r"-?(0[xX][0-9a-fA-F]+|\d+)U?", text):
        whole = int(text.removesuffix("U"), 0)
        return np.array([whole if dtype.kind == "f" else whole % 2**64]).astype(dtype)
    return np.array([float(text)], dtype) if re.fullmatch(r"-?\d+\.\d*", text) else None


class Module:
    """`files` maps the name of each of the user's sources to its name in `linecache`."""

    def __init__(self, text: str, files: Mapping[str, str]) -> None:
        self.functions: dict[str, Function] = {}
        self.variables: dict[str, Variable] = {}
        named = re.findall(r'\.file\s+(\d+)\s+"(?:[^"]*/)?([^"/]*)"', text)
        self._files = {number: files[name] for number, name in named if name in files}
        self._lines: dict[tuple[str, ...], Line] = {}
        self._where = Line("<cuda>", 0, "")
        self._scopes = itertools.count()
        self._text, self._at = _COMMENT.sub(lambda found: found[1] or "", text), 0
        while head := _FUNCTION.search(self._text, self._at):
            self._declare(self._text[self._at : head.start()])
            self._at = head.end()
            if head["end"] == "{":
                function = self.functions[head["name"]] = self._scope()
                function.name = head["name"]
                declared = f"{head['result']},{head['parameters']}"
                function.parameters = [*map(_variable, _VARIABLE.finditer(declared))]
        self._declare(self._text[self._at :].partition(".section")[0])

    def _declare(self, text: str) -> None:
        self.variables |= {v.name: v for v in map(_variable, _VARIABLE.finditer(text))}

    def _scope(self) -> Function:
        """The code up to the closing brace."""
        scope, label = Function(""), ""
        while item := _ITEM.match(self._text, self._at):
            self._at = item.end()
            location, brace, new_label, statement = item.groups()
            if location:
                self._locate(location)
            elif brace == "}":
                break
            elif brace:
                inner, number = self._scope(), next(self._scopes)
                scope.absorb(inner, {name: f"{name}#{number}" for name in inner.own_names()})
            elif new_label:
                label = new_label
                scope.body.append(Instruction("label", (), (label,), self._where))
            elif statement.startswith(".branchtargets"):
                targets = tuple(statement.replace(",", " ").split()[1:])
                scope.body[-1] = Instruction("targets", (), (label, targets), self._where)
            elif statement.startswith(".reg"):
                scope.registers |= _registers(statement)
            elif statement.startswith((".local", ".param")):
                scope.locals |= {v.name: v for v in map(_variable, _VARIABLE.finditer(statement))}
            elif statement.startswith("."):
                self._declare(statement)
            elif statement:
                scope.body.append(self._instruction(statement))
        return scope

    def _locate(self, directive: str) -> None:
        """Move to the innermost line of the user's that the next instructions come from."""
        place, *outer = re.findall(r"(?:\.loc|inlined_at)\s+(\d+)\s+(\d+)\s+(\d+)", directive)
        for file, number, column in (place, *outer):
            if file in self._files and number != "0":
                self._where = Line.at(self._files[file], int(number))
                break
            if (file, number, column) != place and (file, number, column) in self._lines:
                self._where = self._lines[file, number, column]
        self._lines[place] = self._where

    def _instruction(self, statement: str) -> Instruction:
        found = re.fullmatch(r"(?:@(!?[%\w$]+)\s+)?([\w.:]+)(.*)", statement, re.DOTALL)
        assert found, statement
        opcode, *modifiers = found[2].split(".")
        operands = tuple(_operand(text.strip()) for text in _OPERAND.findall(found[3]))
        return Instruction(opcode, tuple(modifiers), operands, self._where, found[1] or "")


def _operand(text: str) -> Operand:
    if text[0] in "{(" or "|" in text:
        return tuple(re.findall(r"[^\s,|(){}]+", text))
    if address := re.fullmatch(r"\[\s*([^\s+\]]+)\s*(?:\+\s*(\S+?)\s*)?\]", text):
        return Address(address[1], int(address[2] or "0", 0))
    return text


def _registers(statement: str) -> Iterator[tuple[str, int]]:
    found = re.fullmatch(r"\.reg\s*\.[a-z]+(\d*)(x2)?\s+(.*)", statement, re.DOTALL)
    assert found, statement
    size = int(found[1] or 0) // (4 if found[2] else 8)
    for name, count in re.findall(r"([%\w$]+)(?:<(\d+)>)?", found[3]):
        yield from ((f"{name}{i}", size) for i in (range(int(count)) if count else [""]))


def _variable(found: re.Match[str]) -> Variable:
    width = int(found["bits"]) // 8
    size = width * (1 if found["count"] is None else int(found["count"] or 0))
    values = tuple(re.findall(r"[^\s,{}]+", found["values"] or ""))
    return Variable(
        found["name"], found["space"], size, int(found["align"] or width), width, values
    )
