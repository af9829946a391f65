"""Time GPU work. One method serves every contender in the course; lesson 03 derives it."""

import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Literal, get_args

import torch
from helpers import device, units
from helpers.bench import disturbance
from helpers.show.display import Notice, ShownAsNotice
from pydantic import Field

Cache = Literal["cold", "warm"]
Clock = Literal["device", "call"]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]  # checked when a file is read

WARM_UP_SECONDS = 0.01
SAMPLING_SECONDS = 0.05  # for each clock, within the bounds on repeats below
MIN_REPEATS, MAX_REPEATS = 10, 100
CYCLES_PER_SECOND = 3e9  # no GPU is faster, so a stall lasts at least as long as was asked
OTHER_CODE = ", not from your code"  # added to a replay's origin if the learner edited the code


@dataclass(frozen=True)
class Quantiles:
    """Seconds: the 20th percentile, the median and the 80th percentile."""

    low: Positive
    median: Positive
    high: Positive
    disturbed: bool = False  # by other work on the card, so these times are too long

    @classmethod
    def of(cls, samples: list[float]) -> "Quantiles":
        tenths = statistics.quantiles(samples, n=10, method="inclusive")
        return cls(tenths[1], tenths[4], tenths[7])

    @property
    def trusted(self) -> float:
        """The median, or NaN if it was disturbed. Ratios are made from this."""
        return math.nan if self.disturbed else self.median

    @property
    def text(self) -> str:
        """The median, for a table or a label. A disturbed one is marked."""
        return units.seconds(self.median) + " ?" * self.disturbed

    def __str__(self) -> str:
        low, median, high = map(units.seconds, (self.low, self.median, self.high))
        return f"{median} ({low} to {high})" + ", disturbed" * self.disturbed


@dataclass(frozen=True, repr=False)
class Timing(ShownAsNotice):
    device: Quantiles  # how long the GPU works, when it never has to wait for the host
    call: Quantiles  # how long one call takes, from Python until the GPU is done
    cache: Cache
    repeats: int
    waits: bool  # the function itself waits for the GPU, so its device time includes host gaps
    origin: str  # "measured on <card>", or "recorded on <card>" when replayed

    @property
    def disturbed(self) -> bool:
        """Whether the device time or the call time was disturbed."""
        return self.device.disturbed or self.call.disturbed

    def on(self, clock: Clock) -> Quantiles:
        if clock not in ("device", "call"):
            raise ValueError(f'clock must be "device" or "call", not {clock!r}')
        return self.device if clock == "device" else self.call

    def notice(self) -> Notice:
        text = f"Medians and 20th to 80th percentiles; {self.cache} L2; {self.origin}."
        if self.waits:
            text += " The function waits for the GPU, so its device time includes host gaps."
        detail = f"device {self.device}\ncall   {self.call}"
        if self.disturbed:
            return Notice("bad", "Disturbed timing.", f"{disturbance.EXPLANATION} {text}", detail)
        return Notice("info", "Timing.", text, detail)


def measure(fn: Callable[[], object], cache: Cache = "cold") -> Timing:
    """Device time and call time of `fn()`, which must work on the current stream.

    With `cache="cold"`, the L2 cache is overwritten before each call. With "warm", it holds
    whatever the previous call left there. If other work on the card disturbs a time, it is
    measured again. If that does not help, it is marked as `.disturbed`, with a warning.
    """
    timing = measure_silently(fn, cache)
    if timing.disturbed:
        clocks = [clock for clock in get_args(Clock) if timing.on(clock).disturbed]
        disturbance.warn(f"The {' and '.join(clocks)} time")
    return timing


