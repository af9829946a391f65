import itertools

import helpers
import pytest
import torch
import triton
import triton.language as tl
from gpusim.core import poison
from gpusim.worker import Raised
from helpers.kernels import add
from helpers.tracing import trace
from hypothesis import given
from hypothesis import strategies as st


@triton.jit
def copy_kernel(src, dst, n, stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(src + i * stride, mask=i < n)
    tl.store(dst + i, values, mask=i < n)


def copy(x, n=None, stride=1, block=4, out=None):
    out = torch.empty(x.shape, dtype=x.dtype, device=x.device) if out is None else out
    n = x.numel() if n is None else n
    copy_kernel[(triton.cdiv(n, block),)](x, out, n, stride, block, num_warps=2)
    return out


@triton.jit
def scripted(memory, script, BARRIERS: tl.constexpr):
    """Each program follows three steps of the script: a kind of access, and two lanes' indices."""
    for step in range(3):
        row = script + (tl.program_id(0) * 3 + step) * 3
        kind, where = tl.load(row), memory + tl.load(row + 1 + tl.arange(0, 2))
        if kind == 0:
            tl.load(where)
        elif kind == 1:
            tl.store(where, 1)
        else:
            tl.atomic_add(where, 1)
        if BARRIERS:
            tl.debug_barrier()


def test_a_clean_launch():
    x = torch.arange(10.0, device=helpers.DEVICE)
    run = helpers.trace(copy, x)
    assert torch.equal(run.result, x.cpu())
    assert not run.out_of_bounds and not run.races
    assert (run.bytes_read, run.bytes_written, run.atomics) == (40, 40, 0)
    assert run.reads(0).tolist() == run.writes("result").tolist() == [1] * 10
    assert run.writes(0).tolist() == [0] * 10
    assert run.torch_ops == ["empty"]
    (launch,) = run.launches
    assert (launch.kernel, launch.module, launch.grid) == ("copy_kernel", __name__, (3,))
    assert (launch.constants, launch.options) == ({"BLOCK": 4}, {"num_warps": 2})
    last = launch.accesses[-1]
    assert (last.kind, last.tensor, last.program) == ("store", "dst", (2,))
    assert last.indices.tolist() == [8, 9, 10, 11]
    assert last.active.tolist() == [True, True, False, False]
    assert last.where.text == "tl.store(dst + i, values, mask=i < n)"


@pytest.mark.parametrize(
    ("start", "stride", "block", "sectors"),
    [(0, 1, 32, 4), (1, 1, 32, 5), (0, 2, 32, 8), (0, 8, 32, 32), (0, 0, 32, 1), (0, 1, 4, 8)],
)
def test_sectors(start, stride, block, sectors):
    run = trace(copy, torch.ones(300)[start:], 32, stride, block)
    assert (run.bytes_read, run.sectors_read) == (128, sectors)
    assert run.sectors_written == (8 if block == 4 else 4)


def test_out_of_bounds_ends_the_call_and_is_not_counted():
    out = torch.zeros(10)
    run = trace(copy, torch.ones(12), out=out)
    (error,) = run.out_of_bounds
    assert (error.tensor, error.index, error.program, error.kind) == ("dst", 10, (2,), "store")
    assert error.where.text == "tl.store(dst + i, values, mask=i < n)"
    assert run.result is None and (run.bytes_read, run.bytes_written) == (48, 32)
    assert run.kwargs["out"].tolist() == run.writes("out").tolist() == [1] * 8 + [0] * 2
    assert not out.any()


def test_an_autotuners_trial_is_left_out_unless_it_goes_out_of_bounds():
    def tuned_copy(x, n):
        tuned = triton.autotune([triton.Config({"BLOCK": b}) for b in (4, 8)], [])(copy_kernel)
        copy(x)
        tuned[(1,)](x, torch.empty_like(x), n, 1)

    assert [
        launch.constants["BLOCK"] for launch in trace(tuned_copy, torch.ones(6), 6).launches
    ] == [4, 4]
    run = trace(tuned_copy, torch.ones(6), 8)
    first, trial = run.launches
    assert (run.out_of_bounds[0].index, trial.constants) == (6, {"BLOCK": 8})
    assert all(access.happened for access in first.accesses) and not trial.accesses[-1].happened


def test_a_tensor_that_is_reached_through_its_address_is_traced_and_guarded():
    @triton.jit
    def follow(table, out):
        at = tl.arange(0, 4)
        tl.store(out + at, tl.load(tl.load(table).to(tl.pointer_type(tl.float32)) + at))

    def through_a_table(x):
        out = x.new_zeros(4)
        follow[(1,)](torch.tensor([x.data_ptr()], device=x.device), out)
        return out

    run = trace(through_a_table, torch.arange(5.0))
    assert (run.result.tolist(), run.reads(0).tolist()) == ([0, 1, 2, 3], [1, 1, 1, 1, 0])
    (error,) = trace(lambda x: through_a_table(x.clone()), torch.ones(3)).out_of_bounds
    assert (error.index, error.size) == (3, 3)


@pytest.mark.slow
def test_a_32_bit_offset_wraps_in_a_tensor_that_is_never_filled():
    def far_rows(stride):
        copy(torch.empty(2**31 + 1, dtype=torch.int8), 3, stride, out=torch.empty(3))

    (error,) = trace(far_rows, 2**30).out_of_bounds
    assert error.index == -(2**31) and "tl.int64" in str(error)


def test_unwritten_elements_are_poison_and_strided_reads_show():
    run = trace(copy, torch.arange(8.0)[::2], 3)
    assert run.result[:3].tolist() == [0, 1, 2]
    assert poison.is_poison(run.result).tolist() == [False, False, False, True]
    assert run.reads(0).tolist() == [1, 1, 0, 0]
    assert trace(copy, torch.ones(2, 3).t(), 2).reads(0).tolist() == [[1, 0], [1, 0], [0, 0]]


steps = st.tuples(st.integers(0, 2), st.integers(0, 11), st.integers(0, 11))


@given(st.lists(steps, min_size=9, max_size=9), st.booleans())
def test_races_are_those_of_the_definition(script, barriers):
    run = trace(
        lambda *args: scripted[(3,)](*args), torch.zeros(12), torch.tensor(script), barriers
    )
    touches = [
        (row, lane, kind, i) for row, (kind, *at) in enumerate(script) for lane, i in enumerate(at)
    ]
    expected = {"between": set(), "lanes": set(), "barrier": set()}
    for (one, lane, a, i), (two, other_lane, b, j) in itertools.combinations(touches, 2):
        if i == j and (a, b) not in ((0, 0), (2, 2)):
            if one // 3 != two // 3:
                expected["between"].add(i)
            elif one == two:
                expected["lanes"].add(i)
            elif lane != other_lane and not barriers:
                expected["barrier"].add(i)
    expected["barrier"] -= expected["between"] | expected["lanes"]
    found = {kind: [] for kind in expected}
    for race in run.races:
        kind = race.kind if race.kind in found else "between"
        found[kind] += race.indices.tolist()
        assert len(set(race.programs)) == (2 if kind == "between" else 1)
        assert all(race.index in access.indices for access in race.accesses)
    assert {k: sorted(v) for k, v in found.items()} == {k: sorted(v) for k, v in expected.items()}
    assert run.atomics == run.updates(0).sum() == 2 * sum(kind == 2 for kind, _, _ in script)


def test_races_are_found_by_address_and_within_a_launch_only():
    race, within = trace(lambda x: copy(x[:8], out=x[1:]), torch.ones(9)).races
    assert (within.kind, within.indices.tolist()) == ("barrier", [0, 1, 2, 4, 5, 6])
    assert (race.kind, race.tensor, race.indices.tolist()) == ("read-write", "dst", [3])
    assert "program 0 stores to dst[3], and program 1 loads it (through src" in str(race)
    assert not trace(lambda x: copy(copy(x, out=x)), torch.ones(9)).races
    narrow = trace(lambda x: copy(x[:8], out=x.view(torch.int8)), torch.ones(8, dtype=torch.int32))
    assert narrow.races[0].indices.tolist() == [4, 5, 6, 7]


def test_work_done_by_torch_is_listed():
    def cheat(a, b):
        print("a is", a)
        a.numpy(), a.tolist(), a[0].item()
        return b.add_(a)[1:]

    run = trace(cheat, torch.ones(2), torch.ones(2))
    assert run.torch_ops == ["print", "numpy", "tolist", "select", "item", "add_", "slice"]
    assert (run.launches, run.args[1].tolist()) == ([], [2, 2])
    assert run.printed == "a is tensor([1., 1.])\n"


def test_a_library_kernel():
    cases = [(torch.ones(n), torch.ones(n)) for n in (0, 1, 1500)]
    runs = [trace(add, *case) for case in cases]
    assert [run.bytes_read for run in runs] == [0, 8, 12000]
    assert runs[2].launches[0].module.startswith("helpers.kernels")


def test_bad_input_is_refused_with_the_cause():
    with pytest.raises(ValueError, match="1,048,576 elements"):
        trace(copy, torch.empty(2**20 + 1))
    with pytest.raises(TypeError, match="function that launches kernels"):
        trace(copy_kernel, torch.ones(4))
    with pytest.raises(Raised, match="power of 2"):
        trace(copy, torch.ones(4), block=3)
    with pytest.raises(Raised, match="smaller input"):
        trace(lambda x: [copy(x, block=2**20) for _ in range(5)], torch.ones(4))


@pytest.mark.gpu
def test_cuda_tensors_are_traced_while_this_process_still_compiles():
    x = torch.arange(20.0, device="cuda").bfloat16()
    run = trace(copy, x[1::2], stride=2)
    assert run.result.tolist() == copy(x[1::2], stride=2).tolist() == list(range(1, 20, 2))
    assert trace(copy, x, 21).out_of_bounds[0].index == 20
