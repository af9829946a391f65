"""The guards on a launch without a GPU, and its messages. Its values are in `conformance`.

The tests without the mark `no_gpu` run in both modes, so a GPU confirms what they expect.
"""

import linecache
import warnings
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import helpers
import pytest
import torch
import triton
import triton.language as tl
from gpusim.core import launching
from gpusim.core.faults import KernelFault, OutOfBounds
from hypothesis import example, given
from hypothesis import strategies as st

DEVICE = helpers.DEVICE
no_gpu = pytest.mark.no_gpu


@triton.jit
def copy(src, dst, shift, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(src + offsets + shift)
    tl.store(dst + offsets, values)


@triton.jit
def apply(a, b, out, OP: tl.constexpr, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(out + i, OP(tl.load(a + i), tl.load(b + i)))


def applied(op, a, b, dtype=None):
    out = torch.empty(len(a), dtype=dtype or a.dtype, device=DEVICE)
    apply[(1,)](a.to(DEVICE), b.to(DEVICE), out, op, len(a))
    return out.cpu()


@no_gpu
def test_a_store_past_the_end_is_named_and_does_not_happen():
    memory = torch.zeros(16)
    with pytest.raises(OutOfBounds) as caught:
        copy[(3,)](torch.ones(12), memory[:10], 0, BLOCK=4)
    error = caught.value
    assert (error.kernel, error.kind, error.program) == ("copy", "store", (2,))
    assert (error.tensor, error.index, error.size, error.lanes) == ("dst", 10, 10, 2)
    assert error.where.text == "tl.store(dst + offsets, values)"
    assert error.where.number == copy.fn.__code__.co_firstlineno + 4
    assert "program 2 tried to store to dst[10]" in str(error)
    assert memory.tolist() == [1] * 8 + [0] * 8


@no_gpu
@pytest.mark.parametrize(("shift", "index"), [(2, 4), (-1, -1), (2**40, 2**40)])
def test_a_neighbouring_argument_is_still_out_of_bounds(shift, index):
    memory = torch.zeros(8)
    with pytest.raises(OutOfBounds) as caught:
        copy[(1,)](memory[:4], memory[4:], shift, BLOCK=4)
    assert (caught.value.tensor, caught.value.index) == ("src", index)


@no_gpu
def test_wild_addresses_and_empty_tensors():
    with pytest.raises(OutOfBounds, match="far from every tensor"):
        copy[(1,)](torch.zeros(4), torch.zeros(4), 2**60, BLOCK=4)
    with pytest.raises(OutOfBounds, match="is empty"):
        copy[(1,)](torch.zeros(0), torch.zeros(4), 0, BLOCK=4)


@no_gpu
@pytest.mark.parametrize("swap", [False, True])
def test_atomics_are_guarded(swap):
    @triton.jit
    def bump(counts, SWAP: tl.constexpr):
        if SWAP:
            tl.atomic_cas(counts + tl.program_id(0), 0, 1)
        else:
            tl.atomic_add(counts + tl.program_id(0), 1)

    counts = torch.zeros(3, dtype=torch.int32)
    with pytest.raises(OutOfBounds, match=r"atomically update counts\[2\]"):
        bump[(3,)](counts[:2], swap)
    assert counts.tolist() == [1, 1, 0]


@no_gpu
@pytest.mark.parametrize(
    ("grid", "source", "options", "message"),
    [
        (1, torch.ones(4), {}, "must be a tuple"),
        ((4 / 4,), torch.ones(4), {}, "triton.cdiv"),
        ((1, 70000), torch.ones(4), {}, "too large"),
        ((1,), torch.ones(4).numpy(), {}, "src is a ndarray"),
        ((1,), torch.ones(4, device="meta"), {}, "src is on meta"),
        ((1,), torch.ones(4), {"num_wraps": 4}, "num_wraps"),
        ((1,), torch.ones(4), {"num_warps": 3}, "power of 2"),
    ],
)
def test_launches_that_a_gpu_would_refuse(grid, source, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        copy[grid](source, torch.ones(4), 0, BLOCK=4, **options)


def test_a_kernel_needs_a_grid():
    with pytest.raises(RuntimeError, match="outside of the scope|Launch it on a grid"):
        copy(torch.ones(4), torch.ones(4), 0, 4)


def test_a_flat_kernel_reads_the_gaps_of_a_strided_view():
    out = torch.empty(4, device=DEVICE)
    copy[(1,)](torch.arange(8.0, device=DEVICE)[::2], out, 0, BLOCK=4)
    assert out.tolist() == [0, 1, 2, 3]


def test_one_load_may_draw_on_two_tensors():
    @triton.jit
    def interleave(a, b, out):
        i = tl.arange(0, 4)
        tl.store(out + i, tl.load(tl.where(i % 2 == 0, a + i // 2, b + i // 2)))

    a, out = torch.tensor([1, 2], device=DEVICE), torch.zeros(4, dtype=torch.int64, device=DEVICE)
    interleave[(1,)](a, a * 10, out)
    assert out.tolist() == [1, 10, 2, 20]


@triton.jit
def multiply_add(a, b):
    return a * b + 1


@given(st.lists(st.floats(-(2.0**40), 2.0**40, width=32), min_size=8, max_size=8))
@example([1 + 2**-23, 2**-24 - 2**-47] * 4)
@example([2**-12 + 2**-24] * 4 + [2**-12 - 2**-24 + 2**-36] * 4)  # a tie, but for its 61st bit
def test_a_multiply_add_is_rounded_once(numbers):
    a, b = torch.tensor(numbers).reshape(2, 4)
    got = applied(multiply_add, a, b)
    for x, y, z in zip(a.tolist(), b.tolist(), got, strict=True):
        exact = Fraction(x) * Fraction(y) + 1
        around = [z.nextafter(torch.tensor(end)).item() for end in (-torch.inf, torch.inf)]
        assert all(abs(Fraction(z.item()) - exact) <= abs(Fraction(n) - exact) for n in around)


@triton.jit
def first(a, b):
    return a


@pytest.mark.parametrize(
    "dtype", [torch.bfloat16, torch.float16, torch.float8_e4m3fn, torch.float8_e5m2]
)
def test_narrow_floats_round_as_torch_does(dtype):
    seeded = torch.Generator().manual_seed(0)
    x = torch.randint(-4096, 4096, (4096,), generator=seeded) / 2.0 ** (torch.arange(4096) % 24 + 4)
    assert torch.equal(applied(first, x, x, dtype).view(torch.int8), x.to(dtype).view(torch.int8))


def test_infinities_and_nans_are_quiet():
    @triton.jit
    def smaller(a, b):
        return tl.minimum(a / b, 7.0)

    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        got = applied(smaller, torch.tensor([0.0, -1.0]), torch.zeros(2))
    assert got.tolist() == [7, -torch.inf]


def defined_in(file, text):
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    names = {"__name__": "cell", "triton": triton, "tl": tl}
    exec(compile(text, file, "exec"), names)
    return names


CELL = """
STEP = tl.constexpr(1)
@triton.jit
def put(x, N: tl.constexpr):
    tl.store(x + tl.arange(0, N), tl.sum(tl.full((2,), STEP, tl.int32), N // 8))
@triton.jit
def fill(x, N: tl.constexpr):
    put(x, N)
"""


@no_gpu
@pytest.mark.parametrize("file", ["<one cell>", '<ein "Kästchen" \\ %1 {>'])
def test_equal_kernels_in_two_files_each_name_their_own_line(file):
    with pytest.raises(OutOfBounds) as caught:
        defined_in(file, CELL)["fill"][(1,)](torch.zeros(2), 4)
    assert (caught.value.where.file, caught.value.where.number) == (file, 5)


@no_gpu
@pytest.mark.parametrize(("n", "reason"), [(3, "power of 2"), (8, "axis")])
def test_a_compile_error_gives_the_reason_and_the_innermost_own_line(n, reason):
    with pytest.raises(triton.CompilationError, match=reason) as caught:
        defined_in("<cell>", CELL)["fill"][(1,)](torch.zeros(8), n)
    assert (caught.value.where.file, caught.value.where.number) == ("<cell>", 5)
    (shown,) = caught.value._render_traceback_()
    assert shown.startswith("CompilationError: `put` does not compile")
    assert shown.splitlines()[2] == "    called from line 8: put(x, N)"


def test_a_global_constant_may_not_change_under_a_compiled_kernel():
    names, x = defined_in("<changing>", CELL), torch.zeros(2, device=DEVICE)
    names["put"][(1,)](x, 2)
    names["STEP"] = tl.constexpr(2)
    with pytest.raises(RuntimeError, match="STEP has changed"):
        names["put"][(1,)](x, 2)


@no_gpu
@pytest.mark.parametrize(
    ("which", "message"),
    [(0, "not a multiple of 4"), (1, "got the index 4"), (2, "`tl.assume`"), (3, "step 0")],
)
def test_what_a_gpu_leaves_undefined_is_named(which, message):
    @triton.jit
    def careless(x, zero, WHICH: tl.constexpr):
        at = tl.arange(0, 4)
        if WHICH == 0:
            tl.load((x.to(tl.pointer_type(tl.int8)) + 1).to(tl.pointer_type(tl.int32)))
        if WHICH == 1:
            tl.store(x + at, tl.gather(at, at + 1, 0))
        if WHICH == 2:
            tl.assume(zero > 0)
        if WHICH == 3:
            for i in range(0, 4, zero):
                tl.store(x + i, i)

    with pytest.raises(KernelFault, match=message):
        careless[(1,)](torch.zeros(4), 0, which)


@no_gpu
@pytest.mark.parametrize("stray", [4, -4, 33])
def test_a_value_without_a_bin_is_refused(stray):
    @triton.jit
    def counts(a, b):
        return tl.histogram(a, 4)

    x = torch.tensor([1, 3, stray, 0], dtype=torch.int32)
    with pytest.raises(KernelFault, match=f"no bin for {stray}: its bins run from 0 to 3"):
        applied(counts, x, x)


def test_an_address_that_one_launch_stores_serves_the_next():
    @triton.jit
    def note(x, table):
        tl.store(table, (x + 1).to(tl.int64))

    @triton.jit
    def follow(table):
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)), 7)

    x, table = torch.zeros(2, device=DEVICE), torch.zeros(1, dtype=torch.int64, device=DEVICE)
    note[(1,)](x, table)
    follow[(1,)](table)
    assert (table.item(), x.tolist()) == (x.data_ptr() + 4, [0, 7])


@no_gpu
def test_settings_choose_among_what_a_gpu_may_do():
    @triton.jit
    def queue(x, counter, out):
        me = tl.program_id(0)
        tl.store(out + tl.atomic_add(counter, 1), me + tl.load(x + me, me < 2))

    out = torch.zeros(3)
    with launching.using(backwards=True), launching.using(masked_lanes=100):
        queue[(3,)](torch.zeros(2), torch.zeros(1, dtype=torch.int32), out)
    assert out.tolist() == [102, 1, 0]


def test_launches_from_several_threads_do_not_mix():
    def copies(start):
        x, out = torch.arange(start, start + 800, device=DEVICE), torch.zeros(800, device=DEVICE)
        copy[(200,)](x, out, 0, BLOCK=4)
        return out.tolist() == x.tolist()

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(copies, range(12)))


@no_gpu
def test_autotune_tries_each_configuration_once_and_keeps_the_first():
    @triton.autotune([triton.Config({"STEP": 3}), triton.Config({"STEP": 5})], key=["n"])
    @triton.jit
    def bump(x, n, STEP: tl.constexpr):
        tl.store(x, tl.load(x) + STEP)

    x = torch.zeros(1)
    bump[lambda meta: (meta["n"] // meta["STEP"],)](x, 6)
    assert x.item() == 6 + 5 + 6
    assert bump.best_config.kwargs == {"STEP": 3}


@no_gpu
def test_minus_infinity_is_no_padding_for_integers():
    @triton.jit
    def largest(x, out, PADDING: tl.constexpr):
        lanes = tl.arange(0, 4)
        tl.store(out, tl.max(tl.load(x + lanes, lanes < 2, other=PADDING)))

    x, out = torch.tensor([-7, -5], dtype=torch.int32), torch.zeros(1, dtype=torch.int32)
    largest[(1,)](x, out, -1e9)
    assert out.item() == -5
    with pytest.raises(KernelFault, match="-inf does not fit in int32"):
        largest[(1,)](x, out, float("-inf"))
