"""Numbers as people read them."""

from gpusim.core.text import figures, plural, size

__all__ = ["count", "figures", "plural", "seconds", "size"]


def seconds(value: float) -> str:
    for scale, unit in ((1.0, "s"), (1e-3, "ms")):
        if value >= scale:
            return f"{figures(value / scale)} {unit}"
    return f"{figures(value * 1e6)} µs"


def count(value: float) -> str:
    for scale, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if value >= scale:
            return f"{figures(value / scale)}{suffix}"
    return figures(value)
