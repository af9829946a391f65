"""Operations on whole blocks: reductions, scans, sorts, changes of shape, and matrix products."""

import triton
import triton.language as tl

from conformance.programs._triton import FLOATS, INF, NAN, Data, counting, seeded, special, values


@triton.jit
def product(a, b):
    return a * b


@triton.jit
def larger(a, b):
    if a > b:
        return a
    return b


@triton.jit
def both_ends(low, high, other_low, other_high):
    return tl.minimum(low, other_low), tl.maximum(high, other_high)


@triton.jit
def compose(scale, shift, next_scale, next_shift):
    return scale * next_scale, shift * next_scale + next_shift


@triton.jit
def in_segments(total, starts, value, start):
    return tl.where(start, value, total + value), starts | start


@triton.jit
def latest(a, b):
    return b


@triton.jit
def divisor(a, b):
    while b != 0:
        a, b = b, a % b
    return a


def per_type(dtype):
    small = {"a": seeded(dtype, 16, low=0 if dtype[0] in "ub" else -9, high=99, whole=True)}
    wild = {"a": Data(dtype, special(dtype))}
    yield values(f"sums of {dtype}", "tl.sum(a % 8); tl.cumsum(a % 8)", small)
    yield values(f"extremes of {dtype}", "tl.max(a); tl.min(a); a.argmax(0); a.argmin(0)", small)
    yield values(f"special values of {dtype}", "tl.sum(a); tl.max(a); tl.min(a)", wild)
    yield values(f"sort of {dtype}", "tl.sort(a); tl.sort(a, descending=True); a.flip(0)", small)


def dot(dtype, text="tl.dot(a, b)", k=16, whole=False, name="", **how):
    inputs = {
        "a": seeded(dtype, 16, k, whole=whole),
        "b": seeded(dtype, k, 16, seed=1, whole=whole),
    }
    # One lane in eight is enough, and keeps the recording small.
    corner = f"tl.gather(({text}).reshape(256), tl.arange(0, 32) * 7, 0)"
    return values(f"dot of {dtype} {name}".strip(), corner, inputs, **how)


TYPES = ("int8", "uint8", "int16", "int32", "uint32", "int64", "uint64", *FLOATS)
TABLE = {"a": seeded("int32", 4, 8), "b": seeded("int32", 4, 8, low=0, high=3, seed=1)}
CUBE = {"a": seeded("int32", 2, 4, 2)}
TIES = {"a": Data("float32", [1, 5, 5, -2, 0, -2, 5, 3])}
NANS = {"a": Data("float32", [1, NAN, 5, -2, NAN, -INF, 0.0, -0.0])}
SAMPLE = "tl.gather({}, tl.arange(0, 8) * 127, 0)"

