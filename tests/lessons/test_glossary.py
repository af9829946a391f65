"""The glossary has every term that a lesson sets in bold."""

import re

import pytest
from helpers import paths
from helpers.notebook.sources import lesson_sources, read_cells

ROWS = re.findall(r"^\| (.+?) \|.*\d \|$", (paths.ROOT / "docs/glossary.md").read_text(), re.M)


def stem(term):
    """The same for "Launches" and "launch", and for "not stable" and "stable"."""
    return re.sub(r"[es]+$", "", " ".join(term.lower().split()).removeprefix("not "))


def terms_in(text):
    """The bold phrases of up to four words, except labels, code, steps and an exercise's limits."""
    text = re.split(r"^### Exercise|^## Recap", text, flags=re.M)[0]
    text = re.sub(r"```.*?```|`[^`]*`|^\d\. \*\*\w+\*\*", "`", text, flags=re.S | re.M)
    bold = re.findall(r"\*\*(.+?)\*\*", text, re.S)
    return [one for one in bold if len(one.split()) <= 4 and not re.search(r"`|[.?:]$", one)]


def test_terms_are_told_from_other_bold_text():
    text = (
        "> **Predict.** Is `2**3` a **bank\nconflict**, or **`tl.sort`**?\n"
        "1. **Clear** the **bins**.\n### Exercise 1\nUse **two barriers**."
    )
    assert terms_in(text) == ["bank\nconflict", "bins"]


@pytest.mark.parametrize("source", lesson_sources().values(), ids=lambda path: path.stem)
def test_each_bold_term_is_in_the_glossary(source):
    known = {stem(term) for row in ROWS for term in row.split(", ")}
    prose = [c.text for c in read_cells(source) if c.kind == "markdown" and not c.solution_only]
    terms = [term for text in prose for term in terms_in(text)]
    assert terms
    assert [term for term in terms if stem(term) not in known] == []
