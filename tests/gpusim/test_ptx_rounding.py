"""The PTX machine's floats, against exact rational arithmetic."""

import functools
import itertools
import math
from fractions import Fraction

import helpers
import numpy as np
import pytest
import torch

# The bits of the significand, and the exponents of the smallest and the largest normal number.
FORMATS = {
    "half": (11, -14, 15),
    "bfloat16": (8, -126, 127),
    "float": (24, -126, 127),
    "double": (53, -1022, 1023),
}
DTYPES = {"float": torch.float32, "double": torch.float64, "long long": torch.int64}
WAYS = ("rn", "rz", "rd", "ru")


def rounded(exact, kind, way):
    """A rational number other than 0, as a float of that kind."""
    bits, lowest, highest = FORMATS[kind]
    size, sign = abs(exact), 1 if exact > 0 else -1
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    unit = Fraction(2) ** (max(exponent, lowest) - bits + 1)
    outward = way == ("ru" if sign > 0 else "rd")
    size = unit * (round if way == "rn" else math.ceil if outward else math.floor)(size / unit)
    if size >= 2 ** (highest + 1):
        size = math.inf if way == "rn" or outward else (2**bits - 1) * 2 ** (highest - bits + 1)
    return math.copysign(size, sign)


def root(a):
    """A rational number that no float parts from the square root of `a`."""
    scaled = int(a * 4**1200)
    whole = math.isqrt(scaled)
    return Fraction(2 * whole + (whole**2 != scaled), 2**1201)


# Each operation on rational numbers or floats, and the terms of those that are sums.
OPERATIONS = {
    "add": (lambda a, b, c: a + b, lambda a, b, c: (a, b)),
    "sub": (lambda a, b, c: a - b, lambda a, b, c: (a, -b)),
    "fma": (lambda a, b, c: a * b + c, lambda a, b, c: (a * b, c)),
    "mul": (lambda a, b, c: a * b, None),
    "div": (lambda a, b, c: a / b, None),
    "rcp": (lambda a, b, c: 1 / a, None),
    "sqrt": (lambda a, b, c: root(a) if isinstance(a, Fraction) else np.sqrt(a), None),
}


def expected(name, row, kind, way):
    operation, terms = OPERATIONS[name]
    try:
        exact = operation(*map(Fraction, row))
    except (ValueError, ZeroDivisionError, OverflowError):  # the result is no rational number
        exact = 0
    if exact:
        return rounded(exact, kind, way)
    with np.errstate(all="ignore"):
        plain = float(operation(*np.array(row)))
    if terms and all(map(math.isfinite, row)):
        negative = [math.copysign(1, term) < 0 for term in terms(*row)]
        return -0.0 if (any if way == "rd" else all)(negative) else 0.0
    return plain


def operands(kind):
    """Rows of three: the ends of the range, any bits, and values that nearly or wholly cancel."""
    rng, dtype = np.random.default_rng(0), np.dtype("f4" if kind == "float" else "f8")
    limits = np.finfo(dtype)
    ends = [0.0, 1.0, 3.0, limits.smallest_subnormal, limits.tiny, limits.max]
    ends += [-value for value in ends]
    rows = [(a, b, c) for a, b in itertools.product(ends, repeat=2) for c in (-a, b * 0)]
    rows += [(a, b, b) for a in (math.inf, -math.inf, math.nan) for b in (1, -3)]
    anything = np.frombuffer(rng.bytes(300 * dtype.itemsize), dtype).reshape(-1, 3)
    rows += anything[np.isfinite(anything).all(1)].tolist()
    rows += [(a, b, -a * b) for a, b in rng.normal(size=(60, 2)).astype(dtype)]
    return np.array(rows, dtype).tolist()


def evaluated(given, result, expressions, rows):
    lines = [f"out[{i} * blockDim.x + t] = {text};" for i, text in enumerate(expressions)]
    headers = "#include <cuda_bf16.h>\n#include <cuda_fp16.h>" * ("half" in str(expressions))
    kernels = helpers.cuda(f"""{headers}
        __global__ void k(const {given}* x, {result}* out) {{
          int t = threadIdx.x; {given} a = x[3 * t], b = x[3 * t + 1], c = x[3 * t + 2];
          {" ".join(lines)} }}""")
    x = torch.tensor(rows, dtype=DTYPES[given], device=helpers.DEVICE)
    out = x.new_zeros(len(expressions), len(rows), dtype=DTYPES[result])
    kernels.k[1, len(rows)](x, out)
    return out.tolist()


