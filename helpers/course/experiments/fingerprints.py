"""Digests of the code that an experiment can reach, in the notebook and in `helpers.kernels`."""

from collections.abc import Sequence

from helpers.course.experiments.kernel_files import KernelFiles
from helpers.notebook.dependencies import Dependencies, with_mutations
from helpers.notebook.digests import digest_of
from helpers.notebook.statements import Statement

FILES = "helpers/kernels"


def fingerprint(statements: Sequence[Statement], name: str) -> dict[str, str]:
    """A digest for `name` and for each name that it relies on. Under `FILES`, those of the kernels.

    `statements` end with the one that calls `name`.
    """
    needed = Dependencies(with_mutations(statements, name, cautious=False)).needed_for(name)
    kernels = KernelFiles()
    steps: dict[str, list[str]] = {}
    for statement in needed:
        if statement.imports.endswith("*"):
            steps[statement.imports] = [statement.digest]
        for affected in statement.affects:
            if statement.imports:  # However it is spelled, and however often it has run.
                steps.setdefault(affected, [digest_of(kernels.resolve(statement.imports)[1])])
            # To run `SIZE = 8` again is no edit, but to run `SIZE += 8` again is.
            elif affected in statement.updates or statement.digest not in steps.get(affected, ()):
                steps.setdefault(affected, []).append(statement.digest)
    found = {key: one[0] if len(one) == 1 else digest_of(repr(one)) for key, one in steps.items()}
    if files := kernels.digests(statement.node for statement in needed):
        found[FILES] = " ".join(files)
    return dict(sorted(found.items()))
