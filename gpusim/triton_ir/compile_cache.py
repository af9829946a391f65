"""Compile with Triton, so that the result does not depend on the state of its cache on disk.

Triton trusts whatever files it finds there, and fails if it cannot write more. Here a damaged
entry is compiled again, and a temporary folder stands in for a cache that cannot be written.
"""

import hashlib
import re
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import triton
from gpusim.core.errors import Unavailable
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.cache import FileCacheManager
from triton.runtime.errors import PTXASError

# How ptxas refuses code. It can also fail because it was killed, or ran out of memory.
_REFUSAL = re.compile(r"^ptxas.*\b(error|fatal) +: (?!Memory allocation)", re.MULTILINE)


class _CheckedCache(FileCacheManager):
    """Keeps a checksum with each group, which is Triton's word for the files of one kernel."""

    def put_group(self, filename: str, group: dict[str, str]) -> str:
        self.put(_checksum(group), f"{filename}.sha256")
        return super().put_group(filename, group)

    def get_group(self, filename: str) -> dict[str, str] | None:
        with suppress(OSError, ValueError):
            group, kept = super().get_group(filename), self.get_file(f"{filename}.sha256")
            if group and kept and Path(kept).read_bytes() == _checksum(group):
                return group
        return None


def _checksum(group: dict[str, str]) -> bytes:
    return hashlib.sha256(b"".join(Path(file).read_bytes() for file in group.values())).digest()


def compile_kernel(source: ASTSource, target: GPUTarget, options: dict[str, Any]) -> Any:
    """`triton.compile`. Raises Unavailable if this machine cannot finish the compilation."""
    with triton.knobs.cache.scope():
        triton.knobs.cache.manager_class = _CheckedCache
        try:
            with suppress(OSError):
                return triton.compile(source, target, options)
            with tempfile.TemporaryDirectory() as folder:
                triton.knobs.cache.dir = folder
                return triton.compile(source, target, options)
        except (OSError, PTXASError) as error:
            if _REFUSAL.search(str(error)):
                raise
            raise Unavailable(f"Triton's compiler could not finish here: {error}") from None
