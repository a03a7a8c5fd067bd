"""Framework-neutral specs and values, held in NumPy and Arrow buffers."""
