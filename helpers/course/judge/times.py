"""Time a submission beside the course's contenders, by the sweep that every lesson uses."""

from collections.abc import Callable
from typing import Any

import torch
from gpusim.core.poison import bits
from helpers import kernels
from helpers.bench import records
from helpers.bench.sweeps import Contender, Prepared, sweep
from helpers.course.judge.standard import PROBLEMS
from helpers.exercises.rules.calls import Kernel
from helpers.problems import Problem, Tensors

SUBMISSION = "custom_kernel"


def _peers(name: str) -> dict[str, Callable[..., torch.Tensor]]:
    """Torch's and the course's. Like the submission, each is handed an `out`."""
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


def warm_up(name: str) -> None:
    """Build the course's contenders, which is not to be charged to the submission's time limit."""
    problem = PROBLEMS[name]
    values = problem.fresh(1024)
    for peer in _peers(name).values():
        peer(*values, out=problem.out_for(*values))


def measure_at(kernel: Kernel, problem: Problem, name: str, n: int) -> tuple[dict[str, Any], bool]:
    """A `Sweep` of one size as plain data, and whether the input had to be restored."""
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
    return records.to_fields(measured), restored


def _with_out(peer: Callable[..., torch.Tensor], problem: Problem) -> Prepared:
    def prepare(*values: torch.Tensor) -> Callable[[], torch.Tensor]:
        out = problem.out_for(*values)
        return lambda: peer(*values, out=out)

    return Prepared(prepare)
