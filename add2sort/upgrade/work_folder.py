"""A learner's folder of lessons: find it, fill it, and keep it up to date."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

from helpers import device, paths
from helpers.course import contents
from helpers.files import create_file, replace_file

WORK_FOLDER = "my-lessons"


def find_folder(named: Path | None) -> Path:
    """The folder that `add2sort start [DIR]` means. Inside one, it makes no second."""
    here = Path.cwd()
    if named:
        places = [named, *(one for one in (here, *here.parents) if Path(one.name) == named)]
    else:
        places = [here, here / WORK_FOLDER, *here.parents]
        places += [paths.ROOT / WORK_FOLDER] if here.is_relative_to(paths.ROOT) else []
    existing = (place for place in places if (place / contents.LEDGER).exists())
    return next(existing, named or here / WORK_FOLDER)


def copy_lessons(folder: Path, solutions: bool = False) -> None:
    """Copy what `folder` lacks, and update the rest without losing work.

    Each change is printed as it is made, so it is reported even if a later one fails.
    """
    if folder.resolve().is_relative_to(paths.NOTEBOOKS):
        raise ValueError(f"{folder} holds the course's generated notebooks; choose another folder")
    ledger = _read_ledger(folder)  # for each copy, the digest of the course's file at the time
    originals = {n: path.read_bytes() for n, path in _originals(folder, solutions)}
    missing = [name for name in originals if _is_missing(folder / name)]
    for name in missing:
        replace_file(folder / name, originals[name])
    copied = sum(name.endswith(".ipynb") for name in missing)
    print(f"Your lessons are in {folder.resolve()} ({copied} newly copied).")
    if (folder / WORK_FOLDER / contents.LEDGER).exists():
        print(f"A second set lies inside it, in {WORK_FOLDER}/, and is left as it is.")

    for name, content in originals.items():
        copy = folder / name
        if name.startswith(contents.REFERENCE) and (mine := copy.read_bytes()) != content:
            if ledger.get(name) == digest(content):
                continue
            if digest(mine) != ledger.get(name):
                print(f"Your {name} is now {keep(folder, name, mine)}.")
            replace_file(copy, content)
        if copy.read_bytes() == content:
            ledger[name] = digest(content)
    _write_ledger(folder, ledger)
    if device.CAN_RUN:  # finding an answer takes torch and Triton
        from add2sort.upgrade.upgrading import upgrade

        notebooks = {name: originals[name] for name in originals if name.endswith(".ipynb")}
        upgrade(folder, notebooks, ledger)
        _write_ledger(folder, ledger)
    contents.write_page(folder)


def keep(folder: Path, name: str, content: bytes) -> str:
    """Save a file that is about to be replaced. Returns its path within `folder`."""
    kept = create_file(folder / contents.EARLIER / name, content, like=folder / name)
    return kept.relative_to(folder).as_posix()


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _is_missing(copy: Path) -> bool:
    """An empty file counts, unless Jupyter can restore it from the backup of an unfinished save."""
    if not copy.exists():
        return True
    return not copy.stat().st_size and not copy.with_name(f".~{copy.name}").exists()


def _originals(folder: Path, solutions: bool) -> Iterator[tuple[str, Path]]:
    """Each of the course's files that belongs in `folder`, after its name there."""
    for path in sorted(paths.NOTEBOOKS.glob("*.ipynb")) + sorted(paths.SOLUTIONS.glob("*.ipynb")):
        name = path.relative_to(paths.NOTEBOOKS).as_posix()
        if solutions or path.parent == paths.NOTEBOOKS or (folder / name).exists():
            yield name, path
    for path in sorted([*paths.ROOT.glob("docs/*.*"), *paths.ROOT.glob("examples/*.py")]):
        yield f"{contents.REFERENCE}/{path.relative_to(paths.ROOT).as_posix()}", path


def _write_ledger(folder: Path, ledger: dict[str, str]) -> None:
    replace_file(folder / contents.LEDGER, json.dumps(ledger, indent=1).encode())


def _read_ledger(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / contents.LEDGER).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):  # then every copy counts as worked on
        return {}
