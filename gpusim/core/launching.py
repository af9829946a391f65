"""Run a launch: one program after another, with every access checked before it happens."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import torch
from gpusim.core import source
from gpusim.core.memory import Memory, OutOfBounds
from gpusim.triton_ir import launcher, triton_internals
from gpusim.triton_ir.runs import Observer, Run, Settings
from gpusim.triton_ir.specialisation import Specialisation

__all__ = ["Observer", "Run", "Settings", "launch", "observed_by", "turn", "using"]

# Launches from several threads take turns. Observers and settings hold for all threads.
turn = threading.RLock()
_observers: list[Observer] = []
_changes: dict[object, dict[str, Any]] = {}  # to the settings; a later one wins


@contextmanager
def observed_by(observer: Observer) -> Iterator[None]:
    _observers.append(observer)
    try:
        yield
    finally:
        _observers.remove(observer)


@contextmanager
def using(**changes: Any) -> Iterator[None]:
    """Change some of the `Settings` for the launches inside this block."""
    Settings(**changes)  # refuses an unknown name
    _changes[block := object()] = changes
    try:
        yield
    finally:
        del _changes[block]


def current_settings() -> Settings:
    settings = Settings()
    for changes in list(_changes.values()):
        settings = replace(settings, **changes)
    return settings


def launch(kernel: Any, grid: Any, args: tuple, kwargs: dict[str, Any]) -> Specialisation:
    """`kernel[grid](*args, **kwargs)`. With no grid, it only gets the kernel ready."""
    signature = kernel.signature
    options = {name: kwargs[name] for name in triton_internals.LAUNCH_OPTIONS & kwargs.keys()}
    named = {k: v for k, v in kwargs.items() if k not in options or k in signature.parameters}
    warps = options.setdefault("num_warps", 4)
    if warps < 1 or warps & (warps - 1):
        raise ValueError(f"num_warps must be a power of 2, not {warps}")
    try:
        bound = signature.bind(*args, **named)
    except TypeError as error:
        raise TypeError(f"{kernel.__name__}: {error}") from None
    bound.apply_defaults()
    given = dict(bound.arguments)
    sizes = () if grid is None else launcher.checked_grid(grid, given)
    constants = {p.name: given[p.name] for p in kernel.params if p.is_constexpr}

    with turn:
        settings, memory = current_settings(), Memory()
        with torch._C.DisableTorchFunction():  # here, tensors are only memory
            for name in given:
                if name not in constants:
                    launcher.check_type(name, given[name])
            code = Specialisation(kernel, args, kwargs, settings.arch)
            values = [
                value
                for name, type_name in code.source.signature.items()
                if sizes
                for value in launcher.flattened(memory, name, given[name], type_name)
            ]
        executable = code.executable() if settings.execute else None
        if settings.compile:
            code.check_fits()
        if not sizes:
            return code
        if executable:
            code.check_launch(executable)
        again = partial(launch, kernel, sizes)
        run = Run(kernel, sizes, args, kwargs, again, code, settings, constants, options, memory)
        with torch._C.DisableTorchFunction():
            carry_out(run, lambda: executable.run(run, values) if executable else None)
    return code


def refuse_call(kernel: Any, /, *args: Any, **kwargs: Any) -> NoReturn:
    """`kernel(*args, **kwargs)`, outside a kernel. A GPU raises the same class of error."""
    name = kernel.__name__
    if triton_internals.signature_in_language(kernel):
        raise RuntimeError(f"`tl.{name}` works only inside a kernel, under `@triton.jit`.")
    raise RuntimeError(
        f"`{name}` has `@triton.jit` above it, so Python cannot call it. Launch it on a grid, as "
        f"in `{name}[(programs,)](...)`, or call it from a kernel."
    )


def carry_out(run: Run, work: Callable[[], None]) -> None:
    """Do the `work` of a launch, and tell the observers."""
    run.observers = tuple(_observers)
    for observer in run.observers:
        observer.launch(run)
    try:
        work()
    except OutOfBounds as error:
        for observer in run.observers:
            observer.stopped(error)
        raise error.with_traceback(None) from None
    except KeyboardInterrupt as stop:
        place = f"\n    {line}" if (line := source.kernel_line()) else ""
        text = f"`{run.kernel.__name__}` was stopped. Is there a loop that never ends?{place}"
        raise source.shown_briefly(stop, text) from None
    finally:
        source.running.line = None
    for observer in run.observers:
        observer.finished(run)
