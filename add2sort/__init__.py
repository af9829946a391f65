"""The `add2sort` command, and the course's additions to JupyterLab.

Importing `helpers` loads torch. So this file, `cli` and `lab` do not import it at the top.
"""
