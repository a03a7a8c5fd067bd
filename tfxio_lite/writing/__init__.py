"""From examples and batches to committed shards."""
