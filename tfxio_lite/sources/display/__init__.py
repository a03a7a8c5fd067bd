"""How a source shows itself, in a terminal or a notebook."""
