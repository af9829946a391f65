"""Points-to analysis: the variables that a statement may change in place, as `fill(table)` does.

No code runs. Each name points to a set of abstract objects: all that it may refer to or contain.
Calls of the notebook's own functions are followed into their bodies. What a library's function
does is guessed from its name, and from whether its result is used.
"""

import ast
import builtins
import contextlib
import re
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass, field

from helpers.notebook.scopes import (
    Comprehension,
    Function,
    Scope,
    body_of,
    import_target,
    imported_name,
    parameters_of,
)

# The guesses about library functions. Some match a function's name, and some its dotted path.
_IN_PLACE = re.compile(
    r"(append|extend|pop)(left|item)?|insert|update|setdefault|remove|discard|clear|reverse|next"
    r"|shuffle|heap\w+|insort\w*|(__)?(set|del)(attr|item)(__)?|atomic_\w+|[a-z]\w*_"
)
_ONLY_SHOWS = re.compile(r"(matplotlib|IPython|pprint|logging|builtins)\..*|.*\.(assert|save)\w*")
_HOLDS_ARGUMENTS = re.compile(r"list|tuple|dict|zip|enumerate|iter|next|reversed|getattr|partial")
_CHANGES_FIRST_ARGUMENT = re.compile(r"(builtins|torch|triton|numpy|random|heapq|bisect)\.")
_GIVES_A_CONSTANT = re.compile(r"int|float|str|len|range|constexpr|cdiv|next_power_of_2|device")
_BUILT_IN = {*vars(builtins), "display", "get_ipython"}
_MAX_CALLS = 200  # followed for one statement


@dataclass(eq=False)
class _Object:
    """An abstract object: data, something `imported`, or a function or class with this `code`."""

    imported: str = ""
    code: Function | ast.ClassDef | None = None
    closure: "_Names" = field(default_factory=ChainMap)


_Objects = frozenset[_Object]
_Names = ChainMap[str, _Objects]
_NOTHING: _Objects = frozenset()
_RESULT = "return"  # the variable for a function's result; no real one can have this name


@dataclass
class Effects:
    """What one statement does to the notebook's globals, besides its own assignments."""

    changes: set[str] = field(default_factory=set)  # those that it may change in place
    assigns: set[str] = field(default_factory=set)  # by functions that declare them `global`
    calls: set[str] = field(default_factory=set)  # the functions and classes that it calls


