"""Looking inside data: statistics, schemas, validation, queries and reports."""
