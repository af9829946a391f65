"""What a trace finds and counts in CUDA C++. tests/conformance compares more with a card."""

import itertools
import random
import re

import helpers
import numpy as np
import pytest
import torch
from gpusim.core import costs
from helpers.kernels import add
from support.cuda_text import kernel, tensors, traced
from test_trace_drawing import words

TILE = "__shared__ int s[64]; s[t] = x[t];\n"
LAST_BLOCK = """__shared__ bool last; out[8 + b * 32 + t] = t; FENCE; __syncthreads();
    if (t == 0) last = atomicAdd(out, 1) == gridDim.x - 1; __syncthreads();
    if (last) { int sum = 0; for (int i = 0; i < gridDim.x; ++i) sum += out[8 + i * 32 + 31 - t];
      atomicAdd(out + 1, sum); }"""
CHAIN = """if (t == 0) { if (b) while (!atomicAdd(out + b - 1, 0)) {}
    out[32 + b] = b ? out[32] + out[31 + b] : 1; FENCE; atomicExch(out + b, 1); }"""
LOCK = "while (atomicCAS(out, 0, 1)) {} __threadfence(); out[1] += t; FENCE; atomicExch(out, 0);"
FLAG = """__shared__ volatile int flag; __shared__ int data; if (t == 0) flag = 0; __syncthreads();
    if (t == 31) { data = x[7]; FENCE; flag = 1; }
    else { while (!flag) {} __threadfence_block(); out[t] = data; }"""


def test_a_race_names_its_lines_blocks_and_threads():
    (race,) = traced(TILE + "out[b * 64 + t] = s[63 - t];", (2, 64), 128).races
    assert (race.kind, race.space, race.between) == ("read-write", "shared", "warps")
    assert (race.tensor, race.index, race.parties) == ("s", 0, ("thread 0 of block 0", "thread 63"))
    assert [access.where.number for access in race.accesses] == [3, 4]
    assert "thread 0 of block 0 stores to s[0] in shared memory, and thread 63 loads it" in str(
        race
    )


@pytest.mark.parametrize(
    ("body", "blocks", "between"),
    [
        ("out[t] = t; __syncthreads(); out[t ^ 32] += 1;", 1, None),
        ("out[t] = t; __syncwarp(); out[t ^ 32] += 1;", 1, "warps"),
        ("out[t] = t; out[t ^ 1] += 1;", 1, "threads"),
        ("out[t] = b; __syncthreads();", 2, "blocks"),
        ("if (x[t] > 5) *out = 1;", 2, None),
        ("((char*)out)[t] = t;", 1, None),
        ("((char*)out)[t] = t; if (t == 0) out[63] = out[1];", 1, "threads"),
        ("if (b == 0 && t == 0) *out = 0; __syncthreads(); atomicAdd(out, 1);", 2, "blocks"),
        ("if (t == 0 && b % 39 == 0) *out = b;", 40, "blocks"),
        ("__shared__ int v; if (t == 0) v = 7; out[t] = v;", 1, "warps"),
        (TILE + "__syncwarp(3 << (t & 30)); out[t] = s[t ^ 1];", 1, None),
        (TILE + "__syncwarp(3 << (t & 30)); out[t] = s[t ^ 2];", 1, "threads"),
        (
            TILE + "__syncwarp(3 << (t & 30)); __syncwarp(5 << (t & 29)); out[t] = s[t ^ 3];",
            1,
            None,
        ),
    ],
)
def test_what_puts_threads_in_order(body, blocks, between):
    trace = traced(body, (blocks, 1024 if blocks == 40 else 64))
    assert {race.between for race in trace.races} == ({between} if between else set())
    assert not trace.undefined and not trace.out_of_bounds


@pytest.mark.parametrize("body", [LAST_BLOCK, CHAIN, LOCK, FLAG])
def test_a_flag_puts_threads_in_order_only_after_a_fence(body):
    settings = (1 if body is FLAG else 4, 32)
    assert not traced(body.replace("FENCE", "__threadfence()"), settings, 200).races
    assert traced(body.replace("FENCE", ""), settings, 200).races


