"""The judge behind `add2sort check`, and `add2sort export`. docs/check.md describes both.

A submission is a Python file that defines `custom_kernel(data)`. To judge one:

- `runner` decides which steps to run, and turns their results and crashes into a verdict.
- `worker_steps` are those steps. They run in a worker, the only process that imports the file.
- `extension_builds` lets the submission call `load_inline` in that worker.
- `standard_problems` defines the problems, and `judgement` is the report that the user sees.

To make a submission into an entry for a GPU MODE leaderboard:

- `exporting` rewrites the file, which `python_file` has parsed.
- `leaderboard` checks the file's text against GPU MODE's rules.
- `bundler` copies in the course code that the file uses. `standalone_cuda` is the copy's version
  of `helpers.cuda`.
"""
