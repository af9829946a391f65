"""Import a submission in the worker, and run one step of the examination on it."""

import functools
import gc
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from helpers import device
from helpers.course.judge import extension_builds
from helpers.course.judge.standard import PROBLEMS
from helpers.exercises.rules.calls import Kernel
from helpers.problems import Problem


def run(file: str, name: str, step: Callable[..., Any], *args: Any) -> Any:
    """`step(custom_kernel, problem, *args)`. The file is imported once in the life of a worker."""
    return step(_kernel_in(file), PROBLEMS[name], *args)


def call(file: str, *data: torch.Tensor) -> Any:
    """`custom_kernel(data)`. As on a leaderboard, the result is read once the GPU is idle."""
    result = _kernel_in(file)(data)
    torch.cuda.synchronize()
    return result


def _kernel_in(file: str) -> Kernel:
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(Path(file).parent))  # the worker resets the path for each call
    return _load(file)


def ready() -> None:
    """Get the judge's own imports done, outside the submission's time limit."""


def nothing(kernel: Kernel, problem: Problem) -> None:
    """The step that only imports."""


@functools.cache
def _load(file: str) -> Kernel:
    if device.HAS_GPU:
        extension_builds.prepare()
    gc.freeze()  # so that the memory probe need not search the libraries' objects
    if not Path(file).with_name("task.py").exists():
        sys.modules["task"] = task = ModuleType("task")
        vars(task).update(input_t=tuple[torch.Tensor, ...], output_t=torch.Tensor)
    sys.modules["submission"] = module = ModuleType("submission")
    module.__file__, sys.argv = file, [file]
    # From bytes, so that Python itself deals with a BOM, line endings and a coding line.
    code = compile(Path(file).read_bytes(), file, "exec")
    try:
        exec(code, vars(module))
    except SystemExit as error:
        if "custom_kernel" not in vars(module):
            raise ImportError(f"it calls sys.exit({error.code!r}) before `custom_kernel`") from None
    if not callable(kernel := vars(module).get("custom_kernel")):
        raise ImportError("it defines no function `custom_kernel(data)`")
    return kernel
