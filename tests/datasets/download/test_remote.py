"""A download_dir on a store, the paths that it gives, and Beam builders that read them."""

import gzip
import os
import pathlib
import pickle
import zipfile

import numpy as np
import pyarrow.fs as pafs
import pytest

from tests.datasets.download.hosts import http_server, tar_of, zip_of
from tfxio_lite import datasets as tfds
from tfxio_lite.errors import NotFoundError, StorageError
from tfxio_lite.storage.filesystems import resolving

FILES = {"a.txt": "é\nb\n".encode(), "deep/b c.txt": b"2", "deep/er/c.csv": b"3"}


@pytest.fixture
def server():
    with http_server() as running:
        yield running


@pytest.fixture
def manager(s3):
    return lambda **options: tfds.download.DownloadManager(download_dir=s3.uri("dl"), **options)


def test_paths_on_a_store_act_as_local_ones(manager, server, tmp_path):
    url = server.serve("files.tar.gz", tar_of(FILES))
    local = tfds.download.DownloadManager(download_dir=tmp_path).download_and_extract(url)
    remote = pickle.loads(pickle.dumps(manager().download_and_extract(url)))

    def seen(root):
        def names(paths):
            return [str(path.relative_to(root)) for path in sorted(paths)]

        globs = [names(root.glob(each)) for each in ("*", "*/*.txt", "**/*.csv", "deep/?r", "no")]
        file = root / "deep" / "../a.txt"
        with file.open() as lines, (root / "deep/b c.txt").open("rb") as binary:
            read = list(lines), binary.read(), file.read_text(), file.read_bytes()
        kinds = [
            (path.exists(), path.is_file(), path.is_dir()) for path in (root, file, root / "x")
        ]
        facts = file.name, file.stem, file.with_suffix(".b").name, file.stat().st_size
        return names(root.iterdir()), names(root.rglob("*.txt")), globs, read, kinds, facts

    assert not isinstance(remote, pathlib.Path) and isinstance(remote, tfds.core.Path)
    assert seen(remote) == seen(local)
    assert tfds.core.Path(os.path.join(remote, "deep", "b c.txt")).read_bytes() == b"2"
    assert "testing" not in f"{remote} {remote!r}"  # The key.
    for missing in ((remote / "x").iterdir, (remote / "x").open, (remote / "x").stat):
        with pytest.raises(NotFoundError):
            missing()


def test_files_on_a_store_are_walked_and_moved(manager, server):
    root = manager().download_and_extract(server.serve("a.zip", zip_of(FILES)))
    assert {str(path.relative_to(root)): rest for path, *rest in root.walk()} == {
        ".": [["deep"], ["a.txt"]],
        "deep": [["er"], ["b c.txt"]],
        "deep/er": [[], ["c.csv"]],
    }
    file, other = root / "a.txt", (root / "a.txt").with_stem("b")
    file.touch()
    other.touch()
    with pytest.raises(FileExistsError):
        file.rename(other)
    assert file.replace(other).replace(os.fspath(other)).read_bytes() == FILES["a.txt"]
    assert [path.name for path in root.listdir()] == ["b.txt", "deep"]
    assert other.is_relative_to(root) and not root.is_relative_to(other)


def test_a_builder_yields_paths_on_a_store_as_images(manager, server):
    pytest.importorskip("PIL")
    image = tfds.features.Image()
    png = image.encode_example(np.zeros((1, 2, 3), np.uint8))
    path = manager().download_and_extract(server.serve("a.zip", zip_of({"a b.png": png})))
    for given in (path / "a b.png", os.path.join(path, "a b.png")):
        assert image.encode_example(given) == png


def test_a_second_build_fetches_and_extracts_nothing(manager, server, s3):
    urls = [server.serve("a.zip", zip_of(FILES)), server.serve("b.gz", gzip.compress(b"b"))]
    first = manager().download_and_extract(urls)
    s3.server.requests.clear()
    assert manager().download_and_extract(urls) == first and first[1].read_bytes() == b"b"
    assert set(server.requests.values()) == {1}
    puts = [each.path for each in s3.server.requests if each.method == "PUT"]
    assert [path for path in puts if "/_commit-" not in path and not path.endswith("/")] == []
    manager().download(urls[0]).write_bytes(b"cut")
    with manager().download(urls[0]).open("rb") as file, zipfile.ZipFile(file) as archive:
        assert archive.read("deep/er/c.csv") == b"3"


def test_archives_are_read_where_they_lie(manager, server):
    for name, pack in (("a.zip", zip_of), ("a.tar.gz", tar_of)):
        path = manager().download(server.serve(name, pack(FILES)))
        for members in (manager().iter_archive(path), tfds.download.iter_archive(os.fspath(path))):
            assert {name: file.read() for name, file in members} == FILES


