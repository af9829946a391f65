// From tensors to pointers. Python has checked the arguments, and has made the plan.
//
// These functions allocate their own results and workspace, which takes a fraction of the time that
// it takes in Python. Their first arguments depend only on the sizes, so Python can bind them once.
// They are not torch operators, because a call to an operator takes microseconds longer.

#include <ATen/core/Tensor.h>
#include <ATen/cuda/EmptyTensor.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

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

template <Launch launch>
static std::tuple<Tensor, Tensor> first(const Plan& plan, int64_t keep, int64_t dim,
                                        const Tensor& x, bool descending) {
  at::DimVector shape(x.sizes());
  shape[dim] = keep;
  Tensor values = allocate(shape, x.scalar_type(), x.device());
  Tensor indices = allocate(shape, at::kLong, x.device());
  run(launch, plan, dim, x, descending, values, static_cast<int64_t*>(indices.data_ptr()));
  return {std::move(values), std::move(indices)};
}

// `x` has one dimension. `out` is contiguous, and does not overlap it.
template <Launch launch>
static void bare_keys(const Plan& plan, const Tensor& x, const Tensor& out) {
  run(launch, plan, 0, x, false, out, nullptr);
}

PYBIND11_MODULE(LIBRARY_NAME, m) {
  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      std::rethrow_exception(error);
    } catch (const c10::Error&) {
      torch::translate_exception_to_python(error);  // for example, to torch.OutOfMemoryError
    }
  });
  py::call_guard<py::gil_scoped_release> without_gil;
#if WITH_INDICES
  m.def("short_rows", &first<sort_short_rows>, without_gil);
  m.def("long_rows", &first<sample_sort>, without_gil);
  m.def("select", &first<select_first>, without_gil);
  m.def("warp_select", &first<warp_select>, without_gil);
#else
  m.def("short_rows", &bare_keys<sort_short_rows>, without_gil);
  m.def("long_rows", &bare_keys<sample_sort>, without_gil);
#endif
#if WITH_RADIX_SORT
  m.def("radix_sort", &first<radix_sort>, without_gil);
#endif
  // With this, the tests check the bound on scratch memory without a GPU.
  m.def("workspace_bytes", &sort_workspace);
}
