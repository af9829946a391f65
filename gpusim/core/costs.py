"""What one instruction costs, counted for each warp that runs it.

The arguments are its `threads`, ascending, and the address that each of them touches.
"""

import numpy as np
from gpusim.core.hardware import WARP_SIZE
from gpusim.core.launch_record import SECTOR

Array = np.ndarray
BANKS = 32
WORD = 4  # bytes: what one bank gives in one pass


def _distinct(team: Array, item: Array) -> tuple[Array, Array]:
    """The distinct pairs, sorted. Teams are numbered again, from 0."""
    item, team = item - item.min(), np.cumsum(np.diff(team, prepend=team[0]) != 0)
    span = -(-(int(item.max()) + 1) // BANKS) * BANKS
    pairs = np.sort(team * span + item)
    return np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], span)


def sectors(threads: Array, addresses: Array) -> int:
    """The distinct 32-byte sectors of global memory that each warp touches, added up."""
    return len(_distinct(threads // WARP_SIZE, addresses // SECTOR)[0])


def bank_conflicts(
    threads: Array, addresses: Array, width: int, kind: str, in_turn: bool = False
) -> int:
    """The passes over shared memory beyond the least that each warp's access needs, added up.

    One pass reads or writes one word in each bank, for all the threads that want that word. So
    half a warp is served at a time if each thread wants 8 bytes, and a quarter for 16. Twice as
    many are, if they load in pairs that want the same bytes. Most atomics are `in_turn`: each
    thread needs a pass of its own.
    """
    words = max(width // WORD, 1)
    served = np.full(len(threads), WARP_SIZE // words)
    if words > 1 and kind == "load":
        served[_in_pairs(threads, addresses, 1) | _in_pairs(threads, addresses, 2)] *= 2
    item, banks = addresses // (WORD * words), BANKS // words
    item = item % banks + BANKS * (threads % WARP_SIZE) if in_turn else item
    team, item = _distinct(threads - threads % served, item)
    wanted = np.bincount(team * banks + item % banks, minlength=(team[-1] + 1) * banks)
    return int((wanted.reshape(-1, banks).max(axis=1) - 1).sum())


def _in_pairs(threads: Array, addresses: Array, distance: int) -> Array:
    """For each thread, whether in its warp every lane wants the same as lane ^ `distance`."""
    partner = np.searchsorted(threads, threads ^ distance).clip(max=len(threads) - 1)
    differs = (threads[partner] == threads ^ distance) & (addresses[partner] != addresses)
    return ~np.isin(threads // WARP_SIZE, threads[differs] // WARP_SIZE)
