"""TFMD Schemas, TensorRepresentations and `tf.io` feature specs, and how each maps to the others.

Names load on first use, so importing the package loads neither the protos nor TensorFlow.
"""

import lazy_loader

# `__init__.pyi` lists the public names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
