"""One launch, the settings that it runs under, and those who watch it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from gpusim.core import hardware
from gpusim.core.memory import Memory, OutOfBounds, Region
from gpusim.triton_ir.access_analysis import Instruction

if TYPE_CHECKING:
    from gpusim.triton_ir.specialisation import Specialisation


@dataclass(frozen=True)
class Settings:
    """Choices among the things that a GPU may do, and how much of its work is done."""

    masked_lanes: float = 0  # what a masked-off lane of a load holds, when the load does not say
    backwards: bool = False  # run the programs from the last to the first
    atomic_order: int = 0  # a seed for CUDA C++; an odd one reverses the even one before it
    check_products: bool = False  # in CUDA C++, raise for one that overflows and is then divided
    arch: int = hardware.ARCH
    compile: bool = False  # down to machine code, and not only through the front end
    execute: bool = True
    trial: bool = False  # an autotuner is trying a configuration
    # Autotuners make no trials, and take this configuration if they can. See `tuning`.
    configuration: tuple[str, str] | None = None


@dataclass
class Run:
    """One launch."""

    kernel: Any  # the jitted function
    grid: tuple[int, ...]
    args: tuple
    kwargs: dict[str, Any]
    again: Callable[[tuple, dict[str, Any]], Any]  # makes the same launch, with those arguments
    code: "Specialisation"
    settings: Settings
    constants: dict[str, Any]
    options: dict[str, Any]
    memory: Memory = field(default_factory=Memory)
    observers: tuple["Observer", ...] = ()
    program: tuple[int, ...] = ()  # the one that is running
    instruction: Instruction = Instruction(0)  # the access that it has reached


class Observer:
    """Is told of each launch. It may raise, to stop one."""

    def launch(self, run: Run) -> None:
        """Called before the first program runs."""

    def access(
        self, run: Run, kind: str, region: Region, offsets: np.ndarray, on: np.ndarray, width: int
    ) -> None:
        """Called before the bounds check. Each lane wants `width` bytes at its byte offset."""

    def changed(self, run: Run) -> None:
        """Called after an atomic access that left some element different from before."""

    def barrier(self, run: Run) -> None:
        """Called when the running program has all its threads wait for each other."""

    def finished(self, run: Run) -> None:
        """Called after the last program has run."""

    def stopped(self, error: OutOfBounds) -> None:
        """Called in place of `finished`."""
