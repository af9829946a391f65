import functools
import gc
from concurrent.futures import ThreadPoolExecutor

import helpers
import pytest
import torch
from helpers.kernels import GraphCache, cub_sort
from helpers.kernels.graph_capture import CaptureError

MB = 2**20


def keys(n, seed=0, dtype=torch.float32):
    x = torch.randn(n, generator=torch.Generator().manual_seed(seed)) * 1000
    return x.to(helpers.DEVICE, dtype)


def is_sorted_copy(result, x):
    return torch.equal(result, x.sort().values)


def torch_sort(x, out):
    torch.sort(x, out=(out, torch.empty_like(x, dtype=torch.int64)))


def memory():
    """Bytes in live tensors, and bytes in the private pools of graphs."""
    gc.collect()
    pools = [s for s in torch.cuda.memory_snapshot() if s["segment_pool_id"] != (0, 0)]
    return torch.cuda.memory_allocated(), sum(segment["total_size"] for segment in pools)


@pytest.fixture
def baseline():
    """`memory()` with nothing left over. One graph stays, and with it torch's state for graphs."""
    cache = GraphCache(torch.sort)
    cache(keys(8))
    gc.collect()
    torch.cuda.empty_cache()
    yield memory()
    cache.clear()


@pytest.mark.parametrize(
    "sort",
    [
        torch_sort,
        torch.sort,
        torch.Tensor.sort,
        functools.partial(torch.sort, stable=True),
        lambda x: x.sort().values,
        lambda x, out=None: x.sort().values,
        lambda x, *, out: torch.sort(x, out=(out, torch.empty_like(x, dtype=torch.int64))),
        GraphCache(torch_sort),
    ],
)
def test_wraps_every_style_of_sort(sort):
    cache = GraphCache(sort)
    a, b, out = keys(5000, 1), keys(10_000, 2)[::2], keys(10_000)[::2]
    first = cache(a)
    assert cache(b, out=out) is out
    assert is_sorted_copy(out, b)
    assert is_sorted_copy(first, a)  # not overwritten by the second call
    assert torch.equal(a, keys(5000, 1))
    assert cache(a, out=a) is a and torch.equal(a, first)
    assert (len(cache), cache.misses, cache.hits) == ((1, 1, 2) if helpers.HAS_GPU else (0, 0, 0))


@pytest.mark.parametrize("n", [0, 1])
def test_tiny_inputs(n):
    assert torch.equal(GraphCache(torch.sort)(keys(n)), keys(n))


def test_bad_arguments_are_named():
    x, cache = keys(8), GraphCache(torch_sort)
    cache(x)
    with pytest.raises(ValueError, match="shape"):
        cache(x, out=keys(4))
    with pytest.raises(TypeError, match="dtype"):
        cache(x, out=x.double())
    with pytest.raises(TypeError, match="Tensor"):
        cache([3, 1, 2])
    with pytest.raises(ValueError, match="shape"):
        cache.bind(x, keys(4))
    with pytest.raises(TypeError, match="the sort's result"):
        GraphCache(lambda x: None)(x)
    with pytest.raises(TypeError, match="the sort's result"):
        GraphCache(torch.argsort)(x)
    with pytest.raises(TypeError, match="function"):
        GraphCache(x)
    with pytest.raises(ValueError, match="max_bytes"):
        GraphCache(torch_sort, max_bytes=-1)


def test_cpu_tensors_and_autograd_go_straight_to_the_sort():
    cache = GraphCache(torch.sort)
    assert cache(torch.tensor([3, 1, 2])).tolist() == [1, 2, 3]
    x = keys(5).requires_grad_()
    cache(x)[0].backward()
    assert torch.equal(x.grad, (x == x.min()).float())
    assert len(cache) == 0


@pytest.mark.parametrize("in_place", [False, True])
def test_bind_keeps_the_callers_data_and_follows_its_buffers(in_place):
    cache, x = GraphCache(torch_sort), keys(5000, 1)
    out = x if in_place else keys(5000, 1)
    replay = cache.bind(x, out)
    assert torch.equal(x, keys(5000, 1)) and torch.equal(out, keys(5000, 1))
    cache.clear()
    for seed in (2, 3):
        x.copy_(keys(5000, seed))
        assert replay() is out
        assert is_sorted_copy(out, keys(5000, seed))


@pytest.mark.parametrize("first", [True, False])
def test_inference_mode_and_normal_mode_share_a_graph(first):
    cache = GraphCache(torch_sort)
    for seed, inference in enumerate([first, not first, first]):
        with torch.inference_mode(inference):
            x, out = keys(5000, seed), keys(5000)
            assert is_sorted_copy(cache(x), x)
            assert cache(x).is_inference() == inference
            assert is_sorted_copy(cache.bind(x, out)(), x)


@pytest.mark.gpu
def test_around_cub_sort():
    cache = GraphCache(cub_sort)
    assert helpers.verify_sort(cache).passed
    with pytest.raises(ValueError, match="1-D"):
        cache(keys(8).view(2, 4))


