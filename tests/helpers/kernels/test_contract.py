"""What every kernel promises (docs/kernels.md), tested once over all of them."""

import gc
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import helpers
import pytest
import torch
from gpusim import worker
from gpusim.core.poison import bits
from helpers import DEVICE, inputs, kernels
from helpers.compare import Mismatch
from helpers.exercises import Answer, rules
from helpers.exercises.rules import hazards
from helpers.problems import Problem, Sizes
from torch import float16, float32, int32, int64, uint8
from torch.autograd import forward_ad


@dataclass(frozen=True)
class Kernel:
    name: str
    reference: Callable  # on the CPU
    dtypes: tuple  # of its tensor arguments
    refuses: torch.dtype
    values: Callable = inputs.any_bits
    n: int = 20_000  # enough for several programs, and few enough for the interpreter
    out: torch.dtype | None = None  # the dtype of `out`, if it takes one
    shapes: str = "1-D"  # or "any", or "rows"
    more: tuple = ()  # arguments after the tensors
    cpp: bool = False
    anywhere: bool = False  # it takes tensors on other devices too

    def __call__(self, *tensors, **out):
        return getattr(kernels, self.name)(*tensors, *self.more, **out)

    def __str__(self):
        return f"{self.name}-{self.dtypes[0]}".replace("torch.", "")

    def shape(self, n):
        return (n // 7, 7) if self.shapes == "rows" else (n,)

    def make(self, shape, seed=0):
        rng, n = torch.Generator(DEVICE).manual_seed(seed), torch.Size(shape).numel()
        makers = zip((self.values, inputs.any_bits), self.dtypes, strict=False)
        return [values(n, dtype, rng).view(shape) for values, dtype in makers]

    def on_data(self, data):
        inputs, out = data[: len(self.dtypes)], data[len(self.dtypes) :]
        return self(*inputs, **({"out": out[0]} if out else {}))

    def problem(self, n):
        seeds = itertools.count()

        def mismatch(result, tensors):
            try:
                self.check(result, *tensors)
            except AssertionError as error:
                return Mismatch(str(error))

        return Problem(
            self.name,
            lambda n: tuple(self.make(self.shape(n), next(seeds))),
            lambda *tensors: tensors,
            None,
            mismatch,
            names=("x", "y")[: len(self.dtypes)],
            takes_out=bool(self.out),
            out_for=lambda x, *_: torch.empty_like(x, dtype=self.out),
            sizes=Sizes((n,), (n,), (0, 7, 35, 4 * n + 1), nearby=None),
        )

    def check(self, result, *tensors):
        expected = self.reference(*(x.cpu() for x in tensors), *self.more)
        for got, right in zip(as_tuple(result), as_tuple(expected), strict=True):
            torch.testing.assert_close(got, right.to(DEVICE), rtol=0, atol=0, equal_nan=True)
        if (
            "sort" in self.name and self.name != "argsort"
        ):  # which must keep the bits of each NaN and zero
            assert torch.equal(
                *(bits(x).flatten().sort()[0] for x in (as_tuple(result)[0], tensors[0]))
            )


def call(name, more, *tensors):
    return getattr(kernels, name)(*tensors, *more)


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def between(low, high):
    return lambda n, dtype, rng: torch.randint(low, high, (n,), generator=rng, device=DEVICE).to(
        dtype
    )


def counts(x, bins):
    x = x.flatten().long()
    return torch.bincount(x[(x >= 0) & (x < bins)], minlength=bins)


def cumsum(x):
    return x.cumsum(0)


def ascending(x):
    return x.sort().values


def stable(x):
    return tuple(x.sort(stable=True))


def first(x, k):
    return tuple(result[..., :k] for result in x.sort(descending=True, stable=True))


def pairs(keys, values):
    keys, order = keys.sort(stable=True)
    return keys, values[order]


RADIX_KEY = float32 if helpers.HAS_GPU else float16  # two passes, so the interpreter is done soon
TIES = between(-500, 500)
KERNELS = [
    Kernel("add", torch.add, (float32, float32), int32, n=4000, out=float32, shapes="any"),
    Kernel("reduce_sum", torch.sum, (int32,), torch.complex64, shapes="any"),
    *(  # each leads to another kernel
        Kernel(
            "histogram",
            counts,
            (dtype,),
            float32,
            between(-3, bins + 3),
            9000,
            None,
            "any",
            (bins,),
        )
        for dtype, bins in ((uint8, 256), (int32, 100), (int64, 140_000))
    ),
    Kernel("scan", cumsum, (int32,), torch.complex64, out=int64),
    Kernel("scan", cumsum, (int64,), torch.complex64, n=9000, out=int64),
    Kernel("scan", cumsum, (float32,), torch.complex64, between(-3, 4), out=float32),
    Kernel("sort_rows", ascending, (float32,), uint8, n=2100, out=float32, shapes="rows"),
    Kernel("radix_sort", ascending, (RADIX_KEY,), uint8, n=200, out=RADIX_KEY),
    Kernel("radix_sort_pairs", pairs, (RADIX_KEY, int32), uint8, TIES, n=100),
    Kernel("cub_sort", ascending, (float32,), uint8, out=float32, cpp=True),
    Kernel("cub_sort_pairs", pairs, (float32, int64), uint8, TIES, cpp=True),
    Kernel("fast_sort", ascending, (float32,), uint8, out=float32, cpp=True),
    Kernel("fast_sort", ascending, (int64,), uint8, out=int64, cpp=True),
    Kernel("sort", stable, (float32,), torch.complex64, shapes="any", anywhere=True),
    Kernel(
        "argsort", lambda x: stable(x)[1], (int64,), torch.complex64, shapes="any", anywhere=True
    ),
    Kernel("topk", first, (float32,), torch.complex64, shapes="rows", more=(3,), anywhere=True),
]
# On a card, each size takes another path through the sorts. An overlap harms only the largest.
GPU_SIZES = [1000, 100_003, 2_500_000]


def each(condition=lambda kernel: True, runs=True):
    """Parametrise over the kernels. To run, but not to refuse, those in C++ need a GPU."""
    chosen = [
        pytest.param(kernel, id=str(kernel), marks=[pytest.mark.gpu] * (kernel.cpp and runs))
        for kernel in filter(condition, KERNELS)
    ]
    return pytest.mark.parametrize("kernel", chosen)


def assert_same_bits(tensors, others):
    assert all(torch.equal(bits(x), bits(y)) for x, y in zip(tensors, others, strict=True))


def test_every_kernel_is_here():
    assert {kernel.name for kernel in KERNELS} == set(kernels.__all__) - {"load_cuda", "GraphCache"}


# `memory` and `recompiling` need the judge's own process. The kernels have stricter tests of both.
HAZARDS = [kind for kind in hazards.KINDS if kind.name not in ("memory", "recompiling")]


@each()
@pytest.mark.parametrize("hazard", HAZARDS, ids=lambda kind: kind.name)
def test_no_hazard_that_the_judge_knows(kernel, hazard):
    if hazard.name in ("side stream", "capture") and not helpers.HAS_GPU:
        pytest.skip("needs a GPU")
    for n in GPU_SIZES if helpers.HAS_GPU else [kernel.n // 4]:
        if hazard.applies_to(problem := kernel.problem(n)):
            assert hazard.probe(kernel.on_data, problem) is None


@each(lambda kernel: not (kernel.cpp or kernel.anywhere))
@pytest.mark.slow
def test_no_result_is_right_by_luck(kernel):
    problem = replace(kernel.problem(kernel.n), takes_out=False)
    answer = Answer(partial(call, kernel.name, kernel.more), worker.get("interpreter"), 120)
    rules.check_on_model(answer, problem, problem.fresh(kernel.n))
    assert answer.traced[0][1].launches


def derivatives(fn, x, direction):
    """In reverse mode and in forward mode, each through autograd and through torch.func."""

    def loss(x):
        return (as_tuple(fn(x))[0] ** 2).sum() + x.sum()

    def backward():
        return torch.autograd.grad(loss(leaf := x.clone().requires_grad_()), leaf)[0]

    def dual():
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(loss(forward_ad.make_dual(x, direction))).tangent

    def second():
        leaf = x.clone().requires_grad_()
        (first,) = torch.autograd.grad(loss(leaf), leaf, create_graph=True)
        return torch.autograd.grad(first, leaf, direction)[0]

    by_func = lambda: torch.func.grad(loss)(x), lambda: torch.func.jvp(loss, (x,), (direction,))[1]
    return backward, dual, second, *by_func


DIFFERENTIABLE = {
    "add": lambda m, x: m.add(x, 2 * x),
    "add to a constant": lambda m, x: m.add(torch.ones_like(x), x),
    "reduce_sum": lambda m, x: (torch.sum if m is torch else m.reduce_sum)(x).add_(1),
    "scan": lambda m, x: (cumsum if m is torch else m.scan)(x),
    "sort": lambda m, x: tuple(m.sort(x, descending=True)),
    "topk": lambda m, x: tuple(m.topk(x, 3)),
    "the operator": lambda m, x: tuple((m if m is torch else torch.ops.add2sort).sort(x, 0, False)),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_every_derivative_is_torchs(name):
    assert kernels.sort  # which registers the operators
    rng = torch.Generator().manual_seed(0)
    x, direction = (torch.randperm(9, generator=rng).float().to(DEVICE) for _ in "xd")
    both = (derivatives(partial(DIFFERENTIABLE[name], m), x, direction) for m in (kernels, torch))
    for ours, theirs in zip(*both, strict=True):
        assert torch.equal(ours(), theirs())


@each(lambda kernel: "sort" in kernel.name and not kernel.anywhere, runs=False)
def test_a_sort_of_bare_keys_refuses_to_lose_a_derivative(kernel):
    x, *others = kernel.make(kernel.shape(14))
    x = torch.ones_like(x, dtype=float32)
    calls = [lambda x: kernel(x, *others)] + [lambda values: kernel(x, values)] * len(others)
    for attempt in (one for fn in calls for one in derivatives(fn, x, x)):
        with pytest.raises(ValueError, match="needs a gradient.*use `sort`"):
            attempt()


@each(lambda kernel: kernel.out == float32)
def test_out_never_spoils_a_gradient(kernel):
    tensors = kernel.make(kernel.shape(14))
    weight, out = (torch.ones_like(tensors[0]) for _ in range(2))
    with pytest.raises(ValueError, match="needs a gradient"):
        kernel(*tensors, out=weight.requires_grad_())
    with torch.no_grad():
        kernel.check(kernel(*tensors, out=weight), *tensors)
    loss = (weight * out).sum()  # which saves `out`
    kernel(*tensors, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@each(lambda kernel: kernel.shapes == "any")
def test_any_shape(kernel):
    for view in (
        lambda x: x,
        lambda x: x.permute(2, 0, 1),
        lambda x: x[:, 1:3],
        lambda x: x[1, 2, 3],
        lambda x: x[0, 0].expand(7, 5),
        lambda x: x[:0],
    ):
        views = [view(x) for x in kernel.make((3, 4, 5))]
        kernel.check(kernel(*views), *views)


# Where the input and `out` lie in one piece of memory: the offset and step of each, for n elements.
PLACES = {
    "misaligned": lambda n: ((1, 1), (n + 3, 1)),
    "strided": lambda n: ((0, 2), (2 * n, 2)),
    "in place": lambda n: ((0, 1), (0, 1)),
    "just after": lambda n: ((0, 1), (1, 1)),
    "far after": lambda n: ((0, 1), (3 * n // 8, 1)),
    "just before": lambda n: ((3, 1), (0, 1)),
    "inside a strided input": lambda n: ((0, 2), (0, 1)),
}


@each(lambda kernel: kernel.out == kernel.dtypes[0])
@pytest.mark.parametrize("place", PLACES)
def test_out_is_filled_and_returned_and_nothing_else_is_written(kernel, place):
    for size in GPU_SIZES if helpers.HAS_GPU else [kernel.n]:
        shape = kernel.shape(size)
        n = torch.Size(shape).numel()
        memory, others = kernel.make((4 * n,))[0], kernel.make(shape, 1)[1:]
        before = memory.clone()
        source, target = (slice(at, at + step * n, step) for at, step in PLACES[place](n))
        out = memory[target].view(shape)
        assert kernel(memory[source].view(shape), *others, out=out) is out
        kernel.check(out, before[source].view(shape), *others)
        bits(before)[target] = bits(memory)[target]
        assert_same_bits([memory], [before])


def bad_calls(kernel, tensors, out):
    """Each as its tensors, its `out`, and the error that it must raise."""
    mismatches = [
        (lambda x: x[:1], ValueError, "shape"),
        (lambda x: x.to("meta"), ValueError, "device"),
        (lambda x: x.tolist(), TypeError, "must be a torch.Tensor, not list"),
    ]
    other_type = (torch.Tensor.double, TypeError, "dtype torch.float64")
    changes = [
        (lambda x: x.to(kernel.refuses), TypeError, str(kernel.refuses)),
        (lambda x: x.tolist(), TypeError, "must be a torch.Tensor, not list"),
        (lambda x: x.to_sparse(), TypeError, "dense"),
    ]
    if kernel.shapes == "1-D":
        changes.append((lambda x: x.view(2, -1), ValueError, "1-D"))
    if helpers.HAS_GPU and not kernel.anywhere:
        changes.append((torch.Tensor.cpu, ValueError, "device cpu; move it to 'cuda'"))
    if (helpers.HAS_GPU or not kernel.cpp) and not kernel.anywhere:
        changes.append((lambda x: x.to("meta"), ValueError, "device"))
    for change, *error in changes:
        yield [change(x) for x in tensors], None, *error
    if len(tensors) == 2:
        too_wide = (lambda x: x.to(torch.complex128), TypeError, "complex128")
        alike = kernel.dtypes[0] == kernel.dtypes[1]
        for change, *error in [*mismatches, other_type if alike else too_wide]:
            yield [tensors[0], change(tensors[1])], out, *error
    if kernel.out:
        one_element = (lambda x: x[..., :1].expand_as(x), ValueError, "overlaps itself")
        for change, *error in [*mismatches, other_type, one_element]:
            yield tensors, change(out), *error


@each(runs=False)
def test_bad_arguments_are_named_before_anything_is_written(kernel):
    tensors = kernel.make(shape := kernel.shape(14))
    out = torch.zeros(shape, dtype=kernel.out, device=DEVICE) if kernel.out else None
    for bad, bad_out, error, cause in bad_calls(kernel, tensors, out):
        with pytest.raises(error, match=cause):
            kernel(*bad, **({} if bad_out is None else {"out": bad_out}))
    assert out is None or not out.any()
    assert_same_bits(tensors, kernel.make(shape))


@pytest.mark.no_gpu
@each(lambda kernel: kernel.cpp, runs=False)
def test_torch_never_stands_in_for_cpp(kernel):
    with pytest.raises(helpers.NeedsGPU, match="needs a GPU"):
        kernel(*kernel.make((3,)))


@pytest.mark.gpu
@each()
@pytest.mark.parametrize("n", GPU_SIZES)
def test_a_graph_outlives_a_call_that_needs_more_scratch_memory(kernel, n):
    tensors = kernel.make(kernel.shape(n))
    kernel(*tensors)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):  # fails if the host waits for the GPU
        result = kernel(*tensors)
    kernel(*kernel.make(kernel.shape(2 * n)))  # needs more scratch memory than the graph has
    for seed in (1, 2):
        for x, new in zip(tensors, kernel.make(kernel.shape(n), seed), strict=True):
            x.copy_(new)
        graph.replay()
        kernel.check(result, *tensors)


@pytest.mark.gpu
@each()
def test_two_streams_work_at_once_each_in_its_own_order(kernel):
    cases = [kernel.make(kernel.shape(n), seed) for seed, n in enumerate([3_000_001, 300_000] * 2)]
    streams, results = [torch.cuda.Stream(), torch.cuda.Stream()], []
    for tensors in cases[:2]:
        kernel(*tensors)
    torch.cuda.synchronize()
    for tensors, stream in zip(cases, streams * 2, strict=True):
        with torch.cuda.stream(stream):
            late = [torch.zeros_like(x) for x in tensors]
            torch.cuda._sleep(20_000_000)  # work on any other stream would see the zeros
            results.append(kernel(*map(torch.Tensor.copy_, late, tensors)))
    torch.cuda.synchronize()
    for result, tensors in zip(results, cases, strict=True):
        kernel.check(result, *tensors)


@pytest.mark.gpu
@each()
def test_scratch_memory_comes_from_torch_and_goes_back(kernel):
    tensors = kernel.make(kernel.shape(1_000_000))
    gc.collect()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    kernel(*tensors)
    assert torch.cuda.memory_allocated() == before
    if "sort" in kernel.name and kernel.shapes == "1-D":  # the result, and as much again
        assert torch.cuda.max_memory_allocated() >= before + 2 * tensors[0].nbytes
