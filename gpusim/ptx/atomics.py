"""Atomic updates. Threads that want one address are served in a shuffled order."""

from collections.abc import Callable

import numpy as np
from gpusim.core.number_formats import ELEMENTS, flushed, unsigned
from gpusim.ptx.instruction_table import Array, Group, NotModelled, Operands, Step, builds
from gpusim.ptx.memory_instructions import Access
from gpusim.ptx.ptx_parser import Instruction
from gpusim.ptx.spaces import elements_of, space_of

Update = Callable[..., Array]  # the new value, from the old one and the operands
_UPDATES: dict[str, Update] = {
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "exch": lambda old, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
    "inc": lambda old, last: np.where(old >= last, 0, old + 1),
    "dec": lambda old, last: np.where((old == 0) | (old > last), last, old - 1),
}
_LONG_QUEUE = 128


def _adder(type_name: str) -> Update:
    """For the floats that NumPy lacks, and for pairs."""
    element = ELEMENTS[type_name.removesuffix("x2")]

    def add(old: Array, more: Array) -> Array:
        a, b = (element.decode(x.view(element.dtype)) for x in (old, more))
        return element.encode(a + b).view(old.dtype)

    return add


def _add_flushing(old: Array, more: Array) -> Array:
    """In global memory, a subnormal float32 counts as zero. In shared memory it does not."""
    return flushed(flushed(old) + flushed(more))


def _serve(update: Update, memory: Array, indices: Array, values: list[Array]) -> Array:
    """Apply the updates, whose `indices` ascend, in their order. Returns what each one found."""
    found = np.empty(len(indices), memory.dtype)
    starts = np.flatnonzero(np.diff(indices, prepend=-1))
    lengths = np.diff(starts, append=len(indices))
    ufunc = np.add if update is _add_flushing else update
    if isinstance(ufunc, np.ufunc):
        for i in np.flatnonzero(lengths > _LONG_QUEUE):
            turns, at = slice(starts[i], starts[i] + lengths[i]), indices[starts[i]]
            queue = np.concatenate([memory[at, None], values[0][turns]])
            states = ufunc.accumulate(queue, dtype=memory.dtype)
            if ufunc is update or update(states[:-1], queue[1:]).tobytes() == states[1:].tobytes():
                found[turns], memory[at], lengths[i] = states[:-1], states[-1], 0
        starts, lengths = starts[lengths > 0], lengths[lengths > 0]
    while len(starts):  # the first of every queue, then the second...
        at = indices[starts]
        old = found[starts] = memory[at]
        new = memory[at] = update(old, *(value[starts] for value in values))
        served = 1
        if len(starts) == 1 and lengths[0] > 1 and old.tobytes() == new.tobytes():
            served = _unchanged(update, old, [v[starts[0] :][: lengths[0]] for v in values])
            found[starts[0] :][:served] = old
        starts, lengths = starts[lengths > served] + served, lengths[lengths > served] - served
    return found


def _unchanged(update: Update, old: Array, queue: list[Array]) -> int:
    """How many updates in a row leave `old` as it is, as all do that wait for a lock."""
    changes = unsigned(update(old.repeat(len(queue[0])), *queue)) != unsigned(old)
    return max(int(changes.argmax()), 1) if changes.any() else len(changes)


@builds(["atom", "red"])
def _atomic(step: Instruction, operands: Operands) -> Step:
    target = step.operands[0] if step.opcode == "atom" else "_"
    address, *sources = step.operands[step.opcode == "atom" :]
    name = next((modifier for modifier in step.modifiers if modifier in _UPDATES), None)
    if name is None or isinstance(sources[0], tuple):
        raise NotModelled
    access = Access(step, operands, "atomic", address)
    type_name = access.type_name
    in_shared = _adder(type_name) if type_name in ("bf16", "f16x2", "bf16x2") else _UPDATES[name]
    in_global = _add_flushing if (name, type_name) == ("add", "f32") else in_shared
    readers = [operands.reader(source, type_name) for source in sources[: 1 + (name == "cas")]]
    write = operands.writer(target, type_name)

    def atomic(group: Group) -> None:
        machine = group.machine
        values = [group.spread(read(group)) for read in readers]
        found = np.empty(len(group.ids), access.dtype)
        for array, indices, lanes in access.places(group, []):
            update = in_global if space_of(array) == "global" else in_shared
            order = machine.shuffled(len(indices))
            order = order[np.argsort(indices[order], kind="stable")]
            served = np.arange(len(found))[lanes][order]
            memory = elements_of(array, access.dtype.itemsize).view(access.dtype)
            queue = [value[served] for value in values]
            old = found[served] = _serve(update, memory, indices[order], queue)
            if machine.order:
                machine.order.served(order, update(old, *queue) != old)
        write(group, found)

    return atomic
