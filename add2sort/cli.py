"""The `add2sort` command.

Each command is the function of that name in the command's module, and gets the options as keyword
arguments. The module is imported only after the arguments are parsed, so that help and usage
errors do not wait for torch.
"""

import argparse
import importlib
import io
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

RUNS_FOLDER = Path("my-runs")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser("add2sort", description="A course in GPU programming.")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(module=module)
        return sub

    start = command("start", "start", "copy the lessons to a folder of yours, and open them")
    start.epilog = "Arguments after -- go to JupyterLab, as in: add2sort start -- --port 9999"
    start.add_argument(
        "folder", nargs="?", type=Path, metavar="DIR", help="my-lessons, or the one that you are in"
    )
    start.add_argument("--no-launch", dest="launch", action="store_false", help="only copy")
    start.add_argument("--solutions", action="store_true", help="copy the solutions too")

    command("doctor", "doctor", "say which mode this machine gets, and why")

    bench = command(
        "bench", "benchmarks.bench", "time the course's kernels and their peers on your GPU"
    )
    bench.add_argument(
        "--full", action="store_true", help="add hard keys, more shapes and more types"
    )
    which = bench.add_mutually_exclusive_group()
    suites = ("add", "blocks", "sort", "distributions", "indices", "topk")
    which.add_argument("--only", nargs="+", choices=suites, default=(), help="run these suites")
    which.add_argument("--keys", type=Path, metavar="FILE.npy", help="time the sorts on your keys")

    compare = command("compare", "benchmarks.bench", "set benchmark runs beside the recorded ones")
    compare.add_argument("files", nargs="*", type=Path, metavar="RUN")
    for sub in (bench, compare):
        sub.add_argument("--out", type=Path, default=RUNS_FOLDER, metavar="DIR", help="save here")

    check = command(
        "check", "check_and_export", "judge a Python file that defines custom_kernel(data)"
    )
    export = command("export", "check_and_export", "make such a file into an entry for GPU MODE")
    problems = ("add", "sort", "sum", "histogram", "prefixsum", "matmul")
    for sub in (check, export):
        sub.add_argument("file", type=Path, metavar="FILE")
        sub.add_argument("--problem", required=True, choices=problems)
    export.add_argument("--out", type=Path, default=Path("submission.py"), help="a new file")
    check.add_argument(
        "--time-limit", type=float, default=180, metavar="SECONDS", help="for each step"
    )
    check.add_argument("--sandbox", action="store_true", help="for a file that is not your own")

    assign = command(
        "assign", "classroom.assign", "write a student notebook and a Gradescope autograder"
    )
    assign.add_argument("lesson", metavar="LESSON", help="a number, or a private exercise's file")
    assign.add_argument(
        "--out", type=Path, default=Path("my-assignments"), metavar="DIR", help="save here"
    )

    grade = command("grade", "classroom.grade", "mark handed-in work, in a sandbox")
    grade.add_argument(
        "handed_in",
        nargs="?",
        type=Path,
        metavar="HANDED-IN",
        help="a zip, a folder or one file; leave it out to apply your edits to the gradebook",
    )
    grade.add_argument("--out", type=Path, required=True, help="for the gradebook and feedback")
    grade.add_argument(
        "--lesson", action="append", help="a number or a private exercise's file; may be repeated"
    )
    grade.add_argument("--roster", type=Path, metavar="CSV", help="exported by Canvas or Moodle")
    grade.add_argument("--column", metavar="TITLE", help="the assignment, in Canvas's gradebook")
    for sub in (assign, grade):
        sub.add_argument("--only", nargs="*", metavar="NAME", help="the exercises that count")
        sub.add_argument("--points", nargs="*", metavar="NAME=N", help="1 for the others")
        sub.add_argument(
            "--partial-credit",
            action=argparse.BooleanOptionalAction,
            help="give each right part of an answer its share",
        )
    grade.add_argument("--jobs", type=int, metavar="N", help="notebooks at once; one a core")
    grade.add_argument(
        "--time-limit", type=float, default=180, metavar="SECONDS", help="for each exercise"
    )
    grade.add_argument(
        "--memory-limit", type=float, default=4, metavar="GB", help="for each notebook"
    )

    build = command(
        "build", "authoring.build", "for authors: generate the notebooks from their sources"
    )
    build.add_argument("lessons", nargs="*", metavar="LESSON", help="numbers; all by default")
    build.add_argument("--execute", action="store_true", help="rerun the solutions on this GPU")
    return top


def _start_options(argv: list[str]) -> dict[str, Any]:
    """The options of `start`. The arguments after `--` are passed on to JupyterLab."""
    cut = argv.index("--") if "--" in argv else len(argv)
    options, unknown = parser().parse_known_args(argv[:cut])
    if unknown:
        parser().error(
            f"start does not know {unknown[0]}. JupyterLab's own options go after --, as in: "
            "add2sort start -- --port 9999"
        )
    return vars(options) | {"jupyter_arguments": argv[cut + 1 :]}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every terminal has ✓ and µ
    argv = list(sys.argv[1:] if argv is None else argv)
    options = _start_options(argv) if argv[:1] == ["start"] else vars(parser().parse_args(argv))
    name, module = options.pop("command"), options.pop("module")

    from add2sort import doctor
    from helpers import device

    if name != "start" and not device.CAN_RUN:
        return doctor.doctor()
    try:
        return int(getattr(importlib.import_module(f"add2sort.{module}"), name)(**options))
    except (ValueError, OSError, device.NeedsGPU) as error:
        print(f"add2sort {name}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
