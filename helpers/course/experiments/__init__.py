"""An experiment is a lesson's function that needs a GPU. Without one, its recording is replayed.

- `replay` has the `experiment` decorator, which runs, records or replays.
- `fingerprints` makes the digests that tell whether a recording is of the learner's present code.
- `kernel_files` makes those digests for the files in `helpers.kernels`.
- `taint` warns in later cells that use a replay of code which the learner has since changed.
"""
