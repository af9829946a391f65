"""What puts two accesses in order: locks and flags between programs, and barriers within one."""

import pytest
import torch
import triton
import triton.language as tl
from helpers.tracing import trace


def races_of(kernel, programs, *constants):
    def call(x, words):
        kernel[(programs,)](x, words, *constants)

    run = trace(call, torch.zeros(32), torch.zeros(8, dtype=torch.int32))
    assert not run.out_of_bounds
    return run.races


def kinds_of(*launch):
    return sorted({race.kind for race in races_of(*launch)})


@triton.jit
def take(lock, SEM: tl.constexpr):
    while tl.atomic_cas(lock, 0, 1, sem=SEM) == 1:
        pass


@triton.jit
def locked(x, locks, TAKE: tl.constexpr, GIVE: tl.constexpr, MISTAKE: tl.constexpr):
    at, lock = x + tl.arange(0, 4), locks
    if MISTAKE == "a lock each":
        lock += tl.program_id(0)
    if MISTAKE == "load too early":
        total = tl.load(at)
    take(lock, TAKE)
    if MISTAKE != "load too early":
        total = tl.load(at)
    if MISTAKE != "store too late":
        tl.store(at, total + 1)
    if MISTAKE != "no barrier":
        tl.debug_barrier()
    tl.atomic_xchg(lock, 0, sem=GIVE)
    if MISTAKE == "store too late":
        tl.store(at, total + 1)


@pytest.mark.parametrize(
    ("how", "kinds"),
    [
        ((None, None, ""), []),
        (("acquire", "release", ""), []),
        (("relaxed", "release", ""), ["write-write"]),
        (("acquire", "relaxed", ""), ["write-write"]),
        ((None, None, "a lock each"), ["write-write"]),
        ((None, None, "load too early"), ["read-write"]),
        ((None, None, "store too late"), ["write-write"]),
        ((None, None, "no barrier"), ["release"]),
    ],
)
def test_a_lock_orders_what_is_done_under_it(how, kinds):
    assert kinds_of(locked, 4, *how) == kinds


def test_a_release_without_a_barrier_says_where_one_is_needed():
    (race,) = races_of(locked, 2, None, None, "no barrier")
    assert "Put tl.debug_barrier() before that atomic" in str(race)


@triton.jit
def chained(x, flags, WAIT: tl.constexpr):
    """Each program reads what all before it stored, having heard only from the one before it."""
    me, at = tl.program_id(0), tl.arange(0, 8)
    if me > 0:
        flag = tl.atomic_add(flags + me - 1, 0)
        if WAIT:
            while flag == 0:
                flag = tl.atomic_add(flags + me - 1, 0)
    tl.store(x + me, 1 + tl.sum(tl.load(x + at, at < me, 0)))
    tl.atomic_xchg(flags + me, 1)


def test_a_flag_orders_only_for_a_program_that_waits_for_it():
    assert kinds_of(chained, 5, True) == []
    assert kinds_of(chained, 5, False) == ["read-write"]


@triton.jit
def counted(x, counter, WHO: tl.constexpr):
    me, at = tl.program_id(0), tl.arange(0, 4)
    tl.store(x + me, 1.0)
    ticket = tl.atomic_add(counter, 1)
    if WHO == "the last":  # noqa: SIM102
        if ticket == 3:
            tl.store(x + 8, tl.sum(tl.load(x + at)))
    if WHO == "all but the first":  # noqa: SIM102
        if ticket > 0:
            tl.load(x + me - 1)
    if WHO == "all":
        tl.load(x + at, at < me)


@pytest.mark.parametrize(
    ("who", "kinds"),
    [("the last", []), ("all but the first", ["read-write"]), ("all", ["read-write"])],
)
def test_a_counter_orders_only_for_the_program_that_comes_last(who, kinds):
    assert kinds_of(counted, 4, who) == kinds


@triton.jit
def resetting(x, counter, TICKET: tl.constexpr, SEM: tl.constexpr):
    ticket = tl.atomic_add(counter, 1, sem=SEM)
    if tl.program_id(0) == 3 if TICKET is None else ticket == TICKET:
        tl.store(x, tl.load(counter))
        tl.store(counter, 0)


