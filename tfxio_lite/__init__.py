"""Arrow-native datasets: tensors to Parquet shards and back, exactly or with a clear error.

Names load on first use, so importing the package loads neither TensorFlow nor Beam.
"""

import lazy_loader

__version__ = "0.1.0"

# `__init__.pyi` lists the public names.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# `import *` must work without the extra that this package needs.
__all__ = [name for name in _names if name != "beam"]
