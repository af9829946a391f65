"""`sort`, `argsort` and `topk` give exactly what a stable `torch.sort` gives on a CPU."""

import random

import helpers
import pytest
import torch
from gpusim.core.poison import bits, poison_
from helpers import DEVICE
from helpers.kernels import GraphCache, argsort, sort, sort_engine, sort_routes, sorting, topk
from helpers.kernels.sort_plans import Selection
from support.sort_cases import NAMES, any_plan, engine_of_another_card, keys, spread, thresholds

every_type = pytest.mark.parametrize("dtype", sorting.SORTABLE, ids=str)
WIDTHS = [torch.int8, torch.bfloat16, torch.float32, torch.float64]
every_width = pytest.mark.parametrize("dtype", WIDTHS, ids=str)


def assert_first(got, x, dim, descending, k=None):
    """`got` is the first `k` of the sort of `x`, bit for bit, and contiguous."""
    for result, whole in zip(
        got, x.cpu().sort(dim=dim, descending=descending, stable=True), strict=True
    ):
        right = whole if k is None or not x.ndim else whole.narrow(dim, 0, k)
        case = f"{x.dtype}, {tuple(x.shape)}, dim {dim}, descending={descending}, k={k}"
        assert result.device == x.device and result.dtype == right.dtype, case
        assert result.is_contiguous(), case
        assert torch.equal(bits(result.cpu()), bits(right.contiguous())), case
        poison_(result)  # or the next result could get this memory, with the right answer in it


def check(rng, x, dim=-1, k=None):
    descending = rng.random() < 0.5
    got = sort(x, dim, descending) if k is None else topk(x, k, dim, descending)
    assert_first(got, x, dim, descending, k)


def matrix(rng, rows, n, dtype):
    return keys(rng.choice(NAMES), rows * n, dtype).view(rows, n)


@every_type
def test_any_shape_layout_and_dimension(dtype):
    rng = random.Random(str(dtype))
    for name in NAMES:
        shape = [rng.choice([1, 2, 3, 7, 40]) for _ in range(rng.randint(1, 4))]
        x = keys(name, torch.Size(shape).numel(), dtype).view(shape)
        x = rng.choice([x, x.transpose(0, -1), x[..., ::2], x[:1].expand(shape)])
        dim = rng.randrange(-x.ndim, x.ndim)
        check(rng, x, dim)
        check(rng, x, dim, rng.randint(0, x.shape[dim]))
        assert torch.equal(argsort(x, dim, True), sort(x, dim, True).indices)


def test_scalars_and_empty_tensors():
    rng, x = random.Random(0), keys("normal", 12).view(3, 4)
    for dim in (0, -1):
        for empty in (x[0, 0], x[:0], x[:, :0]):
            check(rng, empty, dim)
    check(rng, x[0, 0], 0, 1)
    check(rng, x[:0], 1, 2)


def test_zeros_and_nans_keep_their_bits_and_their_order():
    x = torch.tensor([0.0, -torch.nan, -0.0, torch.nan, -1, 0.0, torch.inf], device=DEVICE)
    assert argsort(x).tolist() == [4, 0, 2, 5, 6, 1, 3]
    assert topk(x, 5).indices.tolist() == [1, 3, 6, 0, 2]
    assert sort(x).values.signbit().tolist() == [True, False, True, False, False, True, False]


