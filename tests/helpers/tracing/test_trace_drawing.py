import helpers
import pytest
import torch
import triton
import triton.language as tl
from helpers.tracing.panels import View


@triton.jit
def scatter_kernel(src, dst, n, shift, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(dst + (i >> shift), tl.load(src + i, mask=i < n), mask=i < n)


def scatter(x, extra=0, shift=0, block=4, launches=1):
    for _ in range(launches):
        n = x.numel() + extra
        scatter_kernel[(triton.cdiv(n, block),)](x, torch.empty_like(x), n, shift, block)


def words(picture):
    return [text.get_text() for text in picture.figure.axes[0].texts]


def test_panels_hold_owners_masked_lanes_and_races():
    run = helpers.trace(scatter, torch.ones(10), shift=3)
    load, store = View(run.launches[0], None).panels()
    assert load.touched.program.tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 2, 2]
    assert load.masked.by_index() == {10: [2], 11: [2]}
    assert store.touched.by_index() == {0: [0, 1], 1: [2]}
    assert (load.racing.tolist(), store.racing.tolist()) == ([], [0, 1])
    assert {"load src", "×2", "race", "masked lane"} <= set(words(run.draw()))
    alone, _ = View(run.launches[0], 2).panels()
    assert (alone.touched.index.tolist(), alone.cost) == ([8, 9], "8 bytes, 1 sector")


@pytest.mark.parametrize(
    "x",
    [torch.ones(shape) for shape in ((), 0, 10, 200, 5001, (3, 5), (40, 50), (2, 3, 3))]
    + [torch.ones(3, 5).t(), torch.ones(1).expand(3, 4)],
    ids=lambda x: f"{tuple(x.shape)}{x.stride()}",
)
def test_every_shape_shows_its_stray_lanes(x):
    run = helpers.trace(scatter, x, extra=1, block=64)
    picture = run.draw()
    assert picture.png.startswith(b"\x89PNG") and picture.figure.get_figwidth() < 10.5
    first = f"{run.out_of_bounds[0].index:,}"
    assert any(word.startswith("out of bounds: ind") and first in word for word in words(picture))


def test_a_trace_displays_its_faults_and_its_picture():
    data, _ = helpers.trace(scatter, torch.ones(10), extra=1)._repr_mimebundle_()
    assert all("src[10]" in data[form] for form in ("text/html", "text/plain"))
    assert "<img" in data["text/html"] and data["image/png"]
    assert "No kernel was launched." in words(helpers.trace(abs, 1).draw())


def test_the_explorer_steps_through_launches_and_programs():
    run = helpers.trace(scatter, torch.ones(10), launches=6)
    assert any("2 other launches" in word for word in words(run.draw()))
    explorer = run.explore()
    explorer.controls["launch"].value, explorer.controls["program"].value = 5, 1
    assert explorer.view.value == run.draw(5, 1)._repr_mimebundle_()[0]["text/html"]
    assert "Launch 5: scatter_kernel" in words(run.draw(5, 1))
    with pytest.raises(ValueError, match="no launch 6"):
        run.draw(6)


@triton.jit
def tiles_kernel(a, b, N: tl.constexpr, T: tl.constexpr):
    """A matmul's loads: a strip of rows, twice, and a strip of columns."""
    tile, whole = tl.arange(0, T), tl.arange(0, N)
    for _ in range(2):
        tl.load(a + (tl.program_id(0) * T + tile)[:, None] * N + whole[None, :])
    tl.load(b + whole[:, None] * N + (tl.program_id(1) * T + tile)[None, :])


def tiles(a, b, tile, launches=1):
    for _ in range(launches):
        tiles_kernel[(len(a) // tile, 2)](a, b, len(a), tile)


@pytest.mark.parametrize(("n", "tile"), [(8, 2), (64, 16)])
def test_reuse_counts_each_program_once(n, tile):
    run = helpers.trace(tiles, *(torch.ones(n, n, device=helpers.DEVICE) for _ in "ab"), tile)
    assert (run.readers(0) == 2).all() and (run.reads(0) == 4).all()
    assert (run.readers(1) == 4 * (torch.arange(n) < 2 * tile)).all()
    picture = run.draw(reuse=True)
    assert {"read by 2 programs", "read by 4 programs"} <= set(words(picture))
    assert picture.png and picture.alt.startswith("How many programs read each element")


def test_reuse_over_launches_views_and_nothing():
    x = torch.ones(2, 8, 8, device=helpers.DEVICE)
    run = helpers.trace(lambda x, *_: tiles(*x, 4, launches=3), x, x[1, ::2, 3], x[:0], x[0, 0, 0])
    assert run.readers(0).unique().tolist() == [6] and run.readers(1).tolist() == [6] * 4
    assert (run.readers(2).shape, run.readers(3).item()) == ((0, 8, 8), 6)
    with pytest.raises(ValueError, match="only one"):
        run.draw(program=0, reuse=True)


def test_reuse_between_blocks_with_wide_loads():
    kernels = helpers.cuda("""__global__ void halo(const float4* x, float* out) {
      __shared__ float s[3];
      float4 v = x[2 * blockIdx.x + threadIdx.x];
      s[threadIdx.x] = v.x + v.y + v.z + v.w;
      __syncthreads();
      if (threadIdx.x == 0) out[blockIdx.x] = s[0] + s[1] + s[2];
    }""")
    run = helpers.trace(
        kernels.halo[2, 3], *(torch.ones(n, device=helpers.DEVICE) for n in (24, 2))
    )
    assert run.readers(0).tolist() == [1] * 8 + [2] * 4 + [1] * 8 + [0] * 4
    shown = words(run.draw(reuse=True))
    assert "read by 1 to 2 blocks" in shown and not {"load s", "store out"} & set(shown)
