"""Whatever the writers take, as a stream of RecordBatches."""
