"""Tensors to columns and back: the converter and the adapter."""
