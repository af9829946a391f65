"""Cut a worker off from the network with a seccomp filter, which needs no privilege.

As a script, this file loads the filter and then becomes the command in its arguments. That
process and its descendants cannot create a socket. The sockets that they inherit still work.
"""

import ctypes
import errno
import os
import sys
from collections.abc import Callable

_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EACCES  # SCMP_ACT_ALLOW and SCMP_ACT_ERRNO
_REFUSED_CALLS = (b"socket", b"io_uring_setup")  # an io_uring can create sockets too


def without_network(
    confinement: Callable[..., tuple[list[str], dict[str, str]]], *worker: object
) -> tuple[list[str], dict[str, str]]:
    """The command and environment that `confinement` gives for a worker, under the filter."""
    command, environment = confinement(*worker)
    return [sys.executable, "-I", "-S", __file__, *command], environment


def _load_filter() -> None:
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(library.seccomp_init(_ALLOW))
    for call in map(library.seccomp_syscall_resolve_name, _REFUSED_CALLS):
        _check(library.seccomp_rule_add_array(rules, _REFUSE, call, 0, None))
    _check(library.seccomp_load(rules))


def _check(status: int) -> None:
    if status < 0:
        sys.exit(f"seccomp cannot cut off the network here: {os.strerror(-status)}")


if __name__ == "__main__":
    _load_filter()
    os.execvp(sys.argv[1], sys.argv[1:])
