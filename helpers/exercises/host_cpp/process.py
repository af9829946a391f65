"""In the worker: run the built program, and pass its requests on to the model."""

import ctypes
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gpusim import fake_torch_cuda
from gpusim.core.errors import Unavailable
from helpers.exercises.host_cpp.compiling import CPU_SECONDS, Build, Parameter
from helpers.exercises.host_cpp.memory import Allocation, Memory, Misuse
from helpers.exercises.host_cpp.pipe import Pipe
from helpers.exercises.host_cpp.runtime import Runtime

MOST_CALLS = 1000
_MOST_PRINTED = 2000  # characters
_ENDLESS = "Is there a loop that never ends?"
_NO_RETURN = "a function reached its end without a `return`, so its caller gets no defined result."
_SIGNALS: dict[int, str] = {
    signal.SIGILL: _NO_RETURN,  # the trap of g++'s -fsanitize=return on x86-64
    signal.SIGTRAP: _NO_RETURN,  # and on ARM
    signal.SIGPROF: f"your code was still running after {CPU_SECONDS} s. {_ENDLESS}",
    signal.SIGXFSZ: f"your code kept on printing. {_ENDLESS}",
    signal.SIGABRT: "your code aborted, by a failed `assert` or an exception that nothing caught.",
}


@dataclass(frozen=True)
class OnHost:
    """An argument that the function gets in pinned memory of the host."""

    tensor: torch.Tensor


class Stopped(Exception):
    """The program cannot go on. The message is the end of a sentence of feedback."""


class GaveUp(Stopped):
    """The program itself chose to stop: it exited, aborted or returned an error."""


def observe(program: Build, drive: Callable[..., Any], args: tuple[Any, ...]) -> dict[str, Any]:
    """Run `drive(function, *args)`, where `function` calls the program's. Returns what happened."""
    result, fault = None, ""
    with _started(program) as process:
        try:
            result = process.run(drive, args)
        except Stopped as stop:
            fault = str(stop)
        *lines, last_line = process.lines([*process.stacks, process.last_stack])
        printed = process.printed.read_text("utf-8", errors="replace")[:_MOST_PRINTED]
    runtime = process.runtime
    return {
        "result": result,
        "calls": [asdict(call) | {"line": n} for call, n in zip(runtime.calls, lines, strict=True)],
        "fault": fault,
        "line": last_line,
        "printed": printed,
        "duration": runtime.streams.end,
        "peak_bytes": runtime.memory.peak,
    }


def first_ignored(
    program: Build, drive: Callable[..., Any], args: tuple[Any, ...], numbers: list[int]
) -> int | None:
    """Make each of these calls fail, in a run of its own. Gives the first that goes unnoticed."""
    for number in numbers:
        with _started(program, failing=number) as process, suppress(Stopped):
            try:
                process.run(drive, args)
            except GaveUp:
                continue
        return number
    return None


@contextmanager
def _started(program: Build, failing: int | None = None) -> Iterator["_Process"]:
    with tempfile.TemporaryDirectory() as folder, fake_torch_cuda.bypassed():
        process = _Process(program, Path(folder), failing)
        try:
            yield process
        finally:
            process.end()


