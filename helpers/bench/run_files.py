"""A benchmark run, and its file. docs/benchmarks.md describes the format."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from helpers import paths
from helpers.bench import serialisation
from helpers.bench.sweep_results import Sweep
from helpers.files import create_file
from helpers.show.display import printable

FORMAT = 2  # the newest version. It marks disturbed times, which a reader must not ignore
LARGEST_FILE = 20 * 10**6  # bytes; a full run takes about a hundredth of that


@dataclass(frozen=True)
class BenchmarkRun:
    format: int
    card: str
    versions: dict[str, str]
    date: str  # ISO 8601, in UTC
    mode: str  # "quick", "full" or "keys"
    sweeps: list[Sweep]

    @property
    def disturbed(self) -> bool:
        return any(sweep.disturbed for sweep in self.sweeps)

    def sweep(self, problem: str) -> Sweep | None:
        return next((sweep for sweep in self.sweeps if sweep.problem == problem), None)


def save_run(run: BenchmarkRun, folder: Path) -> Path:
    """Write `run` to a new file in `folder`. An earlier file is never replaced."""
    name = re.sub(r"[^a-z0-9]+", "-", f"{run.card} {run.date[:10]}".lower()).removeprefix("nvidia-")
    version = 2 if run.disturbed else 1  # the lowest that will do, so that old releases can read it
    text = serialisation.to_text(serialisation.to_fields(replace(run, format=version)))
    return create_file(folder / f"{name}.json", text.encode())


def load_run(path: str | Path) -> BenchmarkRun:
    """Read a run, or raise a ValueError that says what is wrong with the file."""
    path, name = Path(path), printable(str(path))
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"{name} is not a benchmark run: it is over {LARGEST_FILE // 10**6} MB")
    try:
        data = _as_text(json.loads(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is damaged, or is not a benchmark run: {error}") from None
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        raise ValueError(f'{name} is not a benchmark run: it has no "format" number')
    if data["format"] > FORMAT:
        raise ValueError(
            f"{name} was saved by a newer add2sort (format {data['format']}; this one reads up to "
            f"{FORMAT}). Update add2sort to open it."
        )
    try:
        run = serialisation.from_recorded(BenchmarkRun, data)
        for sweep in run.sweeps:
            _check_points(sweep)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{name} is damaged: {error}") from None
    return run


def _as_text(data: Any) -> Any:
    """JSON data without control characters in its strings, since the file may be a stranger's."""
    if isinstance(data, dict):
        return {printable(key): _as_text(item) for key, item in data.items()}
    if isinstance(data, list):
        return [_as_text(item) for item in data]
    return printable(data) if isinstance(data, str) else data


def _check_points(sweep: Sweep) -> None:
    """Raise ValueError for what no sweep could have measured, and no table or plot can show."""
    numbers = [sweep.bytes_each or 1, sweep.copy_bandwidth]
    for point in sweep.points:
        if point.contender not in sweep.contenders:
            raise ValueError(f"`{point.contender}` has a time, and is not among the contenders")
        numbers += [point.size, point.timing.device.median, point.timing.call.median]
        numbers += [] if sweep.bytes_each else [sweep.bytes_at(point.size)]
    if not all(1e-20 < number < 1e20 for number in numbers):
        raise ValueError(f"a size, a time or a rate of `{sweep.problem}` is out of all range")


def recorded_runs() -> list[BenchmarkRun]:
    """The runs that come with the course, one for each card."""
    return [load_run(path) for path in sorted(paths.RUNS.glob("*.json"))]
