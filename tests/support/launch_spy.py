"""Runs inside a notebook: notes how each of its kernels is launched, to compile it afterwards."""

import functools

import helpers
import triton
from helpers import tracing

calls = {}  # by kernel or traced function: something to hand to helpers.ptx


def _launch(kernel, *args, **kwargs):
    kernel[(1,)](*args, **kwargs)


def _spy_on_launches(self, grid, real=triton.KernelInterface.__getitem__):
    def launch(*args, **kwargs):
        if self.fn.__module__ == "__main__":
            calls.setdefault(self, (functools.partial(_launch, self), args, dict(kwargs)))
        return real(self, grid)(*args, **kwargs)

    return launch


def _spy_on_traces(fn, *args, real=tracing.trace, **kwargs):
    calls.setdefault(fn, (fn, args, kwargs))
    return real(fn, *args, **kwargs)


triton.KernelInterface.__getitem__ = _spy_on_launches
tracing.trace = _spy_on_traces


def compiled_for(arch):
    """The names of the kernels, which must also fit the 64 KB of shared memory of a T4."""
    launches = [
        compiled
        for fn, args, kwargs in calls.values()
        for compiled in helpers.ptx(fn, *args, arch=arch, **kwargs)
    ]
    assert arch > 75 or all(compiled.shared <= 2**16 for compiled in launches), launches
    return {compiled.kernel for compiled in launches}
