"""`add2sort build`: the notebooks and the published figures, made from their sources."""