@pytest.mark.parametrize("sem", ["acq_rel", "relaxed"])
@pytest.mark.parametrize(
    ("ticket", "kinds"), [(3, []), (2, ["write-write"]), (None, ["write-write"])]
)
def test_the_program_with_the_last_ticket_may_reset_the_counter(sem, ticket, kinds):
    assert kinds_of(resetting, 4, ticket, sem) == kinds


@triton.jit
def scoped(x, words, STRIDE: tl.constexpr, FIRST: tl.constexpr, REST: tl.constexpr):
    at = words + STRIDE * tl.program_id(0) + tl.zeros((4,), tl.int32)
    if tl.program_id(0) == 0:
        tl.atomic_add(at, 1, scope=FIRST)
    else:
        tl.atomic_add(at, 1, scope=REST)


@pytest.mark.parametrize("scopes", [("cta", "cta"), ("cta", "gpu"), ("gpu", "cta")])
def test_an_atomic_for_one_program_races_with_other_programs(scopes):
    (race,) = races_of(scoped, 2, 0, *scopes)
    assert "atomic only within its own program" in str(race)
    assert not races_of(scoped, 2, 1, *scopes)
    assert not races_of(scoped, 2, 0, "gpu", "sys")


@triton.jit
def swapping(x, words, HOW: tl.constexpr):
    expected, step = tl.load(words), 1
    if HOW == "adding a word that changes":
        step = tl.load(words + 1)
        tl.atomic_add(words + 1, 1)
    found = tl.atomic_cas(words, expected, expected + step)
    if HOW != "once":
        while found != expected:
            expected = found
            found = tl.atomic_cas(words, expected, expected + step)


@pytest.mark.parametrize(
    ("how", "indices"), [("in a loop", []), ("once", [0]), ("adding a word that changes", [1])]
)
def test_a_compare_and_swap_loop_may_start_from_a_stale_guess(how, indices):
    assert [i for race in races_of(swapping, 3, how) for i in race.indices] == indices


@triton.jit
def alone(x, words, WHAT: tl.constexpr, BARRIER: tl.constexpr):
    at = tl.arange(0, 16)
    if WHAT == "read back mirrored" or WHAT == "read back as a table":
        tl.store(x + at, at)
    else:
        values = tl.load(x + at)
    if BARRIER:
        tl.debug_barrier()
    if WHAT == "read back mirrored":
        tl.load(x + 15 - at)
    if WHAT == "read back as a table":
        tl.load(x + at.reshape(4, 4))
    if WHAT == "reverse in place":
        tl.store(x + 15 - at, values)
    if WHAT == "update in place":
        tl.store(x + at, tl.sort(values))
        tl.store(x + at, tl.load(x + at) + 1)
    if WHAT == "reshape in place":
        tl.store(x + at.reshape(4, 4), values.reshape(4, 4) + 1)
    if WHAT == "overwrite with the sum":
        tl.store(x + 3, tl.sum(values))


@pytest.mark.parametrize(
    ("what", "first"),
    [("read back mirrored", 0), ("read back as a table", 1), ("reverse in place", 0)],
)
def test_lanes_of_one_program_need_a_barrier(what, first):
    (race,) = races_of(alone, 1, what, False)
    assert (race.kind, race.indices.tolist()) == ("barrier", list(range(first, 16)))
    assert f"one lane of program 0 stores to x[{first}], and another lane loads it" in str(race)
    assert not races_of(alone, 1, what, True)


@pytest.mark.parametrize("what", ["update in place", "reshape in place", "overwrite with the sum"])
def test_a_store_that_has_to_wait_for_the_load_needs_none(what):
    assert not races_of(alone, 1, what, False)


@triton.jit
def first_again(x, words, LOAD: tl.constexpr):
    tl.store(x + tl.arange(0, 16), 1)
    if LOAD:
        tl.load(x)
    else:
        tl.store(x, 0)


def test_one_thread_stores_a_single_value_but_all_load_one():
    assert kinds_of(first_again, 1, False) == []
    assert kinds_of(first_again, 1, True) == ["barrier"]
