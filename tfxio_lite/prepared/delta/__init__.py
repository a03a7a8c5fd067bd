"""Delta Lake tables. `deltalake` reads their logs, and we read their Parquet files."""
