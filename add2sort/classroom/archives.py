"""List the files in a folder or an archive. Nothing is unpacked to disk."""

import contextlib
import gzip
import io
import math
import re
import tarfile
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO

from helpers import units

MAX_FILE_BYTES = 200_000_000
MAX_DEPTH = 4  # archives, one inside the other
_MAX_LISTED = 200_000  # entries in a nested zip's index, folders and ignored files included
_MAX_NAME = 1000  # characters
_ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.gz)$", re.IGNORECASE)
_IGNORED = re.compile(
    r"(^|/)((\.[^/]*|__MACOSX|__pycache__|site-packages)/"
    r"|(\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini)$)"
)
# RuntimeError is what zipfile raises for a password or an unknown method.
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError)


class Unreadable(ValueError):
    """A file or an archive cannot be read. The message becomes a note in the gradebook."""


@dataclass(frozen=True)
class FileEntry:
    """A file in a folder or in an archive. Its content is read only on demand."""

    name: str
    modified: float
    size: int
    opener: Callable[[], IO[bytes] | None] | None  # None for a link

    def read(self) -> bytes:
        if self.size > MAX_FILE_BYTES:
            raise Unreadable(f"the file is too large, at {units.size(self.size)}")
        with _errors_as_unreadable("file"), self.open() as file:
            return file.read(self.size)

    def open(self) -> IO[bytes]:
        if not (file := self.opener and self.opener()):  # a link could lead to the solutions
            raise Unreadable("it is a link or a device, not an ordinary file")
        return file


@dataclass
class Quota:
    """How much an archive may hold, with the archives inside it. This stops zip bombs."""

    files: int
    size: int
    code: float = math.inf  # characters. Once it is parsed, code takes far more memory than text
    outer: "Quota | None" = None  # of the enclosing archive, which is charged too
    files_seen: int = 0
    size_seen: int = 0
    code_seen: int = 0

    def spend(self, files: int = 0, size: int = 0, code: int = 0) -> None:
        if self.files_seen + files > self.files:
            raise Unreadable(f"the archive holds more than {self.files:,} files")
        if self.size_seen + size > self.size:
            raise Unreadable(f"the archive unpacks to more than {units.size(self.size)}")
        if self.code_seen + code > self.code:
            raise Unreadable(f"its archive holds more than {units.size(self.code)} of code")
        if self.outer:
            self.outer.spend(files, size, code)
        self.files_seen += files
        self.size_seen += size
        self.code_seen += code


# For the download of a whole class, and for an archive inside it.
ON_DISK, NESTED = Quota(50_000, 10_000_000_000), Quota(2000, 500_000_000, 5_000_000)


def is_archive(name: str) -> bool:
    return bool(_ARCHIVE.search(name))


def entry_at(path: Path, name: str) -> FileEntry:
    status = path.lstat()
    opener = (lambda: path.open("rb")) if path.is_file() and not path.is_symlink() else None
    return FileEntry(name, status.st_mtime, status.st_size, opener)


def entries_under(folder: Path, leave_out: list[Path]) -> Iterator[FileEntry]:
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        is_file = path.is_symlink() or not path.is_dir()
        if is_file and not _IGNORED.search(name) and not any(map(path.is_relative_to, leave_out)):
            yield entry_at(path, name)


@contextlib.contextmanager
def opened(
    archive: FileEntry, outer: Quota | None, depth: int
) -> Iterator[tuple[list[FileEntry], Quota]]:
    """The files in an archive that lies inside `depth` others, and the archive's quota."""
    if depth >= MAX_DEPTH:
        raise Unreadable(f"archives are nested more than {MAX_DEPTH} deep")
    quota = replace(NESTED, outer=outer) if depth else replace(ON_DISK)
    with contextlib.ExitStack() as stack:
        with _errors_as_unreadable("archive"):
            file = stack.enter_context(_in_memory(archive) if depth else archive.open())
            is_zip = archive.name.lower().endswith(".zip")
            entries = list(_in_zip(file) if is_zip else _in_tar(file, quota.files))
        kept = [entry for entry in map(_with_safe_name, entries) if not _IGNORED.search(entry.name)]
        quota.spend(len(kept), sum(entry.size for entry in kept))
        yield sorted(kept, key=lambda entry: entry.name), quota


def _in_memory(archive: FileEntry) -> IO[bytes]:
    content = archive.read()
    # Each entry of a zip's index begins with these bytes, and zipfile loads all of it at once.
    if content.count(b"PK\x01\x02") > _MAX_LISTED:
        raise Unreadable(f"the archive holds more than {NESTED.files:,} files")
    return io.BytesIO(content)


def _with_safe_name(entry: FileEntry) -> FileEntry:
    name = entry.name[-_MAX_NAME:]
    parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".", "..")]
    return replace(entry, name="/".join(parts) or "no name")


def _in_zip(file: IO[bytes]) -> Iterator[FileEntry]:
    archive = zipfile.ZipFile(file)

    def opener(member: zipfile.ZipInfo) -> IO[bytes]:
        if member.flag_bits & 1:
            raise Unreadable("the file is locked with a password")
        # With any other method, a few bytes can unpack to more than the size that is listed.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise Unreadable("the file is packed by an unusual method: unpack it yourself")
        return archive.open(member)

    for member in archive.infolist():
        name = member.filename
        if not member.flag_bits & 0x800:  # Many programs write UTF-8 names, and do not say so.
            with contextlib.suppress(UnicodeError):
                name = name.encode("cp437").decode()
        if not name.endswith(("/", "\\")):
            modified = time.mktime((*member.date_time, 0, 0, -1))
            yield FileEntry(name, modified, member.file_size, partial(opener, member))


def _in_tar(file: IO[bytes], most_files: int) -> Iterator[FileEntry]:
    """A tar file has no index, so it is read whole, within the size of a nested archive."""
    packed = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    content = (gzip.GzipFile(fileobj=file) if packed else file).read(NESTED.size + 1)
    replace(NESTED).spend(0, len(content))
    archive = tarfile.TarFile(fileobj=io.BytesIO(content))
    count = Quota(most_files, 0)
    for member in archive:
        count.spend(1, 0)
        if not member.isdir():
            opener = partial(archive.extractfile, member) if member.isfile() else None
            yield FileEntry(member.name, member.mtime, member.size, opener)


@contextlib.contextmanager
def _errors_as_unreadable(what: str) -> Iterator[None]:
    try:
        yield
    except Unreadable:
        raise
    except (OSError, ValueError, *_DAMAGE) as error:
        if reason := getattr(error, "strerror", None):
            raise Unreadable(f"the {what} cannot be opened ({reason})") from None
        raise Unreadable(f"the {what} is damaged ({str(error)[:100]})") from None
