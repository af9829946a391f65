"""Which accesses of different programs come in an order that a lock or a flag makes sure of.

A program *releases* a word with an atomic, and another *acquires* it with a later one. All that
the first did before is then visible to all that the second does afterwards. But here programs run
in turn, so any two atomics come in order. An acquire counts only if its program waited for it: a
loop, branch or mask depends on the value, and the atomic only looked, or tried to take a lock, or
was the last to change the word.
"""

import numpy as np
from gpusim.core.launch_record import Access, Launch


class Ordering:
    """Accesses are named by their positions in `Launch.accesses`."""

    def __init__(self, launch: Launch) -> None:
        accesses, numbers = launch.accesses, dict[tuple[int, ...], int]()
        self.program = np.array([numbers.setdefault(a.program, len(numbers)) for a in accesses])
        # The atomics that changed a word, and on whose results their programs then acted.
        self.is_ticket = np.array([a.changed and a.instruction.decides for a in accesses])
        self.synchronises = any(a.instruction.acquires and a.instruction.decides for a in accesses)
        if self.synchronises:
            self._known, self._clock_of = self._clocks(launch, len(numbers))
            self._covered_from = _covered_from(accesses)

    def _clocks(self, launch: Launch, programs: int) -> tuple[np.ndarray, np.ndarray]:
        """What the programs knew at one time or another, and which of those rows each access had.

        A row has, for each program, the position of its latest release that is known.
        """
        words = {
            i: (a.offsets[a.active] + launch.tensors[a.tensor].address).tolist()
            for i, a in enumerate(launch.accesses)
            if a.kind == "atomic"
        }
        changes = (i for i in words if launch.accesses[i].changed)
        last_to_change = {word: self.program[i] for i in changes for word in words[i]}
        clocks = [np.full(programs, -1, np.int32)]
        released: dict[int, np.ndarray] = {}
        latest, clock_of = [0] * programs, []
        for i, access in enumerate(launch.accesses):
            me, how = self.program[i], access.instruction
            if how.acquires and how.decides:
                tried = how.swaps or not access.changed
                awaited = [word for word in words[i] if tried or last_to_change[word] == me]
                if seen := [released[word] for word in awaited if word in released]:
                    clocks.append(np.max([clocks[latest[me]], *seen], axis=0))
                    latest[me] = len(clocks) - 1
            clock_of.append(latest[me])
            for word in words[i] if how.releases else ():
                released[word] = np.maximum(released.get(word, -1), clocks[latest[me]])
                released[word][me] = i
        return np.array(clocks), np.array(clock_of)

    def holds(self, one: np.ndarray, two: np.ndarray, barriers: bool = True) -> np.ndarray:
        """Whether the earlier of each pair is sure to come first. Without `barriers`: whether it
        would be, if there were a barrier before each release.
        """
        earlier, later = np.minimum(one, two), np.maximum(one, two)
        if not self.synchronises:
            return np.zeros(earlier.shape, bool)
        needed = self._covered_from[earlier] if barriers else earlier
        return self._known[self._clock_of[later], self.program[earlier]] >= needed


def _covered_from(accesses: list[Access]) -> np.ndarray:
    """For each access, the earliest position at which a release vouches for it.

    One thread makes the release. It speaks for the lanes of other threads only after a barrier.
    """
    covered, after_barrier = np.arange(len(accesses)), len(accesses)
    for i in reversed(range(len(accesses) - 1)):
        access, following = accesses[i : i + 2]
        if (access.program, access.barriers) != (following.program, following.barriers):
            after_barrier = i + 1
        if access.offsets.size > 1:
            covered[i] = after_barrier
    return covered
