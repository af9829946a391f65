"""The card that is modelled: a Hopper, with few multiprocessors so that a trace stays readable."""

NAME = "the course's model of a GPU"
ARCH = 90
MULTIPROCESSORS = 4
WARP_SIZE = 32
MAX_THREADS = 1024  # of one block
MAX_SHARED_BYTES = 232_448  # of one block
BLOCK_LIMITS = (1024, 1024, 64)
RESERVED_SHARED_BYTES = 1024  # that the system takes for each block
RESIDENT_WARPS = 64  # on one multiprocessor
RESIDENT_BLOCKS = 32
GRID_LIMITS = (2**31 - 1, 65535, 65535)