@functools.cache
def arithmetic(kind):
    def call(name, way):
        if name == "fma":
            return f"__fma{'f' * (kind == 'float')}_{way}(a, b, c)"
        return f"__{kind[0]}{name}_{way}({'a' if name in ('rcp', 'sqrt') else 'a, b'})"

    each = list(itertools.product(OPERATIONS, WAYS))
    results = evaluated(kind, kind, [call(*one) for one in each], operands(kind))
    return dict(zip(each, results, strict=True))


@pytest.mark.parametrize("name", OPERATIONS)
@pytest.mark.parametrize("kind", ["float", "double"])
def test_arithmetic_rounds_the_exact_result_once(kind, name):
    for way in WAYS:
        for row, got in zip(operands(kind), arithmetic(kind)[name, way], strict=True):
            assert got.hex() == expected(name, row, kind, way).hex(), (way, row)


@pytest.mark.parametrize("given", ["double", "long long"])
def test_a_conversion_rounds_the_exact_value_once(given):
    rng = np.random.default_rng(1)
    if given == "double":
        values = np.ldexp(rng.normal(size=300), rng.integers(-155, 135, 300)).tolist()
        values += np.ldexp(rng.normal(size=100), rng.integers(-28, 18, 100)).tolist()
        calls = {kind: f"__float2{kind}_{{}}(a)" for kind in ("half", "bfloat16")}
        calls["float"] = "__double2float_{}(a)"
    else:
        values = (rng.integers(-(2**63), 2**63, 200) >> rng.integers(0, 60, 200) | 1).tolist()
        values += [2**60 + 2**36 + 1, 2**63 - 1, -(2**63)]
        calls = {kind: f"float(__ll2{kind}_{{}}(a))" for kind in ("half", "bfloat16", "float")}
        calls["double"] = "__ll2double_{}(a)"
    each = list(itertools.product(calls, WAYS))
    texts = [calls[kind].format(way) for kind, way in each]
    results = evaluated(
        given, "float" if given == "double" else "double", texts, [[a] * 3 for a in values]
    )
    for (kind, way), column in zip(each, results, strict=True):
        for value, got in zip(values, column, strict=True):
            if "__float2" in calls[kind]:  # the call first rounds its argument to a float
                value = rounded(Fraction(value), "float", "rn")
            want = rounded(Fraction(value), kind, way) if 0 < abs(value) < math.inf else value
            assert got.hex() == want.hex(), (kind, way, value)


@pytest.mark.parametrize(
    ("instruction", "a", "b", "result"),
    [
        ("add.rn.f16", 0x0001, 0x0001, 0x0002),
        ("add.rn.ftz.f16", 0x0001, 0x0400, 0x0400),
        ("add.rn.ftz.f16", 0x0400, 0x8401, 0x8000),
    ],
)
def test_ftz_flushes_the_operands_and_the_result_of_a_half(instruction, a, b, result):
    code = f'asm("{instruction} %0, %1, %2;" : "=h"(*out) : "h"(x[0]), "h"(x[1]));'
    kernels = helpers.cuda(f"__global__ void k(const short* x, short* out) {{ {code} }}")
    x = torch.tensor([a, b], device=helpers.DEVICE).short()
    kernels.k[1, 1](x, out := x.new_zeros(1))
    assert out.item() % 2**16 == result


@pytest.mark.parametrize("threads", [3, 200])
def test_an_atomic_sum_flushes_subnormals_in_global_memory_only(threads):
    kernels = helpers.cuda("""__global__ void k(const float* x, float* out) {
        __shared__ float s; if (threadIdx.x == 0) s = 0; __syncthreads();
        atomicAdd(out, x[0]); atomicAdd(&s, x[0]); atomicAdd(out + 1, x[1]);
        if (threadIdx.x == 0) atomicAdd(out + 2, x[2]);
        __syncthreads(); out[3] = s; }""")
    x = torch.tensor([2.0**-140, 0.5, -1.5 * 2**-126], device=helpers.DEVICE)
    out = torch.tensor([0, 0, 2.0**-126, 0], device=helpers.DEVICE)
    kernels.k[1, threads](x, out)
    sums = [0.0, threads / 2, -0.0, threads * 2.0**-140]
    assert [value.hex() for value in out.tolist()] == [value.hex() for value in sums]
