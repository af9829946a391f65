"""Numbers as messages give them."""


def size(nbytes: float) -> str:
    for scale, unit in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB")):
        if nbytes >= scale:
            return f"{figures(nbytes / scale)} {unit}"
    return f"{nbytes:.0f} bytes"


def figures(value: float) -> str:
    """Three significant figures, or the whole number if that is longer."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("ch") else "s")
