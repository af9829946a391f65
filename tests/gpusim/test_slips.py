"""A typical slip in a Triton kernel gets a short message that names its cause."""

import linecache
import re

import pytest
import torch
import triton
import triton.language as tl
from gpusim.core import launching, source

pytestmark = pytest.mark.no_gpu

CELL = """
@triton.jit
def kernel(x_ptr, factor, n, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + lanes)
    {}
"""
# The statement, and what its message has to say.
SLIPS = [
    ("x[n]", "block cannot be indexed.*`x` is a block of 8 float32.*`n` is a single int32"),
    ("x[1:]", "block cannot be indexed or sliced"),
    ("x_ptr[lanes]", "pointer cannot be indexed"),
    ("x_ptr[lanes] = x", "Write to memory with `tl.store`"),
    ("tl.load(factor)", "`pointer` of `tl.load` has to be a pointer.*`factor` is not"),
    ("tl.store(x, x_ptr + lanes)", "`pointer` of `tl.store`.*a block of 8 pointers to float32"),
    ("tl.store(x_ptr, x)", "`x_ptr` is a pointer to float32.*`x` is a block"),
    ("tl.load(x_ptr + lanes / 2)", "`lanes / 2` is a block of 8 float32"),
    ("tl.load(x_ptr + lanes, mask=n)", "mask has to be true or false"),
    ("tl.max(x, 0.0)", "`axis` of `tl.max`.*`0.0` is not.*tl.maximum"),
    ("x.min(x)", "`axis` of `x.min`.*tl.minimum"),
    ("tl.sum(x, dim=0)", r"tl.sum\(input, axis=None.*'dim'"),
    ("tl.gather(x, n, 0)", "`index` of `tl.gather` has to be a block.*tl.where"),
    ("tl.arange(0, BLOCK / 2)", "`end` of `tl.arange`.*the constant 4.0"),
    ("tl.zeros((n,), tl.float32)", "`shape` of `tl.zeros`"),
    ("tl.make_tensor_descriptor(x_ptr, [n], [1], [2])", "at least 16 bytes"),
    ("tl.histogram(lanes, n)", "`num_bins` of `tl.histogram`"),
    ("tl.atomic_add(x_ptr, x)", "one value for each address"),
    ("x.to(float)", "`dtype` of `x.to`"),
    ("x.float()", "`x` has no `float`"),
    ("x + tl.arange(0, 16)", "a block of 8 float32.*a block of 16 int32"),
    ("x ** 2", r"no `\*\*`"),
    ("abs(x)", "Did you mean `tl.abs`"),
    ("triton.cdiv(n, BLOCK)", "Did you mean `tl.cdiv`"),
    ("torch.exp(x)", "no torch"),
    ("while lanes < n: lanes += 1", "one value for the whole program"),
    ("for i in range(n): break", "cannot have a `break`"),
    ("for i in range(n): factor += x", "keep its type.*variable factor"),
    ("tl.static_assert(BLOCK > 8, 'y is not defined')", "static_assert` fails. y is not defined"),
]


def kernel_with(statement):
    text, file = CELL.format(statement), f"<{statement}>"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    names = {"__name__": "cell", "torch": torch, "triton": triton, "tl": tl}
    exec(compile(text, file, "exec"), names)
    return names["kernel"]


@pytest.mark.parametrize(("statement", "words"), SLIPS, ids=[slip[0] for slip in SLIPS])
def test_a_slip_is_named_with_its_line(statement, words, capsys):
    with pytest.raises((triton.CompilationError, RuntimeError)) as caught:
        kernel_with(statement)[(1,)](torch.ones(8), 2.0, 8, 8)
    (shown,) = caught.value._render_traceback_()
    assert re.search(words, shown, re.DOTALL), shown
    assert shown.splitlines()[1] == f"    line 6: {statement}" and shown.endswith(str(caught.value))
    assert not re.search(r"_semantic|libtriton|triton\.language|0x", shown)
    assert not capsys.readouterr().out


def test_a_call_without_a_grid_is_shown_a_launch():
    with pytest.raises(RuntimeError, match=r"kernel\[\(programs,\)\]"):
        kernel_with("pass")(torch.ones(8), 2.0, 8, 8)
    with pytest.raises(RuntimeError, match=r"`tl\.cdiv` works only inside a kernel"):
        tl.cdiv(8, 3)


def test_stop_in_triton_shows_the_line_and_no_traceback():
    class Stop(launching.Observer):
        def access(self, *details):
            raise KeyboardInterrupt

    with launching.observed_by(Stop()), pytest.raises(KeyboardInterrupt) as caught:
        kernel_with("pass")[(1,)](torch.ones(8), 2.0, 8, 8)
    (shown,) = caught.value._render_traceback_()
    assert "`kernel` was stopped" in shown and shown.endswith("line 5: x = tl.load(x_ptr + lanes)")
    assert source.kernel_line() is None
