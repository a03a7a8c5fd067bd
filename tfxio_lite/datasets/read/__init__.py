"""From the splits of a built dataset to batches."""
