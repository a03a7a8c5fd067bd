"""The commands that change a dataset in place, and `history`."""
