"""Directed rounding, signed zeros and subnormal floats in CUDA C++."""

import itertools
from math import inf

from conformance.programs._cuda import Cuda, evaluate

VALUES = {
    "float": [0.0, -0.0, 1.0, -1.0, 0.1, -3.3, 1e-40, -1e-25, 3e38, inf],
    "double": [0.0, -0.0, 1.0, -1.0, 0.1, -3.3, 1e-310, -1e-200, 1.7e308, inf],
}
# Some are subnormal, and so is the sum of the last two.
TINY = {
    "float": [0.0, -0.0, 1.0, 1e-40, -1e-40, 1.5e-38, -1.4e-38],
    "double": [0.0, -0.0, 1.0, 1e-310, -1e-310, 2.5e-308, -2.4e-308],
    "half": [0.0, -0.0, 1.0, 1e-6, -1e-6, 7e-5, -6.5e-5],
    "__nv_bfloat16": [0.0, -0.0, 1.0, 1e-39, -1e-39, 1.5e-38, -1.4e-38],
}
WHOLE = [0, -1, 2049, 65520, -(2**24) - 1, 2**53 + 1, 2**63 - 1, -(2**62) - 2**38 - 1]
WAYS = ("rn", "rz", "rd", "ru")


def pairs(name, kind, expressions, values):
    """Every pair of values, as `a` and `b`. Half of the time, `c` is `-a`."""
    rows = [
        [a, b, -a if i % 2 else values[i // 2 % len(values)]]
        for i, (a, b) in enumerate(itertools.product(values, repeat=2))
    ]
    return Cuda(name, evaluate, (kind, kind, expressions, rows))


def singles(name, given, result, expressions, values):
    return Cuda(name, evaluate, (given, result, expressions, [[a, a, a] for a in values]))


def each_way(*calls, ways=WAYS):
    return [call.format(way) for call in calls for way in ways]


def in_ptx(instruction, kind):
    """`instruction`, applied to `a` and `b`."""
    bits, letter = ("float", "f") if kind == "float" else ("short", "h")
    code = f'"{instruction} %0, %1, %2;" : "={letter}"(*({bits}*)&r)'
    code += f' : "{letter}"(*({bits}*)&a), "{letter}"(*({bits}*)&b)'
    return f"[&] {{ {kind} r; asm({code}); return r; }}()"


def added_at(place, declaration=""):
    return f"[&] {{ {declaration} {place} = a; atomicAdd(&{place}, b); return {place}; }}()"


PROGRAMS = [
    *(
        pairs(
            f"arithmetic in {kind}",
            kind,
            each_way(
                *(f"__{letter}{op}_{{}}(a, b)" for op in ("add", "sub", "mul", "div")),
                f"{fma}_{{}}(a, b, c)",
                ways=WAYS[1:],
            ),
            VALUES[kind],
        )
        for kind, letter, fma in (("float", "f", "__fmaf"), ("double", "d", "__fma"))
    ),
    *(
        singles(
            f"roots and reciprocals in {kind}",
            kind,
            kind,
            each_way(f"__{letter}sqrt_{{}}(a)", f"__{letter}rcp_{{}}(a)"),
            [*VALUES[kind], 2.0, 3.0, 6.25],
        )
        for kind, letter in (("float", "f"), ("double", "d"))
    ),
    singles(
        "narrower floats",
        "double",
        "float",
        each_way("__double2float_{}(a)", "__float2half_{}(a)", "__float2bfloat16_{}(a)"),
        [*VALUES["double"], 1e-40, -1e-9, 65520.0, -3.4e38],
    ),
    singles(
        "integers to floats",
        "long long",
        "double",
        each_way(
            *(f"__{kind}2{to}_{{}}(a)" for kind in ("ll", "ull") for to in ("float", "double")),
            *(f"float(__int2{to}_{{}}(a))" for to in ("float", "half", "bfloat16")),
        ),
        WHOLE,
    ),
    *(
        pairs(
            f"instructions that flush a {kind}",
            kind,
            [in_ptx(instruction, kind) for instruction in instructions],
            TINY[kind],
        )
        for kind, instructions in (
            ("float", ["add.rn.ftz.f32", "add.rm.ftz.f32", "mul.rp.ftz.f32", "min.ftz.f32"]),
            ("half", ["add.rn.ftz.f16", "mul.rn.ftz.f16", "min.ftz.f16"]),
        )
    ),
    *(
        pairs(
            f"atomic sums of tiny values in {kind}",
            kind,
            [added_at("out[t]"), added_at("s[t]", f"__shared__ {kind} s[64];")],
            values,
        )
        for kind, values in TINY.items()
    ),
]
