"""Wrap and unwrap the values of TensorFlow, PyTorch, JAX and NumPy."""