def test_a_fence_for_one_block_does_not_reach_the_others():
    assert traced(CHAIN.replace("FENCE", "__threadfence_block()"), (4, 32)).races


VOLATILE = "volatile int* v = out;\n"
PACKED_LOOK_BACK = """if (t == 0) { v[b] = 4 * x[b] + (b ? 1 : 2); int sum = 0;
    for (int p = b - 1; p >= 0; --p) { int s = v[p]; while (!s) s = v[p];
      sum += s / 4; if (s & 2) break; }
    v[b] = 4 * (sum + x[b]) + 2; }"""
LOOK_BACK = """if (t == 0) { v[8 + b] = x[b]; FENCE; v[b] = 1; int sum = 0;
    for (int p = b - 1; p >= 0; --p) { int s; while (!(s = v[p])) {} __threadfence();
      sum += v[8 * s + p]; if (s == 2) break; }
    v[16 + b] = sum + x[b]; FENCE; v[b] = 2; }"""
VOLATILE_LOCK = "while (atomicCAS(out, 0, 1)) {} __threadfence(); v[1] += t; FENCE; *v = 0;"
TICKET_LOCK = """if (t == 0) { int me = atomicAdd(out, 1); while (v[1] != me) {} __threadfence();
    v[2] += b; FENCE; v[1] = me + 1; }"""


@pytest.mark.parametrize("body", [LOOK_BACK, VOLATILE_LOCK, TICKET_LOCK])
def test_volatile_data_needs_a_fence_before_its_flag(body):
    assert not traced(VOLATILE + body.replace("FENCE", "__threadfence()"), (4, 32)).races
    assert traced(VOLATILE + body.replace("FENCE", ""), (4, 32)).races


@pytest.mark.parametrize(
    "body",
    [
        PACKED_LOOK_BACK,
        # The first look at a flag is outside the loop, and the flag is the data.
        "if (t == 0) { int s = b ? v[b - 1] : 1; while (!s) s = v[b - 1]; v[b] = s + x[b]; }",
        # A warp waits together, and so does a block.
        "if (t == 0) v[b] = 1 + b; int s; do s = t < b ? v[t] : 1; while (__any_sync(~0u, !s));"
        "out[8 + 32 * b + t] = s;",
        "__shared__ int s; if (t == 0) v[b] = 1 + b;"
        "do { __syncthreads(); if (t == 0) s = v[3 - b]; __syncthreads(); } while (!s);"
        "out[8 + 32 * b + t] = s;",
        # The data is read again with each look at the flag.
        "if (t == 0) { int s = 1, d = 0;"
        "if (b) do { s = v[b - 1]; __threadfence(); d = v[7 + b]; } while (!s);"
        "v[8 + b] = d + 1; __threadfence(); v[b] = 1; }",
        # Nobody waits: a look only saves work.
        "if (*v) return; if (x[32 * b + t] % 50 == 7) *v = 1;",
        "__shared__ int s; if (t == 0) s = *v; __syncthreads(); if (s) return;"
        "if (x[32 * b + t] % 50 == 7) *v = 1;",
        "if (x[32 * b + t] > *v) atomicMax(out, x[32 * b + t]);",
        # Peterson's lock, in which two threads store to one flag.
        "if (t == 0 && b < 2) { v[b] = 1; v[2] = 1 - b; __threadfence();"
        "while (v[1 - b] && v[2] != b) {} __threadfence(); v[3] += 1; __threadfence(); v[b] = 0; }",
    ],
)
def test_a_volatile_flag_is_no_race(body):
    trace = traced(VOLATILE + body, (4, 32), 200)
    assert not (trace.races or trace.undefined or trace.out_of_bounds)


