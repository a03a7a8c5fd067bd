"""Looking inside data: statistics, schemas, validation, SQL, and how they are displayed."""
