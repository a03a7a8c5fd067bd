"""Serialized records to RecordBatches and back: tf.Examples, CSV lines and saved graph decoders.

Names load on first use, so importing the package loads neither TensorFlow nor Beam.
"""

import lazy_loader

# `__init__.pyi` lists the public names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
