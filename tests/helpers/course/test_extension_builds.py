"""A submission's plain `load_inline` builds with the course's nvcc, and with nothing set up."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import pytest
import torch
from helpers.course.judge import extension_builds

CPP = """
#include <torch/library.h>
int64_t runtime();
TORCH_LIBRARY(judged, m) { m.def("runtime", &runtime); }
"""
CUDA = """
#include <cstdint>
__global__ void kernel(float* x) { x[threadIdx.x] = 1; }
int64_t runtime() { int version = 0; cudaRuntimeGetVersion(&version); return version; }
"""


def build(cache):
    os.environ.pop("CUDA_HOME", None)
    os.environ.update(TORCH_EXTENSIONS_DIR=str(cache), TORCH_CUDA_ARCH_LIST="8.0")
    extension_builds.offer_toolkit()
    options = {"no_implicit_headers": True, "is_python_module": False}
    extension_builds.cpp_extension.load_inline("judged", CPP, CUDA, **options)
    (folder,) = cache.glob("*/judged-*")
    (folder / "lock").touch()
    extension_builds.cpp_extension.load_inline("judged", CPP, CUDA, **options)
    return torch.ops.judged.runtime() // 1000


@pytest.mark.no_gpu
@pytest.mark.nvcc
@pytest.mark.slow
def test_load_inline_builds_and_survives_an_abandoned_lock(tmp_path):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        assert apart.submit(build, tmp_path).result(240) == int(torch.version.cuda.split(".")[0])
