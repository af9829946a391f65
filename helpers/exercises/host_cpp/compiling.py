"""Compile an answer with nvcc and the real CUB, and build it with g++ and the stand-ins."""

import os
import re
import subprocess
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import torch
from gpusim import worker
from gpusim.core.errors import NeedsGPU, Unavailable
from helpers.cuda_cpp import messages, parts
from helpers.exercises.answer import Answer
from helpers.exercises.cuda_checks import OF_THE_CHECK, source_of, with_its_name
from helpers.exercises.cuda_edits import missing_compiler
from helpers.exercises.failures import NOT_COMPILED, NotCompiled
from helpers.kernels.cuda_build import usable_toolkit

CPU_SECONDS = 2  # for one run of a program. Host code only queues work, which takes milliseconds.
_COMPILE_SECONDS = 90
_STAND_INS = Path(__file__).with_name("include") / "radix_sort.h"
# The headers that the stand-ins replace. g++ finds an empty file under each of these names.
_REPLACED = re.compile(r'#\s*include\s*[<"](cub(?:/\w+)+\.cuh|c10/cuda/CUDAException\.h)[>"]')
_KNOWN_TO_COMPILE = "#include <cub/device/device_radix_sort.cuh>\n"
_ERROR_AT_A_LINE = re.compile(r"(?m)^(.+?)(?:\(\d+\)|:\d+(?::\d+)?): (?:\w+ )?error\b")
# Advice on nvcc's errors, by a pattern for them.
_ADVICE = {
    r"DecomposerT must be a callable": (
        "Did you put the stream straight after the number of keys? That is the place of "
        "`begin_bit`, and C++ cannot skip an argument."
    ),
    r'no instance of overloaded function "cub::.*DeviceRadixSort::': (
        "No version of CUB's function takes these arguments. Compare them with its parameters, "
        "one by one: each input comes before its output, and the stream after both bit positions."
    ),
}


@dataclass(frozen=True)
class Parameter:
    name: str
    is_const: bool  # whether it points at memory that may only be read


@dataclass(frozen=True)
class Build:
    executable: bytes
    parameters: list[Parameter]  # of the function that it calls
    part: str  # the name of the learner's text, in messages and in the debug information
    text: str  # all the parts, joined

    def lines_at(self, addresses: Collection[int], file: Path) -> dict[int, int]:
        """The line numbers of the code `addresses` that are in the learner's text.

        `file` holds the executable. Without addr2line, which comes with g++, there are none.
        """
        try:
            tool = _run([gxx(), "-print-prog-name=addr2line"], file.parent).stdout.strip()
            places = _run([tool, "-s", "-e", file, *map(hex, [*addresses, 0])], file.parent).stdout
        except OSError:
            return {}
        own = (re.match(rf"{re.escape(self.part)}:(\d+)", place) for place in places.splitlines())
        return {at: int(found[1]) for at, found in zip(addresses, own, strict=False) if found}

    def quoted(self, number: int) -> str:
        """That line of the learner's text, with its place, or "" if there is no such line."""
        for name, at, line in parts.numbered_lines(self.text):
            if (name, at) == (self.part, number):
                return f"{parts.place(name, at)}: {line.strip()}"
        return ""


def build(answer: Answer, signature: str, before: str, after: str) -> Build:
    """The program that calls the function with this `signature`.

    Raises NotCompiled if nvcc refuses the answer, NeedsGPU if it is valid but uses something that
    has no stand-in, and Unavailable if the compilers are missing or do not work.
    """
    source = with_its_name(answer, source_of(answer))
    if lack := missing_compiler():
        raise Unavailable(f"Your C++ was not compiled. {lack}")
    parameters, caller = _caller(signature)
    ours = [parts.labelled(OF_THE_CHECK, code) for code in (before, f"{after}\n{caller}")]
    text = parts.joined((ours[0], source, ours[1]))
    try:
        toolkit = usable_toolkit().home
        said = answer.worker.call(_compile, text, toolkit, timeout=_COMPILE_SECONDS)
    except worker.WorkerError as error:  # none of the answer's C++ has run, so it is not to blame
        raise Unavailable(f"The compiler did not finish. {error}") from None
    nvcc_errors, gxx_errors, executable = said
    if nvcc_errors:
        raise _refused(nvcc_errors, text, signature)
    if gxx_errors:
        raise _not_built(gxx_errors)
    part = next(parts.numbered_lines(parts.joined((f"{source};",))))[0]
    return Build(executable.numpy().tobytes(), parameters, part, text)


def _caller(signature: str) -> tuple[list[Parameter], str]:
    """The parameters in `signature`, and the C++ of a function that passes them on."""
    found = re.fullmatch(r"\s*(cudaError_t|void)\s+(\w+)\s*\((.+)\)\s*", signature, re.DOTALL)
    if not found:
        raise ValueError(f"expected `cudaError_t name(parameters)` or `void ...`: {signature!r}")
    returned, name, declared = found.groups()
    parameters = [
        Parameter(re.findall(r"\w+", one)[-1], is_const=one.split()[0] == "const")
        for one in declared.split(",")
    ]
    call = f"{name}({', '.join(parameter.name for parameter in parameters)})"
    body = f"{call}; return cudaSuccess;" if returned == "void" else f"return {call};"
    return parameters, f"cudaError_t call_the_answer({declared}) {{ {body} }}"


