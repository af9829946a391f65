"""CUDA C++ from a Python string: compiled by NVRTC, and launched on the GPU or on its model."""

from helpers.cuda_cpp.compiler import CompileError
from helpers.cuda_cpp.kernels import Kernel, Kernels, cuda
from helpers.cuda_cpp.resources import Occupancy

__all__ = ["CompileError", "Kernel", "Kernels", "Occupancy", "cuda"]
