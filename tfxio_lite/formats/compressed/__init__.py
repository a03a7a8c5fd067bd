"""Compressed files, read from any offset."""
