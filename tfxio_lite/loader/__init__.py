"""The order of rows, and reading them as batches."""
