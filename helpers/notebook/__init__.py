"""Notebooks as code: their cells, their statements, and what each statement depends on."""
