"""Parquet files, ours and other writers'."""
