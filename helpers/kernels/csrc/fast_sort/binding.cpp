// From tensors to pointers. Python has checked the arguments, and has made the plan.
//
// These operators allocate their own results and workspace, which takes a fraction of the time that
// it takes in Python. Their first arguments depend only on the sizes, so Python can bind them once.

#include <ATen/core/Tensor.h>
#include <ATen/cuda/EmptyTensor.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

#include "interface.h"

using at::Tensor;
using Launch = void (*)(const Task&, const Plan&, const Allocate&);

static int fraction_bits(at::ScalarType type) {
  switch (type) {
    case at::kBFloat16: return 7;
    case at::kHalf: return 10;
    case at::kFloat: return 23;
    case at::kDouble: return 52;
    default: return 0;
  }
}

static Tensor allocate(at::IntArrayRef shape, at::ScalarType type, at::Device device) {
  return Tensor(at::detail::empty_cuda(shape, type, device, std::nullopt));
}

// The results are contiguous. They have the shape of `x`, but may be shorter in `dim`.
static void run(Launch launch, const Plan& plan, int64_t dim, const Tensor& x, bool descending,
                const Tensor& values, int64_t* indices) {
  c10::cuda::CUDAGuard on_device(x.device());
  Tensor elements = x.contiguous(), workspace;
  Task task{elements.data_ptr(),
            values.data_ptr(),
            indices,
            /*rows*/ x.numel() / x.size(dim),
            /*length*/ x.size(dim),
            /*keep*/ values.size(dim),
            /*step*/ c10::multiply_integers(x.sizes().slice(dim + 1)),
            x.is_signed(),
            descending,
            fraction_bits(x.scalar_type()),
            c10::cuda::getCurrentCUDAStream()};
  // torch's allocator hands freed memory only to later work on the same stream.
  launch(task, plan, [&](int64_t bytes) {
    workspace = allocate({bytes}, at::kByte, x.device());
    return workspace.data_ptr();
  });
}

#if WITH_INDICES
template <Launch launch>
static std::tuple<Tensor, Tensor> first(Plan plan, int64_t keep, int64_t dim, const Tensor& x,
                                        bool descending) {
  at::DimVector shape(x.sizes());
  shape[dim] = keep;
  Tensor values = allocate(shape, x.scalar_type(), x.device());
  Tensor indices = allocate(shape, at::kLong, x.device());
  run(launch, plan, dim, x, descending, values, static_cast<int64_t*>(indices.data_ptr()));
  return {values, indices};
}

#define FIRST "(int[] plan, int keep, int dim, Tensor x, bool descending) -> (Tensor, Tensor)"

TORCH_LIBRARY(LIBRARY_NAME, m) {
  m.def("short_rows" FIRST, &first<sort_short_rows>);
  m.def("long_rows" FIRST, &first<sample_sort>);
  m.def("select" FIRST, &first<select_first>);
  m.def("warp_select" FIRST, &first<warp_select>);
}
#else
// `x` has one dimension. `out` is contiguous, and does not overlap it.
template <Launch launch>
static void bare_keys(Plan plan, const Tensor& x, const Tensor& out) {
  run(launch, plan, 0, x, false, out, nullptr);
}

#define BARE_KEYS "(int[] plan, Tensor x, Tensor(a!) out) -> ()"

TORCH_LIBRARY(LIBRARY_NAME, m) {
  m.def("short_rows" BARE_KEYS, &bare_keys<sort_short_rows>);
  m.def("long_rows" BARE_KEYS, &bare_keys<sample_sort>);
  // With this, the tests check the bound on scratch memory without a GPU.
  m.def("long_rows_workspace(int n, int[] plan) -> int",
        [](int64_t n, Plan plan) { return sort_workspace(1, n, n, plan); });
}
#endif
