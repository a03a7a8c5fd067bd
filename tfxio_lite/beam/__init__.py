"""Beam transforms that convert, write and describe data. They run on the runner that you have.

To read, use a source's `BeamSource`.
"""

import importlib

import lazy_loader

from tfxio_lite.errors import import_optional

import_optional("apache_beam", "tfxio-lite[beam]")
# Workers import this package to load any of its transforms, and so get the coder too.
importlib.import_module(f"{__name__}.coder")

# `__init__.pyi` lists the public names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
