"""Data that lies in a folder of a known kind, such as one that TFDS prepared, and its splits."""
