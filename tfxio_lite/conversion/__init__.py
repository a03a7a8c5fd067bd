"""Tensors to columns and back. Each tensor kind has one module that holds both directions."""
