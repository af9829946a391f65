"""Run the programs of the named modules, or of all, on this GPU and save their outcomes."""

import json
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])

from gpusim import worker
from helpers import device

from conformance import MODULES, programs_of, recording_path
from conformance.tools import UnderTool

# These get the card alone: one depends on how long a stall lasts, and one reads its counters.
_ALONE = ("streams", "cuda_costs")
_own = threading.local()


def record(program):
    if not hasattr(_own, "runner"):
        _own.runner = worker.Worker("gpu")
    try:
        outcome, error = program.outcome(_own.runner)
    except worker.Crashed as crash:
        outcome, error = {"raised": "Crashed"}, str(crash)
    if error:
        print(f"{program.name}: {error.splitlines()[0][:150]} … {error.splitlines()[-1][:80]}")
        if "captur" in error.lower():  # torch does not recover from a failed capture
            _own.runner.stop()
    return {"code": program.digest, **outcome}


def record_module(module, pool):
    programs = programs_of(module)
    if isinstance(programs[0], UnderTool):
        said = zip(programs, programs[0].record(module, programs), strict=True)
        outcomes = [{"code": program.digest, **outcome} for program, outcome in said]
    else:
        outcomes = (map if module in _ALONE else pool.map)(record, programs)
    body = ",\n".join(
        f"{json.dumps(program.name)}: {json.dumps(outcome, separators=(',', ':'))}"
        for program, outcome in zip(programs, outcomes, strict=True)
    )
    facts = {
        "card": device.card_name(),
        "torch": device.MACHINE.torch,
        "triton": device.MACHINE.triton,
    }
    recording_path(module).write_text(f'{json.dumps(facts)[:-1]}, "outcomes": {{\n{body}\n}}}}\n')
    print(f"{module}: recorded {len(programs)} programs")


def main(modules):
    with ThreadPoolExecutor(min(12, os.cpu_count())) as pool, ThreadPoolExecutor() as together:
        jobs = [together.submit(record_module, m, pool) for m in modules if m not in _ALONE]
        wait(jobs)
        for module in (module for module in modules if module in _ALONE):
            record_module(module, pool)
        for job in jobs:
            job.result()


if __name__ == "__main__":
    main(sys.argv[1:] or MODULES)
