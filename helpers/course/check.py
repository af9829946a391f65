"""`add2sort check`: judge a file that defines `custom_kernel(data)`. See docs/check.md."""

from dataclasses import replace
from pathlib import Path

from gpusim.worker import Worker, confine
from helpers import device
from helpers.classroom.sandbox import Sandbox
from helpers.judge.examining import examine
from helpers.judge.reports import Judgement

TIME_LIMIT = 180  # seconds, for each step


def judge(
    file: str | Path, problem: str, *, quick: bool = False, time_limit: float = TIME_LIMIT
) -> Judgement:
    """The verdict on `file` for a `problem` such as "add" or "sort", with its times and hazards.

    The file runs in a process of its own. `quick` keeps to the three smallest standard sizes.
    """
    with Worker("gpu" if device.HAS_GPU else "interpreter") as worker:
        return examine(worker, Path(file), problem, quick=quick, time_limit=time_limit)


def check(file: Path, problem: str, time_limit: float, sandbox: bool) -> int:
    if sandbox:
        file = file.resolve()
        confine(replace(Sandbox.hiding(), handed_in=(file,)))
    judgement = judge(file, problem, time_limit=time_limit)
    print(judgement)
    return judgement.exit_status
