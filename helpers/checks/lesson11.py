"""Exercises for "CUDA graphs". Their graphs are those of `gpusim.fake_torch_cuda`."""

import gc
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from gpusim import fake_torch_cuda
from gpusim.core.pytrees import tensors_in
from helpers import compare, units
from helpers.exercises import Answer, Wrong, exercise, graph_events
from helpers.exercises.cases import fresh
from helpers.exercises.value_checks import Expected, check_predictions, same

_BY_MODEL = "(Checked on a model of CUDA graphs.)"


def _work(x: torch.Tensor) -> torch.Tensor:
    return torch.cumsum(x, 0) * 2


def _use_graphed(graphed: Callable[..., Any], example: torch.Tensor, inputs: list[Any]) -> Any:
    """In the worker: the results, whether they are on the GPU, the events, and the arguments."""

    def fn(x: torch.Tensor) -> torch.Tensor:
        events.append("fn captured" if torch.cuda.is_current_stream_capturing() else "fn ran")
        return _work(x)

    results, on_card = [], True
    with graph_events.noting() as events:
        if not callable(replay := graphed(fn, example)):
            return None, on_card, events, []
        for x in inputs:
            results.append(_copy(replay(x)))
            on_card &= all(map(fake_torch_cuda.on_card, tensors_in(results[-1])))
    return results, on_card, events, [example, *inputs]


def _use_again(graphed: Callable[..., Any], x: torch.Tensor, y: torch.Tensor) -> Any:
    """In the worker: the results for a refilled tensor, and for each of two wrapped functions."""
    first, given = graphed(_work, x.clone()), x.clone()
    first(given)
    refilled = _copy(first(given.copy_(y)))
    second = graphed(torch.neg, x.clone())
    return refilled, _copy(first(x)), _copy(second(y))


def _copy(value: Any) -> Any:
    return value.clone() if isinstance(value, torch.Tensor) else value


def _check_events(events: list[str], calls: int) -> None:
    if (captures := events.count("capture")) != 1:
        made = units.plural(captures, "capture")
        raise Wrong(f"{calls} calls made {made}. Capture once, in `graphed` itself.")
    if "fn captured" not in events:
        raise Wrong("The graph does not hold `fn`: it was not called during the capture.")
    if graph_events.LEFT_OUT in events:
        raise Wrong(graph_events.WHY_LEFT_OUT)
    if "fn ran" not in events[: events.index("fn captured")]:
        raise Wrong("You captured `fn` on its first run. Warm it up first.")
    if "fn ran" in events[events.index("capture") :]:
        raise Wrong("After the capture, `fn` itself must not run again. Replay the graph.")
    if (replays := events.count("replay")) < calls:
        made = units.plural(replays, "replay")
        raise Wrong(f"{calls} calls made {made}. A graph runs only when it is replayed.")


def _what_it_is(got: Any, example: torch.Tensor, inputs: list[torch.Tensor]) -> str:
    if same(got, _work(example)):
        return "That is the result for `example`: the graph ran without `x` in its input."
    if any(same(got, x) for x in inputs):
        return "That is the graph's input. Return the tensor that the graph fills."
    return ""


@exercise(
    "Wrap any function",
    "`sort_from_a_graph` has all the pieces, and you may use `capture`. Which of them happen once, "
    "and which on every call?",
    "Once: make a static input of your own, and capture `fn` on it. Every call: get `x` into the "
    "static input, replay, return the static result.",
    "Define the inner function inside `graphed`, and return it. It begins with "
    "`static_input.copy_(x)`.",
)
def graphed(answer: Answer) -> str:
    for shape, dtype in (((3,), torch.float32), ((100, 5), torch.float64)):
        example, *inputs = (fresh(*shape, low=1, dtype=dtype) + 100 * i for i in range(5))
        results, on_card, events, after = answer.probe(_use_graphed, example, inputs)
        if results is None:
            raise Wrong("`graphed` has to return a function.")
        _check_events(events, len(inputs))
        for x, got in zip(inputs, results, strict=True):
            if problem := compare.exact_mismatch(got, _work(x)):
                raise Wrong(_what_it_is(got, example, inputs) or problem.reason, problem.detail)
        if not same(after, [example, *inputs]):
            raise Wrong("A caller's tensor was overwritten. The static input must be your own.")
        if not on_card:
            raise Wrong("The result is on the CPU, and that of `fn(x)` is on the GPU.")
    x, y = fresh(4, low=1), fresh(4, low=100, high=200)
    refilled, first, second = answer.probe(_use_again, x, y)
    if problem := compare.exact_mismatch(refilled, _work(y)):
        raise Wrong(
            "It is right on new tensors, but not when the same tensor comes again with new "
            "contents. Copy it in on every call.",
            problem.detail,
        )
    for got, expected in ((first, _work(x)), (second, -y)):
        if problem := compare.exact_mismatch(got, expected):
            raise Wrong(
                "It is right for one function, but not once a second is wrapped too. Each call of "
                "`graphed` needs a graph and buffers of its own.",
                problem.detail,
            )
    return f"One warm-up, one capture, and a replay for each call. {_BY_MODEL}"