def measure_silently(fn: Callable[[], object], cache: Cache = "cold") -> Timing:
    """`measure` without the warning, for a caller that reports disturbance itself."""
    if cache not in ("cold", "warm"):
        raise ValueError(f'cache must be "cold" or "warm", not {cache!r}')
    device.require_gpu("Timing")
    l2_bytes = torch.cuda.get_device_properties().L2_cache_size
    filler = torch.empty(2 * l2_bytes if cache == "cold" else 0, dtype=torch.int8, device="cuda")

    host_seconds, call_seconds = _warm_up(fn)
    repeats = min(max(int(SAMPLING_SECONDS / call_seconds), MIN_REPEATS), MAX_REPEATS)
    stall, waits = 1.5 * host_seconds + 100e-6, False  # long enough for the host to queue `fn`
    monitor = disturbance.ContentionMonitor()

    def flush() -> None:
        monitor.between_samples()
        filler.zero_()

    def device_time() -> Quantiles:
        nonlocal waits
        samples, waits = _device_times(fn, flush, repeats, stall)
        times = Quantiles.of(samples)
        # Other work spoils a warm cache even if it runs only between our calls.
        queued = stall + times.high if cache == "cold" and not waits else math.inf
        disturbed = disturbance.is_disturbed(monitor.collect(), times.median, queued)
        return replace(times, disturbed=disturbed)

    def call_time() -> Quantiles:
        times = Quantiles.of([_call_time(fn, flush)[1] for _ in range(repeats)])
        return replace(times, disturbed=disturbance.is_disturbed(monitor.collect(), times.median))

    on_device = monitor.retry_if_disturbed(device_time)
    calls = monitor.retry_if_disturbed(call_time)
    return Timing(on_device, calls, cache, repeats, waits, origin())


def origin() -> str:
    return f"measured on {device.card_name()}"


def _warm_up(fn: Callable[[], object]) -> tuple[float, float]:
    """Let `fn` compile, and the GPU's clock speed up. Returns a rough host time and call time."""
    fn()
    samples: list[tuple[float, float]] = []
    while len(samples) < 3 or sum(whole for _, whole in samples) < WARM_UP_SECONDS:
        samples.append(_call_time(fn, lambda: None))
    host, whole = zip(*samples, strict=True)
    return statistics.median(host), statistics.median(whole)


def _call_time(fn: Callable[[], object], flush: Callable[[], object]) -> tuple[float, float]:
    """Seconds until `fn` returns, and until the GPU has finished too."""
    flush()
    torch.cuda.synchronize()
    start = time.perf_counter()
    fn()
    returned = time.perf_counter()
    torch.cuda.synchronize()
    return returned - start, time.perf_counter() - start


def _device_time(
    fn: Callable[[], object], flush: Callable[[], object], stall: float
) -> tuple[float, bool]:
    """Seconds between two events around `fn`, and whether all was queued before the first ran."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    flush()
    torch.cuda._sleep(int(stall * CYCLES_PER_SECOND))  # hold the GPU while the host queues
    start.record()
    fn()
    end.record()
    queued_in_time = not start.query()
    end.synchronize()
    return start.elapsed_time(end) / 1000, queued_in_time


def _device_times(
    fn: Callable[[], object], flush: Callable[[], object], repeats: int, stall: float
) -> tuple[list[float], bool]:
    """The samples, and whether `fn` waits for the GPU. A stall that was too short is doubled."""
    samples: list[float] = []
    misses = 0
    while len(samples) < repeats:
        seconds, queued_in_time = _device_time(fn, flush, stall * 2**misses)
        if queued_in_time:
            samples.append(seconds)
            misses = 0
        elif (misses := misses + 1) == 5:  # no stall is long enough: fn waits for the stall itself
            return [_device_time(fn, flush, 100e-6)[0] for _ in range(repeats)], True
    return samples, False


def fit(n: int, bytes_each: float) -> int:
    """`n`, halved until that many items of `bytes_each` take at most 80% of free GPU memory."""
    while n > 1 and n * bytes_each > 0.8 * device.free_memory():
        n //= 2
    return n


def copy_bandwidth() -> float:
    """Bytes a second, read plus written, of a copy far larger than the L2 cache."""
    bandwidth, disturbed = measure_copy()
    if disturbed:
        disturbance.warn("The copy limit")
    return bandwidth


def measure_copy() -> tuple[float, bool]:
    """`copy_bandwidth` without the warning, and whether it was disturbed."""
    device.require_gpu("Measuring bandwidth")
    n = fit(2**28, 16)
    source = torch.randint(2**31 - 1, (n,), dtype=torch.int32, device="cuda")
    target = torch.empty_like(source)
    seconds = measure_silently(lambda: target.copy_(source)).device
    return 2 * source.nbytes / seconds.median, seconds.disturbed


def measure_matmul(dtype: torch.dtype) -> tuple[float, bool]:
    """FLOP/s of torch's product of two large matrices, and whether that was disturbed."""
    device.require_gpu("Measuring arithmetic")
    side = 4096
    a, b = torch.randn(2, side, side, dtype=dtype, device="cuda")
    seconds = measure_silently(lambda: a @ b).device
    return 2 * side**3 / seconds.median, seconds.disturbed
