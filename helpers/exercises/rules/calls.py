"""What a caller can see of a right kernel: its result, its inputs, and its earlier results."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from gpusim.core.poison import is_poison, poison_
from gpusim.core.pytrees import copied, real_tensors_in, same_bits
from helpers import device
from helpers.compare import Mismatch
from helpers.problems import Problem

Case = tuple[Any, ...]  # the arguments of one call
Kernel = Callable[[Case], Any]  # takes all its arguments as one tuple, as on a leaderboard

GUARD = 4096  # elements after the end of `out`, where a store with no mask shows


def changed_input(before: Sequence[Any], after: Sequence[Any]) -> list[int]:
    """The positions of the arguments that a call has changed."""
    pairs = enumerate(zip(before, after, strict=True))
    return [position for position, pair in pairs if not same_bits(*pair)]


def snapshot(result: Any) -> list[torch.Tensor]:
    """A copy of a result, by which `same_bits` can tell whether a later call has overwritten it."""
    return [x.clone() for x in real_tensors_in(result)]


def parameter_names(fn: Callable[..., Any]) -> list[str]:
    """The names by which a report calls the positional arguments."""
    try:
        parameters = inspect.signature(fn).parameters.values()
    except ValueError:  # torch's own functions have no signature
        return []
    return [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]


class Call:
    """The buffers of one call. The kernel gets copies of `values`, so it may spoil them."""

    def __init__(self, problem: Problem, values: Case) -> None:
        self.problem, self.values = problem, values
        self.data = list(copied(values))  # the inputs, and then `out` if the problem has one
        self._guard = torch.empty(0)
        if problem.takes_out:
            like = problem.out_for(*values)
            memory = poison_(like.new_empty(like.numel() + GUARD))
            self.data.append(memory[:-GUARD].view(like.shape))
            self._guard = memory[-GUARD:]

    @classmethod
    def fresh(cls, problem: Problem, n: int | None = None) -> "Call":
        return cls(problem, problem.fresh(problem.sizes.here[0] if n is None else n))

    def refill(self, values: Case) -> None:
        """Put other values in the same buffers."""
        self.values = values
        for buffer, x in zip(self.data, values, strict=False):
            buffer.copy_(x)
        for out in self.data[len(values) :]:
            poison_(out)

    def run(self, kernel: Kernel) -> Any:
        """Call it with the GPU idle before and after, so that no choice of stream matters."""
        _synchronize()
        result = kernel(tuple(self.data))
        _synchronize()
        return result

    def mismatch(self, result: Any, strict: bool = False) -> Mismatch | None:
        """What is wrong with `result`. With `strict`, `problem.stricter` applies too."""
        if not is_poison(self._guard).all():
            return Mismatch("It wrote past the end of `out`.")
        # The reference runs after the kernel, so the kernel cannot find its result in freed memory.
        expected = self.problem.reference(*self.values)
        wrong = self.problem.mismatch(result, expected)
        if not wrong and strict and self.problem.stricter:
            return self.problem.stricter(result, expected)
        return wrong

    def out_mismatch(self) -> Mismatch | None:
        """What is wrong in `out` itself."""
        return self.mismatch(self.data[-1][0] if self.problem.scalar else self.data[-1])

    def changed_input(self) -> str | None:
        """The name of the first input that no longer holds its values."""
        changed = changed_input(self.values, self.data[: len(self.values)])
        return self.problem.name_of(changed[0]) if changed else None


def _synchronize() -> None:
    if device.DEVICE == "cuda":
        torch.cuda.synchronize()