@exercise(
    "Predict the replay",
    "Count how often the additions really run. Does the warm-up run them? Does the capture?",
    "The graph holds two additions, and reads `a` when it is replayed. Is `kept` a copy?",
)
def after_the_replays(answer: Answer) -> str:
    expected = {
        "total": Expected(
            14,
            "Follow `total` through the warm-up, the capture and the two replays.",
            {
                12: "`capture` warms up first, and that really runs.",
                16: "The capture itself runs no kernel.",
                32: "The loop was Python's, and the graph holds two additions forever.",
                6: "`fill_` changes the contents of `a`, and a replay does see those.",
            },
        ),
        "result": Expected(140, "It is ten times `total`, as of the last replay."),
        "kept": Expected(
            140,
            "What does `kept = result` copy?",
            {80: "It held that after the first replay. But it is the same tensor as `result`."},
        ),
    }
    check_predictions(answer, expected)
    return "The loop was frozen, the contents of `a` were not, and `kept` was never a copy."


def _replay_on_each(fn: Callable[..., Any], inputs: list[torch.Tensor]) -> Any:
    static = inputs[0].clone()
    fn(static)
    static.copy_(inputs[0])
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = fn(static)
    results = []
    for x in inputs:
        static.copy_(x)
        graph.replay()
        results.append((_copy(result), torch.equal(static, x)))
    return results


def _rescale_inputs(n: int) -> list[torch.Tensor]:
    """Magnitudes all above 1, all below, and mixed, with the largest near 1 and of each sign."""
    small, large = fresh(n, low=1) / 200, fresh(n, low=2)
    mixed = [torch.cat([small[1:], torch.tensor([last])]) for last in (4.0, -4.0, 1.25, 0.75)]
    return [large, small, -large, -small, *mixed, torch.zeros(n)]


@exercise(
    "Make it capturable",
    "Two things here need a value on the host: the `if`, and `.item()`.",
    "A tensor can be divided by a tensor. Find a divisor that is right in both cases.",
    "`torch.where(largest > 1, largest, 1.0)` is such a divisor.",
)
def rescale(answer: Answer) -> str:
    for n in (2, 300):
        inputs = _rescale_inputs(n)
        for x, (got, unchanged) in zip(inputs, answer.probe(_replay_on_each, inputs), strict=True):
            if problem := compare.form_mismatch(got, x):
                raise Wrong(problem.reason)
            largest = float(x.abs().max())
            exact = x.double() / max(largest, 1)
            if problem := compare.bounded_mismatch(got, exact, 1e-6, torch.float32):
                case = "must be divided by it" if largest > 1 else "must be left as it is"
                when = f"An input whose largest magnitude is {largest:g} {case}."
                detail = f"input    {compare.excerpt(x, problem.position or 0)}\n{problem.detail}"
                raise Wrong(f"It can be captured now, but a replay is wrong. {when}", detail)
            if not unchanged:
                raise Wrong("It changes its input.")
    return f"The choice is made in a kernel now, so one graph serves every input. {_BY_MODEL}"


