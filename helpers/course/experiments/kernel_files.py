"""Digests of the files in `helpers.kernels` that an experiment uses, directly or through others.

A digest covers code, and not where that code is. So these change no digest:

- moving or renaming a file in `helpers.kernels`, whether it is imported, included or read as text;
- moving a definition between the course's other modules, whose code has no digest.

Using another name of the course does change a digest, and so does any change to a third-party
import. To be found, a file that is read as text must be named in a string literal.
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
from helpers.notebook.scopes import import_target, imports_in

KERNELS = paths.PACKAGE / "kernels"
_INIT = ".__init__"
_INCLUDE = re.compile(r'^\s*#\s*include\s*"(.+?)"', re.MULTILINE)


class _Code(NamedTuple):
    """One file's digest, and the other files that it refers to."""

    digest: str  # of its code, with a placeholder for each reference to another file
    uses: list[Path]  # the file behind each placeholder, in order
    imports: list[Path]  # the modules that it imports, even if it never uses them


class KernelFiles:
    """The files in `helpers.kernels` as they are now. Each is read once."""

    def __init__(self) -> None:
        found = (path for path in KERNELS.rglob("*") if "__pycache__" not in path.parts)
        self.files = sorted(filter(Path.is_file, found))
        self._code = functools.cache(self._read)
        self._course_modules = {
            ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(_INIT)
            for package in paths.PACKAGES
            for file in package.rglob("*.py")
        }

    def digests(self, nodes: Iterable[ast.stmt]) -> list[str]:
        """A digest of each file that a notebook's statements reach, then one of their references.

        That last digest changes if two files swap their contents, which the others do not show.
        """
        module = ast.Module(copy.deepcopy(list(nodes)), [])
        imported = imports_in(module)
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
        """The kernel files that a dotted name may refer to, and that name without its location.

        "helpers.kernels.add" gives vector_add.py and "add". "helpers.device.HAS_GPU" gives no file
        and "HAS_GPU". A third party's name, such as "torch.sort", gives no file and stays whole.
        """
        if not f"{dotted_name}.".startswith("helpers.kernels."):
            return [], self._without_module(dotted_name)
        folder, parts = KERNELS, dotted_name.split(".")[2:]
        while parts:
            name, *parts = parts
            if (module := folder / f"{name}.py") in self.files:
                return [module], ".".join(parts)
            if name in (exported := _exported(folder)):
                return self.resolve(".".join([exported[name], *parts]))
            folder /= name
        return [f for f in self.files if f.suffix == ".py" and f.is_relative_to(folder)], ""

    def in_course(self, dotted_name: str) -> bool:
        return dotted_name.partition(".")[0] in self._course_modules

    def _without_module(self, dotted_name: str) -> str:
        """Drop the leading parts that name a module of the course. The last part always stays."""
        parts, dropped = dotted_name.split("."), 0
        while dropped < len(parts) - 1 and ".".join(parts[: dropped + 1]) in self._course_modules:
            dropped += 1
        return ".".join(parts[dropped:])

    def _read(self, file: Path) -> _Code:
        text = file.read_text(encoding="utf-8")
        if file.suffix == ".py":
            tree = ast.parse(text)
            blanked = _BlankPaths(self, tree, imports_in(tree))
            return _Code(code_digest(tree), blanked.uses, blanked.imports)
        named = (Path(os.path.normpath(file.parent / name)) for name in _INCLUDE.findall(text))
        included = [path for path in named if path in self.files]
        return _Code(cpp_digest(_INCLUDE.sub("#include", text)), included, [])


def _exported(package: Path) -> Mapping[str, str]:
    """The dotted name behind each name that a package's `__init__.py` imports."""
    file = package / "__init__.py"
    return imports_in(ast.parse(file.read_bytes())) if file.exists() else {}


class _BlankPaths(ast.NodeTransformer):
    """Takes the course's file and module paths out of `tree`, and lists the kernel files named."""

    def __init__(self, kernels: KernelFiles, tree: ast.AST, imported: Mapping[str, str]) -> None:
        self.kernels, self.imported = kernels, imported
        self.folders = {word for text in _texts_in(tree) for word in text.split("/")}
        self.uses: list[Path] = []
        self.imports: list[Path] = []
        self.visit(tree)

    def visit(self, node: ast.AST) -> ast.AST | None:
        match node:
            case ast.Import(aliases) | ast.ImportFrom(_, aliases):
                targets = {alias: import_target(node, alias) for alias in aliases}
                modules = [self.kernels.resolve(target)[0] for target in targets.values()]
                # Importing a whole package runs none of its modules.
                self.imports += [found[0] for found in modules if len(found) == 1]
                node.names = [a for a in aliases if not self.kernels.in_course(targets[a])]
                return node if node.names else None
            case _ if self._is_path(node):
                self.uses += [file for text in _texts_in(node) for file in self._named(text)]
                return ast.Name("a path", ast.Load())
            case ast.Name() | ast.Attribute() if re.fullmatch(r"[\w.]+", text := ast.unparse(node)):
                first, dot, rest = text.partition(".")
                target = self.imported.get(first, "") + dot + rest
                if not self.kernels.in_course(target):
                    return node
                files, name = self.kernels.resolve(target)
                self.uses += files
                return ast.Name(f"a module.{name}", ast.Load())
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
