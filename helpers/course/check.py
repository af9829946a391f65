"""Judge a file that defines `custom_kernel(data)`. See docs/check.md."""

from pathlib import Path

from gpusim.worker import Worker
from helpers import device
from helpers.course.judge.judgement import Judgement
from helpers.course.judge.runner import examine

TIME_LIMIT = 180  # seconds, for each step


def judge(
    file: str | Path, problem: str, *, quick: bool = False, time_limit: float = TIME_LIMIT
) -> Judgement:
    """The verdict on `file` for a `problem` such as "add" or "sort", with its times and hazards.

    The file runs in a process of its own. `quick` keeps to the three smallest standard sizes.
    """
    with Worker("gpu" if device.HAS_GPU else "interpreter") as worker:
        return examine(worker, Path(file), problem, quick=quick, time_limit=time_limit)
