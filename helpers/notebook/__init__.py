"""Static analysis of notebooks: which statements does an answer or an experiment need?

- `sources` reads a lesson's source into cells, with the help of `solution_markers`.
- `history` gives the cells that IPython has run in this process.
- `statements` splits a cell into statements, once `magics` has turned it into plain Python.
- `scopes` finds the names that a statement assigns and reads.
- `points_to` finds the variables that a statement changes in place.
- `dependencies` uses those to select the statements that give one name its value.
- `answer_source` sends such statements to a worker, and runs them there.
- `digests` hashes code so that layout and comments make no difference.
"""
