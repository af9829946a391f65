"""Triton kernels on the CPU.

After `install()`, each launch goes through the front end of Triton's own compiler, so what a GPU
would refuse is refused here. What that makes of the kernel, Triton's IR, is then run with NumPy,
one program after another. A program that would leave a tensor raises `OutOfBounds` instead, and
an operation that is not modelled raises `NeedsGPU`.
"""

import triton
from helpers.emulation.interpreter import compile_errors, launching, private, tuning
from helpers.emulation.interpreter.driver import Driver
from helpers.emulation.interpreter.memory import OutOfBounds

__all__ = ["OutOfBounds", "install"]


def install() -> None:
    """Take over Triton's launches in this process."""
    triton.runtime.driver.set_active(Driver())
    private.take_over(launching.launch, tuning.launch, launching.refuse_call)
    private.watch_front_end(compile_errors.check_ir)
