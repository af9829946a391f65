"""An answer that travels to a worker as source text, and runs there as it would in a notebook."""

import __future__

import ast
import itertools
import linecache
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from gpusim.core.libraries import is_library
from gpusim.worker import Worker
from helpers.notebook.digests import digest_of
from helpers.notebook.scopes import imported_name

if TYPE_CHECKING:  # A worker has no use for IPython, which is slow to import.
    from helpers.notebook.statements import Statement


@dataclass(frozen=True)
class AnswerSource:
    """An answer as source text. It becomes the thing called `name` only inside a worker."""

    source: str
    name: str
    line_numbers: tuple[int, ...] = ()  # of each line in its own cell, for messages to quote

    @classmethod
    def from_statements(cls, statements: "Sequence[Statement]", name: str) -> "AnswerSource":
        numbers = (s.line + i for s in statements for i in range(s.text.count("\n") + 1))
        return cls("\n".join(s.text for s in statements), name, tuple(numbers))

    def numbered_lines(self) -> Iterator[tuple[int, str]]:
        return zip(self.line_numbers or itertools.count(1), self.source.split("\n"), strict=False)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """Unpickling runs the source, so the worker receives the object that it defines."""
        return _define, astuple(self)

    def __call__(self, *args: Any) -> Any:
        raise RuntimeError("a written answer runs in a worker only")


def prepare_worker(worker: Worker, answer: Any, seconds: float) -> None:
    """Define a written answer once in `worker`.

    A call's time limit does not cover unpickling its arguments. So a definition that never ends has
    to be caught here, where it is the call itself. Raises the same errors as `worker.call`.
    """
    if isinstance(answer, AnswerSource):
        worker.call(_prepare, *astuple(answer), timeout=seconds)


def _prepare(*fields: Any) -> None:
    _define(*fields)


def _define(source: str, name: str, line_numbers: tuple[int, ...]) -> Any:
    # `copy.copy` also gets here, and must not run a learner's code in the process that marks it.
    if getattr(sys.modules["__main__"].__spec__, "name", "") != "gpusim.worker.server":
        raise RuntimeError("a written answer runs in a worker only")
    namespace: dict[str, Any] = {"__name__": "__main__"}
    loaded = set(sys.modules)
    try:
        for cell in _cells(AnswerSource(source, name, line_numbers)):
            _run(cell, namespace)
    finally:
        _unload_user_modules(set(sys.modules) - loaded)
    if name not in namespace:
        raise NameError(f"name {name!r} is not defined")
    return namespace[name]


def _cells(answer: AnswerSource) -> Iterator[str]:
    """Each run of consecutive lines, padded with empty ones so that it keeps its line numbers."""
    numbered = enumerate(answer.numbered_lines())
    for _, run in itertools.groupby(numbered, lambda item: item[1][0] - item[0]):
        numbers, lines = zip(*(line for _, line in run), strict=True)
        yield "\n" * (numbers[0] - 1) + "\n".join(lines) + "\n"


def _run(cell: str, namespace: dict[str, Any]) -> None:
    """Run the statements one by one. An import that fails leaves a `_Missing` in its name."""
    file, lines = f"<answer {digest_of(cell)}>", [f"{line}\n" for line in cell.split("\n")]
    linecache.cache[file] = (len(cell), None, lines, file)  # Triton reads a kernel's source
    for node in ast.parse(cell, file).body:
        postponed = namespace.get("annotations") is __future__.annotations
        flags = __future__.annotations.compiler_flag if postponed else 0
        try:
            exec(compile(ast.Module([node], []), file, "exec", flags), namespace)
        except ImportError as error:
            if not isinstance(node, ast.Import | ast.ImportFrom):
                raise
            plain = isinstance(node, ast.Import) and not node.names[0].asname
            for name in filter(None, map(imported_name, node.names)):
                if not (plain and name in namespace):  # a failed `import a.b` leaves `a` as it was
                    namespace[name] = _Missing(error)


class _Missing:
    """Stands for what could not be imported, and raises the ImportError if the answer uses it."""

    def __init__(self, error: ImportError) -> None:
        self._error = error

    def __call__(self, *args: Any, **keywords: Any) -> NoReturn:
        raise self._error.with_traceback(None)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self()


def _unload_user_modules(names: Iterable[str]) -> None:
    """Unload the learner's own modules, which may be edited before this worker's next check."""
    for name in names:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
        if isinstance(file, str) and file.startswith("/") and not is_library(file):
            del sys.modules[name]
