"""Compiled loops over plain arrays, run without the GIL. `declaring` says how to write one."""
