"""TFMD Schemas, Arrow schemas and TensorRepresentations, and how each maps to the others."""
