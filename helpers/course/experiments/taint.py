"""Follow a replay of other code than the learner's through a notebook's later cells.

Its result is plain data, from which any cell may work out a ratio or fill a table. So this follows
the names that the statements read and assign, and puts a notice under each cell that reads one.
"""

from collections.abc import Mapping
from typing import Any

from helpers.notebook import history
from helpers.notebook.dependencies import with_mutations
from helpers.notebook.statements import Statement
from helpers.show.display import Notice, quoted
from IPython.display import display

NOT_YOURS = "This is not your code's result."


class Taint:
    def __init__(self) -> None:
        # For each name, the experiments behind it, by the digest of the statement that put them in.
        self._behind: dict[str, dict[str, set[str]]] = {}
        self._disowned: set[str] = set()  # experiments whose latest result was of other code
        self._cell_has_notice = False

    def note(self, experiment: str, disowned: bool) -> None:
        """Note a call. If it is `disowned`, it has shown a notice of its own."""
        self._disowned.discard(experiment)
        if disowned:
            self._disowned.add(experiment)
            self._cell_has_notice = True
            history.after_each_cell(self._follow_cell)

    def _follow_cell(self, result: Any) -> None:
        said, self._cell_has_notice = self._cell_has_notice, False
        if not (result and result.info.store_history and result.info.raw_cell.strip()):
            return
        *earlier, last = history.cells_run()
        statements = with_mutations([s for cell in [*earlier, last] for s in cell], name=None)
        definitions = {name: s for s in statements for name in s.assigns}
        used: set[str] = set()
        for statement in statements[len(statements) - len(last) :]:
            used |= self._follow(statement, definitions)
        if used and not said:
            names = quoted(sorted(used))
            text = f"This cell uses what was replayed for {names}, from the course's own version."
            display(Notice("info", NOT_YOURS, text))

    def _follow(self, statement: Statement, definitions: Mapping[str, Statement]) -> set[str]:
        """Pass the taint on to what `statement` affects. Returns the experiments that it uses."""
        reads = _reads(statement, definitions)
        for name in statement.updates:  # A second run replaces what the first put in.
            self._behind.get(name, {}).pop(statement.digest, None)
        behind = {name: set().union(*self._behind.get(name, {}).values()) for name in reads}
        called = reads & self._disowned
        for name in statement.affects:
            if name not in statement.updates:
                self._behind.pop(name, None)
            others = (experiments for read, experiments in behind.items() if read != name)
            self._behind.setdefault(name, {})[statement.digest] = called.union(*others)
        return called.union(*behind.values())


def _reads(statement: Statement, definitions: Mapping[str, Statement]) -> set[str]:
    """The names that it reads as it runs, also through the functions that it may call."""
    is_definition = statement.text.startswith(("def ", "class ", "@"))
    reads = [*statement.reads, *([] if is_definition else statement.reads_when_called)]
    for name in reads:
        if name in definitions:
            reads += definitions[name].reads_when_called - {*reads}
    return {*reads}
