"""An experiment is a lesson's function that needs a GPU. Without one, its recording is replayed.

Start at `replay`. The other modules tell when a recording is not of the learner's present code.
"""
