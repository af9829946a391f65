"""Run a launch: as many blocks at a time as NumPy handles well, from the first to the last."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from gpusim import fake_torch_cuda
from gpusim.core import launching
from gpusim.core.errors import NeedsGPU
from gpusim.core.faults import Undefined
from gpusim.core.memory import Memory
from gpusim.ptx.instruction_table import UNSIGNED, Array, number
from gpusim.ptx.machine import Machine, pitch_of
from gpusim.ptx.program import Program, short_name
from gpusim.ptx.ptx_parser import Variable
from gpusim.ptx.spaces import Declared
from gpusim.ptx.thread_races import Log

_THREADS = 2**14  # at a time
_BYTES = 2**27  # for their registers and arrays


@dataclass
class ThreadRun(launching.Run):
    """One launch of a CUDA C++ kernel."""

    block: tuple[int, ...] = (1,)
    shared: int = 0  # bytes of dynamic shared memory
    arrays: Sequence[Declared] = ()  # shared and local
    log: Log | None = None  # an observer may put one here


class Loaded:
    """A module's `__device__` variables, which last from one launch to the next."""

    def __init__(self) -> None:
        self._variables: dict[str, torch.Tensor] = {}

    def admit(self, memory: Memory, variables: list[Variable]) -> dict[str, int]:
        """The address of each variable, in `memory`."""
        addresses = {}
        for variable in variables:
            if variable.name not in self._variables:
                with fake_torch_cuda.set_aside():
                    self._variables[variable.name] = fake_torch_cuda.place(_initial_value(variable))
            name = short_name(variable.name)
            while any(region.name == name for region in memory.regions):
                name += "'"
            addresses[variable.name] = memory.admit(name, self._variables[variable.name])
        return addresses


def _initial_value(variable: Variable) -> torch.Tensor:
    values = [number(text, UNSIGNED[variable.width]) for text in variable.values]
    if any(value is None for value in values):
        name = short_name(variable.name)
        raise NeedsGPU(f"A variable that starts as an address, as `{name}` does, needs a GPU.")
    data = b"".join(value.tobytes() for value in values if value is not None)
    tensor = torch.zeros(variable.size, dtype=torch.uint8, device="cpu")
    tensor.numpy()[: len(data)] = np.frombuffer(data, np.uint8)
    return tensor.view(getattr(torch, f"int{8 * math.gcd(variable.align, variable.size, 8)}"))


def launch(
    run: ThreadRun, program: Program, loaded: Loaded, arguments: Sequence[tuple[str, Any]]
) -> None:
    """Each argument is a name with a tensor, or with the bytes of a number."""
    given: dict[str, Array] = {}
    run.arrays = [replace(a, nbytes=run.shared) if a.dynamic else a for a in program.arrays]
    with launching.turn, torch._C.DisableTorchFunction():  # here, tensors are only memory
        for parameter, (name, value) in zip(program.parameters, arguments, strict=True):
            if isinstance(value, torch.Tensor):
                address = run.memory.admit(name, value) if value.data_ptr() else 0
                value = address.to_bytes(8, "little")
            given[parameter.name] = np.frombuffer(value, UNSIGNED[parameter.size])
        addresses = program.addresses | loaded.admit(run.memory, program.globals)
        given |= {name: np.array([at], np.uint64) for name, at in addresses.items()}
        launching.carry_out(run, partial(_run_blocks, run, program, given))


def _run_blocks(run: ThreadRun, program: Program, given: dict[str, Array]) -> None:
    pitch, total = pitch_of(run.block), math.prod(run.grid)
    block_bytes = 6 * pitch * len(program.lasting)
    block_bytes += sum(a.nbytes * (pitch if a.space == "local" else 1) for a in run.arrays)
    together = max(min(_THREADS // pitch, _BYTES // max(block_bytes, 1)), 1)
    firsts = range(0, total if run.settings.execute else 0, together)
    try:
        with np.errstate(all="ignore"):  # a GPU overflows and makes NaNs without a word
            for first in firsts[:: -1 if run.settings.backwards else 1]:
                Machine(program, run, given, first, min(together, total - first)).finish()
    except Undefined as fault:
        if run.log:
            run.log.fault = fault
        raise fault.with_traceback(None) from None
