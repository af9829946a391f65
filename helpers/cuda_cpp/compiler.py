"""Compile with NVRTC, the library form of NVIDIA's compiler. It needs no GPU."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuda import pathfinder
from cuda.bindings import nvrtc
from gpusim.core.errors import Unavailable
from helpers.cuda_cpp import host_code, messages, template_errors
from helpers.device.toolkit import BuildError

_INCLUDE = Path(__file__).with_name("include")
# NVRTC has no standard library. The prelude has all that a kernel can use of the first ones.
_IN_PRELUDE = "assert float limits math stddef stdint stdio stdlib string"
_IN_LIBCUDACXX = "array bit limits tuple type_traits utility"
_HEADERS = {
    **{file: "" for name in _IN_PRELUDE.split() for file in (f"c{name}", f"{name}.h")},
    **{name: f"#include <cuda/std/{name}>" for name in _IN_LIBCUDACXX.split()},
    **dict.fromkeys(["algorithm", "cuda.h", "device_launch_parameters.h"], ""),
    "cub/cub.cuh": (_INCLUDE / "cub.h").read_text(),
    "add2sort_prelude.h": (_INCLUDE / "prelude.h").read_text(),
}
_CUDA_12_WHEELS = ("cuda_runtime", "cuda_cccl", "cuda_nvcc")  # CUDA 13's wheels share one folder
_HARMLESS = "47,177,550"  # warnings: a macro that is defined again, and variables that are unused
_INCLUDE_LINE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])([\w./+-]{1,200})[>"]', re.MULTILINE)
_HOST_LIBRARIES = re.compile(
    r"cu(blas|fft|file|pti|solver|sparse|rand\.h|da_\w+_interop|da_occupancy|da_runtime_api)|"
    r"nv(rtc|tx)|cub/device/|thrust/(?!complex|pair|tuple|functional|swap|iterator/)"
)
# Cooperative groups then do without <cuda/atomic>, which takes most of the time to read them.
_LEAN_GROUPS = "-D_CG_LIMIT_INCLUDED_DEPENDENCIES"
_MACHINE_FAULTS = (
    nvrtc.nvrtcResult.NVRTC_ERROR_OUT_OF_MEMORY,
    nvrtc.nvrtcResult.NVRTC_ERROR_BUILTIN_OPERATION_FAILURE,  # one of its own files did not load
)


class CompileError(BuildError):
    """NVIDIA's compiler refused the text. `COUNT, line 4` is the fourth line of COUNT."""

    def _render_traceback_(self) -> list[str]:
        return [f"CompileError: {self}"]


@dataclass(frozen=True, eq=False)
class Output:
    ptx: str
    cubin: bytes  # machine code
    log: str
    symbols: dict[str, str]  # for each expression that was asked about
    warnings: str


@functools.lru_cache(maxsize=256)
def compile_text(text: str, options: tuple[str, ...], expressions: tuple[str, ...] = ()) -> Output:
    """Raises CompileError. Each of the `expressions` names a kernel or a variable to make."""
    code, host_functions = host_code.split(text, " ".join(expressions))
    code = _INCLUDE_LINE.sub(_if_for_the_gpu, code)
    if not re.search(r"\bcuda::|<cuda/", code):
        options += (_LEAN_GROUPS,)
    names, contents = ([part.encode() for part in c] for c in (_HEADERS, _HEADERS.values()))
    program = _call(nvrtc.nvrtcCreateProgram, code.encode(), b"all.cu", len(names), contents, names)
    try:
        for expression in expressions:
            _call(nvrtc.nvrtcAddNameExpression, program, expression.encode())
        flags = [flag.encode() for flag in (*_standing_options(), *options)]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = _fetch(program, "ProgramLog").rstrip(b"\0").decode(errors="replace")
        if status in _MACHINE_FAULTS:
            raise Unavailable(f"NVIDIA's compiler could not finish here: {log or status.name}")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise CompileError(messages.explained(log, text, host_functions) or status.name)
        symbols = {
            expression: _call(nvrtc.nvrtcGetLoweredName, program, expression.encode()).decode()
            for expression in expressions
        }
        ptx = _fetch(program, "PTX").rstrip(b"\0").decode(errors="replace")
        warnings = messages.tidied(template_errors.shortened(log))
        return Output(ptx, _fetch(program, "CUBIN"), log, symbols, warnings)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _if_for_the_gpu(include: re.Match[str]) -> str:
    """The line with an `#include`, or what replaces it if the header is the host's or missing."""
    bracket, name = include.groups()
    exists = any(Path(folder, name).is_file() for folder in _header_folders())
    if name in _HEADERS or (exists and not _HOST_LIBRARIES.match(name)):
        return include[0]
    if exists or bracket == "<":
        return ""
    return f"#warning {name} is left out. If kernels need it, pass its text before this string."


@functools.cache
def _header_folders() -> list[str]:
    """NVRTC's built-in code fits only the headers of its own release, so those come first.

    Colab has the wheels of CUDA 12 and 13. torch loads the older NVRTC, and pathfinder finds the
    newer headers.
    """
    wheel = Path(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path or "").parent.parent
    siblings = _CUDA_12_WHEELS if wheel.name == "cuda_nvrtc" else ()
    own = [str(folder) for name in siblings for folder in wheel.parent.glob(f"{name}/include")]
    # mma.h needs the headers in crt/, which come with nvcc. They may be in a system toolkit.
    found = map(pathfinder.find_nvidia_header_directory, ("cudart", "cccl", "nvcc"))
    return list(dict.fromkeys([*own, *filter(None, found)]))


@functools.cache
def _standing_options() -> list[str]:
    _, *version = nvrtc.nvrtcVersion()
    return [
        *("-std=c++17", "-lineinfo", f"-diag-suppress={_HARMLESS}"),
        *(f"-I{folder}" for folder in _header_folders()),
        "--pre-include=add2sort_prelude.h",
        *["-no-cache"] * (version >= [12, 9]),  # the driver's cache does not keep ptxas's report
    ]


def _call(function: Any, *args: Any) -> Any:
    status, *results = function(*args)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(f"{function.__name__} failed: {status.name}")
    return results[0] if results else None


def _fetch(program: Any, what: str) -> bytes:
    buffer = bytearray(_call(getattr(nvrtc, f"nvrtcGet{what}Size"), program))
    if buffer:
        _call(getattr(nvrtc, f"nvrtcGet{what}"), program, buffer)
    return bytes(buffer)