class _Process:
    def __init__(self, program: Build, folder: Path, failing: int | None) -> None:
        self.program, self.file, self.printed = program, folder / "program", folder / "printed"
        self.stacks: list[list[int]] = []  # for each call, code addresses from the innermost
        self.last_stack: list[int] = []
        try:
            self.file.write_bytes(program.executable)
            self.file.chmod(0o700)
            with self.printed.open("wb") as printed:
                pipe = subprocess.PIPE
                self._child = subprocess.Popen(
                    [self.file], cwd=folder, stdin=pipe, stdout=pipe, stderr=printed
                )
        except OSError as error:
            raise Unavailable(f"The program that was built cannot run here: {error}") from None
        assert self._child.stdin and self._child.stdout
        self._pipe = Pipe(self._child.stdout, self._child.stdin)
        self._memory = Memory(folder)
        self.runtime = Runtime(self._memory, self._pipe, failing)

    def end(self) -> None:
        self._child.kill()
        self._child.wait()
        self._pipe.close()

    def run(self, drive: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        self._serve()  # the constructors of globals
        return drive(self._call, *args)

    def _call(self, *args: Any) -> None:
        """Call the function. A tensor is device memory, and a `c_size_t` is for a `size_t&`."""
        sent = [self._as_word(*pair) for pair in zip(self.program.parameters, args, strict=True)]
        self._pipe.reply(*sent)
        status, *words = self._serve()
        if status:
            names = {1: "`cudaErrorInvalidValue`", 2: "`cudaErrorMemoryAllocation`"}
            error = names.get(status, f"error {status}")
            raise GaveUp(f"your function returned {error}, and not `cudaSuccess`.")
        try:
            self.runtime.finish()
        except Misuse as misuse:
            raise Stopped(str(misuse)) from None
        for arg, word in zip(args, words, strict=True):
            if isinstance(arg, ctypes.c_size_t):
                arg.value = word
            elif isinstance(arg, OnHost) and word:
                _bytes_of(arg.tensor)[:] = self._memory.allocations[word].data

    def _as_word(self, parameter: Parameter, arg: Any) -> int:
        tensor = arg.tensor if isinstance(arg, OnHost) else arg
        if not isinstance(tensor, torch.Tensor):
            return arg.value if isinstance(arg, ctypes.c_size_t) else int(arg or 0)
        if not tensor.numel():
            return 0  # as torch gives for an empty tensor
        data, name = _bytes_of(tensor), f"`{parameter.name}`"
        given = Allocation(
            name, data, is_given=True, is_on_host=tensor is not arg, is_const=parameter.is_const
        )
        for address, earlier in self._memory.allocations.items():
            if earlier.data.ctypes.data == data.ctypes.data and len(earlier.data) == len(data):
                self._memory.allocations[address] = given  # the same tensor keeps its address
                return address
        return self._memory.add(given)

    def _serve(self) -> list[int]:
        """Answer requests until the function returns. Gives its status, and then its arguments."""
        while request := self._pipe.receive():
            self.last_stack = request.stack
            if request.name == "returned":
                return request.args
            if request.name == "exit":
                raise GaveUp("your code called `exit`, which would end the whole notebook.")
            if request.name == "signal":
                self._on_signal(*request.args)
                continue
            if len(self.stacks) == MOST_CALLS:
                raise Stopped(f"your code made over {MOST_CALLS:,} calls of CUDA. {_ENDLESS}")
            self.stacks.append(request.stack)
            try:
                self.runtime.perform(request.name, request.args)
            except Misuse as misuse:
                raise Stopped(f"in your call of `{request.name}`, {misuse}") from None
        self.last_stack = []
        if self._child.wait() == -signal.SIGKILL:  # which comes from outside
            raise Unavailable("The system ended the program, perhaps for lack of memory.")
        raise Stopped("your code ended its process, which would end the whole notebook.")

    def _on_signal(self, number: int, address: int) -> None:
        """The first use of some pinned memory is a fault, which has the program map that memory."""
        if number in _SIGNALS:
            raise (GaveUp if number == signal.SIGABRT else Stopped)(_SIGNALS[number])
        allocation, offset = self._memory.around(address)
        if allocation is None or number != signal.SIGSEGV:
            raise Stopped(f"your code crashed ({signal.strsignal(number)}).")
        if not allocation.is_on_host:
            raise Stopped(
                f"your code crashed, because it used an element of {allocation.name}. That is "
                "device memory: the host can pass its address on, but cannot read or write it."
            )
        if allocation.is_freed or not 0 <= offset < len(allocation.data):
            raise Stopped(f"your code crashed, because it went outside {allocation.name}.")
        self._pipe.reply(address - offset, len(allocation.data))

    def lines(self, stacks: list[list[int]]) -> list[int]:
        """For each call stack, its innermost line of the learner's text, or 0."""
        found = self.program.lines_at({a for stack in stacks for a in stack}, self.file)
        return [next((found[a] for a in stack if a in found), 0) for stack in stacks]


def _bytes_of(tensor: torch.Tensor) -> np.ndarray:
    return tensor.view(-1).view(torch.uint8).numpy()
