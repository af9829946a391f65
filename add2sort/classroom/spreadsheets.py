"""Read a CSV file as a spreadsheet or an LMS saved it, and write one that either can open."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from bs4 import UnicodeDammit

_MISREAD = re.compile(r"\s*[-+=@]|[\d\s.,:/eE%-]+$")  # as a formula, a number or a date


@dataclass(frozen=True)
class CsvTable:
    columns: list[str]
    rows: list[dict[str, str]]
    delimiter: str
    above: list[list[str]]  # rows before the header, such as a title


def decoded(content: bytes) -> str:
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read(content: bytes, is_header: Callable[[set[str]], bool]) -> CsvTable | None:
    """The table under the first row whose cells, in lower case, satisfy `is_header`."""
    text = decoded(content)
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    for delimiter in ",;\t|":
        file = io.StringIO(text, newline=None)
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
        lines = [cells for row in reader if any(cells := [cell.strip() for cell in row])]
        for at, line in enumerate(lines):
            if is_header({cell.lower() for cell in line}):
                columns = _names(line, lines[at + 1 :])
                rows = [
                    {name: "".join(cells[place : place + 1]) for place, name in columns.items()}
                    for cells in lines[at + 1 :]
                ]
                above = [cells for cells in lines[:at] if not cells[0].startswith("sep=")]
                return CsvTable(list(columns.values()), rows, delimiter, above)
    return None


def _names(header: list[str], rows: list[list[str]]) -> dict[int, str]:
    """A different name for each column that holds anything, even under an empty heading."""
    names: dict[int, str] = {}
    for place in sorted({i for row in (header, *rows) for i, cell in enumerate(row) if cell}):
        name = "".join(header[place : place + 1]) or f"column {place + 1}"
        taken = name.lower() in map(str.lower, names.values())
        names[place] = f"{name} {place + 1}" if taken else name
    return names


def write(rows: Iterable[Sequence[str | float]], delimiter: str = ",") -> str:
    """Numbers go without quotes, and between semicolons they have a decimal comma."""

    def cell(value: str | float) -> str:
        if isinstance(value, str):
            return '"' + value.replace('"', '""') + '"'
        return f"{value:.12g}".replace(".", "," if delimiter == ";" else ".")

    return "".join(delimiter.join(map(cell, row)) + "\r\n" for row in rows)


def escaped(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from reading a formula, a number or a date."""
    return f"'{cell}" if _MISREAD.match(cell) else cell


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _MISREAD.match(cell[1:]) else cell


def as_cp1252(text: str) -> str:
    """`text` after Excel has saved it as plain CSV, which has a ? for most non-Latin letters."""
    return unicodedata.normalize("NFC", text).encode("cp1252", "replace").decode("cp1252")
