"""The answer to lesson 09's last exercise, which the lesson times without showing it."""

from helpers.kernels import snippets

COUNT_IN_SHARED = snippets.solution("lesson09.cuh", "HISTOGRAM_KERNEL")
