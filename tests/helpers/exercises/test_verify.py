import threading

import helpers
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from gpusim.core.poison import bits
from helpers import DEVICE, compare, inputs
from helpers.exercises import check_kernel, public_check
from helpers.kernels.contract import KEY_TYPES
from hypothesis import given
from hypothesis import strategies as st


def right_sort(x):
    return compare.sorted_copy(x.cpu()).to(x.device)


@given(
    dtype=st.sampled_from(KEY_TYPES),
    kind=st.sampled_from(list(inputs.KINDS)),
    n=st.integers(0, 5000),
    seed=st.integers(0, 2**31),
)
def test_the_reference_sort_agrees_with_numpy(dtype, kind, n, seed):
    x = inputs.KINDS[kind](n, dtype, torch.Generator(DEVICE).manual_seed(seed))
    order = np.argsort((x.double() if x.is_floating_point() else x).cpu().numpy(), kind="stable")
    assert torch.equal(bits(compare.sorted_copy(x)).cpu(), bits(x).cpu()[order])


@pytest.mark.parametrize("dtype", KEY_TYPES)
def test_a_right_sort_passes(dtype):
    assert helpers.verify_sort(compare.sorted_copy, dtype, seed=0).passed


def ignores_low_bits(x):
    return x[compare.sort_order((bits(x) & -64).view(x.dtype)).sort(stable=True).indices]


def negative_nans_first(x):
    raw = bits(x)
    return x[torch.where(raw < 0, raw ^ 0x7FFFFFFF, raw).sort().indices]


def skips_the_tail(x):
    out = torch.empty_like(x)
    whole = len(x) if len(x) < 128 else len(x) // 128 * 128
    out[:whole] = right_sort(x)[:whole]
    return out


def keeps_one_buffer(buffers={}):  # noqa: B006
    return lambda x: buffers.setdefault(len(x), torch.empty_like(x)).copy_(right_sort(x))


@pytest.mark.parametrize(
    ("fn", "said", "most_elements"),
    [
        (ignores_low_bits, "should hold", 300),
        (negative_nans_first, "holds -nan", 4),
        (lambda x: torch.where(right_sort(x) == 0, 0.0, right_sort(x)), "did not keep its bits", 1),
        (lambda x: right_sort(x.nan_to_num(float("nan"))), "inf", 1),
        (skips_the_tail, "Position 128 was never written", 129),
        (lambda x: x.copy_(right_sort(x)), "changed its input", 7),
        (lambda x: right_sort(x.as_strided(x.shape, (1,))), "strided", 2),
        (lambda x: right_sort(x).double(), "dtype", 0),
        (lambda x: torch.sort(x), "not a tensor", 0),
        (lambda x: x[5], "raised IndexError", 0),
        (keeps_one_buffer(), "overwrote an earlier result", 300),
    ],
)
def test_wrong_sorts_fail_with_a_small_input(fn, said, most_elements):
    report = helpers.verify_sort(fn, seed=1)
    assert not report.passed
    assert said in repr(report)
    assert len(report.inputs[0]) <= most_elements
    with pytest.raises(AssertionError):
        report.require()


def test_a_failure_names_the_first_wrong_position():
    def wrong_from_40(a, b):
        out = a + b
        out.view(-1)[40:] = 0
        return out

    report = helpers.verify_add(wrong_from_40, strided=False, seed=0)
    assert (report.passed, report.position, len(report.inputs[0])) == (False, 40, 41)


def test_an_add_that_ignores_strides_fails_by_default():
    def flat(a, b):
        a, b = (x.as_strided((x.numel(),), (1,)).view(x.shape) for x in (a, b))
        return a + b

    assert helpers.verify_add(flat, strided=False).passed
    assert not helpers.verify_add(flat).passed


def test_inputs_are_fresh_whatever_the_global_seed():
    seen = []
    for _ in range(2):
        torch.manual_seed(0)
        helpers.verify_sort(lambda x: seen.append(x), sizes=[50])
    assert not torch.equal(*seen)


