"""What makes a kernel right. Exercises, `verify_*`, the judge and the kernels' tests all use this.

- `calls`: the result is right, the inputs are unchanged, and earlier results stay as they were.
- `traced`: no access is out of bounds, and the result rests on no race, undefined value or order of
  atomics. Each launch compiles for a GPU.
- `configurations`: all that holds whichever configuration an autotuner chooses.
- `hazards`: it is also safe to call from any program. The judge reports these, and the kernels of
  `helpers.kernels` have none. An exercise tests for one only if its text says so.
- `build_counts`: counts compilations and graph captures, for the hazard "recompiling".
"""

from typing import Any

import torch
from helpers import device
from helpers.compare import Mismatch
from helpers.exercises.answer import Answer
from helpers.exercises.failures import Wrong
from helpers.exercises.rules.calls import Call, Case
from helpers.exercises.rules.configurations import check_each_configuration
from helpers.exercises.rules.traced import check_atomic_orders, check_trace, check_traced_calls
from helpers.problems import Problem
from torch.utils._pytree import tree_map_only


def check_on_model(answer: Answer, problem: Problem, case: Case) -> None:
    """Trace a kernel whose values are right, and raise Wrong if they were right only by luck."""
    call = Call(problem, case)

    def mismatch(result: Any) -> Mismatch | None:
        return call.mismatch(tree_map_only(torch.Tensor, lambda x: x.to(device.DEVICE), result))

    def check(answer: Answer) -> None:
        trace = answer.trace(*call.data)
        check_trace(trace)
        if trace.tuned and (wrong := mismatch(trace.result)):
            raise Wrong(wrong.reason, wrong.detail)
        check_atomic_orders(answer, tuple(call.data), trace, mismatch)
        check_traced_calls(answer)

    check_each_configuration(answer, check)
