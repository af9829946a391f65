"""`add2sort build`: the notebooks and the published figures, made from their sources.

build.py      the command; it also records the experiments, with --execute
editions.py   turn a lesson's source into a notebook, with blanks or with solutions
executing.py  run a notebook in a fresh kernel
published.py  write the benchmark results into the README and docs/benchmarks.md
"""
