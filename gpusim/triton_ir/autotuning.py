"""Autotuned launches.

A GPU chooses a configuration by timing, so any configuration that works may be chosen. Under the
setting `configuration`, a check can therefore run a kernel in each of them in turn.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from gpusim.core import launching
from gpusim.triton_ir import triton_internals
from triton.compiler.errors import CompileTimeAssertionFailure
from triton.runtime.errors import OutOfResources, PTXASError

# A kernel's name, and constants such as "BLOCK=64". Warps and stages change no result on the model.
Configuration = tuple[str, str]
FIRST: Configuration = ("", "")  # no autotuner has this one, so each takes its first that works

_SKIPPED = (OutOfResources, CompileTimeAssertionFailure, PTXASError)  # by Triton's autotuner
_recorders: list[list[tuple[Configuration, bool]]] = []


@contextmanager
def recording_choices() -> Iterator[list[tuple[Configuration, bool]]]:
    """For each autotuned launch, all its configurations, and whether each was the chosen one."""
    _recorders.append([])
    try:
        yield _recorders[-1]
    finally:
        _recorders.pop()


def launch(tuner: Any, run: Callable[[], Any], args: tuple, kwargs: dict[str, Any]) -> Any:
    """An autotuned launch. `run()` makes it as Triton does."""
    with launching.lock:
        wanted, configs = launching.current_settings().configuration, tuner.configs
        if len(configs) < 2:
            return run()
        tuner.best_config = None
        try:
            if wanted is None:
                return run()
            # As on a GPU, a choice is kept for later calls with the same key, suitable or not.
            key = wanted, triton_internals.tuning_key(tuner, args, kwargs)
            kept = tuner.cache.get(key)
            allowed = [kept] if kept else triton_internals.pruned_configs(tuner, args, kwargs)
            for config in sorted(allowed, key=lambda config: _named(tuner, config) != wanted):
                tuner.configs = [config]  # with only one, Triton has no trials and no cache
                tuner.cache[key] = config
                with suppress(*_SKIPPED):
                    return run()
            return run()  # none works, so let it say why
        finally:
            tuner.configs = configs
            chosen = tuner.best_config and _named(tuner, tuner.best_config)
            every = [*configs, *getattr(tuner, "configs_timings", ())]  # pruning can make new ones
            for choices in _recorders:
                choices += [(name := _named(tuner, config), name == chosen) for config in every]


def _named(tuner: Any, config: Any) -> Configuration:
    given = config.all_kwargs()
    names = [name for name in tuner.arg_names if name in given]
    names += [name for name in config.kwargs if name not in names]  # misspelt, perhaps
    parts = [f"{name}={_text(given[name])}" for name in names]
    if config.pre_hook:
        parts.append(f"pre_hook={_text(config.pre_hook)}")
    return tuner.base_fn.__name__, ", ".join(parts)


def _text(value: Any) -> str:
    return str(getattr(value, "__name__", value))
