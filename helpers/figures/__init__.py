"""Each lesson's diagrams and explorers, in a module that the lesson imports as `figures`.

Learners' saved notebooks call these functions, so keep their names and parameters. They draw with
`helpers.draw` and `helpers.show`. A drawing that two lessons share is in the earlier one's module.
"""
