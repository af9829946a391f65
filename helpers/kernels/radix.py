"""A stable radix sort in Triton: count, scan and scatter for each digit, the lowest first."""

import torch
import triton
from helpers.kernels import contract
from helpers.kernels.radix_pass import count_kernel, reduce_kernel, scan_kernel, scatter_kernel

MAX_KEYS = 2**31 - 1  # places are 32-bit integers

DIGIT_BITS = 8
RADIX = 1 << DIGIT_BITS

# A tile belongs to 2**7 threads, which hold 2**GROUP keys each. A short input has too few such
# tiles to fill a GPU, so it gets tiles of half the size, and a compiled kernel of its own.
LOG_THREADS = 7
TILE_WARPS = (1 << LOG_THREADS) // 32
GROUP = 4
SHORT_INPUT = 2**18

# The scan runs as at most this many programs, each working through SCAN_ROWS tiles at a time.
MAX_CHUNKS = 512
SCAN_ROWS = 8
SCAN_WARPS = 2

# Values are only moved, so the kernels see them as integers with the same number of bytes.
CARRIERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def radix_sort(x: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
    """Sort the 1-D tensor `x`, of up to 2**31 - 1 keys. NaNs come last.

    Scratch memory is one copy of `x` and a table: at most 1.3 times `x`, plus 3 KB. An `out` that
    is strided, or that overlaps `x` without being `x`, takes one more copy.
    """
    _check_keys("x", x)
    contract.check_out(out, x)
    with contract.on_device_of(x):
        result = x if out is x and x.is_contiguous() else contract.destination(out, x)
        _sort(x, result)
        return contract.deliver(result, out)


def radix_sort_pairs(keys: torch.Tensor, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Sort `keys` as `radix_sort` does, and move `values` with them. Equal keys keep their order.

    The values may have any dtype of 1, 2, 4 or 8 bytes.
    """
    _check_keys("keys", keys)
    contract.check_tensor("values", values)
    contract.check_matches("values", values, "keys", keys, values.dtype)
    contract.refuse_derivative("values", values)
    carrier = CARRIERS.get(values.element_size())
    if carrier is None:
        raise TypeError(f"values has dtype {values.dtype}; supported: those of 1, 2, 4 or 8 bytes")
    with contract.on_device_of(keys):
        keys_out, values_out = contract.destination(None, keys), contract.destination(None, values)
        _sort(keys, keys_out, values.detach().view(carrier), values_out.view(carrier))
        return keys_out, values_out


def _check_keys(name: str, keys: torch.Tensor) -> None:
    contract.check_tensor(name, keys, contract.KEY_TYPES, ndim=1)
    contract.refuse_derivative(name, keys)
    if len(keys) > MAX_KEYS:
        raise ValueError(f"{name} has {len(keys)} keys, but the limit is {MAX_KEYS}")


def _sort(
    keys: torch.Tensor,
    keys_out: torch.Tensor,
    values: torch.Tensor | None = None,
    values_out: torch.Tensor | None = None,
) -> None:
    n = len(keys)
    if n == 0:
        return
    passes = 8 * keys.element_size() // DIGIT_BITS
    # With half-size tiles, the table would outgrow the scratch limit of two-byte keys.
    group = GROUP - 1 if n <= SHORT_INPUT and keys.element_size() > 2 else GROUP
    log_tile = LOG_THREADS + group
    tiles = triton.cdiv(n, 1 << log_tile)
    tiles_per_chunk = SCAN_ROWS * triton.cdiv(tiles, SCAN_ROWS * MAX_CHUNKS)
    chunks = triton.cdiv(tiles, tiles_per_chunk)

    table = torch.empty((tiles, RADIX), dtype=torch.int32, device=keys.device)
    sums = torch.empty((chunks, RADIX), dtype=torch.int32, device=keys.device)
    scan_arguments = (table, sums, tiles, tiles_per_chunk, RADIX, SCAN_ROWS)
    key_route = _route(keys, keys_out, passes)
    value_route = _route(values, values_out, passes)

    for i in range(passes):
        shift = i * DIGIT_BITS
        count_kernel[(tiles,)](
            key_route[i], table, n, shift, RADIX, 1 << log_tile, num_warps=TILE_WARPS
        )
        reduce_kernel[(chunks,)](*scan_arguments, num_warps=SCAN_WARPS)
        scan_kernel[(chunks,)](*scan_arguments, num_warps=SCAN_WARPS)
        buffers = (*key_route[i : i + 2], *value_route[i : i + 2])
        scatter_kernel[(tiles,)](
            *buffers, table, n, shift, RADIX, log_tile, group, num_warps=TILE_WARPS
        )


def _route(
    source: torch.Tensor | None, result: torch.Tensor | None, passes: int
) -> list[torch.Tensor | None]:
    """The buffers that the data visits: pass i reads entry i and writes entry i + 1.

    The number of passes is even, so they start by writing a spare buffer and end in `result`.
    """
    if source is None or result is None:
        return [None] * (passes + 1)
    if not source.is_contiguous():
        source = result.detach().copy_(source.detach())
    return [source, *[torch.empty_like(result), result] * (passes // 2)]
