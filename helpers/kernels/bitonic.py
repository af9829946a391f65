"""A bitonic sorting network for one program's tile of integers, as Triton functions.

Each stage compares the elements whose positions differ in one bit. That takes one instruction an
element when a thread holds both partners. Otherwise the tile must first be dealt out afresh,
through shared memory. That is Triton's layout conversion, and costs as much as several stages.

So the stages are taken in groups that use only GROUP different bits. A thread that holds the
2**GROUP elements differing in those bits runs the whole group in its registers.

Triton has no way to ask for that, but it deals a tile out like cards: the last axes choose the
thread, and the first axes the register. Each stage therefore views the tile as 2 x 2 x ... x 2, an
axis for each bit, and permutes its group's axes to the front. Data moves only between groups.
"""

import triton
import triton.language as tl


@triton.jit
def bitonic_sort(x: tl.tensor, LOG_RUN: tl.constexpr, GROUP: tl.constexpr) -> tl.tensor:
    """Sort each run of 2**LOG_RUN elements of the 1-D integer tile `x`.

    Any GROUP gives the right answer. It is fastest when each thread holds 2**GROUP elements.
    """
    for level in tl.static_range(1, LOG_RUN + 1):
        x = _set_directions(x, level, LOG_RUN)
        for bit in tl.static_range(level - 1, -1, -1):
            x = _compare_exchange(x, tl.tuple(_axes(level, bit, x.numel, GROUP)))
    return x


@triton.jit
def cheapest_order(x: tl.tensor, GROUP: tl.constexpr) -> tl.tensor:
    """`x` reordered so that the first group needs no layout conversion. For a tile of one run."""
    return x.reshape(1 << GROUP, x.numel >> GROUP, can_reorder=True).trans().reshape(x.numel)


@triton.jit
def _compare_exchange(x: tl.tensor, AXES: tl.constexpr) -> tl.tensor:
    """One stage: in each pair along the last of AXES, put the smaller element first."""
    a, b = x.reshape([2] * len(AXES)).permute(AXES).split()
    pairs = tl.join(tl.minimum(a, b), tl.maximum(a, b))
    return pairs.permute(tl.tuple(_inverse(AXES))).reshape(x.numel)


@triton.jit
def _set_directions(x: tl.tensor, LEVEL: tl.constexpr, LAST_LEVEL: tl.constexpr) -> tl.tensor:
    """Invert the bits of every second run of 2**LEVEL, and undo the inversions of the level before.

    Inverting reverses the order, so these runs come out descending, as the next level needs.
    """
    halves = x.reshape(x.numel >> (LEVEL - 1), 1 << (LEVEL - 1))  # the runs of the level before
    half = tl.arange(0, halves.shape[0])[:, None]
    invert = tl.zeros(half.shape, x.dtype)
    if LEVEL > 1:
        invert ^= (half % 2).to(x.dtype)
    if LEVEL < LAST_LEVEL:
        invert ^= (half // 2 % 2).to(x.dtype)
    # -x - 1 is ~x. The GPU's multipliers are idle, while an xor would queue with the comparisons.
    return (halves * (1 - 2 * invert) - invert).reshape(x.numel)


@triton.constexpr_function
def _axes(level: int, bit: int, size: int, group: int) -> tuple[int, ...]:
    """The order of axes for one stage: the rest of its group first, and its own bit last."""
    bits = size.bit_length() - 1
    current: set[int] = set()
    group_of = {}
    for stage_level in range(1, bits + 1):
        for stage_bit in range(stage_level - 1, -1, -1):
            if len(current | {stage_bit}) > group:
                current = set()
            current.add(stage_bit)
            group_of[stage_level, stage_bit] = current
    order = sorted(range(bits), key=lambda b: (b == bit, b not in group_of[level, bit], -b))
    return tuple(bits - 1 - b for b in order)  # the highest bit is axis 0


@triton.constexpr_function
def _inverse(axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(list(axes).index(axis) for axis in range(len(axes)))
