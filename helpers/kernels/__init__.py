"""The hardened, tuned versions of what the course builds. docs/kernels.md has their contract.

Shared by all
    contract, linear            argument checks and buffers; derivatives of the linear kernels
In Triton
    vector_add, reduction       `add` and `reduce_sum`
    counting, byte_counting     `histogram`, and its method for bytes on tensor cores
    prefix_sum, look_back       `scan`, and its decoupled look-back
    ordered_keys, bitonic       floats as integers in the same order; a sorting network
    row_sort                    `sort_rows`
    radix, radix_pass           `radix_sort`: its host code, and its kernels
In CUDA C++, which is in csrc/
    cuda_build, cuda_build_child   `load_cuda`: building C++ with nvcc, and caching the result
    cub, cub_versions           `cub_sort`, and the plain CUB calls that the benchmarks time
    fast, sorting               `fast_sort`; `sort`, `argsort` and `topk`
    sort_engine                 builds and launches their kernels. Start at fast_sort/interface.h
    sort_plans, block_shapes    the tuning of those kernels
CUDA graphs
    graph_cache, graph_capture  `GraphCache`, and a capture that cleans up after a failure
The teaching sort, which lessons show and checks use
    team, sort_parts, tuned_sort   lessons 14, 15 and 16
    snippets                    reads their C++ from csrc/lessons/
"""

from typing import TYPE_CHECKING

from helpers.lazy import LazyNames

_LAZY = LazyNames(__name__, __file__)
__all__ = list(_LAZY.home_of)

if TYPE_CHECKING:
    from helpers.kernels.counting import histogram as histogram
    from helpers.kernels.cub import cub_sort as cub_sort
    from helpers.kernels.cub import cub_sort_pairs as cub_sort_pairs
    from helpers.kernels.cuda_build import load_cuda as load_cuda
    from helpers.kernels.fast import fast_sort as fast_sort
    from helpers.kernels.graph_cache import GraphCache as GraphCache
    from helpers.kernels.prefix_sum import scan as scan
    from helpers.kernels.radix import radix_sort as radix_sort
    from helpers.kernels.radix import radix_sort_pairs as radix_sort_pairs
    from helpers.kernels.reduction import reduce_sum as reduce_sum
    from helpers.kernels.row_sort import sort_rows as sort_rows
    from helpers.kernels.sorting import argsort as argsort
    from helpers.kernels.sorting import sort as sort
    from helpers.kernels.sorting import topk as topk
    from helpers.kernels.vector_add import add as add
else:
    __getattr__ = _LAZY.load


def __dir__() -> list[str]:
    return __all__
