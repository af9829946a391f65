"""The judge's steps that run in the worker: import a submission, check its results and time it.

`runner` calls each step through `run`, which passes it the submission's kernel and the problem. A
step returns only plain data, because nothing else can come back from a worker.
"""

import functools
import gc
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from gpusim.core.poison import bits
from helpers import device, kernels
from helpers.bench import serialisation
from helpers.bench.sweeps import Contender, Prepared, sweep
from helpers.course.judge import extension_builds
from helpers.course.judge.standard_problems import PROBLEMS
from helpers.exercises.rules.calls import Call, Kernel
from helpers.problems import Problem, Tensors

SUBMISSION = "custom_kernel"  # the submission's name among the contenders of a sweep


def start_up() -> None:
    """Calling this makes the worker import the judge, outside the submission's time limit."""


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


@functools.cache
def _load(file: str) -> Kernel:
    if device.HAS_GPU:
        extension_builds.prepare()
    gc.freeze()  # so that the check for memory leaks need not search the libraries' objects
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


def only_import(kernel: Kernel, problem: Problem) -> None:
    """A step that does nothing, so that `run` only imports the submission."""


def check_size(kernel: Kernel, problem: Problem, n: int) -> tuple | None:
    """The reason, position and detail of the first mismatch at size `n`, or None.

    Three calls catch a kernel that caches its answer, its buffers' addresses, or both together.
    """
    if device.HAS_GPU and 1.5 * problem.memory(n) > device.free_memory():
        raise torch.OutOfMemoryError
    at, first = f"At {problem.describe(n)}, on", Call(problem, problem.make(n))
    if wrong := _check(kernel, first, f"{at} the first call"):
        return wrong
    second = Call.fresh(problem, n)  # the first call's tensors still exist, so addresses differ
    del first
    if wrong := _check(kernel, second, f"{at} a second call, with fresh values in new buffers"):
        return wrong
    second.refill(problem.fresh(n))
    when = f"{at} a third call, with fresh values in the second call's buffers"
    return _check(kernel, second, when)


def check_once(kernel: Kernel, problem: Problem, n: int) -> tuple | None:
    """As `check_size`, but with one call only, since the simulator is slow at a standard size."""
    when = f"At {problem.describe(n)}, on the standard input"
    return _check(kernel, Call(problem, problem.make(n)), when)


def leaderboard_tests(kernel: Kernel, problem: Problem) -> str | None:
    """Why the kernel would fail the small tests that a leaderboard runs first, or else None."""
    for name, values in problem.tests():
        call = Call(problem, values)
        result = call.run(kernel)
        if wrong := call.mismatch(result, strict=True):
            return f"At {name}: {wrong.reason}"
        if type(result) is not torch.Tensor:
            return f"It must return a plain tensor, and returned a {type(result).__name__}."
    return None


def _check(kernel: Kernel, call: Call, when: str) -> tuple | None:
    if wrong := call.mismatch(call.run(kernel), strict=True):
        return f"{when}: {wrong.reason}", wrong.position, wrong.detail
    return None


def _peers(name: str) -> dict[str, Callable[..., torch.Tensor]]:
    """The kernels that a submission is timed against. Like the submission, each takes an `out`."""
    match name:
        case "add":
            return {"torch.add": torch.add, "add": kernels.add}
        case "sort":
            ours = {"cub_sort": kernels.cub_sort, "fast_sort": kernels.fast_sort}
            return {"torch.sort": lambda x, out: torch.sort(x).values, **ours}
        case "sum":
            return {
                "torch.sum": lambda x, out: x.sum(),
                "reduce_sum": lambda x, out: kernels.reduce_sum(x),
            }
        case "histogram":
            return {
                "torch.bincount": lambda x, out: torch.bincount(x, minlength=256),
                "histogram": lambda x, out: kernels.histogram(x, 256),
            }
        case "prefixsum":
            return {
                "torch.cumsum": lambda x, out: torch.cumsum(x, 0, out=out),
                "scan": kernels.scan,
            }
    return {"torch.matmul": torch.matmul}


def warm_up_peers(name: str) -> None:
    """Build the peers beforehand, so that this does not count against the submission's limit."""
    problem = PROBLEMS[name]
    values = problem.fresh(1024)
    for peer in _peers(name).values():
        peer(*values, out=problem.out_for(*values))


def measure_at(kernel: Kernel, problem: Problem, name: str, n: int) -> tuple[dict[str, Any], bool]:
    """A `Sweep` of one size as plain data, and whether each call had to restore the input."""
    restored = False

    def submission(*values: torch.Tensor) -> Callable[[], Any]:
        nonlocal restored
        data = (*(x.clone() for x in values), problem.out_for(*values))
        pairs: list[Tensors] = list(zip(data, values, strict=False))
        kernel(data)
        restored = not all(torch.equal(bits(own), bits(x)) for own, x in pairs)

        def restore_and_call() -> Any:
            for own, x in pairs:
                own.copy_(x)
            return kernel(data)

        return restore_and_call if restored else lambda: kernel(data)

    contenders: dict[str, Contender] = {SUBMISSION: Prepared(submission)}
    contenders |= {name: _with_out(peer, problem) for name, peer in _peers(name).items()}
    measured = sweep(contenders, [n], problem)
    return serialisation.to_fields(measured), restored


def _with_out(peer: Callable[..., torch.Tensor], problem: Problem) -> Prepared:
    def prepare(*values: torch.Tensor) -> Callable[[], torch.Tensor]:
        out = problem.out_for(*values)
        return lambda: peer(*values, out=out)

    return Prepared(prepare)
