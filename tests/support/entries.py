"""Files for `add2sort export`, as a learner would write them."""

TRITON_ADD = """\
import helpers  # chooses the mode
import torch
import triton
import triton.language as tl
from task import input_t, output_t

BLOCK = 1024 if helpers.HAS_GPU else 4096


@triton.jit
def add(a, b, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(a + i, i < n) + tl.load(b + i, i < n), i < n)


def custom_kernel(data: input_t) -> output_t:
    a, b, out = data
    result = torch.empty(a.shape, dtype=a.dtype, device=helpers.DEVICE)
    add[(triton.cdiv(a.numel(), BLOCK),)](a.contiguous(), b.contiguous(), result, a.numel(), BLOCK)
    return out.copy_(result)
"""

# Each way to name a kernel, each width of argument, two axes, and over 48 kB of shared memory.
CUDA_ADD = '''\
import helpers
from helpers.kernels import team

kernels = helpers.cuda(team.TOOLS, r"""
#include <cuda_fp16.h>
template <int SLOT> __global__ void stage(const half* a, float* sums, long long n) {
  extern __shared__ float tile[];
  long long i = (blockIdx.y * gridDim.x + blockIdx.x) * THREADS + threadIdx.x;
  if (i < n) tile[SLOT + threadIdx.x] = __half2float(a[i]);
  __syncthreads();
  if (i < n) sums[i] = tile[SLOT + threadIdx.x];
}
__global__ void add(float* sums, bool wanted, const half* b, float scale, int n) {
  int i = blockIdx.x * THREADS + threadIdx.x;
  if (wanted && i < n) sums[i] += scale * __half2float(b[i]);
}
extern "C" __global__ void narrow(const float* sums, half* out, double scale, unsigned n) {
  unsigned i = blockIdx.x * THREADS + threadIdx.x;
  if (i < n) out[i] = __float2half(sums[i] * float(scale));
}
""")


def custom_kernel(data):
    a, b, out = data
    n, blocks = a.numel(), (a.numel() + 255) // 256
    sums, result = a.new_empty(n).float(), a.new_empty(a.shape)
    kernels["stage<13000>"][((blocks + 1) // 2, 2), 256, 54_000](a.contiguous(), sums, n)
    kernels.add[blocks, 256](sums, True, b.contiguous(), 1, n)
    kernels.narrow[blocks, (256,)](sums, result, 1.0, n)
    return out.copy_(result)
'''
