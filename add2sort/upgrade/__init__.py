"""Carry a learner's work into a new edition of the lessons. docs/upgrading.md has the rules.

An edition is a lesson's notebook as one version of the course generates it.

    work_folder.py  where a learner's folder is, its ledger of copied files, and its backups
    upgrading.py    which notebooks are outdated; reading, backing up and replacing them
    migrate.py      merge the cells of one old notebook into the new edition
"""