def _refused(log: str, text: str, signature: str) -> NotCompiled:
    advice = [advice for pattern, advice in _ADVICE.items() if re.search(pattern, log)][:1]
    if set(_ERROR_AT_A_LINE.findall(log)) == {OF_THE_CHECK}:
        advice = [f"The check has to be able to call `{' '.join(signature.split())}` on the host."]
    log = re.sub(r"(?m)^([^\s/][^/\n:]*):(\d+):(?:\d+:)?", r"\1(\2):", log)  # the preprocessor's
    detail = re.sub(rf"{OF_THE_CHECK}, line \d+", OF_THE_CHECK, messages.explained(log, text, []))
    return NotCompiled(" ".join([NOT_COMPILED, *advice]), detail)


def _not_built(log: str) -> Exception:
    """The error for C++ that nvcc has accepted, and that g++ did not build with the stand-ins."""
    missing = list(dict.fromkeys(re.findall(r"undefined reference to [`'‘](.+)['’]", log)))
    # CUDA's functions are C, so they have no list of parameters. A library's are in a namespace.
    if own := [name for name in missing if re.match(r"\w+\(", name)]:
        return NotCompiled(f"Your C++ did not link: `{own[0]}` is declared, but never defined.")
    if missing:
        lack = f"there is none for `{missing[0]}`"
    elif error := re.search(r"(?m)^(.+?):(\d+):(?:\d+:)? (?:fatal )?error: (.*)", log):
        lack = f"with those g++ stops at {parts.place(Path(error[1]).name, error[2])}: {error[3]}"
    else:
        return Unavailable(f"g++ does not work here. It said: {log}")
    return NeedsGPU(
        "Your C++ compiles. The check runs only host code, with stand-ins for "
        f"`cub::DeviceRadixSort` and for CUDA's memory, streams and graphs, and {lack}"
    )


def _compile(text: str, toolkit: Path) -> tuple[str, str, torch.Tensor | None]:
    """In the worker: nvcc's errors, g++'s errors, and the executable if neither has any."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if errors := _errors_of_nvcc(text, toolkit, folder):
            if not _ERROR_AT_A_LINE.search(errors) or _errors_of_nvcc(
                _KNOWN_TO_COMPILE, toolkit, folder
            ):
                raise Unavailable(f"nvcc does not work here. It said: {messages.tidied(errors)}")
            return errors, "", None
        if errors := _errors_of_gxx(text, toolkit, folder):
            return "", errors, None
        executable = bytearray((folder / "program").read_bytes())
    return "", "", torch.frombuffer(executable, dtype=torch.uint8)


def _errors_of_nvcc(text: str, toolkit: Path, folder: Path) -> str:
    (folder / "answer.cu").write_text(text, "utf-8")
    # -cuda checks both the device's code and the host's, and makes machine code for neither.
    command = [f"{toolkit}/bin/nvcc", "-cuda", "-arch=compute_80", "--expt-relaxed-constexpr"]
    log = _errors([*command, "-ccbin", gxx(), *_shared_options(), "answer.cu"], folder)
    return log.replace(f"{toolkit}/bin/..//", "").replace(f"{toolkit}/", "")


def _errors_of_gxx(text: str, toolkit: Path, folder: Path) -> str:
    for header in (folder / "empty" / name for name in _REPLACED.findall(text)):
        header.parent.mkdir(parents=True, exist_ok=True)
        header.touch()
    start = "void stand_in::start() { stand_in::serve(call_the_answer); }\n"
    (folder / "answer.cpp").write_text(text + start, "utf-8")
    command = [
        *(gxx(), "-include", str(_STAND_INS), f"-DSTAND_IN_CPU_SECONDS={CPU_SECONDS}", "-Iempty"),
        *(f"-I{toolkit}/include", f"-I{toolkit}/include/cccl", *_shared_options()),
        *("-O0", "-g1", "-no-pie"),  # so that a code address gives its line
        *("-fsanitize=return", "-fsanitize-undefined-trap-on-error"),  # a missing `return` traps
    ]
    return _errors([*command, "answer.cpp", "-o", "program"], folder)


def _shared_options() -> list[str]:
    """Torch's headers can be included, as in `load_cuda`, even from its build for the CPU."""
    headers = Path(torch.__file__).parent / "include"
    return ["-w", "-std=c++20", f"-I{headers}", "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]


def gxx() -> str:
    return os.environ.get("CXX", "g++")


def _errors(command: list[str | Path], folder: Path) -> str:
    """What the compiler says if it fails, or ""."""
    done = _run(command, folder)
    return (done.stderr.strip() or f"exit status {done.returncode}") if done.returncode else ""


def _run(command: list[str | Path], folder: Path) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"LC_ALL": "C"}  # the messages are matched against English patterns
    return subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace"
    )
