"""Bytes from a store: opened once, fetched ahead and many at a time, retried, and kept on disk."""