def test_bad_arguments_are_named():
    x = keys("normal", 12).view(3, 4)
    for call, error, cause in [
        (lambda: sort(x, 2), ValueError, r"dim is 2, but x has shape \(3, 4\)"),
        (lambda: argsort(x, -3), ValueError, "dim is -3"),
        (lambda: topk(x, 5), ValueError, "k is 5, but dim -1 of x has 4 values"),
        (lambda: topk(x, -1), ValueError, "k is -1"),
        (lambda: topk(x, 2.0), TypeError, "k must be an integer, not float"),
        (lambda: sort(x, True), TypeError, "dim must be an integer, not bool"),
        (lambda: topk(x, torch.tensor(2.0)), TypeError, "k must be an integer, not float"),
        (lambda: topk(x, torch.tensor([1, 2])), TypeError, "k must be an integer, not Tensor"),
        (lambda: sort(x, -1, "down"), TypeError, "must be True or False, not 'down'"),
        (lambda: sort(x, out=x), TypeError, "out must be a pair"),
        (lambda: sort(x, out=(x, x)), TypeError, "out has dtype torch.float32; supported: int64"),
        (lambda: topk(x, 2, out=sort(x)), ValueError, r"but the result has shape \(3, 2\)"),
        (lambda: sort(x.clone().requires_grad_(), out=sort(x)), ValueError, "needs a gradient"),
        (lambda: sort(x[0, 0].expand(2**31)), ValueError, "the limit is"),
    ]:
        with pytest.raises(error, match=cause):
            call()


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
@pytest.mark.slow
def test_they_pass_opcheck(dtype):
    ops = torch.ops.add2sort
    for shape in ((5, 7), (2, 30_000)):
        x = (
            matrix(random.Random(0), *shape, dtype)
            .nan_to_num()
            .requires_grad_(dtype.is_floating_point)
        )
        torch.library.opcheck(ops.sort.default, (x, 0, False))
        torch.library.opcheck(ops.argsort.default, (x, -1, True))
        torch.library.opcheck(ops.topk.default, (x, 3, -1, True))


def test_gradients_go_back_to_where_the_values_came_from():
    x = keys("normal", 60, torch.float64).view(3, 4, 5).requires_grad_()
    for first in (lambda x: sort(x, 1, True).values, lambda x: topk(x, 2, 0).values):
        assert torch.autograd.gradcheck(first, x) and torch.autograd.gradgradcheck(first, x)
    assert not (argsort(x).requires_grad or sort(x).indices.requires_grad)


@pytest.mark.parametrize("dynamic", [False, True])
def test_they_compile_as_one_graph(dynamic):
    def model(x):
        return sort(2 * x, 0).values.cumsum(0) * argsort(x), topk(x, 3).values.sum(-1)

    torch.compiler.reset()
    backend = "inductor" if helpers.HAS_GPU and not dynamic else "aot_eager"
    compiled = torch.compile(model, fullgraph=True, dynamic=dynamic, backend=backend)
    for n in (9, 20_000):
        x = keys("normal", 4 * n).view(4, n).requires_grad_()
        results = [
            (*(out := f(x)), *torch.autograd.grad(sum(map(torch.sum, out)), x))
            for f in (model, compiled)
        ]
        torch.testing.assert_close(*results, rtol=1e-4, atol=0.1)


def test_a_graph_cache_returns_indices():
    x, y = keys("300 values", 30_000), keys("specials", 30_000)
    for k, fn in ((None, lambda x: sort(x, -1, True)), (5, lambda x: topk(x, 5))):
        cache = GraphCache(fn, indices=True)
        first, out = cache(x), tuple(map(torch.empty_like, fn(x)))
        assert all(a is b for a, b in zip(cache(y, out=out), out, strict=True))
        assert_first(out, y, -1, True, k)
        assert_first((first.values, first.indices), x, -1, True, k)
        assert cache.hits == helpers.HAS_GPU

        replay = cache.bind(bound := y.clone(), out)
        bound.copy_(x)
        assert_first(replay(), x, -1, True, k)
        with pytest.raises(TypeError, match="must be a pair"):
            cache(x, out=out[0])
        with pytest.raises(TypeError, match="dtype"):
            cache(x, out=(out[0], out[0]))
    with pytest.raises(TypeError, match="must return values and indices"):
        GraphCache(argsort, indices=True)(x)


@pytest.mark.gpu
def test_cpu_tensors_go_to_torch():
    check(random.Random(0), keys("specials", 99).cpu().view(9, 11), 0, 4)


