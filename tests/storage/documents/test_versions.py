"""Each stored document has its own version, and a schema that is generated from its model."""

import json
import runpy
from pathlib import Path

import msgspec
import numpy as np
import pytest

import tfxio_lite as tl
import tfxio_lite.datasets as tfds
from tests.writing.datasets import manifest_of, read_ids, rewrite_manifest, write_ids
from tfxio_lite.datasets.info import stored
from tfxio_lite.errors import CorruptionError, UnsupportedError
from tfxio_lite.loader import state
from tfxio_lite.metadata import stamps
from tfxio_lite.storage.documents import manifest, seal
from tfxio_lite.text import vocabulary

ROOT = Path(__file__).parents[3]
DOCUMENTS = [manifest, seal, stored, state, vocabulary, stamps]


def test_the_schemas_are_those_of_the_models():
    pinned = f"msgspec=={msgspec.__version__}" in (ROOT / "constraints.txt").read_text().split()
    if not pinned:
        pytest.skip("another msgspec may word a schema in another way")
    generator = runpy.run_path(str(ROOT / "schemas/generate.py"))
    expected = {f"{n}.schema.json": generator["schema_text"](n) for n in generator["MODELS"]}
    found = {path.name: path.read_text() for path in ROOT.glob("schemas/*.schema.json")}
    assert found == expected, "Run: make schemas"


def add_version(monkeypatch, document):
    readers = document.READERS
    first = readers.by_version[1]
    later = max(readers.by_version) + 1
    monkeypatch.setitem(
        readers.by_version, later, lambda new: first(new | {readers.version_key: 1})
    )


@pytest.mark.parametrize("document", DOCUMENTS, ids=lambda module: module.__name__)
def test_old_files_read_once_a_version_is_added(tmp_path, monkeypatch, document):
    write_ids(tmp_path / "data", [1, 2])
    loader = tl.Loader(tl.open_dataset(tmp_path / "data"), 1, framework="numpy")
    next(iter(loader))
    saved = loader.state_dict()
    words = tl.text.Vocabulary([["a", b"\xff"]])
    words.save(tmp_path / "words.json")

    add_version(monkeypatch, document)
    assert read_ids(tmp_path / "data") == [1, 2] and tl.verify(tmp_path / "data").rows == 2
    loader = tl.Loader(tl.open_dataset(tmp_path / "data"), 1, framework="numpy")
    loader.load_state_dict(saved)
    assert [batch["id"].tolist() for batch in loader] == [[2]]
    assert tl.text.Vocabulary.load(tmp_path / "words.json") == words
    built = ROOT / "tests/compatibility/version_1/built"
    assert tfds.builder("numbers", data_dir=built).info.splits["test"].num_examples


def test_a_version_belongs_to_one_document(tmp_path, monkeypatch):
    write_ids(tmp_path, [1])
    rewrite_manifest(tmp_path, manifest_of(tmp_path) | {"format_version": 3})
    for other in (seal, stored):
        add_version(monkeypatch, other)
    with pytest.raises(UnsupportedError, match="format version 3.*up to version 2"):
        read_ids(tmp_path)
    add_version(monkeypatch, manifest)
    assert read_ids(tmp_path) == [1]


@pytest.mark.parametrize("version", [2, 3, 4])
def test_a_damaged_version_number_is_no_other_version(tmp_path, monkeypatch, version):
    write_ids(tmp_path, [1])
    add_version(monkeypatch, manifest)
    damaged = manifest_of(tmp_path) | {"format_version": version}
    (tmp_path / "_manifest.json").write_text(json.dumps(damaged))
    with pytest.raises(CorruptionError, match="checksum does not match"):
        read_ids(tmp_path)


def test_names_may_be_numpy_strings(tmp_path):
    tl.write_batches(tmp_path, [{np.str_("id"): np.arange(2)}])
    assert tl.from_arrow(tl.open_dataset(tmp_path).take([1]), "numpy")["id"].tolist() == [1]


def test_a_setting_that_a_later_release_saved_is_a_difference(tmp_path):
    write_ids(tmp_path, [1])
    loader = tl.Loader(tl.open_dataset(tmp_path), 1, framework="numpy")
    saved = loader.state_dict()
    saved["settings"]["later"] = 1
    with pytest.raises(tl.Error, match="other settings: later was 1"):
        loader.load_state_dict(saved)
