"""Each card's blocks fit it. No such card is needed."""

import re
import subprocess

import pytest
from helpers.kernels import block_shapes, cuda_build, sort_engine

# The architecture, kB of shared memory and threads of an SM, and what the driver keeps per block.
CARDS = {"T4": (75, 64, 1024, 0), "RTX 30": (86, 100, 1536, 1024), "A100": (80, 164, 2048, 1024)}


def nvcc(arch, macros, source, *options):
    toolkit = cuda_build.usable_toolkit()
    command = [toolkit.home / "bin" / "nvcc", "-std=c++17", f"-arch=sm_{arch}", *options, source]
    command += [f"-D{name}={value}" for name, value in macros.items()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.nvcc
@pytest.mark.parametrize(
    ("card", "element_bytes", "key_bytes"),
    [("T4", *widths) for widths in ((4, 4), (4, 8), (2, 8))]
    + [("RTX 30", *widths) for widths in ((4, 4), (4, 8), (8, 16), (1, 4))],
)
@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_smaller_card_spills_nothing(card, element_bytes, key_bytes, tmp_path):
    arch, kb, *_ = CARDS[card]
    shape = block_shapes.shape_for(1024 * kb, key_bytes)
    macros = sort_engine.macros_for(element_bytes, key_bytes, shape)
    source = cuda_build.CSRC / "fast_sort" / "launch.cu"
    report = nvcc(arch, macros, source, "-cubin", "-Xptxas=-v", "-o", tmp_path / "out")
    spills = re.findall(r"(\d+) bytes spill stores", report)
    assert len(spills) >= 10 and set(spills) == {"0"}
    assert max(map(int, re.findall(r"Used (\d+) registers", report))) * shape.threads * 2 <= 2**16


@pytest.mark.nvcc
@pytest.mark.parametrize("card", [*CARDS.values(), (90, 228, 2048, 1024)], ids=[*CARDS, "H100"])
def test_two_blocks_or_more_fit(card, tmp_path):
    arch, kb, threads, reserved = card
    step = 256 if arch < 80 else 128
    each = f"(sizeof(Shared) + {reserved + step - 1}) / {step} * {step}"
    (source := tmp_path / "size.cu").write_text(
        f'#include "{cuda_build.CSRC}/fast_sort/block.cuh"\n'
        f"static_assert(BLOCKS_PER_SM * ({each}) <= {1024 * kb});\n"
    )
    for key_bytes, shape in block_shapes.SHAPES[kb].items():
        assert shape.blocks >= 2 and shape.blocks * shape.threads <= threads
        macros = sort_engine.macros_for(4, key_bytes, shape)
        nvcc(arch, macros, source, "-ptx", "-o", tmp_path / "out")
