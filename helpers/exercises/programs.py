"""A whole CUDA program in one .cu file: build it with nvcc, run it, and save it for the learner."""

import re
import shlex
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from helpers import device
from helpers.cuda_cpp import messages, parts
from helpers.device.inspection import OLDEST_CAPABILITY
from helpers.exercises.cuda_edits import missing_compiler
from helpers.exercises.host_cpp.compiling import gxx
from helpers.files import create_file
from helpers.kernels.cuda_build import BuildError, usable_toolkit
from helpers.notebook.digests import digest_of
from helpers.show.display import Notice

_RUN_SECONDS = 120
_COMMENT_OR_BLANK = re.compile(r"(?m)^\s*(//.*)?\n")  # a whole line


class CudaProgram(NamedTuple):
    """A tuple, so that an experiment's recording covers its text."""

    name: str  # of the executable, and with ".cu" of the source
    sections: dict[str, str]  # the C++, in order, under the names that messages use

    @property
    def source(self) -> str:
        return "\n".join(f"{text.strip()}\n" for text in self.sections.values())

    @property
    def command(self) -> list[str]:
        """How to build it where the CUDA toolkit is installed."""
        capability = torch.cuda.get_device_capability() if device.HAS_GPU else OLDEST_CAPABILITY
        arch = "-arch=sm_{}{}".format(*capability)
        return ["nvcc", "-O2", "-lineinfo", arch, f"{self.name}.cu", "-o", self.name]

    def build(self) -> Notice:
        """Compile and link it, with or without a GPU, and say how that went."""
        if lack := missing_compiler():
            return Notice("info", "Not compiled.", lack)
        try:
            self.executable()
        except BuildError as error:
            return Notice("bad", "It did not build.", "Start with the first error.", str(error))
        limit = "" if device.HAS_GPU else "Running it needs a GPU."
        return Notice("good", "It builds.", limit, f"$ {shlex.join(self.command)}")

    def executable(self) -> Path:
        """The built program. A text that differs only in lines of comments is not built again."""
        code = _COMMENT_OR_BLANK.sub("", self.source)
        folder = Path(_builds().name, digest_of(code))
        if not (folder / self.name).exists():
            folder.mkdir(exist_ok=True)
            (folder / f"{self.name}.cu").write_text(self.source, "utf-8")
            built = _run(self._local_command(), folder)
            if built.returncode:
                raise BuildError(self._explained(built.stdout))
        return folder / self.name

    def run(self, arguments: str = "") -> dict[str, float]:
        """Run it on the GPU, and show what it prints. Returns the times that it printed, in ms."""
        device.require_gpu("Running a program")
        executable = self.executable()
        command = [f"./{self.name}", *arguments.split()]
        print(f"$ {shlex.join(command)}", flush=True)
        done = _run(command, executable.parent, _RUN_SECONDS)
        sys.stdout.write(done.stdout)
        if done.returncode:
            raise RuntimeError(f"{self.name} failed, with exit code {done.returncode}")
        times = re.findall(r"(?m)^(\S+) +([\d.]+) ms$", done.stdout)
        return {name: float(milliseconds) for name, milliseconds in times}

    def save(self) -> Notice:
        """Write the source to a new file in the current folder. No file is ever replaced."""
        command = self.command if missing_compiler() else self._local_command()
        how = shlex.join(command).replace(f" {self.name}.cu ", " FILE ")
        text = (
            f"{self.source}\n// To build it, with this file's name for FILE:\n// {how}\n".encode()
        )
        earlier = (path for path in sorted(Path().glob(f"{self.name}*.cu")) if path.is_file())
        if same := next((path for path in earlier if path.read_bytes() == text), None):
            return Notice("info", "Nothing new to save.", f"`{same}` already holds this program.")
        path = create_file(Path(f"{self.name}.cu"), text)
        return Notice("good", "Saved.", f"The last line of `{path}` is the command that builds it.")

    def _local_command(self) -> list[str]:
        """The nvcc from the wheels is not on the PATH, and does not find its own libraries."""
        home = usable_toolkit().home
        return [f"{home}/bin/nvcc", "-ccbin", gxx(), f"-L{home}/lib", *self.command[1:]]

    def _explained(self, log: str) -> str:
        """The compiler's messages, with each line numbered as in its own cell."""
        labelled = "\n".join(parts.labelled(*section) for section in self.sections.items())
        log = log.replace(f"{self.name}.cu(", "cuda.cu(").replace(f"{usable_toolkit().home}/", "")
        return messages.of_nvcc(log, self.source, labelled)


@cache
def _builds() -> tempfile.TemporaryDirectory[str]:
    """The folder for this process's builds."""
    return tempfile.TemporaryDirectory()


def _run(
    command: list[str], folder: Path, seconds: float | None = None
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=seconds,
    )
