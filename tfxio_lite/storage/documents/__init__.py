"""The JSON documents that describe stored data."""
