"""The course as a learner's notebook uses it: checking answers, experiments, and the judge.

- `progress` has the `lesson` object, whose `check` marks an answer.
- `answers` finds the code of an answer among a notebook's statements.
- `outlines` notices when that code would not give the object that the notebook holds.
- `contents` keeps the verdicts in a learner's folder, and writes the contents page from them.
- `experiments` runs code that needs a GPU, or replays a recording of it.
- `check` is the public entry to `judge`, which judges a whole file on a standard problem.
"""
