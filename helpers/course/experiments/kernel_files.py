"""Digests of the files in `helpers.kernels` that some code reaches.

A digest covers code alone. Where a file imports, includes or reads another, that one's path is left
out, so moving or renaming a file changes no digest.
"""

import ast
import copy
import functools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from helpers import paths
from helpers.notebook.digests import code_digest, cpp_digest, digest_of
from helpers.notebook.scopes import import_target, imported_name

KERNELS = paths.PACKAGE / "kernels"
_INCLUDE = re.compile(r'^\s*#\s*include\s*"(.+?)"', re.MULTILINE)


class _Code(NamedTuple):
    digest: str  # with a blank in each place that refers to another file
    uses: list[Path]  # the file for each of those places, in order
    imports: list[Path]  # which it may import and never use


class KernelFiles:
    """The files as they are now. Each is read once."""

    def __init__(self) -> None:
        found = (path for path in KERNELS.rglob("*") if "__pycache__" not in path.parts)
        self.files = sorted(filter(Path.is_file, found))
        self._code = functools.cache(self._read)

    def digests(self, nodes: Iterable[ast.stmt]) -> list[str]:
        """One for each file that a notebook's statements reach, and one for what uses which."""
        module = ast.Module(copy.deepcopy(list(nodes)), [])
        imported = _imports_in(module)
        statements = [_BlankPaths(self, node, imported) for node in module.body]
        reached = list({file for one in statements for file in one.uses + one.imports})
        for file in reached:
            reached += {*self._code(file).uses, *self._code(file).imports} - {*reached}
        links = [one.uses for one in statements if one.uses]
        links += [[file, *self._code(file).uses] for file in reached]
        graph = sorted({tuple(self._code(file).digest for file in files) for files in links})
        digests = sorted(self._code(file).digest for file in reached)
        return [*digests, digest_of(repr(graph))] if reached else []

    def with_digests(self, digests: set[str]) -> list[str]:
        """The paths in the course of the files that have these digests."""
        files = [file for file in self.files if self._code(file).digest in digests]
        return [f"helpers/kernels/{file.relative_to(KERNELS)}" for file in files]

    def resolve(self, dotted_name: str) -> tuple[list[Path], str]:
        """The modules that "helpers.kernels.add", say, may lie in, and its name in there."""
        if not f"{dotted_name}.".startswith("helpers.kernels."):
            return [], dotted_name
        folder, parts = KERNELS, dotted_name.split(".")[2:]
        while parts:
            name, *parts = parts
            if (module := folder / f"{name}.py") in self.files:
                return [module], ".".join(parts)
            if name in (exported := _exported(folder)):
                return self.resolve(".".join([exported[name], *parts]))
            folder /= name
        return [f for f in self.files if f.suffix == ".py" and f.is_relative_to(folder)], ""

    def _read(self, file: Path) -> _Code:
        text = file.read_text(encoding="utf-8")
        if file.suffix == ".py":
            tree = ast.parse(text)
            blanked = _BlankPaths(self, tree, _imports_in(tree))
            return _Code(code_digest(tree), blanked.uses, blanked.imports)
        named = (Path(os.path.normpath(file.parent / name)) for name in _INCLUDE.findall(text))
        included = [path for path in named if path in self.files]
        return _Code(cpp_digest(_INCLUDE.sub("#include", text)), included, [])


def _exported(package: Path) -> Mapping[str, str]:
    file = package / "__init__.py"
    return _imports_in(ast.parse(file.read_bytes())) if file.exists() else {}


def _imports_in(tree: ast.AST) -> dict[str, str]:
    """The dotted name that each imported name stands for."""
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    return {
        imported_name(alias) or "*": import_target(node, alias)
        for node in imports
        for alias in node.names
    }


class _BlankPaths(ast.NodeTransformer):
    """Takes the paths of the kernels' files out of `tree`, and lists the files that they named."""

    def __init__(self, kernels: KernelFiles, tree: ast.AST, imported: Mapping[str, str]) -> None:
        self.kernels, self.imported = kernels, imported
        self.folders = {word for text in _texts_in(tree) for word in text.split("/")}
        self.uses: list[Path] = []
        self.imports: list[Path] = []
        self.visit(tree)

    def visit(self, node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Import(aliases) | ast.ImportFrom(_, aliases):
                modules = {a: self.kernels.resolve(import_target(node, a))[0] for a in aliases}
                # Importing a whole package runs none of its modules.
                self.imports += [found[0] for found in modules.values() if len(found) == 1]
                node.names = [alias for alias in aliases if not modules[alias]]
                return node if node.names else None
            case _ if self._is_path(node):
                self.uses += [file for text in _texts_in(node) for file in self._named(text)]
                return ast.Name("a path", ast.Load())
            case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", text := ast.unparse(node)):
                first, dot, rest = text.partition(".")
                files, name = self.kernels.resolve(self.imported.get(first, "") + dot + rest)
                self.uses += files
                return ast.Name(f"a module.{name}", ast.Load()) if files else node
        return self.generic_visit(node)

    def _is_path(self, node: ast.AST) -> bool:
        """Whether it is like `"a.cuh"`, `CSRC / "a.cuh"` or `Path(__file__).with_name("csrc")`."""
        match node:
            case ast.Constant(str(text)):
                return bool(self._named(text))
            case ast.BinOp(left, ast.Div(), ast.Constant(str()) as right):
                return self._is_path(left) or self._is_path(right)
            case ast.Attribute(path, "parent") | ast.Call(ast.Attribute(path, "with_name")):
                return self._is_path(path)
            case ast.Call(ast.Name("Path"), [ast.Name("__file__")]):
                return True
        return False

    def _named(self, text: str) -> list[Path]:
        """The file whose path ends in `text`. Of several, those in a folder that the code names."""
        files = [file for file in self.kernels.files if str(file).endswith(f"/{text}")]
        return [file for file in files if file.parent.name in self.folders] or files


def _texts_in(tree: ast.AST) -> list[str]:
    return [str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant)]
