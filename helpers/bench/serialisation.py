"""Measurements as JSON, and back: for recordings, for run files and for a worker's replies."""

import base64
import functools
import json
import re
from typing import Any, TypeVar

import torch
from gpusim.worker import codec
from helpers.bench.sweep_results import Gap, Point, Sweep
from helpers.bench.timelines import Span, Timeline
from helpers.bench.timing import Quantiles, Timing
from helpers.report import Report
from pydantic import ConfigDict, TypeAdapter, ValidationError

T = TypeVar("T")

_TYPES = (Quantiles, Timing, Point, Gap, Sweep, Span, Timeline, Report)  # stored under these names
LARGEST_TENSOR = 20_000  # elements


@functools.cache
def _adapter(kind: Any) -> TypeAdapter:
    # pydantic takes settings for a type that holds a dataclass, but not for the dataclass itself.
    return TypeAdapter(list[kind], config=ConfigDict(arbitrary_types_allowed=True))


def to_fields(measurement: Any) -> dict[str, Any]:
    """A dataclass as a dict of its fields, and so on for those inside it."""
    kind: Any = type(measurement)
    return _adapter(kind).dump_python([measurement])[0]


def from_fields(kind: type[T], fields: Any) -> T:
    """The `kind` with these fields, or a ValueError that names the first bad one."""
    try:
        return _adapter(kind).validate_python([fields])[0]  # type: ignore[arg-type]
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc'][1:]))}: {first['msg']}") from None


def from_recorded(kind: type[T], fields: Any) -> T:
    """As `from_fields`, but each `origin` that said "measured on" now says "recorded on"."""

    def relabelled(value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {key: relabelled(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [relabelled(item) for item in value]
        if name == "origin" and isinstance(value, str):
            return value.replace("measured on", "recorded on")
        return value

    return from_fields(kind, relabelled(fields))


def encode(value: Any) -> Any:
    """An experiment's result as JSON data. If it has tensors, their bytes go with it as text."""
    tree, storages = codec.encode(codec.plain(value, _recordable, _measurement))
    texts = [base64.b64encode(storage.numpy().data).decode() for storage in storages]
    return ["with storages", tree, texts] if texts else tree


def _recordable(x: torch.Tensor) -> torch.Tensor:
    if x.numel() > LARGEST_TENSOR:
        raise ValueError(f"a recorded tensor may have {LARGEST_TENSOR:,} elements at most")
    return x.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)


def _measurement(value: Any) -> codec.Instance:
    if type(value) not in _TYPES:
        raise TypeError(f"a {type(value).__name__} cannot be recorded")
    fields = codec.plain(to_fields(value), _recordable, _measurement)
    return codec.Instance(type(value).__name__, fields)


def decode(data: Any) -> Any:
    """The value that `encode` was given. Its measurements now say "recorded on"."""
    storages = []
    match data:
        case ["with storages", tree, texts]:
            data, storages = tree, [codec.storage(base64.b64decode(text)) for text in texts]
    classes = {kind.__name__: functools.partial(from_recorded, kind) for kind in _TYPES}
    return codec.decode(data, storages, classes=classes)


def to_text(data: Any) -> str:
    """Indented JSON, with each innermost list or object on one line."""
    text = json.dumps(data, indent=1, ensure_ascii=False, allow_nan=False)
    innermost = r"[\[{]\n[^\[\]{}]*\n *[\]}]"
    return re.sub(innermost, lambda found: re.sub(r"\n *", " ", found[0]), text) + "\n"
