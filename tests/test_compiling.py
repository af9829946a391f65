import helpers
import pytest
import torch
import triton
import triton.language as tl
from helpers import compiling
from helpers.kernels import add, histogram
from helpers.worker import Raised


@triton.jit
def copy_kernel(src, dst, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(dst + i, tl.load(src + i, mask=i < n), mask=i < n)


def copy(x, block=1024, **options):
    copy_kernel[(triton.cdiv(len(x), block),)](x, torch.empty_like(x), len(x), block, **options)


def ones(n, dtype=torch.float32):
    return torch.ones(n, dtype=dtype, device=helpers.DEVICE)


@pytest.mark.parametrize("arch", [80, 90])
def test_add_compiles_with_wide_loads(arch):
    (launch,) = helpers.ptx(add, ones(1001), ones(1001), arch=arch)
    assert (launch.kernel, launch.num_warps, launch.shared) == ("add_kernel", 4, 0)
    assert f".target sm_{arch}" in launch.ptx and "ld.global.v4" in launch.ptx


def test_a_wrapper_sees_the_card_that_it_is_compiled_for():
    old, new = (helpers.ptx(histogram, ones(64, torch.uint8), 256, arch=a)[0] for a in (75, 80))
    assert old.kernel != new.kernel == "byte_kernel"


@pytest.mark.parametrize("arch", [75, 120])
def test_torch_names_the_card_that_is_compiled_for(arch):
    def wrapper(x):
        card = torch.cuda.get_device_properties()
        assert torch.cuda.get_device_capability() == (card.major, card.minor) == divmod(arch, 10)
        return add(x, x)

    assert len(helpers.ptx(wrapper, ones(8), arch=arch)) == 1


def test_add_compiles_once_for_all_lengths():
    assert compiling.variants(add, [(ones(n), ones(n)) for n in (1, 2, 16, 17, 4096)]) == 1


def test_a_launch_is_specialised_as_on_a_gpu():
    def three():
        x = torch.ones(64, device="cuda")
        copy(x), copy(x[:32], num_warps=4), copy(x[:33], num_warps=8)

    wide, same, narrow = helpers.ptx(three)
    assert wide.key == same.key != narrow.key
    assert "ld.global.v4" in wide.ptx and "ld.global.v4" not in narrow.ptx
    assert narrow.num_warps == 8


CASES = [(1, 0), (16, 0), (32, 0), (17, 0), (18, 0), (16, 1)]  # length, start


def test_variants_follow_length_alignment_and_dtype():
    assert compiling.variants(copy, [(ones(64)[at : at + n],) for n, at in CASES]) == 4
    assert compiling.variants(copy, [(ones(16),), (ones(16, torch.float16),)]) == 2


@pytest.mark.gpu
def test_variants_agree_with_the_card():
    views = [ones(64)[at : at + n] for n, at in CASES]
    compiled = {copy_kernel[(1,)](x, torch.empty_like(x), len(x), 1024).hash for x in views}
    assert len(compiled) == compiling.variants(copy, [(x,) for x in views])


def test_an_autotuner_compiles_every_configuration():
    configs = [triton.Config({"BLOCK": block}) for block in (64, 128, 256)]
    tuned = triton.autotune(configs, key=["n"])(copy_kernel)

    def run(x):
        tuned[(1,)](x, x, len(x))

    assert compiling.variants(run, [(ones(16),), (ones(32),)]) == 3
    assert len(helpers.ptx(run, ones(16))) == 1


def test_errors_name_the_cause():
    with pytest.raises(Raised, match="power of 2") as caught:
        helpers.ptx(copy, ones(4), block=3)
    assert caught.value.kind == "CompilationError"
    with pytest.raises(ValueError, match="arch"):
        helpers.ptx(copy, ones(4), arch="sm_90")
