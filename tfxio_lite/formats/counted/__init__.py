"""Shards of serialized records whose numbers are known beforehand, as TFDS prepares them."""
