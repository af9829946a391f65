"""Which names a piece of code assigns, and which it reads from outside itself."""

import ast
from collections.abc import Iterable

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


class Scope:
    """The names that `code` assigns and reads. Unlike `symtable`, it follows the order of running.

    So `x = 1; print(x)` does not read `x` from outside, and `print(x); x = 1` does.
    """

    def __init__(self, code: Iterable[ast.AST]) -> None:
        self.assigned: set[str] = set()  # on some path
        self.always_assigned: set[str] = set()  # on every path, if each loop runs at least once
        self.declared_global: set[str] = set()
        self.reads: set[str] = set()  # as the code runs
        self.reads_when_called: set[str] = set()  # by the functions that the code defines
        self._follow(*code)

    def _assign(self, name: str | None) -> None:
        if name:
            self.assigned.add(name)
            self.always_assigned.add(name)

    def _follow(self, *nodes: ast.AST | None) -> None:
        for node in filter(None, nodes):
            self._step(node)

    def _either(self, *branches: Iterable[ast.AST]) -> None:
        """Follow branches of which only one runs."""
        before, outcomes = self.always_assigned, []
        for branch in branches:
            self.always_assigned = set(before)
            self._follow(*branch)
            outcomes.append(self.always_assigned)
        self.always_assigned = set.intersection(*outcomes)

    def _step(self, node: ast.AST) -> None:
        match node:
            case ast.Name(name, context):
                if not isinstance(context, ast.Store):
                    self.reads |= {name} - self.always_assigned
                if not isinstance(context, ast.Load):
                    self._assign(name)
            case ast.AugAssign(ast.Name(name) as target, _, value):
                self._follow(ast.Name(name, ast.Load()), value, target)
            case ast.Assign(targets, value):
                self._follow(value, *targets)
            case ast.AnnAssign(target, annotation, value):
                self._follow(annotation, value, target if value else None)
            case ast.NamedExpr(target, value):
                self._follow(value, target)
            case ast.For(target, items, body, otherwise):
                self._follow(items, target, *body, *otherwise)
            case ast.If(test, body, otherwise):
                self._follow(test)
                self._either(body, otherwise)
            case ast.Try(body, handlers, otherwise, last):
                self._either(body + otherwise, *([handler] for handler in handlers))
                self._follow(*last)
            case ast.Match(subject, cases):
                self._follow(subject)
                self._either([], *([case] for case in cases))
            case ast.alias():
                self._assign(imported_name(node))
            case ast.Global(names):
                self.declared_global.update(names)
            case ast.ClassDef(name, bases, keywords, body, decorators):
                self._follow(*decorators, *bases, *keywords)
                self._include(Scope(body), set())
                self._assign(name)
            case _ if isinstance(node, Function):
                self._define(node)
            case _ if isinstance(node, Comprehension):
                self._comprehend(node)
            case _:
                if isinstance(node, ast.ExceptHandler | ast.MatchAs | ast.MatchStar):
                    self._assign(node.name)
                self._follow(*ast.iter_child_nodes(node))

    def _include(self, inner: "Scope", private: set[str]) -> None:
        self.reads |= inner.reads - private - self.always_assigned
        self.reads_when_called |= inner.reads_when_called - private

    def _define(self, node: Function) -> None:
        decorators = getattr(node, "decorator_list", ())
        self._follow(*decorators, node.args, getattr(node, "returns", None))
        inner = Scope(body_of(node))
        local = (inner.assigned | set(parameters_of(node))) - inner.declared_global
        self.reads_when_called |= (inner.reads | inner.reads_when_called) - local
        self._assign(getattr(node, "name", None))

    def _comprehend(self, node: Comprehension) -> None:
        self._follow(node.generators[0].iter)
        loops = [part for loop in node.generators for part in (loop.iter, loop.target, *loop.ifs)]
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        inner = Scope([*loops[1:], *results])
        private = Scope(loop.target for loop in node.generators).assigned
        self._include(inner, private)
        self.assigned |= inner.assigned - private  # by `:=`


def imported_name(alias: ast.alias) -> str | None:
    """The name that one part of an import assigns. `import a.b` assigns `a`, and `*` is unknown."""
    return None if alias.name == "*" else alias.asname or alias.name.partition(".")[0]


def import_target(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    """The full dotted name of what `imported_name(alias)` then stands for."""
    if isinstance(node, ast.ImportFrom):
        return f"{node.module}.{alias.name}"
    return alias.name if alias.asname else alias.name.partition(".")[0]


def imports_in(tree: ast.AST) -> dict[str, str]:
    """The dotted name that each imported name stands for, at any depth."""
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    return {imported_name(a) or "*": import_target(node, a) for node in imports for a in node.names}


def body_of(node: Function) -> list[ast.stmt]:
    return [ast.Return(node.body)] if isinstance(node, ast.Lambda) else node.body


def parameters_of(node: Function) -> list[str]:
    given = node.args
    every = [*given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg]
    return [parameter.arg for parameter in every if parameter]
