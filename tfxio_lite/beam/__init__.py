"""Beam transforms. They run on the runner that you already have."""

from tfxio_lite.errors import import_optional

import_optional("apache_beam", "tfxio-lite[beam]")

# Workers import this package to load any of its transforms, and so get the coder too.
from tfxio_lite.beam import coder  # noqa: E402, F401
