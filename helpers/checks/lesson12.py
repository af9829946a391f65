"""Exercises for "Graph-cached sorting". Their graphs are those of `gpusim.fake_torch_cuda`."""

import math
import random
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import Any

import torch
from gpusim import fake_torch_cuda, worker
from gpusim.core.pytrees import tensors_in
from gpusim.fake_torch_cuda.placement import TensorBytes
from helpers import compare
from helpers.exercises import Answer, Wrong, exercise, graph_events
from helpers.exercises.cases import describe, fresh
from helpers.exercises.failures import failure
from helpers.exercises.value_checks import Expected, check_predictions

Request = tuple[str, int]  # a key and its bytes
_BUDGET = 100


def _sort_all(cache_type: Callable[[], Any], inputs: list[torch.Tensor]) -> Any:
    """In the worker: call one cache on each input in turn.

    For each call, returns a copy of its result, that result after the last call, whether it is on
    the GPU, the input after the call, and the graph events.
    """
    cache, calls = cache_type(), []
    for x in inputs:
        with graph_events.noting() as events:
            kept = cache(x)
        at_once = kept.clone() if isinstance(kept, torch.Tensor) else kept
        on_card = all(map(fake_torch_cuda.on_card, tensors_in(kept)))
        calls.append((at_once, kept, on_card, x, events))
    return calls


# Returns a remark, or "". It gets a call's wrong result, the inputs of the calls up to that one,
# and whether that call captured a graph.
Explanation = Callable[[torch.Tensor, list[torch.Tensor], bool], str]


def _check_sorts(
    answer: Answer,
    inputs: list[torch.Tensor],
    graphs: int,
    explain: Explanation,
    why_more: Callable[[Answer], str] = lambda answer: "",
) -> None:
    """Raise Wrong unless all are sorted with at most `graphs` captures."""
    try:
        calls = answer.probe(_sort_all, inputs)
    except worker.Raised as error:
        shapes = ", ".join(" × ".join(map(str, x.shape)) for x in inputs)
        raise failure(error, f"Given {shapes} elements in turn") from None
    for number, (x, call) in enumerate(zip(inputs, calls, strict=True), start=1):
        at_once, kept, on_card, after, work = call
        expected = compare.sorted_copy(x)
        if "replay" not in work:
            raise Wrong(f"Call {number} made no replay. Sort with a graph.")
        if problem := compare.exact_mismatch(at_once, expected):
            if graph_events.LEFT_OUT in work:
                raise Wrong(graph_events.WHY_LEFT_OUT)
            is_tensor = isinstance(at_once, torch.Tensor)
            why = explain(at_once, inputs[:number], "capture" in work) if is_tensor else ""
            when = f"Call {number}, on {describe((x,))}, is wrong."
            raise Wrong(f"{when} {problem.reason} {why}".strip(), problem.detail)
        if problem := compare.exact_mismatch(kept, expected):
            when = f"Call {number} returned the right answer, and a later call overwrote it."
            raise Wrong(f"{when} Hand out a copy.", problem.detail)
        if compare.exact_mismatch(after, x):
            raise Wrong(f"The input of call {number} was changed.")
        if not on_card:
            raise Wrong(f"The result of call {number} is on the CPU. Keep it on the device of `x`.")
    if (captures := sum(work.count("capture") for *_, work in calls)) > graphs:
        count = f"{len(inputs)} calls made {captures} captures, where {graphs} would do."
        raise Wrong(f"{count} {why_more(answer)}".strip())


def _wrong_graph(got: torch.Tensor, inputs: list[torch.Tensor], captured: bool) -> str:
    *earlier, x = inputs
    for fact in ("dtype", "shape"):
        if not captured and all(getattr(x, fact) != getattr(other, fact) for other in earlier):
            return f"It went through a graph that was captured for another {fact}."
    return ""


