"""Offset- and null-safe access to Arrow buffers."""