@pytest.mark.parametrize(
    ("body", "blocks", "between"),
    [
        ("if (t == 0) *v = *v + 1;", 2, "blocks"),
        ("if (t == 0 && *v < 9) *v += 1;", 2, "blocks"),
        ("if (*v < x[t]) *v = x[t];", 1, "warps"),
        ("if (t == 0) *v = b;", 2, "blocks"),
        ("if (b + t == 0) *v = 0; __syncthreads(); atomicAdd(out, 1);", 2, "blocks"),
        ("atomicAdd(out, 1); out[1 + t] = *v;", 1, "warps"),
        (
            "v[t] = t; for (int d = blockDim.x / 2; d; d /= 2) if (t < d) v[t] += v[t + d];",
            1,
            "warps",
        ),
        (
            "v[t] = t; __syncthreads(); for (int d = blockDim.x / 2; d; d /= 2)"
            "if (t < d) { int other = v[t + d]; if (other > v[t]) v[t] = other; }",
            1,
            "threads",
        ),
    ],
)
def test_volatile_hides_no_race(body, blocks, between):
    races = traced(VOLATILE + body, (blocks, 64), 65).races
    assert between in {race.between for race in races}
    assert "`volatile` makes no update atomic" in str(races[0])


@pytest.mark.parametrize(
    ("body", "races"),
    [
        ("atomicAdd_block(out + b, 1);", False),
        ("atomicAdd_block(out + b, 1); atomicAdd(out + b, 2);", False),
        ("atomicAdd_system(out, 1); atomicAdd(out, 2);", False),
        ("atomicAdd_block(out, 1);", True),
        ("if (b) atomicAdd(out, 1); else atomicMax_block(out, 2);", True),
        ("if (b) atomicMax_block(out, 1); else while (!*(volatile int*)out) {}", True),
    ],
)
def test_an_atomic_for_one_block_races_with_other_blocks(body, races):
    found = traced(body, (2, 64)).races
    assert bool(found) == races
    assert all(race.between == "blocks" and "scope is one block" in str(race) for race in found)


@pytest.mark.parametrize(
    ("body", "races"),
    [
        ("int e; do { e = seen; seen = atomicCAS(out, e, e + t); } while (seen != e);", False),
        ("for (int f; (f = atomicCAS(out, seen, seen + t)) != seen;) seen = f;", False),
        (
            "while (seen < t) { int f = atomicCAS(out, seen, t); if (f == seen) break; seen = f; }",
            False,
        ),
        (
            "while (atomicCAS(out, seen, seen + 1) != seen) seen = *out;"
            "out[1 + b * 32 + t] = seen;",
            False,
        ),
        ("atomicCAS(out, seen, seen + t);", True),
        (
            "while (atomicCAS(out + 1, 0, 1)) {} atomicExch(out, seen + 1);atomicExch(out + 1, 0);",
            True,
        ),
        ("if (b) *out = 5; else while (atomicCAS(out, seen, seen + 1) != seen) seen = *out;", True),
    ],
)
def test_a_compare_and_swap_loop_may_start_from_a_stale_guess(body, races):
    assert bool(traced("int seen = *out;\n" + body, (2, 32), 65).races) == races


@pytest.mark.parametrize(
    ("then", "races"),
    [
        ("if (t == 0 && ticket == gridDim.x - 1) *out = 0;", False),
        ("if (last && t == 0) { out[1] = *out; *out = 0; }", False),
        ("if (last && t == 33) *(volatile int*)out = 0;", False),
        ("if (last) out[1 + t] = *out;", False),
        ("if (t == 0) { while (*(volatile int*)out < gridDim.x) {} out[1 + b] = *out; }", False),
        ("if (t == 0 && ticket == 0) *out = 0;", True),
        ("if (t == 0 && ticket == gridDim.x - 2) out[1] = *out;", True),
        *((f"if (t == 0 && b == {b}) *out = 0;", True) for b in range(3)),
    ],
)
def test_the_block_with_the_last_ticket_may_reset_the_counter(then, races):
    start = """__shared__ bool last; int ticket = 0;
        if (t == 0) { ticket = atomicAdd(out, 1); last = ticket == gridDim.x - 1; }
        __syncthreads();"""
    assert bool(traced(start + then, (3, 64), 65).races) == races


def test_a_ticket_may_reach_the_block_through_an_array():
    body = """extern __shared__ int s[]; if (t == 0) s[blockDim.x] = atomicAdd(out, 1);
        __syncthreads(); if (t == 9 && s[blockDim.x] == gridDim.x - 1) *out = 0;"""
    assert not traced(body, (5, 32, 256)).races


