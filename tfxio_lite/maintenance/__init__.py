"""Keeping a dataset alive: its history, and the calls that rewrite some of its shards."""
