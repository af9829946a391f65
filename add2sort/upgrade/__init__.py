"""Carry a learner's work into a new edition of the lessons. docs/upgrading.md has the rules.

An edition is a lesson's notebook as one version of the course generates it.
`upgrading` finds and replaces the outdated notebooks, and `migrate` merges the cells of each.
"""
