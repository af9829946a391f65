"""A learner's folder of lessons: where it is, its ledger, and its backups.

The ledger is a JSON file in the folder. For each copied file, it has the digest of the course's
original at the time of copying. So a file that the learner has edited can be told from a file that
is only out of date.
"""

import hashlib
import json
from pathlib import Path

from helpers import paths
from helpers.course import contents
from helpers.files import create_file, replace_file

WORK_FOLDER = "my-lessons"


def find_folder(named: Path | None) -> Path:
    """The folder that `add2sort start [DIR]` means. From inside a learner's folder, that folder."""
    here = Path.cwd()
    if named:
        places = [named, *(one for one in (here, *here.parents) if Path(one.name) == named)]
    else:
        places = [here, here / WORK_FOLDER, *here.parents]
        places += [paths.ROOT / WORK_FOLDER] if here.is_relative_to(paths.ROOT) else []
    existing = (place for place in places if (place / contents.LEDGER).exists())
    return next(existing, named or here / WORK_FOLDER)


def back_up(folder: Path, name: str, content: bytes) -> str:
    """Save a file that is about to be replaced. Returns the backup's path within `folder`."""
    kept = create_file(folder / contents.EARLIER / name, content, like=folder / name)
    return kept.relative_to(folder).as_posix()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_ledger(folder: Path, ledger: dict[str, str]) -> None:
    replace_file(folder / contents.LEDGER, json.dumps(ledger, indent=1).encode())


def read_ledger(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / contents.LEDGER).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):  # Then every copy counts as edited.
        return {}