class PointsToAnalysis:
    """Call `effects_of` for each of the `statements` in order, since each builds on the last.

    A call whose result is unused may change the object that it is called on, as `keys.sort()` does,
    or only show something, as `lesson.summary()` does. If `conservative`, it counts as a change.
    """

    def __init__(self, statements: Sequence[ast.stmt], conservative: bool = True) -> None:
        self.conservative = conservative
        self.globals: dict[str, _Objects] = {}
        for statement in reversed(statements):  # A cell may have been moved below its first use.
            if isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef):
                self.effects_of(statement)

    def effects_of(self, statement: ast.stmt) -> Effects:
        self.effects, self.calls_left = Effects(), _MAX_CALLS
        self.changed: set[_Object] = set()
        self.running: list[ast.AST] = []
        before = dict(self.globals)
        with contextlib.suppress(RecursionError):
            self._visit(statement, ChainMap(self.globals))
        if data := {one for one in self.changed if not (one.imported or one.code)}:
            self.effects.changes |= {name for name, held in before.items() if held & data}
        return self.effects

    def _visit_all(self, nodes: list, names: _Names) -> _Objects:
        return _NOTHING.union(*(self._visit(node, names) for node in nodes if node))

    def _visit(self, node: ast.AST, names: _Names) -> _Objects:
        """Note what `node` changes, and return what its value may point to."""
        match node:
            case ast.Name(name):
                builtin = [_Object(f"builtins.{name}")] if name in _BUILT_IN else []
                return names.get(name, frozenset(builtin))
            case ast.Subscript(value, index):
                self._visit(index, names)
                return self._visit(value, names)
            case ast.Expr(ast.Call() as call):
                self._call(call, names, result_unused=True)
            case ast.Call():
                return self._call(node, names, result_unused=False)
            case ast.Assign(targets, value):
                objects = self._visit(value, names)
                for target in targets:
                    self._store(target, objects, names)
            case ast.AugAssign(target, _, value):
                self.changed |= (objects := self._visit(target, names))
                self._store(target, objects | self._visit(value, names), names)
            case ast.Delete(targets):
                for target in targets:
                    self._store(target, _NOTHING, names)
            case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
                self._store(target, objects := self._visit(value, names), names)
                return objects
            case ast.withitem(value, ast.expr() as target):
                self._store(target, self._visit(value, names), names)
            case ast.For(target, items) | ast.comprehension(target, items):
                self._store(target, self._visit(items, names), names)
                self._visit_all(list(ast.iter_child_nodes(node))[2:], names)
            case ast.If(test, body, otherwise):
                self._visit(test, names)
                before = dict(names.maps[0])
                self._visit_all(body, names)
                taken = dict(names.maps[0])
                names.update(before)
                self._visit_all(otherwise, names)
                names.update({name: names[name] | objects for name, objects in taken.items()})
            case ast.Return(value) | ast.Yield(value) if value:
                names[_RESULT] = names.maps[0].get(_RESULT, _NOTHING) | self._visit(value, names)
            case ast.Import(aliases) | ast.ImportFrom(_, aliases):
                for alias in aliases:
                    imported = _Object(import_target(node, alias))
                    names[imported_name(alias) or "*"] = frozenset([imported])
            case _ if isinstance(node, Function | ast.ClassDef):
                return self._define(node, names)
            case _ if isinstance(node, Comprehension):
                results = [p for p in ast.iter_child_nodes(node) if p not in node.generators]
                return self._visit_all([*node.generators, *results], names.new_child()) | _new()
            case _:
                objects = self._visit_all(list(ast.iter_child_nodes(node)), names)
                is_container = isinstance(node, ast.List | ast.Dict | ast.Set)
                return objects | _new() if is_container else objects
        return _NOTHING

    def _store(self, target: ast.expr, objects: _Objects, names: _Names) -> None:
        match target:
            case ast.Name(name):
                names[name] = objects
            case ast.Tuple(parts) | ast.List(parts):
                for part in parts:
                    self._store(part, objects, names)
            case ast.Starred(part):
                self._store(part, objects, names)
            case ast.Subscript(owner) | ast.Attribute(owner):
                self.changed |= self._visit(owner, names)
                self._put_inside(owner, objects, names)

    def _put_inside(self, owner: ast.expr, objects: _Objects, names: _Names) -> None:
        while isinstance(owner, ast.Subscript | ast.Attribute):
            owner = owner.value
        if isinstance(owner, ast.Name):
            home = next((scope for scope in names.maps if owner.id in scope), self.globals)
            home[owner.id] = home.get(owner.id, _NOTHING) | objects
            if home is self.globals:  # even if it is not data, but a function, class or module
                self.effects.changes.add(owner.id)

    def _define(self, node: Function | ast.ClassDef, names: _Names) -> _Objects:
        objects = frozenset([_Object(code=node, closure=names)])
        if isinstance(node, Function):
            objects |= self._visit_all([*node.args.defaults, *node.args.kw_defaults], names)
        if isinstance(node, ast.Lambda):
            return objects
        for decorator in reversed(node.decorator_list):
            name = ast.unparse(decorator).partition(".needs(")[0]
            if name.endswith("experiment"):  # its body may be replayed and never run, so ignore it
                objects = frozenset([_Object("helpers.experiment")])
            for one in self._visit(decorator, names):
                objects |= self._follow(one, "", [objects], {})
        names[node.name] = objects
        return _NOTHING

    def _call(self, node: ast.Call, names: _Names, result_unused: bool) -> _Objects:
        """Note what a call may change, and return what its result may point to."""
        callee = self._visit(node.func, names)
        method = node.func.attr if isinstance(node.func, ast.Attribute) else ""
        arguments = [self._visit(argument, names) for argument in node.args]
        keywords = {given.arg or "": self._visit(given.value, names) for given in node.keywords}
        passed = _NOTHING.union(*arguments, *keywords.values())
        self.changed |= keywords.get("out", _NOTHING)
        if any(isinstance(argument, ast.Starred) for argument in node.args):
            keywords[""] = passed
        if own := [one for one in callee if _callees(one, method)]:
            results = (self._follow(one, method, arguments, keywords, callee) for one in own)
            return _new().union(*results)
        library = min((one.imported for one in callee), default="")  # empty unless all are imported
        library += f".{method}" if library and method else ""
        if library.startswith("helpers."):  # The course's tools leave their arguments as they are.
            return _new()
        for one in passed:  # The library may call a function that it is given, as `map` does.
            if isinstance(one.code, Function):
                self._follow(one, "", [], {"": passed})
        name = library.rpartition(".")[2] or method
        in_place = bool(_IN_PLACE.fullmatch(name))
        changes_callee = in_place or (result_unused and self.conservative)
        if isinstance(node.func, ast.Attribute) and not library:
            if changes_callee:
                self.changed |= callee
            if in_place:
                self._put_inside(node.func.value, passed, names)
            return _new() if method in ("copy", "clone", "item", "tolist") else _new() | callee
        if in_place or (result_unused and not _ONLY_SHOWS.fullmatch(library)):
            if not _CHANGES_FIRST_ARGUMENT.match(library):
                self.changed |= passed | callee if changes_callee else passed
            elif arguments:
                self.changed |= arguments[0]
        if _GIVES_A_CONSTANT.fullmatch(name):
            return _NOTHING
        return _new() | passed if _HOLDS_ARGUMENTS.fullmatch(name) else _new()

    def _follow(
        self,
        one: _Object,
        method: str,
        arguments: list[_Objects],
        keywords: dict[str, _Objects],
        callee: _Objects = _NOTHING,
    ) -> _Objects:
        """Analyse a call of the notebook's own code. The keyword "" stands for any parameter."""
        result = _NOTHING
        if isinstance(one.code, ast.ClassDef):
            result = _new().union(callee, *arguments, *keywords.values())
        for function in _callees(one, method):
            self.effects.calls.add(getattr(one.code, "name", ""))
            if function in self.running or not self.calls_left:
                continue
            self.calls_left -= 1
            decorators = map(ast.unparse, getattr(function, "decorator_list", ()))
            is_method = function is not one.code and "staticmethod" not in decorators
            given = [result, *arguments] if is_method else arguments
            inner = Scope(body_of(function))
            local = inner.assigned - inner.declared_global
            names = one.closure.new_child(dict.fromkeys(local, _NOTHING))
            for position, name in enumerate(parameters_of(function)):
                if function.args.vararg or function.args.kwarg:
                    names[name] = _NOTHING.union(*given, *keywords.values())
                else:
                    named = keywords.get(name, keywords.get("", _NOTHING))
                    names[name] = named.union(*given[position : position + 1])
                if not is_method:  # `callee` holds its default values, and what `partial` gave it
                    names[name] |= callee - {one}
            self.running.append(function)
            self._visit_all(body_of(function), names)
            self.running.pop()
            for name in inner.declared_global & inner.assigned:
                self.effects.assigns.add(name)
                self.globals[name] = self.globals.get(name, _NOTHING) | names.get(name, _NOTHING)
            result |= names.maps[0].get(_RESULT, _NOTHING)
        return result


def _new() -> _Objects:
    return frozenset([_Object()])


def _callees(one: _Object, method: str) -> list[Function]:
    """The functions that may run when `one`, or its `method`, is called."""
    if isinstance(one.code, ast.ClassDef):
        wanted = [method] if method else ["__init__", "__call__"]
        return [f for f in one.code.body if isinstance(f, ast.FunctionDef) and f.name in wanted]
    return [one.code] if one.code and not method else []
