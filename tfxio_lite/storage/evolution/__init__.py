"""A dataset's columns as they change: new and missing ones, their fill values, and plain ones."""
