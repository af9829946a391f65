"""Triton kernels on the CPU.

After `install()`, each launch goes through the front end of Triton's own compiler, so what a GPU
would refuse is refused here. What that makes of the kernel, Triton's IR, is then run with NumPy,
one program after another. A program that would leave a tensor raises `OutOfBounds` instead, and
an operation that is not modelled raises `NeedsGPU`.
"""

import functools

import triton
from gpusim.core import launching
from gpusim.core.memory import OutOfBounds
from gpusim.triton_ir import autotuning, compile_errors, triton_internals
from gpusim.triton_ir.driver import Driver

__all__ = ["OutOfBounds", "install"]


@functools.cache
def install() -> None:
    """Take over Triton's launches in this process."""
    triton.runtime.driver.set_active(Driver())
    triton_internals.take_over(launching.launch, autotuning.launch, launching.refuse_call)
    triton_internals.watch_front_end(compile_errors.check_ir)
