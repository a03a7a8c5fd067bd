"""Statistics as an HTML report."""
