"""Formats that are made from other sources."""