def test_nothing_to_verify_is_an_error_not_a_pass():
    with pytest.raises(ValueError, match="nothing to verify"):
        helpers.verify_sort(right_sort, sizes=[])
    with pytest.raises(ValueError, match="unknown kinds"):
        helpers.verify_sort(right_sort, kinds=["odd"])


@pytest.mark.no_gpu
def test_what_needs_a_gpu_is_neither_passed_nor_wrong():
    report = helpers.verify_sort(helpers.kernels.cub_sort)
    assert report.needs_gpu and not report.passed
    assert "needs a GPU" in repr(report)


def normal(*shape, dtype=torch.float32):
    rng = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=rng, dtype=dtype).to(DEVICE)


def test_a_softmax_passes_though_its_last_bits_differ():
    cases = [(30 * normal(3, n),) for n in (1, 127, 128, 1025)]
    given = lambda x: x.softmax(-1), lambda x: x.double().softmax(-1).float(), cases
    assert "matches the reference on 4 cases of up to 3,075" in repr(helpers.verify_kernel(*given))
    assert not helpers.verify_kernel(*given, rtol=0, atol=0)


@given(
    dtype=st.sampled_from([torch.float16, torch.bfloat16, torch.float32, torch.float64]),
    error=st.sampled_from([10.0**-power for power in range(1, 10)]),
)
def test_the_default_tolerance_is_that_of_torch_testing(dtype, error):
    x = normal(50, dtype=dtype)
    try:
        torch.testing.assert_close(x * (1 + error), x)
        close = True
    except AssertionError:
        close = False
    assert helpers.verify_kernel(lambda x: x * (1 + error), torch.clone, [(x,)]).passed == close


def top(x, k):
    return tuple(x.topk(k))


def leaves_one_index_out(x, k):
    values, indices = top(x, k)
    out = torch.empty_like(indices)
    out[:, :-1] = indices[:, :-1]
    return values, out


def keeps_its_indices(x, k, kept=[]):  # noqa: B006
    values, indices = top(x, k)
    kept[:] = kept or [torch.empty_like(indices)]
    return values, kept[0].copy_(indices)


@pytest.mark.parametrize(
    ("fn", "said"),
    [
        (lambda x, k: (top(x, k)[0], top(x, k)[1] + 1), "In result 2, position [0, 0] holds"),
        (leaves_one_index_out, "In result 2, position [0, 2] was never written"),
        (lambda x, k: top(x, k)[0], "must return 2 results"),
        (lambda x, k: (top(x, k), x.zero_())[0], "changed its input `x`"),
        (lambda *given: (top(*given), given[0].zero_())[0], "changed its input `argument 1`"),
        (lambda x, k: 1 / 0, "shape (2, 9), float32. It raised ZeroDivisionError"),
        (keeps_its_indices, "overwrote an earlier result"),
    ],
)
def test_a_wrong_kernel_fails_and_the_cases_are_left_alone(fn, said):
    cases = [(normal(2, 500), 3), (normal(2, 9), 3)]
    assert helpers.verify_kernel(top, top, cases)
    report = helpers.verify_kernel(fn, top, cases, atol=5)
    assert not report and said in repr(report) and report.inputs[1] == 3
    assert torch.equal(cases[1][0], normal(2, 9))


def test_a_kernel_gets_the_layout_that_it_was_given():
    x, seen = normal(6, 4).requires_grad_() * 2, []

    def fn(a, b, more):
        seen.append((a.stride(), a.data_ptr() % 64, b.stride(), a.requires_grad))
        return a.sum().item(), more["z"] * 2

    case = (x[1:, ::2], x[0].expand(3, 4), {"z": normal(3, dtype=torch.complex128)})
    assert helpers.verify_kernel(fn, fn, [case])
    assert seen == [((4, 2), 16, (0, 1), True)] * 2


