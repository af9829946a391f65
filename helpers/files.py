"""Write files so that a crash or a second writer loses nothing, and private files stay private."""

import contextlib
import itertools
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path


def replace_file(path: Path, content: bytes, like: Path | None = None) -> None:
    """Write `path` whole or not at all. It keeps its permissions, or takes those of `like`.

    A symbolic link stays a link. Writing what the file already holds needs no free space.
    """
    path = Path(os.path.realpath(path))
    if not like and path.is_file() and path.read_bytes() == content:
        with contextlib.suppress(OSError):
            path.touch()
        return
    with _staged(path, content, like or (path if path.is_file() else None)) as partial:
        partial.replace(path)


def create_file(path: Path, content: bytes, like: Path | None = None) -> Path:
    """Write a new file, whole, at `path` or else at "name-2", "name-3"... Returns which.

    If the content comes from another file, pass that as `like`, to copy its permissions.
    """
    others = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    with _staged(path, content, like) as partial:
        return next(name for name in itertools.chain([path], others) if _claim(name, partial))


def _claim(name: Path, partial: Path) -> bool:
    """Give `partial` this name, unless it is taken. The name never stands for an empty file."""
    try:
        name.hardlink_to(partial)  # atomic: it fails if another process has taken the name
    except OSError:  # the name is taken, or the file system has no hard links, like FAT
        if os.path.lexists(name):
            return False
        partial.rename(name)
    return True


@contextlib.contextmanager
def _staged(path: Path, content: bytes, like: Path | None) -> Iterator[Path]:
    """A temporary file beside `path` that holds `content`. It is deleted afterwards."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        partial.touch(0o600 if like else 0o666)
        partial.write_bytes(content)
        with partial.open("r+b") as file:
            os.fsync(file)  # or a power cut could save the new name before the content
        if like:
            _copy_permissions(like, partial)
        yield partial
    except OSError as error:
        if error.errno:  # name the user's file, and not the temporary one
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _copy_permissions(source: Path, target: Path) -> None:
    """Copy the group, owner, mode and ACL, as far as the user and the file system allow."""
    if os.name == "posix":
        with contextlib.suppress(OSError):
            os.chown(target, -1, source.stat().st_gid)
            os.chown(target, source.stat().st_uid, -1)
    with contextlib.suppress(OSError):
        shutil.copystat(source, target)
        target.touch()  # copystat also copied the old time
