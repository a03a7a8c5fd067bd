"""Formats that are made from other sources: one file for each, over `base.View`."""
