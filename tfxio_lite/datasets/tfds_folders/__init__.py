"""Datasets that TFDS prepared, read where they lie. Nothing here writes, or imports TFDS."""
