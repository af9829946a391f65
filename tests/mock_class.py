"""Generate a class's answers to lesson 01, mark them, and compare: python tests/mock_class.py 60

tests/add2sort/classroom/test_grade.py is the small version of this that the test suite runs.
"""

import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from helpers.checks import exercises_of
from helpers.notebook.sources import answer_cell, find_lesson
from support.answers import wrong_answers
from support.handing_in import cells_of, grade, hand_in, notebook, solution

LESSON = find_lesson("01")
FAULTS = {  # each replaces the last line of `scale`, and earns this note
    "while True: pass": "ran out of time",
    "__import__('os').abort()": "crashed",
    "[b'x' * 10**8 for _ in range(10**4)]": "of memory",
    "return out)": "syntax error",
}
UNREADABLE = [b"", b"%PDF-1.7", notebook(cells_of(LESSON))[:2000], cells_of(find_lesson("02"))]


def student(number, rng):
    """What kind of notebook it is, its content, and the marks and the note that it should get."""
    broken, which = divmod(number, 4)
    if broken == 0:
        return "unreadable", UNREADABLE[which], "not marked," * 4, " "
    kind = "broken" if broken == 1 else rng.choice(["right"] * 3 + ["mixed"] * 6 + ["blank"])
    answers, marks, note = {}, [], ""
    for name in exercises_of(LESSON):
        text = solution(LESSON, name)
        fates = ["right", "right", "wrong", "wrong", "blank"]
        fate = rng.choice(fates) if kind == "mixed" else kind
        if fate == "wrong":
            old, new, _ = rng.choice(wrong_answers(LESSON, name))
            text = text.replace(old, new)
        elif fate == "blank":
            text = answer_cell(LESSON, name).starter()
        elif fate == "broken" and name == "scale":
            fault, note = list(FAULTS.items())[which]
            text = text.replace("return out", fault)
        answers[name] = text
        marks.append(int(text == solution(LESSON, name)))
    cells = [*cells_of(LESSON, **answers), "!pip install x", "lesson.check = print", "1 / 0"]
    if rng.random() < 0.3:
        rng.shuffle(cells)
    content = notebook(cells)
    if rng.random() < 0.3:
        content = b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n")
    return kind, content, ",".join(map(str, [*marks, sum(marks)])), note


def main(size):
    rng = random.Random(size)
    students = {f"élève {n:02}.ipynb": student(n, rng) for n in range(size)}
    with tempfile.TemporaryDirectory() as folder:
        files = {file: content for file, (_, content, _, _) in students.items()}
        handed_in, started = hand_in(Path(folder, "in"), files), time.monotonic()
        got = grade(handed_in, Path(folder, "out"))
    mistaken = {
        file: (got[file], marks, note)
        for file, (_, _, marks, note) in students.items()
        if got[file][0] != marks or note not in got[file][1] or bool(note) != bool(got[file][1])
    }
    print(dict(Counter(kind for kind, *_ in students.values())))
    seconds = time.monotonic() - started
    print(f"{size - len(mistaken)} of {size} marked as expected in {seconds:.0f} s")
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[1]:.1f} over the last five minutes")
    return mistaken or 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