def _wrong_padding(got: torch.Tensor, inputs: list[torch.Tensor], captured: bool) -> str:
    *earlier, x = inputs
    if got.ndim != 1 or got.dtype != x.dtype:
        return ""
    if len(got) > len(x):
        return f"Return only the {len(x)} places that hold keys."
    strangers = Counter(map(repr, got.tolist())) - Counter(map(repr, x.tolist()))
    old_keys = {repr(key) for other in earlier for key in other.tolist()}
    if strangers and not captured and strangers.keys() <= old_keys - {"inf", "-inf"}:
        return "Keys from an earlier call were still in the buffer."
    for padding in strangers:
        spare = (1 << (len(x) - 1).bit_length()) - len(x)
        padded = torch.cat([x, x.new_full((spare,), float(padding))])
        if not compare.exact_mismatch(got, compare.sorted_copy(padded)[: len(x)]):
            return f"An extra {padding} sorted ahead of a real key, which was cut off."
    return ""


@exercise(
    "Fix the cache",
    "What does `self.input.copy_(x)` do when `x` has the same length but another dtype? Or more "
    "dimensions?",
    "A tuple can be a key, and `x.shape` and `x.dtype` can be in it.",
)
def SafeCache(answer: Answer) -> str:
    lengths = [fresh(n, low=99 * i, high=99 * i + 99) for i, n in enumerate((3, 3, 40, 3))]
    _check_sorts(answer, lengths, 2, _wrong_graph)
    dtypes = (torch.float32, torch.int64, torch.int32, torch.float64, torch.float32)
    _check_sorts(answer, [fresh(5, dtype=dtype) for dtype in dtypes], 4, _wrong_graph)
    # The first of these can be broadcast to an earlier shape, and the rest cannot.
    for shapes in (
        [(6, 4), (6, 1), (4,), (1, 4), (6, 4)],
        [(6, 4), (4, 6), (24,), (3, 4), (2, 3, 4), (2, 5, 4), (4, 6)],
        [(2, 3, 4), (2, 4, 3), (2, 3, 2, 4), (2, 2, 3, 4)],
    ):
        _check_sorts(answer, [fresh(*shape) for shape in shapes], len(set(shapes)), _wrong_graph)
    return "Results stay valid, and each kind of input has its graph. (Checked on a model.)"


def _serve(cache_type: Callable[[int], Any], caches: int, requests: list[Request]) -> Any:
    """In the worker: for each cache and request, what came back and how often `make` was called."""
    instances = [cache_type(_BUDGET) for _ in range(caches)]
    return [_ask(cache, requests) for cache in instances]


def _ask(cache: Any, requests: list[Request]) -> list[tuple[Any, int]]:
    seen = []
    for key, nbytes in requests:
        made: list[str] = []

        def make(key: str = key, made: list[str] = made) -> str:
            made.append(key)
            return f"entry {key}"

        seen.append((cache.get(key, nbytes, make), len(made)))
    return seen


def _misses(requests: list[Request]) -> list[bool]:
    held: OrderedDict[str, int] = OrderedDict()
    misses = []
    for key, nbytes in requests:
        misses.append(key not in held)
        if nbytes <= _BUDGET:
            held[key] = nbytes
            held.move_to_end(key)
        while sum(held.values()) > _BUDGET:
            held.popitem(last=False)
    return misses


_BYTES = {"A": 40, "B": 40, "C": 40, "D": 60, "L": 100, "X": 101}
_STORIES = {
    "AA": "The second request should find what the first one made.",
    "ADAD": "These two fit exactly.",
    "LL": "An entry as large as the whole budget still fits.",
    "ABCA": "Three of these do not fit, so the oldest has to go.",
    "ABACA": "A hit makes an entry the most recently used.",
    "ABLB": "One large entry may have to evict several.",
    "AXAX": "An entry that can never fit is not kept, and evicts nothing.",
}


@exercise(
    "Keep to a budget",
    "There are three cases: the key is there, the entry can never fit, or it fits after evicting.",
    "On a hit, `move_to_end(key)`. Then the least recently used entry is always the first, and "
    "`popitem(last=False)` removes it.",
    "Make room in a `while` loop, before you add the new entry.",
)
def Budgeted(answer: Answer) -> str:
    shuffled = {"".join(random.choices(list(_BYTES), k=20)): "" for _ in range(5)}
    for story, remark in (_STORIES | shuffled).items():
        requests = [(key, _BYTES[key]) for key in story]
        (seen,) = answer.probe(_serve, 1, requests)
        for number, ((entry, made), miss) in enumerate(zip(seen, _misses(requests), strict=True)):
            asked = ", ".join(f"{key} ({nbytes})" for key, nbytes in requests[: number + 1])
            when = f"With a budget of {_BUDGET} and the requests {asked}, the last"
            if made != miss:
                fault = "should call `make()` once" if miss else "should be a hit"
                raise Wrong(f"{when} {fault}. {remark if number else ''}".strip())
            if entry != f"entry {story[number]}":
                raise Wrong(f"{when} returned `{entry!r}`, and not what `make()` gave.")
    first, second = answer.probe(_serve, 2, [(key, _BYTES[key]) for key in "ABAB"])
    if first != second:
        raise Wrong(
            "One cache is right, but a second behaves differently once the first has been used. "
            "Give each its own entries, on `self` in `__init__`."
        )
    return "It keeps to its budget, and evicts the least recently used."


