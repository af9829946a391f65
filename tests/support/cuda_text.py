"""Small CUDA C++ kernels for tests. The body starts on line 3."""

import helpers
import torch


def kernel(body, before=""):
    head = "__global__ void k(const int* x, int* out) { int t = threadIdx.x, b = blockIdx.x;"
    return helpers.cuda(f"{before}\n{head}\n{body}\n}}").k


def tensors(n=64, device=helpers.DEVICE):
    x = torch.arange(n, dtype=torch.int32, device=device)
    return x, torch.zeros_like(x)


def run(body, settings=(1, 64), n=64, before=""):
    x, out = tensors(n)
    kernel(body, before)[settings](x, out)
    return out.tolist()


def traced(body, settings=(1, 64), n=64, before=""):
    return helpers.trace(kernel(body, before)[settings], *tensors(n))
