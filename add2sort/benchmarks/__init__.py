"""`add2sort bench` and `add2sort compare`. The timing itself is in helpers.bench.

bench.py   the two commands
suites.py  what is timed: the problems, their sizes and the contenders
ratios.py  the tables of speed-ups that a run supports
"""