@pytest.mark.gpu
@every_type
def test_long_rows_of_every_kind_of_key(dtype):
    rng = random.Random(str(dtype))
    for name in NAMES:
        n, rows = spread(rng, 2000, 300_000), rng.choice([1, 1, 2, 5])
        x = keys(name, rows * n, dtype)
        x, dim = rng.choice([(x.view(rows, n), 1), (x.view(n, rows), 0)])
        check(rng, x, dim)
        check(rng, x, dim, min(spread(rng, 1, 4000), n))
        check(rng, x, dim, rng.randint(1, n))


@pytest.mark.gpu
@every_width
@pytest.mark.parametrize("rows", [1, 3])
def test_both_sides_of_every_threshold(dtype, rows):
    rng = random.Random(rows)
    capacities = {sort_engine.with_indices(0, dtype, n).capacity for n in (2, 10**6)}
    edges = {2**16, *(capacity // part for capacity in capacities for part in (5, 2, 1))}
    for capacity in capacities:
        edges |= {*thresholds(1_700_000 // rows, capacity, rows, distinct=True)}
    for n in sorted(edge + step for edge in edges for step in (-1, 0, 1) if edge > 1):
        check(rng, matrix(rng, rows, n, dtype))
    for k in sorted(capacity // 3 + step for capacity in capacities for step in (0, 1)):
        for n in (max(capacities), max(capacities) + 1, 100_000):
            check(rng, matrix(rng, rows, n, dtype), -1, k)


@pytest.mark.gpu
@every_width
def test_many_short_rows(dtype):
    rng = random.Random(str(dtype))
    for n in (1, 2, 3, 17, 33, 128, 700, 1639, 2049):
        x = matrix(rng, 900_000 // n, n, dtype)
        check(rng, x)
        check(rng, x.view(-1, n, 3) if len(x) % 3 == 0 else x.view(1, n, -1), 1, rng.randint(1, n))


@pytest.mark.gpu
@every_type
def test_a_few_of_each_short_row(dtype):
    rng = random.Random(str(dtype))
    for n in (1, 2, 8, 31, 32, 33, 60, 64, 160, 256, 511, 512, 513):
        for k in {1, 2, 8, 16, 17, rng.randint(1, 16)}:
            check(rng, matrix(rng, spread(rng, 1, 300), n, dtype), -1, min(k, n))


@pytest.mark.gpu
def test_bytes_on_both_sides_of_the_switch_to_wider_keys():
    rng = random.Random(0)
    for n in (2**24, 2**24 + 1):
        x = keys("any bits", n, torch.uint8)
        assert all(map(torch.equal, sort(x), x.sort(stable=True)))
        check(rng, x, 0, 100)


@pytest.mark.gpu
@pytest.mark.parametrize("kb", ["this card", 64])
@pytest.mark.parametrize("dtype", [torch.int8, torch.float16], ids=str)
def test_the_radix_sort_at_the_edges_of_its_tiles(kb, dtype):
    rng, widths = random.Random(f"{kb}{dtype}"), (dtype.itemsize, 4 * dtype.itemsize)
    own = kb == "this card"
    engine = sort_engine.engine(0, *widths) if own else engine_of_another_card(kb, *widths)
    tiles = [engine.shape.threads * items for items in range(4, 28, 4)]
    shapes = [(rng.choice([1, 3]), 2 * tile + step) for tile in tiles for step in (-1, 0, 1)]
    shapes.append((20_000, 3))  # so many counts that even their chunks' totals fill several chunks
    for rows, n in shapes:
        for name in ("any bits", rng.choice(NAMES)):
            x = keys(name, rows * n + 1, dtype)[1:].view(rows, n)
            descending = rng.random() < 0.5
            assert_first(engine.radix_sort()(n, 1, x, descending), x, 1, descending)


@pytest.mark.gpu
def test_more_keys_than_one_launch_takes(monkeypatch):
    monkeypatch.setattr(sort_engine, "MAX_KEYS", 50_000)
    monkeypatch.setattr(sort_routes, "route", sort_routes.route.__wrapped__)  # without its cache
    rng = random.Random(0)
    for shape, dim in (((7, 20_000), 1), ((900, 100), 1), ((2, 100, 900), 1)):
        x = keys("1,000 copies", torch.Size(shape).numel()).view(shape)
        check(rng, x, dim)
        check(rng, x, dim, 9)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_many_keys_within_the_scratch_bound(dtype):
    x = keys("normal", 30_000_000, dtype)
    torch.cuda.reset_peak_memory_stats()
    result = sort(x)
    scratch = torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    assert scratch <= 1.3 * (x.nbytes + result.indices.nbytes)
    assert all(map(torch.equal, result, x.sort(stable=True)))
    for k in (1024, 5000, 1_000_000, len(x) - 1):
        assert torch.equal(topk(x, k, largest=False).indices, result.indices[:k])


@pytest.mark.gpu
@pytest.mark.parametrize("kb", ["this card", 164, 100, 64])
@pytest.mark.parametrize("widths", [(4, 4), (4, 8), (8, 16)], ids=str)
def test_every_cards_shape_by_any_plan(kb, widths):
    own = kb == "this card"
    engine = sort_engine.engine(0, *widths) if own else engine_of_another_card(kb, *widths)
    rng, dtype = random.Random(f"{kb}{widths}"), {4: torch.float32, 8: torch.float64}[widths[0]]
    bare = widths[0] == widths[1]

    def check_sort(x, levels=None):
        launch = engine.sort(x.shape[1], len(x), levels)
        if bare:
            launch(x[0], values := poison_(torch.empty_like(x[0])))
            right = x[0].cpu().sort().values
            torch.testing.assert_close(values.cpu(), right, rtol=0, atol=0, equal_nan=True)
        else:
            for k in (x.shape[1], spread(rng, 1, x.shape[1])):
                assert_first(launch(k, 1, x, True), x, 1, True, k)

    for name in NAMES:
        for n in (spread(rng, 1, engine.capacity), spread(rng, engine.capacity + 1, 200_000)):
            rows = 1 if bare else rng.choice([1, 3, 200_000 // n])
            x = keys(name, rows * n, dtype).view(rows, n)
            for levels in (None, any_plan(rng, engine.capacity) if rows < 4 else None):
                check_sort(x, levels)
        if bare:
            continue
        # A threshold that too few keys pass, or too little room, makes a block read the whole row.
        for plan in (None, Selection(1, 0, n), Selection(4, 200, 10)):
            k = spread(rng, 1, engine.capacity // 3)
            assert_first(engine.select(n, k, plan)(k, 1, x, False), x, 1, False, k)
        # One warp takes the row, or the last of several gets fewer than k keys, or many share it.
        for length in (rng.randint(32, 512), 513, 1030, rng.randint(513, 8192), 8192):
            short, k = x[:, :length], rng.choice([1, 5, 32])
            assert_first(engine.warp_select()(k, 1, short, False), short, 1, False, k)
            columns = short.t().contiguous()
            assert_first(engine.warp_select()(k, 0, columns, True), columns, 0, True, k)

    check_sort(keys("normal", 3_000_000, dtype).view(1, -1))


@pytest.mark.gpu
def test_a_lack_of_memory_raises_torchs_own_error():
    """`GraphCache` and `sweep` catch that class, and then go on with less memory."""
    x = torch.randn(2**26, device="cuda")
    sort(x[:100_000])  # builds the extension
    torch.cuda.empty_cache()
    room = torch.cuda.memory_reserved() + x.nbytes // 2
    torch.cuda.set_per_process_memory_fraction(room / torch.cuda.mem_get_info()[1])
    try:
        with pytest.raises(torch.OutOfMemoryError):
            sort(x)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert_first(sort(x[:100_000]), x[:100_000], 0, False)
