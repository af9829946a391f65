"""`cub::DeviceRadixSort` for torch tensors. The C++ is in csrc/."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from helpers import device
from helpers.kernels import contract
from helpers.kernels.cub_versions import Cub, toolkit_cub
from helpers.kernels.cuda_build import load_files

# The float types are those of nan_last.cuh. Values are only moved, so only their width matters.
KEY_IN_CPP = {
    torch.float16: "Float16",
    torch.bfloat16: "BFloat16",
    torch.float32: "Float32",
    torch.float64: "Float64",
    torch.int32: "int32_t",
    torch.int64: "int64_t",
}
VALUE_IN_CPP = {1: "uint8_t", 2: "uint16_t", 4: "uint32_t", 8: "uint64_t"}
BARE_KEY_IN_CPP = {
    torch.float32: "float",
    torch.float64: "double",
    torch.int32: "int32_t",
    torch.int64: "int64_t",
}

SORT, TOPK = ("cub_sort.cpp", "cub_sort.cu"), ("cub_topk.cpp", "cub_topk.cu")

T = TypeVar("T")
Pair = tuple[torch.Tensor, torch.Tensor]


def cub_sort(x: torch.Tensor, out: torch.Tensor | None = None) -> torch.Tensor:
    """The 1-D tensor `x` in ascending order, NaNs last. The first call for a dtype compiles."""
    contract.check_tensor("x", x, contract.KEY_TYPES, ndim=1)
    contract.refuse_derivative("x", x)
    contract.check_out(out, x)
    device.require_gpu("cub_sort")
    with contract.on_device_of(x):
        x = x.contiguous()
        result = contract.destination(out, x)  # CUB cannot sort in place
        if n := x.numel():
            ops = _operators(KEY_IN_CPP[x.dtype], _count_in_cpp(n))
            ops.sort(_workspace(ops, x), x, result)
        return contract.deliver(result, out)


def cub_sort_pairs(keys: torch.Tensor, values: torch.Tensor) -> Pair:
    """The keys sorted, and the values in the same order. Equal keys keep their order."""
    contract.check_tensor("keys", keys, contract.KEY_TYPES, ndim=1)
    contract.refuse_derivative("keys", keys)
    _check_values(values, keys)
    device.require_gpu("cub_sort_pairs")
    with contract.on_device_of(keys):
        keys, values = keys.contiguous(), values.contiguous()
        keys_out, values_out = torch.empty_like(keys), torch.empty_like(values)
        if n := keys.numel():
            value = VALUE_IN_CPP[values.itemsize]
            ops = _operators(KEY_IN_CPP[keys.dtype], _count_in_cpp(n), value)
            ops.sort(_workspace(ops, keys), keys, keys_out, values, values_out)
        return keys_out, values_out


def bare_cub(
    x: torch.Tensor, out: torch.Tensor, cub: Cub | None = None
) -> Callable[[], torch.Tensor]:
    """The benchmarks' baseline: a function that makes one plain `SortKeys` call from `x` to `out`.

    The keys are plain C++ numbers, so NaNs with the sign bit set come first. The workspace is
    allocated here, once. `cub` is one of `available_cubs()`, and by default the toolkit's.
    """
    _check_bare_keys(x)
    contract.check_matches("out", out, "x", x)
    if not out.is_contiguous() or contract.overlaps(x, out):
        raise ValueError("a bare CUB call needs x and out contiguous and apart")
    device.require_gpu("bare_cub")
    with contract.on_device_of(x):
        key = BARE_KEY_IN_CPP[x.dtype]
        ops = _operators(key, _count_in_cpp(len(x)), None, cub or toolkit_cub())
        return _prepared(ops.sort.default, (_workspace(ops, x), x, out), out)


def bare_cub_pairs(x: torch.Tensor, values: torch.Tensor, cub: Cub) -> Callable[[], Pair]:
    """As `bare_cub`, for `SortPairs`. Every call fills and returns the same two tensors."""
    _check_bare_keys(x)
    _check_values(values, x)
    device.require_gpu("bare_cub_pairs")
    with contract.on_device_of(x):
        key, value = BARE_KEY_IN_CPP[x.dtype], VALUE_IN_CPP[values.itemsize]
        ops, values = _operators(key, _count_in_cpp(len(x)), value, cub), values.contiguous()
        out = torch.empty_like(x), torch.empty_like(values)
        return _prepared(ops.sort.default, (_workspace(ops, x), x, out[0], values, out[1]), out)


def bare_cub_topk(x: torch.Tensor, k: int, cub: Cub) -> Callable[[], Pair]:
    """As `bare_cub_pairs`, for `DeviceTopK`: the `k` largest keys, and their int64 indices.

    They come in any order, and among equal keys any may be chosen.
    """
    _check_bare_keys(x)
    if not 1 <= k <= len(x):
        raise ValueError(f"k must be from 1 to {len(x)}, but is {k}")
    if not cub.has_topk:
        raise ValueError(f"CUB {cub.version} has no DeviceTopK")
    device.require_gpu("bare_cub_topk")
    with contract.on_device_of(x):
        ops = _operators(BARE_KEY_IN_CPP[x.dtype], _count_in_cpp(len(x)), None, cub, TOPK)
        out = x.new_empty(k), x.new_empty(k, dtype=torch.int64)
        return _prepared(ops.topk.default, (_workspace(ops, x, k), x, *out), out)


def _prepared(operator: Any, arguments: tuple[torch.Tensor, ...], result: T) -> Callable[[], T]:
    def run() -> T:
        operator(*arguments)
        return result

    return run


def _check_bare_keys(x: torch.Tensor) -> None:
    contract.check_tensor("x", x, BARE_KEY_IN_CPP, ndim=1)
    contract.refuse_derivative("x", x)
    if not x.is_contiguous():
        raise ValueError("a bare CUB call needs x contiguous")


def _check_values(values: torch.Tensor, keys: torch.Tensor) -> None:
    contract.check_tensor("values", values, ndim=1)
    contract.check_matches("values", values, "keys", keys, values.dtype)
    contract.refuse_derivative("values", values)
    if values.itemsize not in VALUE_IN_CPP:
        raise TypeError(f"values has dtype {values.dtype}; supported: any of 1, 2, 4 or 8 bytes")


def _workspace(ops: Any, keys: torch.Tensor, *sizes: int) -> torch.Tensor:
    # torch's allocator is the cache: it hands the same block back on the next call, keeps
    # streams apart, and reserves the block for a graph that captures it.
    return keys.new_empty(ops.workspace_bytes(keys.numel(), *sizes), dtype=torch.uint8)


def _count_in_cpp(n: int) -> str:
    return "int32_t" if n < 2**31 else "int64_t"


@functools.cache
def _operators(
    key: str,
    count: str,
    value: str | None = None,
    bare: Cub | None = None,
    files: tuple[str, str] = SORT,
) -> Any:
    """Build one call, when it is first needed. All of them together would take many minutes."""
    macros = {"KEY_T": key, "COUNT_T": count, "VALUE_T": value, "BARE_CUB": bare and bare.number}
    defines = {name: text for name, text in macros.items() if text}
    return load_files(*files, defines, headers=bare.headers if bare else None)
