"""`add2sort start`: give the learner their own copy of the lessons, and open it."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from add2sort import doctor, lab
from add2sort.upgrade import work_folder
from helpers import device
from helpers.course import contents


def start(
    folder: Path | None, launch: bool, solutions: bool, jupyter_arguments: Sequence[str]
) -> int:
    if launch and not device.CAN_RUN:
        return doctor.doctor()
    folder = work_folder.find_folder(folder)
    work_folder.copy_lessons(folder, solutions)
    if not launch:
        return 0
    print(doctor.verdict(), flush=True)
    command = jupyter_command(folder, jupyter_arguments)
    return os.execve(command[0], command, lab.environment(device.USER_ENVIRONMENT))


def jupyter_command(folder: Path, extra: Sequence[str]) -> list[str]:
    """JupyterLab on this machine only. Jupyter itself makes a random token and prints the link."""
    settings = [f"--ServerApp.root_dir={folder.resolve()}"]
    if not any(argument.startswith(("--ip", "--ServerApp.ip")) for argument in extra):
        settings.append("--ip=127.0.0.1")
    if os.geteuid() == 0:  # as in most containers
        settings.append("--allow-root")
    if not any(argument.startswith("--LabApp.default_url") for argument in extra):
        settings.append(f"--LabApp.default_url=/lab/tree/{contents.PAGE}")
    # With -P, a learner's file called random.py cannot stand in for a module that Jupyter needs.
    return [sys.executable, "-P", "-m", "jupyterlab", *settings, *extra]
