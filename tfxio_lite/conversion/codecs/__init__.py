"""Tensors to columns and back: one file for each kind of tensor, with both directions."""
