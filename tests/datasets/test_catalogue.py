"""The builders that ship with TFDS, run from their installed files with the import changed."""

import inspect
import re
import socket
import sys
import types

import pyarrow.fs as pafs
import pytest

from tfxio_lite import datasets
from tfxio_lite.storage.filesystems import resolving

CHANGED_IMPORTS = {
    "import tensorflow_datasets.public_api as tfds": "from tfxio_lite import datasets as tfds",
    "from tensorflow_datasets.core.utils.lazy_imports_utils import tensorflow as tf": (
        "import tensorflow as tf"
    ),
}
OTHER_IMPORT = re.compile(r"^\s*(from|import) tensorflow_datasets", re.MULTILINE)
BUILDER = re.compile(r"^class \w+\([^)]*tfds\.core\.\w+BasedBuilder", re.MULTILINE)


def builder_files(root):
    """Yield each file that defines a builder and imports no more of TFDS, with its new text."""
    for path in sorted(root.rglob("*.py")):
        if path.relative_to(root).parts[0] in ("core", "scripts", "testing"):
            continue
        text = path.read_text(encoding="utf-8")
        for old, new in CHANGED_IMPORTS.items():
            text = text.replace(old, new)
        if BUILDER.search(text) and not OTHER_IMPORT.search(text) and path.stem[-5:] != "_test":
            yield path, text


@pytest.fixture
def no_network(monkeypatch):
    """pyarrow's and TensorFlow's clients do not use Python's sockets, so each is stopped too."""
    import tensorflow as tf

    def refuse(*args, **kwargs):
        raise ConnectionError("it needs the network")

    def local_only(function):
        return lambda *args, **kw: refuse() if "://" in repr((args, kw)) else function(*args, **kw)

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(resolving, "_from_uri", refuse)
    monkeypatch.setattr(pafs, "GcsFileSystem", lambda anonymous: pafs._MockFileSystem())
    for name in ("GFile", "exists", "glob", "isdir", "listdir", "stat", "walk", "copy"):
        monkeypatch.setattr(tf.io.gfile, name, local_only(getattr(tf.io.gfile, name)))


def infos_in(path, text, name, monkeypatch):
    module = types.ModuleType(name)
    module.__file__ = str(path)
    monkeypatch.setitem(sys.modules, name, module)
    exec(compile(text, path, "exec", dont_inherit=True), vars(module))
    classes = [each for each in vars(module).values() if inspect.isclass(each)]
    builders = [each for each in classes if issubclass(each, datasets.core.DatasetBuilder)]
    return [each().info for each in builders if not inspect.isabstract(each)]


@pytest.mark.slow
@pytest.mark.promise
@pytest.mark.filterwarnings("ignore")  # Of the builders' own code.
def test_97_per_cent_of_the_builders_give_their_info(theirs, no_network, monkeypatch):
    root, failures = datasets.core.tfds_path(), {}
    files = list(builder_files(root))
    for path, text in files:
        name = ".".join(["changed", *path.relative_to(root).with_suffix("").parts])
        try:
            infos = infos_in(path, text, name, monkeypatch)
            assert infos, "it has only abstract builders"
            assert all(info.full_name in repr(info) for info in infos)
        except Exception as error:
            failures[name] = f"{type(error).__name__}: {error}"[:200]
    print(f"{len(files) - len(failures)} of {len(files)}", *failures.items(), sep="\n")
    assert len(files) > 250 and len(failures) <= 0.03 * len(files), failures
