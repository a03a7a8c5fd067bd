"""A user's function, applied row for row. `columns.py` calls it; `view.py` merges the result."""