def test_a_reference_may_work_in_place_and_a_generator_may_refill_its_tensor():
    x = normal(4)
    assert helpers.verify_kernel(torch.neg, torch.Tensor.neg_, [(x,)])
    cases = ((x.fill_(value),) for value in (-1, 1))
    assert not helpers.verify_kernel(torch.abs, torch.clone, cases)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"cases": []}, "nothing to verify"),
        ({"cases": [torch.ones(2)]}, "tuple of arguments, not a tensor"),
        ({"reference": lambda x: None}, "returned nothing"),
        ({"reference": lambda x: x.numpy()}, "returned a ndarray"),
        ({"atol": float("nan")}, "0 or more"),
    ],
)
def test_a_verification_that_could_show_nothing_is_an_error(change, said):
    given = {"fn": lambda x: None, "reference": torch.neg, "cases": [(torch.ones(2),)]}
    with pytest.raises((TypeError, ValueError), match=said):
        helpers.verify_kernel(**given | change)


@triton.jit
def total_kernel(x_ptr, out_ptr, n, OTHER: tl.constexpr):
    lanes = tl.arange(0, 128)
    tl.store(out_ptr, tl.sum(tl.load(x_ptr + lanes, mask=lanes < n, other=OTHER)))


def total(x, other=0.0):
    out = x.new_empty(())
    total_kernel[(1,)](x, out, len(x), other)
    return out


@triton.jit
def flip_kernel(x_ptr, spare_ptr, out_ptr, BARRIER: tl.constexpr):
    lanes = tl.arange(0, 16)
    tl.store(spare_ptr + lanes, tl.load(x_ptr + lanes))
    if BARRIER:
        tl.debug_barrier()
    tl.store(out_ptr + lanes, tl.load(spare_ptr + 15 - lanes))


def flip(x, barrier=True):
    out = torch.empty_like(x)
    flip_kernel[(1,)](x, torch.empty_like(x), out, barrier)
    return out


def flipped(x):
    return x.flip(0)


@pytest.mark.no_gpu  # a card may also give wrong values
@pytest.mark.parametrize(
    ("right", "lucky", "reference", "said"),
    [
        (total, lambda x: total(x, None), torch.sum, "`other=`"),
        (flip, lambda x: flip(x, False), flipped, "debug_barrier"),
        (flip, lambda x: flip(torch.tensor(x.tolist())), flipped, "on the CPU"),
    ],
)
def test_verification_refuses_what_an_exercise_refuses(right, lucky, reference, said):
    cases = [(torch.arange(16.0),)]
    assert "Verified. " in (text := repr(helpers.verify_kernel(right, reference, cases)))
    assert "watched 1 of them, and found no fault" in text
    verdict = public_check(lucky, lambda answer: check_kernel(answer, cases, reference) and "")
    report = helpers.verify_kernel(lucky, reference, cases)
    assert not report and said in repr(report) and said in repr(verdict), (report, verdict)
    assert torch.equal(report.inputs[0], cases[0][0])


def test_an_exercise_refuses_a_list_that_a_later_call_overwrites():
    def twice(n, kept=[]):  # noqa: B006
        kept[:] = [2 * n]
        return kept

    def check(answer):
        check_kernel(answer, [(1,), (2,)], lambda n: [2 * n])
        return "Right."

    assert "overwrites the result of an earlier one" in public_check(twice, check).message


def test_the_tick_says_so_when_there_was_no_trace():
    lock = threading.Lock()
    for fn, n in ((lambda x: lock and -x, 4), (torch.neg, 2**20 + 1)):
        report = helpers.verify_kernel(fn, torch.neg, [(normal(n),)])
        assert report.passed and "Verified, for values only." in repr(report)


def test_a_kernel_that_draws_random_numbers_is_not_blamed_for_its_masks():
    def noisy(x):
        return total(x) + 1e-3 * torch.rand((), device=x.device)

    assert helpers.verify_kernel(noisy, torch.sum, [(normal(9),)], atol=0.01)
