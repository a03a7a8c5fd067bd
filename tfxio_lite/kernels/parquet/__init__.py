"""Parquet pages to Arrow's buffers, in three passes: `headers`, `levels` and `values`.

They read what our writer writes: version 2 pages, plain or with a dictionary, uncompressed or in
Snappy. A column that holds anything else, or anything wrong, is marked as declined.
"""
