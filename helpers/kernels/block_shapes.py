"""The shape of `fast_sort`'s blocks, by the card and by the width of the keys.

A block waits for memory and at barriers, so at least two have to fit on a multiprocessor (SM), with
enough registers for the keys that their threads hold. tests/helpers/kernels/test_block_shapes.py
checks that they do. The shapes have been timed only on an H100 and an H200.
"""

from typing import NamedTuple


class Shape(NamedTuple):
    threads: int
    items: int  # keys in each thread's registers
    blocks: int  # on one SM; this sets how many registers a thread may have

    @property
    def capacity(self) -> int:
        return self.threads * self.items


# By the kB of shared memory in an SM, and then by the bytes in a key.
SHAPES = {
    228: {4: Shape(512, 20, 3), 8: Shape(512, 16, 2), 16: Shape(512, 8, 2)},  # H100, H200, B200
    164: {4: Shape(512, 20, 2), 8: Shape(256, 16, 3), 16: Shape(256, 8, 3)},  # A100
    100: {4: Shape(256, 20, 2), 8: Shape(256, 16, 2), 16: Shape(256, 8, 2)},  # RTX 30, 40 and 50
    64: {4: Shape(256, 20, 2), 8: Shape(256, 8, 2), 16: Shape(256, 4, 2)},  # T4, RTX 20
}


def shape_for(shared_bytes_per_sm: int, key_bytes: int) -> Shape:
    return SHAPES[max(kb for kb in SHAPES if 1024 * kb <= shared_bytes_per_sm)][key_bytes]
