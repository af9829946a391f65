"""Turn a submission into one file that GPU MODE's leaderboards take, or say why it cannot be."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from helpers.course.judge import bundler, leaderboard
from helpers.course.judge.bundler import CannotInline, Inliner
from helpers.course.judge.leaderboard import Objection
from helpers.course.judge.sources import Edit, Source
from helpers.notebook import scopes

_HEADER = "# Made by `add2sort export`. It runs without the course."
_COURSE = "# From the course (add2sort, MIT licence): the parts that the entry below uses."
_ENTRY = "# The entry."
# What an exported `helpers.cuda` lacks, by the attribute that gives it away.
_NO_GRAPHS = "Exported CUDA C++ is launched on the default stream, which a graph cannot capture."
_ONLY_LAUNCHES = "An exported kernel can only be launched. Write the number in."
_LACKING = {
    **dict.fromkeys(("CUDAGraph", "make_graphed_callables"), _NO_GRAPHS),
    **dict.fromkeys(("occupancy", "resources", "ptx"), _ONLY_LAUNCHES),
}


@dataclass(frozen=True)
class Export:
    text: str  # of no use if there are objections
    objections: list[Objection]


def exported(source: Source, name: str) -> Export:
    """`source` as an entry for the leaderboard of this `name`."""
    if objections := leaderboard.objections(source, name):
        return Export("", objections)
    if "custom_kernel" not in scopes.Scope(source.statements).assigned:
        return Export("", [Objection("It defines no function `custom_kernel(data)`.")])
    inliner = Inliner(re.findall(r"\w+", source.text))
    edits, faults = _replacements(source, inliner)
    faults = faults or dict(_clashes(source, inliner))
    if faults:
        return Export("", [Objection.at(source, line, faults[line]) for line in sorted(faults)])

    futures = [s for s in source.statements if getattr(s, "module", "") == "__future__"]
    left_out = [s for s in source.tree.body if s not in source.statements or s in futures]
    edits += [*(source.removing(s) for s in left_out), *_without_course_imports(source)]
    settings = [s for s in leaderboard.first_comments(source) if re.match(r"#!POPCORN\s+gpu", s)]
    parts = [
        "\n".join([f"#!POPCORN leaderboard {name}", *settings, _HEADER]),
        *map(ast.unparse, futures),
        *([_COURSE, f"{inliner.text}\n", _ENTRY] if inliner.definitions else []),
        source.edited(edits).strip("\n"),
    ]
    text = "\n\n".join(parts) + "\n"
    if len(text.encode()) > leaderboard.LARGEST_FILE:
        reason = f"It is too long with the course's code in it. {leaderboard.TOO_LARGE}"
        return Export("", [Objection(reason)])
    assert leaderboard.FORBIDDEN_WORD not in text.lower()
    return Export(text, [])


def objections_as_it_is(source: Source, problem: str, name: str) -> list[Objection]:
    """Why the leaderboard of this `name` would not take the file itself."""
    found = leaderboard.objections(source, name)
    command = f"`add2sort export FILE --problem {problem}`"
    content = source.file.read_bytes()
    if source.file.suffix != ".py" or content.decode(errors="ignore").encode() != content:
        found.append(Objection(f"It must be a .py file in UTF-8. {command} makes one."))
    if lines := [node.lineno for node, alias in source.imports if _ours(node, alias)]:
        reason = "It imports `helpers`, which is not installed there."
        further = [each for each in exported(source, name).objections if each not in found]
        cure = "" if further else f" {command} copies in what it uses."
        found += [Objection.at(source, min(lines), reason + cure), *further]
    return found


def _ours(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> bool:
    return scopes.import_target(node, alias).split(".")[0] == "helpers"


def _replacements(source: Source, inliner: Inliner) -> tuple[list[Edit], dict[int, str]]:
    """An edit for each mention of the course, and by line, why one could not be made."""
    edits, faults, names = [], {}, {}
    assigned = bundler.assigned_in(source.statements)
    for node, alias in source.imports:
        if not _ours(node, alias):
            continue
        name, target = scopes.imported_name(alias), scopes.import_target(node, alias)
        if name is None:
            faults[node.lineno] = "Import what you need by name, and not with `*`."
        elif name in assigned or {target} != _meanings(source, name):
            faults[node.lineno] = f"`{name}` also names something else here. Rename one of them."
        else:
            names[name] = target
    for statement in source.statements:
        for chain, dotted in bundler.mentions(statement, names):
            try:
                edits.append(inliner.edit_for(source, chain, dotted))
            except CannotInline as error:
                faults.setdefault(chain[0].lineno, f"`{dotted}` cannot be exported. {error}")
    return edits, faults


def _meanings(source: Source, name: str) -> set[str]:
    """All that the file imports under this name."""
    pairs = source.imports
    return {scopes.import_target(*pair) for pair in pairs if scopes.imported_name(pair[1]) == name}


def _clashes(source: Source, inliner: Inliner) -> Iterator[tuple[int, str]]:
    """Where the user's code and the copied code would not work together."""
    copied = scopes.Scope(ast.parse("\n".join(inliner.definitions)).body)
    needed = (copied.reads | copied.reads_when_called) - copied.assigned
    for statement in source.statements:
        for name in scopes.Scope([statement]).assigned & needed:
            others = {each for each in _meanings(source, name) if not each.startswith("helpers.")}
            if others - {inliner.imports.get(name)} or name in bundler.assigned_in([statement]):
                yield statement.lineno, f"The course's code needs the name `{name}`. Rename yours."
    for node in source.nodes() if inliner.has_cuda else ():
        match node:
            case ast.Attribute(_, name) | ast.alias(name) if name in _LACKING:
                yield node.lineno, _LACKING[name]


def _without_course_imports(source: Source) -> Iterator[Edit]:
    for node in dict.fromkeys(pair[0] for pair in source.imports if _ours(*pair)):
        if others := [alias for alias in node.names if not _ours(node, alias)]:
            yield source.replacing(node, ast.unparse(ast.Import(others)))
        else:
            yield source.removing(node)