def _drive(make: Callable[..., Any], position: Any, velocity: Any, dts: list[float]) -> Any:
    """In the worker: `position` at first and after each step, and what the card saw."""
    facts: Counter[str] = Counter()  # a `Work` would keep alive a buffer that the answer lets go

    def note(work: fake_torch_cuda.Work) -> None:
        facts[work.kind] += 1
        if work.replayed:
            facts["host reads"] += not all(fake_torch_cuda.holds(x.storage) for x in work.reads)
        else:
            facts["moves"] += any(x.storage is position.untyped_storage() for x in work.writes)

    with fake_torch_cuda.watched_by(note):
        step = make(position, velocity)
    gc.collect()
    facts = Counter(capture=facts["capture"])
    positions = [position.clone()]
    for dt in dts:
        with fake_torch_cuda.watched_by(note):
            step(dt)
        positions.append(position.clone())
    return {
        "positions": positions,
        "velocity": velocity,
        "captures": facts["capture"],
        "replays": facts["replay"],
        "moves outside the graph": facts["moves"] > 0,
        "froze a host tensor": facts["host reads"] > 0,
    }


def _step_the_first_of_two(make: Callable[..., Any], positions: Any, velocity: Any) -> Any:
    """In the worker: both positions, after one step of the stepper that was made first."""
    steps = [make(position, velocity) for position in positions]
    steps[0](1.0)
    return positions


def _what_it_did(seen: dict[str, Any], dts: list[float]) -> str:
    """What explains every one of the steps, or ""."""
    moves = torch.stack(seen["positions"]).diff(dim=0) / seen["velocity"]
    if not torch.allclose(moves, moves[:, :1], atol=0.01):
        return ""
    if torch.allclose(moves[:, 0], 10 * torch.tensor(dts).half().float(), atol=0.01):
        return "`dt` lost its last digits. Is it kept in a tensor of only 16 bits?"
    each = moves[:, 0] / torch.tensor(dts)
    if torch.allclose(moves, moves[:1], atol=0.01):
        if seen["froze a host tensor"]:
            return "A tensor made with no `device` is on the CPU, and is frozen like a number."
        return "They move alike for every `dt`. Does it reach the memory that the graph reads?"
    if torch.allclose(each, each[:1], atol=0.01):
        return f"They move by {float(each[0]):.3g} × `velocity * dt`, and should move ten times."
    if torch.allclose(moves[:, 0], 10 * torch.tensor(dts).trunc(), atol=0.01):
        return "`dt` was cut to a whole number. Is it kept in a tensor of floats?"
    if torch.allclose(moves[1:, 0], 10 * torch.tensor(dts[:-1]), atol=0.01):
        return "Each step uses the `dt` of the step before it. Set it before the replay."
    return ""


@exercise(
    "A simulation with a dial",
    "One fault is in the table of section 3. For the other, read `capture` again: what does its "
    "first line do to `position`?",
    "Keep `dt` in a tensor with no dimensions, `torch.zeros((), device=position.device)`, and "
    "change its contents with `fill_`.",
    "For which value of `dt` does the warm-up move nothing?",
)
def make_stepper(answer: Answer) -> str:
    # The second four are too fine for a float16.
    for n, dts in ((2, [0.5, 2.0, -0.25, 3]), (200, [8.003, -8.003, 4.0015, -4.0015])):
        position, velocity = fresh(n), fresh(n, low=1)
        seen = answer.probe(_drive, position, velocity, dts)
        positions, captures, replays = seen["positions"], seen["captures"], seen["replays"]
        if not same(positions[0], position):
            raise Wrong("Making the stepper moved the particles. The warm-up really runs.")
        if not same(seen["velocity"], velocity):
            raise Wrong("It changes `velocity`.")
        if (captures, replays) != (1, len(dts)):
            raise Wrong(
                f"Four steps made {units.plural(captures, 'capture')} and "
                f"{units.plural(replays, 'replay')}, and should make one capture and four replays."
            )
        if seen["moves outside the graph"]:
            raise Wrong("`step` moves the particles itself. Leave all of that to the replay.")
        for dt, before, got in zip(dts, positions, positions[1:], strict=False):
            exact = before + 10 * dt * velocity
            if problem := compare.bounded_mismatch(got, exact, 0.01, torch.float32):
                message = f"`step({dt})` moved them by the wrong amount. {_what_it_did(seen, dts)}"
                raise Wrong(message.strip(), problem.detail)
    one, two, velocity = fresh(3), fresh(3), fresh(3, low=1)
    after = answer.probe(_step_the_first_of_two, [one, two], velocity)
    if compare.close_mismatch(tuple(after), (one + 10 * velocity, two)):
        raise Wrong(
            "One stepper is right, but it goes wrong once a second is made. Each needs a graph and "
            "a `dt` of its own."
        )
    return f"`dt` lives where a replay can see it, and the warm-up leaves no trace. {_BY_MODEL}"
