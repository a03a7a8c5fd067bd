"""Hash functions that no dependency offers for many short inputs at once."""
