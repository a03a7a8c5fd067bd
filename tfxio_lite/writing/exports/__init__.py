"""Rows as one CSV or JSON file, for other programs."""
