"""Record what NVIDIA's tools say about lesson 19's programs, in data/reports/.

Run `python tests/record_reports.py` on a GPU, with compute-sanitizer, nsys and ncu on the PATH.
The nsys inside Nsight Compute will do, if libdw is installed. Afterwards, read the lesson's text
beside each report: it quotes some of their numbers.
"""

import shlex
import subprocess
import sys

from helpers import device, paths
from helpers.exercises.programs import CudaProgram
from helpers.kernels import snippets

SECTIONS = {
    "gaps": "CHECKING GAPS",
    "my_program": (
        "CHECKING SORT_KEYS BUFFERS JOB SORT_HOST_KEYS SORT_LISTS REPLAY_SORTS STAGES MAIN"
    ),
}
PROFILE = "nsys profile --trace cuda --output lists ./my_program 4000000 8 pinned streams=3"
STATS = "nsys stats -q --force-export true --report"
# Each report's program and commands. The report is what the last command prints.
REPORTS = {
    "sanitizer": ("gaps", "compute-sanitizer --show-backtrace no ./gaps"),
    "nsys_trace": ("my_program", PROFILE, f"{STATS} cuda_gpu_trace:base -f csv lists.nsys-rep"),
    "nsys_calls": ("my_program", f"{STATS} cuda_api_sum --timeunit usec lists.nsys-rep"),
    "ncu": (
        "my_program",
        "ncu --clock-control none --kernel-name regex:Onesweep --launch-count 1 "
        "--print-kernel-base function --section SpeedOfLight ./my_program 16000000 1 pinned plain",
    ),
}


def program(name):
    return CudaProgram(name, snippets.solutions("lesson19.cuh", *SECTIONS[name].split()))


def record(report):
    name, *commands = REPORTS[report]
    folder = program(name).executable().parent
    for command in commands:
        done = subprocess.run(
            shlex.split(command),
            cwd=folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if done.returncode and report != "sanitizer":  # which has to find the planted bug
            sys.exit(f"{command} failed:\n{done.stdout}")
    said = done.stdout.replace(f"{folder}/", "")
    heading = "\n".join([f"Recorded on {device.card_name()}, by:", *commands])
    (paths.REPORTS / f"{report}.txt").write_text(f"{heading}\n\n{said}", "utf-8")


if __name__ == "__main__":
    for report in REPORTS:
        record(report)