def test_an_extraction_that_failed_halfway_is_done_again(manager, server, s3, monkeypatch):
    path = manager().download(server.serve("a.zip", zip_of(FILES)))
    copy_to = type(path._location).copy_to

    def failing(source, target):
        if target.name == "c.csv":
            raise StorageError("The store is down.")
        copy_to(source, target)

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="is down"):
        patch.setattr(type(path._location), "copy_to", failing)
        manager().extract(path)
    assert (manager().extract(path) / "deep/er/c.csv").read_bytes() == b"3"


def test_a_wrong_checksum_leaves_nothing_on_the_store(manager, server, s3):
    url = server.serve("a.txt", b"a")
    with pytest.raises(tfds.download.NonMatchingChecksumError):
        manager(url_infos={url: tfds.download.UrlInfo(1, "0" * 64)}).download(url)
    assert s3.keys() == []


def test_naming_a_uri_asks_no_store(monkeypatch):
    monkeypatch.delattr(resolving, "_from_uri")
    assert os.fspath(tfds.core.Path("gs://bucket", "a") / "b.txt") == "gs://bucket/a/b.txt"
    assert tfds.core.Path("a", "b") == pathlib.Path("a/b")


def test_gcs_path_is_read_and_downloaded(monkeypatch, tmp_path):
    assert os.fspath(tfds.core.gcs_path("a") / "b.txt") == "gs://tfds-data/a/b.txt"
    monkeypatch.setattr(pafs, "GcsFileSystem", lambda anonymous: pafs._MockFileSystem())
    path = tfds.core.gcs_path("labels.txt")
    path.write_text("cat\ndog\n")
    assert tfds.features.ClassLabel(names_file=path).names == ["cat", "dog"]
    copy = tfds.download.DownloadManager(download_dir=tmp_path).download(path)
    assert copy.read_text() == "cat\ndog\n"


def beam_builder(tfds, url):
    beam = pytest.importorskip("apache_beam")

    class OlderBeamForm(tfds.core.BeamBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = tfds.features.FeaturesDict({"text": tfds.features.Text()})
            return tfds.core.DatasetInfo(
                builder=self, features=features, metadata=tfds.core.BeamMetadataDict()
            )

        def _split_generators(self, dl_manager):
            arguments = {"folder": dl_manager.download_and_extract(url)}
            return [tfds.core.SplitGenerator(name, arguments) for name in ("train", "test")]

        def _build_pcollection(self, pipeline, folder):
            files = pipeline | beam.Create(list(folder.glob("*.txt")))
            if "files" not in self.info.metadata:
                self.info.metadata["files"] = files | beam.combiners.Count.Globally()
            return files | beam.Map(lambda path: (path.name, {"text": path.read_text()}))

    return OlderBeamForm


TEXTS = {f"{n}.txt": b"text %d" % n for n in range(5)}


def test_beams_workers_read_the_paths(server, s3, tmp_path):
    builder = beam_builder(tfds, server.serve("a.zip", zip_of(TEXTS)))(data_dir=tmp_path)
    builder.download_and_prepare(download_dir=s3.uri("dl"))
    assert sorted(row["text"] for row in builder.as_data_source("test")) == list(TEXTS.values())
    assert sorted(each.name for each in tmp_path.iterdir()) == ["older_beam_form"]
    assert tfds.builder_from_directory(builder.data_dir).info.metadata == {"files": 5}


@pytest.mark.slow
def test_the_older_beam_form_gives_the_rows_of_tfds(theirs, server, tmp_path):
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    url, rows = server.serve("a.zip", zip_of(TEXTS)), []
    for number, module in enumerate((tfds, theirs)):
        builder = beam_builder(module, url)(data_dir=str(tmp_path / str(number)))
        config = module.download.DownloadConfig(beam_runner=FnApiRunner(), try_download_gcs=False)
        builder.download_and_prepare(download_config=config)
        rows.append(list(module.as_numpy(builder.as_dataset(split="train"))))
    assert rows[0] == rows[1] and len(rows[0]) == 5


def test_a_cluster_is_warned_of_local_paths(server, s3, tmp_path, recwarn):
    builder_class = beam_builder(tfds, server.serve("a.zip", zip_of(TEXTS)))
    from apache_beam.runners import PipelineRunner

    class Cluster(PipelineRunner):
        def run_pipeline(self, pipeline, options):
            raise ConnectionError("It was submitted.")

    def warned(download_dir, flags=()):
        recwarn.clear()
        config = tfds.download.DownloadConfig(beam_runner=Cluster(), beam_options=list(flags))
        with pytest.raises(ConnectionError, match="submitted"):
            builder_class(data_dir=tmp_path).download_and_prepare(
                download_dir=download_dir, download_config=config
            )
        return any("give download_dir" in str(each.message) for each in recwarn)

    assert warned(None)
    assert not warned(None, ["--environment_type=LOOPBACK"])
    assert not warned(s3.uri("dl"))