def test_a_ticket_without_a_barrier_says_nothing_to_other_threads():
    body = "if (t == 0 && atomicAdd(out, 1) == 0) out[1] = 1;\nif (t == 40) *out = 0;"
    assert traced(body).races


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("for (int i = 0; i < x[9]; ++i)\na[x[i] % 8]++;\nout[t] = a[t % 8];", 5),
        ("a[x[t] % 8] = 1;\nif (a[x[3]])\natomicAdd(out, 1);", 5),
        ("a[x[t] % 8] = 1;\nout[t] = x[a[x[3]] & 7];", 5),
        ("a[x[t] % 8] = 1;\nout[t] = a[x[3]] < 0 && a[x[4]] < 0;", 5),
        ("for (int i = 0; i < 8; ++i) a[i] = 0; a[x[t] % 8]++; out[t] = a[x[3]];", None),
        # The compiler keeps these in registers.
        (
            "for (int i = 0; i < x[9]; ++i)\nfor (int j = 0; j < 8; ++j) a[j] += x[i] * j;\n"
            "out[t] = a[1] * a[2];",
            5,
        ),
        ("float top; for (int i = 0; i < x[9]; ++i)\ntop = fmaxf(top, x[i]);\nout[t] = top;", 5),
        ("for (int i = 0; i < x[9]; ++i) { if (i) out[t] += x[i] - *a; *a = x[i]; }", None),
        # Unwritten elements are loaded, and nothing comes of them.
        (
            "for (int i = 0; i < x[3]; ++i) a[i] = x[t + i]; int sum = 0;"
            "for (int i = 0; i < 8; ++i) if (i < x[3] && a[i] > 2) sum += a[i]; out[t] = sum;",
            None,
        ),
        (
            "struct Some { char n; int v[9]; } p, q; p.n = x[3];"
            "for (int i = 0; i < p.n; ++i) p.v[i] = t; q = p; q.v[x[1]]++; out[t] = q.v[t % q.n];",
            None,
        ),
    ],
)
def test_an_unwritten_part_of_a_local_array_must_not_be_used(body, line):
    trace = traced("int a[8];\n" + body, n=80)
    found = [(fault.kind, fault.where.number) for fault in trace.undefined]
    assert found == ([("unwritten", line)] if line else [])
    assert all("local array" in str(fault) for fault in trace.undefined)


def test_two_names_for_one_tensor_race():
    launch, (x, _) = kernel("out[t] = x[63 - t];")[1, 64], tensors()
    assert "through x, which shares that memory" in str(helpers.trace(launch, x, x).races[0])


@pytest.mark.parametrize("seed", range(12))
def test_races_are_those_that_a_search_of_all_pairs_finds(seed):
    """Each thread follows a random script: load, store, add or nothing, and some barriers."""
    rng, blocks, threads, steps, places = random.Random(seed), 2, 40, 8, 48
    waits = [rng.choice([0, 0, 1, 2]) for _ in range(steps)]
    everyone = list(itertools.product(range(steps), range(blocks), range(threads)))
    script = {at: (rng.choice([0] * 9 + [1, 1, 2, 3]), rng.randrange(places)) for at in everyone}
    body = """int kept = 0;
        for (int i = 0; i < 8; ++i) {
          int me = (i * 2 + b) * 40 + t, what = x[8 + me] / 100, at = x[8 + me] % 100;
          if (what == 1) kept += out[at];
          if (what == 2) out[at] = me;
          if (what == 3) atomicAdd(out + at, 1);
          if (x[i] == 1) __syncwarp();
          if (x[i] == 2) __syncthreads(); }
        out[48 + b * 40 + t] = kept;"""
    for at in everyone:  # mostly, a block keeps to its own half
        what, place = script[at]
        script[at] = what, place if rng.random() < 0.05 else place // 2 * 2 + at[1]
    expected = set()
    for one, two in itertools.combinations([at for at in everyone if script[at][0]], 2):
        (a, place), (c, other), between = script[one], script[two], waits[one[0] : two[0]]
        ordered = one[2] == two[2] or 2 in between or 1 in between and one[2] // 32 == two[2] // 32
        if place == other and (a != c or a == 2) and not (one[1] == two[1] and ordered):
            expected.add(place)
    assert 0 < len(expected) < places
    x = torch.tensor([*waits, *(100 * a + b for a, b in script.values())], dtype=torch.int32)
    trace = helpers.trace(kernel(body)[blocks, threads], x, torch.zeros(128, dtype=torch.int32))
    assert {index for race in trace.races for index in race.indices.tolist()} == expected