@exercise(
    "Is it worth it?",
    "Compare each kind of call with the plain one. How much more is a miss? How much less a hit?",
    "Ten calls are nine hits and one miss. Add up their times, and divide by ten.",
)
def worth_it(answer: Answer) -> str:
    expected = {
        "hits needed to pay for one miss": Expected(
            99.5,  # 99 hits break even, and 100 come out ahead
            "Divide what a miss costs extra by what a hit saves.",
            {103.5: "A miss does sort the keys too, so only its cost above 90 µs is lost."},
            within=0.006,
        ),
        "average µs a call, if 1 call in 10 misses": Expected(
            270,
            "Nine hits and one miss, divided by ten.",
            {277: "The call that misses is not a hit as well."},
        ),
        "is the cache then a gain? (True or False)": Expected(
            False, "Compare your average with the plain call's 90 µs."
        ),
    }
    check_predictions(answer, expected)
    return "With these costs, a cache has to hit 99 times in 100 just to break even."


def _length_sorted(cache_type: Callable[[], Any], earlier: torch.Tensor, x: torch.Tensor) -> int:
    """In the worker: the most elements that a replayed sort reads, when `x` follows `earlier`."""
    cache = cache_type()
    cache(earlier)
    done: list[fake_torch_cuda.Work] = []
    with fake_torch_cuda.watched_by(done.append):
        cache(x)
    read = (work.reads[0].extent for work in done if work.replayed and work.name == "sort")
    return max((math.prod(x.shape[:-1]) for x in read if isinstance(x, TensorBytes)), default=0)


def _doubles_powers_of_two(answer: Answer) -> str:
    if [answer.probe(_length_sorted, fresh(n), fresh(n)) for n in (255, 256)] != [256, 512]:
        return ""
    return "It pads 256 keys to 512, but a length that is a power of two needs no padding."


_GROWING, _SHRINKING = (3, 1, 4, 5, 7, 8), (8, 7, 5, 250, 130)


@exercise(
    "Few graphs for many sizes",
    "`1 << (n - 1).bit_length()` is `n` rounded up to a power of two. Use that as the key.",
    "Copy `x` into the first `n` places of the static input, pad the rest, replay, and return a "
    "copy of the first `n` places of the output.",
    "What is left in the buffer from the call before? And what sorts behind even a NaN, or at "
    "least no earlier?",
)
def PaddedCache(answer: Answer) -> str:
    def check(inputs: list[torch.Tensor], graphs: int) -> None:
        _check_sorts(answer, inputs, graphs, _wrong_padding, _doubles_powers_of_two)

    check([fresh(n, low=1000 - 100 * i, high=1099 - 100 * i) for i, n in enumerate(_GROWING)], 3)
    check([fresh(n, low=100 * i + 1, high=100 * i + 99) for i, n in enumerate(_SHRINKING)], 2)
    check([torch.tensor([torch.inf, 1, -torch.inf]), torch.tensor([2, torch.nan, 1])], 1)
    check([torch.randn(n) for n in (513, *random.sample(range(514, 1024), 10), 1024)], 1)
    check([fresh(1500), fresh(3000)], 2)
    if (length := answer.probe(_length_sorted, fresh(3000), fresh(1500))) > 2048:
        raise Wrong(
            f"For 1,500 keys the graph sorts {length:,}, so the short input paid for a long sort. "
            "Round each length up only to the next power of two."
        )
    return "One graph for each power of two, and the padding never shows. (Checked on a model.)"