PROGRAMS = [
    *(program for dtype in TYPES for program in per_type(dtype)),
    values("reductions of bool", "tl.sum(a > 0); tl.max(a > 0); tl.cumsum(a > 0, 1)", TABLE),
    values("axes", "a.sum(0); a.sum(1); a.max(-1); a.sum(1, keep_dims=True); a.min()", TABLE),
    values("three axes", "a.sum(1); a.cumsum(1); a.argmax(2); a.permute(2, 0, 1)", CUBE),
    values("one lane", "a.sum(); a.cumsum(0); a.argmax(0); a.item()", {"a": Data("int32", [7])}),
    values("bitwise reductions", "tl.xor_sum(a, 1); tl.reduce_or(b, 0)", TABLE),
    values("ties", "a.argmax(0); a.argmin(0); tl.max(a, 0, return_indices=True)[0]", TIES),
    values("ties in a long block", "a.argmax(0); a.argmin(0)", {"a": seeded("int32", 1024)}),
    values("extremes among NaNs", "a.max(); a.min(); a.sum(); a.cumsum(0)", NANS),
    values("argmax among NaNs", "a.argmax(0); a.argmin(0)", NANS),
    values("nothing but NaNs", "a.max(); a.min()", {"a": Data("float32", [NAN] * 4)}),
    values("zeros of both signs", "a.max(); a.min(); a.sum()", {"a": Data("float32", [-0.0, 0.0])}),
    values("sum of negative zeros", "a.sum(); a.cumsum(0)", {"a": Data("float32", [-0.0] * 4)}),
    values("sort among NaNs", "tl.sort(a)", NANS),
    values("a short sum of floats", "a.sum(); a.cumsum(0)", {"a": seeded("float32", 32)}),
    *(
        values(f"a sum of {n} floats", "a.sum()", {"a": seeded("float32", n, low=0)}, rtol=1e-6)
        for n in (64, 128, 1024)
    ),
    values(
        "a long scan of floats",
        SAMPLE.format("a.cumsum(0)"),
        {"a": seeded("float32", 1024, low=0)},
        rtol=1e-6,
    ),
    values(
        "sums of many float16 ones",
        "a.sum(); a.cumsum(0).max()",
        {"a": Data("float16", [1] * 4096)},
    ),
    values("scans", "a.cumsum(0); a.cumsum(1, reverse=True); tl.cumprod(a, 1)", TABLE),
    values("an own reduction", "tl.reduce(a, 1, product)", TABLE, [product]),
    values(
        "a reduction that branches",
        "tl.reduce(a, 1, larger); tl.associative_scan(a, 1, larger)",
        TABLE,
        [larger],
    ),
    values("a reduction of two", "tl.reduce((a, a), 0, both_ends)[1]", TABLE, [both_ends]),
    values(
        "a scan whose order matters",
        "tl.associative_scan((b, a), 1, compose)[1]; "
        "tl.associative_scan((b, a), 1, compose, reverse=True)[1]",
        TABLE,
        [compose],
    ),
    values(
        "a scan in segments",
        "tl.associative_scan((a, b == 0), 1, in_segments)[0]",
        TABLE,
        [in_segments],
    ),
    values("a scan that keeps one side", "tl.associative_scan(a, 1, latest)", TABLE, [latest]),
    values("a loop for each lane", "tl.map_elementwise(divisor, tl.abs(a), b)", TABLE, [divisor]),
    values("sorted rows", "tl.sort(a); tl.topk(a, 2); tl.flip(a, 0); tl.flip(a, 1)", TABLE),
    values("gather", "tl.gather(a, b, 0); tl.gather(a, b, 1)", TABLE),
    values(
        "histogram",
        "tl.histogram(a, 4); tl.histogram(a, 64, b > 0)",
        {"a": seeded("int32", 256, low=0, high=3), "b": seeded("int32", 256, seed=1)},
    ),
    values(
        "a masked-off value without a bin",
        "tl.histogram(a, 4, (a >= 0) & (a < 4)); tl.histogram(a, 32, (a >= 0) & (a < 32))",
        {"a": seeded("int32", 256, low=-40, high=70)},
    ),
    values(
        "a value without a bin",
        "tl.histogram(a, 4); tl.histogram(a, 32)",
        {"a": seeded("int32", 256, low=-40, high=70)},
        refusal="has no bin",
    ),
    values("a sum of products", "tl.sum(a * a)", {"a": seeded("float32", 32)}, rtol=3e-7),
    values("join and split", "tl.join(a, b); tl.join(a, b).split()[1]; tl.interleave(a, b)", TABLE),
    values(
        "join of scalars", "tl.join(a.sum(), b.sum()); tl.join(a.sum(), b.sum()).split()[0]", TABLE
    ),
    values(
        "shapes",
        "a.T; a.reshape(8, 4).sum(1); a.sum(1)[:, None] + a.sum(0)[None, :]; "
        "tl.broadcast_to(a.sum(0)[None, :], 2, 8); tl.expand_dims(a.sum(), 0)",
        TABLE,
    ),
    values("cat", "tl.sort(tl.cat(a.sum(0), b.sum(0), can_reorder=True))", TABLE),
    values(
        "ranges",
        "tl.arange(4, 12); tl.arange(0, 1); tl.swizzle2d(a, a, 4, 4, 2)[0]",
        {"a": counting(4)},
    ),
    values("a range of 6", "tl.arange(0, 6)", TABLE),
    values("a range with a run-time end", "tl.arange(0, n)", {"n": 8}),
    values("shapes that do not match", "a + a.T", TABLE),
    values("indexing a block", "a[0]", TABLE),
    values("a block that is too large", "tl.arange(0, 2**21).sum()", TABLE),
    dot("float32", name="as tf32", rtol=1e-5, atol=5e-5),
    dot("float32", "tl.dot(a, b, input_precision='ieee')", name="as ieee"),
    dot("float32", "tl.dot(a, b, input_precision='tf32x3')", name="as tf32x3", atol=1e-4),
    dot("float32", "tl.dot(a, b, a) + b", whole=True, name="with an accumulator"),
    dot("float16", atol=5e-5),
    dot("float16", "tl.dot(a, b, out_dtype=tl.float16)", name="into float16", rtol=2e-3),
    dot("bfloat16", atol=5e-5),
    dot("float64", rtol=1e-13),
    dot("int8", "tl.dot(a * 14, b * 14)", k=32),
    dot("float8_e5m2", k=32, whole=True),
    dot("float8_e4m3fn", k=32, whole=True),
    dot("float16", k=4, name="that is too short"),
    dot("int32"),
    values(
        "a batch of dots", "tl.dot(a, a).sum(2)", {"a": seeded("float16", 2, 16, 16, whole=True)}
    ),
]