@pytest.mark.parametrize(
    ("body", "kind", "thread", "line"),
    [
        (
            "__shared__ int s[64]; if (t < 60) s[t] = t; __syncthreads();\nout[t] = s[t];",
            "unwritten",
            60,
            4,
        ),
        ("__shared__ int n;\natomicAdd(&n, 1); __syncthreads(); out[t] = n;", "unwritten", 0, 4),
        (
            "__shared__ int on; if (x[t] < 0) on = 1; __syncthreads();\nout[t] = on;",
            "unwritten",
            0,
            4,
        ),
        ("if (t < 40) {\n__syncthreads(); }\nout[t] = 1;", "barrier", 0, 4),
        ("for (int i = t; i < 80; i += 64)\n__syncthreads();\nout[t] = 1;", "barrier", 0, 4),
        ("int v = 0; if (t % 2)\nv = __ballot_sync(~0u, x[t]);\nout[t] = v;", "warp", 1, 4),
    ],
)
def test_what_is_undefined_is_part_of_the_trace(body, kind, thread, line):
    trace = traced(body)
    (fault,) = trace.undefined
    assert (fault.kind, fault.block, fault.thread, fault.where.number) == (
        kind,
        (0,),
        (thread,),
        line,
    )
    assert "Undefined." in repr(trace)


@pytest.mark.parametrize(
    ("body", "right", "wrong"),
    [
        ("int sum = 0; for (int i = 0; i < 8; ++i) if (i <= t / N) sum += w[i];", 32, 31),
        ("int sum = x[t] < N ? w[3] : w[0];", 0, 1),
        ("int sum = 0; if (t < N && w[5] > 3) sum = atomicAdd(out + 64, 1);", "*x", "x[1]"),
        ("int sum = 0; for (int i = 0; i < x[5]; ++i) if (t + N == i) sum += w[4] * x[i];", 9, 0),
        ("if (t == 0) w[1] = x[9];\nint sum = t < N ? w[1] : 5;", 1, 2),
    ],
)
def test_a_load_that_the_compiler_takes_out_of_its_condition_is_no_fault(body, right, wrong):
    start = "__shared__ int w[8]; if (t < 2) w[t] = x[t]; __syncthreads();"
    for n in (right, wrong):
        trace = traced(f"{start} {body} out[t] = sum;", n=65, before=f"#define N {n}")
        assert bool(trace.races or trace.undefined) == (n == wrong)


@pytest.mark.parametrize("first_step", ["32", "blockDim.x / 2"])
def test_a_barrier_inside_the_condition_of_a_tree_sum_is_found(first_step):
    loop = (
        f"for (int d = {first_step}; d; d /= 2) if (t < d) {{ s[t] += s[t + d]; __syncthreads(); }}"
    )
    trace = traced(f"{TILE} __syncthreads();\n{loop}\nif (t == 0) *out = s[0];")
    assert [(fault.kind, fault.where.number) for fault in trace.undefined] == [("barrier", 5)]


@pytest.mark.parametrize(
    "body",
    [
        "if (t < 37) {\nfor (int i = 0; i < x[3]; ++i) { out[t] += i; __syncthreads(); } }",
        "for (int i = 0; i < x[9]; ++i) { if (t > 60 - i) return; out[t] += i; __syncthreads(); }",
        "for (int i = 0; i <= b; ++i) { atomicAdd(out, i); __syncthreads(); }",
    ],
)
def test_threads_that_are_done_hold_up_no_barrier(body):
    assert not traced(body, (3 if "<= b" in body else 1, 64)).undefined


