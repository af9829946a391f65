"""Code that was written for `torch.sort`, `argsort` and `topk` works with ours."""

import numpy as np
import pytest
import torch
from helpers import DEVICE, kernels
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close


def distinct(*shape):
    """No ties, since torch may break them in any way."""
    order = torch.randperm(torch.Size(shape).numel(), generator=torch.Generator().manual_seed(0))
    return order.float().view(shape).to(DEVICE)


def assert_same(ours, theirs):
    assert_close(ours, theirs, rtol=0, atol=0)


def empty_pair(x):
    return x.new_empty(0), x.new_empty(0, dtype=torch.int64)


CALLS = {
    "stable": lambda m, x: m.sort(x, stable=True, dim=0, descending=True),
    "not stable": lambda m, x: m.argsort(x, stable=False),
    "stable is None": lambda m, x: m.sort(x, stable=None),
    "five arguments": lambda m, x: m.topk(x, 2, 0, False, True),
    "not sorted": lambda m, x: m.topk(x, 2, sorted=False).values.sum(-1),
    "input and axis": lambda m, x: m.topk(input=x, k=2, axis=0),
    "x": lambda m, x: m.sort(x=x),
    "tensors for k and dim": lambda m, x: m.topk(x, (x < 3).sum(), torch.tensor(0)),
    "NumPy's integers": lambda m, x: m.topk(x, np.int32(2), np.int64(0)),
    "a scalar": lambda m, x: (m.sort(x[0, 0]), m.argsort(x[0, 0], 0), m.topk(x[0, 0], 1)),
    "none of a scalar": lambda m, x: m.topk(x[0, 0].cpu(), 0),
    "none of a row": lambda m, x: m.topk(x, 0),
    "a parameter": lambda m, x: m.sort(torch.nn.Parameter(x)),
    "an empty out": lambda m, x: m.topk(x, 3, out=empty_pair(x)),
    "in place": lambda m, x: (m.sort(x, out=(x, empty_pair(x)[1])), x),
    "a strided out": lambda m, x: m.argsort(x, stable=True, out=x.T.long().contiguous().T),
    "inference mode": torch.inference_mode()(lambda m, x: m.topk(x + 1, 2)),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_what_torchs_gives(name):
    assert_same(*(CALLS[name](module, distinct(4, 5)) for module in (kernels, torch)))


def test_out_is_what_is_returned():
    out = empty_pair(x := distinct(4, 5))
    assert all(a is b for a, b in zip(kernels.sort(x, out=out), out, strict=True))
    assert kernels.argsort(x, out=out[1]) is out[1]


def all_three(m, dim=-1, k=2):
    return lambda x: (*m.sort(x, dim, True), m.argsort(x, dim), *m.topk(x, k, dim))


@pytest.mark.parametrize("batch", [0, 1, 2])
@pytest.mark.parametrize("dim", [-2, -1, 0, 1])
def test_vmap(batch, dim):
    x = distinct(3, 4, 5)
    assert_same(*(torch.vmap(all_three(m, dim), batch)(x) for m in (kernels, torch)))


def test_vmap_over_rows_and_then_scalars():
    x = distinct(3, 4)
    for dim in (0, -1):
        values, indices, *_ = torch.vmap(torch.vmap(all_three(kernels, dim, 1)))(x)
        assert_same((values, indices), (x, torch.zeros_like(indices)))


def test_vmap_does_not_sort_the_batch():
    with pytest.raises(ValueError, match=r"dim is -2, but x has shape \(4,\)"):
        torch.vmap(all_three(kernels, -2))(distinct(3, 4))


TRANSFORMS = {
    "vmap of grad": lambda f: torch.vmap(torch.func.grad(f)),
    "grad of vmap": lambda f: torch.func.grad(lambda x: torch.vmap(f)(x).sum()),
    "jacfwd": torch.func.jacfwd,
    "jacrev": torch.func.jacrev,
    "hessian": torch.func.hessian,
    "functionalize": torch.func.functionalize,
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_transform_of_torch_func(name):
    def loss(m):
        return lambda x: (m.topk(x, 2).values ** 2 * m.sort(x).values[..., :2]).sum()

    assert_same(*(TRANSFORMS[name](loss(m))(distinct(3, 4)) for m in (kernels, torch)))


@pytest.mark.parametrize("strict", [False, True])
def test_export_with_free_sizes(strict):
    class Model(torch.nn.Module):
        def forward(self, x):
            return all_three(kernels)(x), kernels.topk(x, x.shape[0]).values

    free = {0: torch.export.Dim("rows"), 1: torch.export.Dim("length")}
    program = torch.export.export(Model(), (distinct(3, 8),), dynamic_shapes=[free], strict=strict)
    for x in (distinct(2, 5), distinct(7, 20_000)):
        assert_same(program.module()(x), (all_three(torch)(x), x.topk(len(x)).values))


@pytest.mark.parametrize("tracer", [torch.jit.trace, lambda f, x: make_fx(f)(x)])
@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_a_tracer_records_the_operators(tracer):
    traced = tracer(all_three(kernels), distinct(3, 8))
    assert_same(traced(x := distinct(5, 11)), all_three(torch)(x))


def test_tensors_without_data():
    for x in (distinct(3, 8).to("meta"), FakeTensorMode().from_tensor(distinct(3, 8))):
        values, indices = kernels.topk(x, 2, 0)
        assert (type(values), values.device, values.shape) == (type(x), x.device, (2, 8))
        assert indices.dtype == torch.int64