@pytest.mark.gpu
def test_one_graph_per_shape_dtype_and_stream_and_a_hit_runs_no_python():
    calls = []
    cache = GraphCache(lambda x: calls.append(1) or x.sort())
    inputs = [keys(64), keys(65), keys(64).view(8, 8), keys(64, dtype=torch.int32)]
    for _ in range(2):
        calls.clear()
        for x in inputs:
            assert is_sorted_copy(cache(x), x)
    assert not calls
    with torch.cuda.stream(torch.cuda.Stream()):
        assert is_sorted_copy(cache(keys(64)), keys(64))
    assert (len(cache), cache.misses, cache.hits) == (5, 5, 4)


@pytest.mark.gpu
def test_counts_its_memory_stays_in_budget_and_gives_it_back(baseline):
    cache = GraphCache(torch_sort, max_bytes=150 * MB)
    for n in range(1_000_000, 1_000_008):
        cache(keys(n))
        static_inputs = len(cache) * 4_000_000
        assert 0 < memory()[1] - baseline[1] + static_inputs <= cache.bytes_used <= 150 * MB
    assert cache.bytes_used < memory()[1] - baseline[1] + static_inputs + MB
    assert len(cache) < 8
    cache.clear()
    assert (len(cache), cache.bytes_used, memory()) == (0, 0, baseline)


@pytest.mark.gpu
def test_evicts_the_least_recently_used_even_while_it_replays():
    cache = GraphCache(torch_sort)
    a, b, c = keys(5000), keys(5001), keys(5002)
    cache(a), cache(b)
    cache.max_bytes = cache.bytes_used + 1024
    torch.cuda._sleep(50_000_000)
    pending = cache(b)
    cache(a), cache(c), cache(a)
    assert (len(cache), cache.misses) == (2, 3)
    assert is_sorted_copy(pending, b)
    with torch.cuda.stream(torch.cuda.Stream()):
        cache(b)
        torch.cuda._sleep(50_000_000)
        pending = cache(b)
    cache.clear()
    assert is_sorted_copy(pending, b)


@pytest.mark.gpu
@pytest.mark.parametrize(("max_bytes", "captures"), [(0, 0), (MB, 1)])
def test_too_large_for_the_budget_is_tried_at_most_once(max_bytes, captures, baseline):
    cache = GraphCache(torch_sort, max_bytes)
    for n in (50_000, 50_000, 50_001):
        assert is_sorted_copy(cache(keys(n)), keys(n))
    assert (len(cache), cache.bytes_used, cache.misses, memory()) == (0, 0, captures, baseline)


def raise_under_capture(x):
    if torch.cuda.is_current_stream_capturing():
        raise KeyError("not now")


def leave_a_stream_unjoined(x):
    if torch.cuda.is_current_stream_capturing():
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            x.add_(0)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "spoil",
    [
        lambda x: x[0].item(),
        lambda x: torch.cuda.synchronize(),
        raise_under_capture,
        leave_a_stream_unjoined,
    ],
)
def test_a_failed_capture_leaves_nothing_behind(spoil, baseline):
    def sort(x):
        result = x.sort().values
        if len(x) == 500_000:
            spoil(x)
        return result

    cache, stream = GraphCache(sort), torch.cuda.current_stream()
    for _ in range(2):
        with pytest.raises(CaptureError, match="cannot be captured"):
            cache(keys(500_000))
    assert torch.cuda.current_stream() == stream and gc.isenabled()
    assert torch.rand(4, device="cuda").max() < 1  # raises if the generator is still capturing
    gc.collect()
    reserved = torch.cuda.memory_reserved()
    torch.empty(200 * MB, dtype=torch.uint8, device="cuda")
    torch.cuda.empty_cache()  # does nothing if the allocator is still capturing
    assert torch.cuda.memory_reserved() <= reserved
    assert (len(cache), cache.bytes_used, memory()) == (0, 0, baseline)
    assert is_sorted_copy(cache(keys(5000)), keys(5000)) and len(cache) == 1


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_sort_on_the_wrong_stream_is_refused():
    def sort(x, out):
        with torch.cuda.stream(torch.cuda.default_stream()):
            cub_sort(x, out=out)

    with pytest.raises(CaptureError, match="current stream"):
        GraphCache(sort)(keys(5000))
    with pytest.raises(CaptureError, match="current stream"):
        GraphCache(sort).bind(keys(5000), keys(5000))


@pytest.mark.gpu
def test_calls_through_under_an_outer_capture():
    cache, x, out = GraphCache(torch_sort), keys(5000), keys(5000)
    cache(x)
    bound, graph = cache.bind(x, out), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = cache(x)
        bound()
    assert (cache.misses, cache.hits) == (1, 0)
    cache.clear()
    x.copy_(keys(5000, 1))
    graph.replay()
    assert is_sorted_copy(result, x) and is_sorted_copy(out, x)


@pytest.mark.gpu
def test_threads_share_a_cache():
    cache = GraphCache(torch_sort, max_bytes=5 * MB)  # so small that threads evict each other

    def work(seed):
        with torch.cuda.stream(torch.cuda.Stream() if seed % 2 else None):
            inputs = [keys(5000 + i // 10, 100 * seed + i) for i in range(30)]
            return all(is_sorted_copy(cache(x), x) for x in inputs)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))
    assert cache.hits + cache.misses == 120
