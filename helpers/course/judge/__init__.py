"""The judge behind `add2sort check`, and `add2sort export`. docs/check.md describes both.

A submission is a Python file that defines `custom_kernel(data)`. `runner` judges it through
`worker_steps`, which run in a worker: the only process that imports the file. `exporting` makes it
into an entry for a GPU MODE leaderboard, with the course's code that `bundler` copies in.
"""