SWAP = """__shared__ int s[64];
__device__ void fill(int t, int n) { s[t] = t; if (n < 9) return;
  __syncthreads(); }"""


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("fill(t, x[5]); out[t] = s[63 - t];", r"Thread 0 misses the barrier.*\n +line 3:"),
        ("s[t] = t;\nif (x[0]) __syncthreads();\nout[t] = s[63 - t];", r"misses.*\n +line 6:"),
        ("fill(t, x[9]); s[t] = x[t];\nout[t] = s[63 - t];", "Put __syncthreads"),
        ("s[t] = t;\nout[t] = s[63 - t];\nif (x[0]) __syncthreads();", "Put __syncthreads"),
    ],
)
def test_a_race_names_a_barrier_between_its_lines_that_is_skipped(body, advice):
    assert re.search(advice, str(traced(body, before=SWAP).races[0]))


def test_a_load_beside_atomics_is_sent_to_their_result():
    (race,) = traced("atomicAdd(out, 1);\nout[1 + t] = *out;", n=65).races
    assert "the value that the atomic returns" in str(race)


def test_a_stop_out_of_bounds_is_part_of_the_trace():
    trace = traced("out[t + 4 * blockIdx.y] = 1;", ((1, 2), (62, 1)))
    (fault,) = trace.out_of_bounds
    assert (fault.program, fault.thread, fault.index, fault.lanes) == ((0, 1), (60, 0), 64, 2)
    assert "out of bounds: indices 64 to 65" in words(trace.draw())


def test_counts_are_by_line_and_by_element():
    body = """__shared__ int s[128]; s[2 * t] = ((const int2*)x)[t].y + ((const int2*)x)[t].x;
        __syncthreads(); atomicAdd(s + t % 4 * 2, 1); __syncthreads();
        if (t < 8) atomicAdd(out + t, s[2 * t]); else out[t] = 0;"""
    trace = traced(body, n=128)
    assert (trace.bytes_read, trace.sectors_read, trace.bytes_written) == (512, 16, 224)
    assert (trace.atomics, trace.shared_atomics, trace.bank_conflicts) == (8, 64, 2)
    assert trace.reads(0).eq(1).all() and trace.updates(1).tolist() == [1] * 8 + [0] * 120
    (launch,) = trace.launches
    assert (launch.barriers, launch.shared_bytes, launch.block) == (2, 512, (64,))
    assert [counts["bank_conflicts"] for counts in launch.costs.values()] == [2, 0, 0]
    assert "line 5: if (t < 8)" in repr(trace.by_line())


def test_the_counting_rules_in_plain_python():
    rng = np.random.default_rng(0)
    for _ in range(50):
        threads = np.sort(rng.choice(200, rng.integers(1, 200), replace=False))
        addresses = 4 * rng.integers(0, rng.integers(1, 500), len(threads))
        warps = [set(addresses[threads // 32 == w].tolist()) for w in set(threads // 32)]
        assert costs.sectors(addresses, threads // 32) == sum(
            len({a // 32 for a in w}) for w in warps
        )
        passes = [np.bincount([a // 4 % 32 for a in warp]).max() for warp in warps]
        assert costs.bank_conflicts(threads, addresses, 4, "load") == sum(passes) - len(warps)


def test_one_trace_follows_triton_and_cuda():
    double = helpers.cuda("__global__ void double_it(float* x) { x[threadIdx.x] *= 2; }").double_it

    def both(x):
        double[1, 8](total := add(x, x))
        return add(total, x)

    trace = helpers.trace(both, torch.ones(8))
    assert trace.result.tolist() == [5] * 8 and trace.authorship.kernels_wrote
    assert [launch.unit for launch in trace.launches] == ["program", "block", "program"]
    assert len(helpers.ptx(both, torch.ones(8))) == 2
    assert "Launch 1: double_it" in words(trace.draw())


def test_a_picture_has_shared_memory_and_can_show_one_warp():
    trace = traced(TILE + "out[b * 64 + t] = s[63 - t];", (2, 64), 128)
    assert {"store s", "load s", "race", "2 blocks of 64 threads"} <= {*words(trace.draw())}
    one_warp = words(trace.draw(block=1, warp=1))
    assert "only warp 1 of block 1 of the 2 blocks of 64 threads" in one_warp
    assert "128 bytes, 4 sectors" in one_warp
    assert "has only 2 blocks of 64 threads" in words(trace.draw(block=2))
    assert "<img" in trace._repr_mimebundle_()[0]["text/html"] and trace.explore()
