"""The download manager, against a server on loopback."""

import bz2
import collections
import gzip
import hashlib
import http.server
import io
import lzma
import tarfile
import threading
import zipfile

import pytest

from tests.datasets.samples import REBUILD, Given, files_in, prepared, stored
from tfxio_lite import datasets as tfds
from tfxio_lite.datasets.download import fetching

download = tfds.download


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests[self.path] += 1
        fault = server.faults.pop(0) if server.faults else None
        body = server.files.get(self.path, b"")
        status = fault if isinstance(fault, int) else 200 if self.path in server.files else 404
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        for header in server.extra_headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body[:1] if fault == "cut" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(fetching, "PAUSES", (0, 0))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.files, running.faults, running.extra_headers = {}, [], {}
        running.requests = collections.Counter()

        def serve(name, data):
            running.files[f"/{name}"] = data
            return f"http://127.0.0.1:{running.server_port}/{name}"

        running.serve = serve
        thread = threading.Thread(target=running.serve_forever, args=[0.01])
        thread.start()
        yield running
        running.shutdown()
        thread.join()


@pytest.fixture
def manager(tmp_path):
    return lambda **options: download.DownloadManager(download_dir=tmp_path / "dl", **options)


def tar_of(members, mode="w:gz"):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode=mode) as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                entry.type, entry.linkname = content
                archive.addfile(entry)
            else:
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return file.getvalue()


def zip_of(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def test_downloads_keep_their_structure_and_are_cached(server, manager):
    a, b = server.serve("a.txt", b"aa"), server.serve("b.txt?x=1", b"bbb")
    first = manager()
    paths = first.download({"one": a, "more": [a, b]})
    assert [path.read_bytes() for path in (paths["one"], *paths["more"])] == [b"aa", b"aa", b"bbb"]
    assert first.downloaded_size == 5
    assert manager().download((a, b)) == tuple(paths["more"])
    assert sum(server.requests.values()) == 2
    paths["one"].write_bytes(b"ab")
    assert manager().download(a).read_bytes() == b"aa"
    manager(force_download=True).download(a)
    assert server.requests["/a.txt"] == 3


@pytest.mark.parametrize("fault", [503, 429, "cut"])
def test_a_passing_failure_is_retried(server, manager, fault, tmp_path):
    url, server.faults = server.serve("a.txt", b"whole"), [fault] * 5
    with pytest.raises(download.DownloadError, match="a.txt"):
        manager().download(url)
    assert files_in(tmp_path) == []
    assert manager().download(url).read_bytes() == b"whole"


def test_a_missing_file_is_not_retried(server, manager):
    with pytest.raises(download.DownloadError, match="404"):
        manager().download(server.serve("a", b"") + "-missing")
    assert sum(server.requests.values()) == 1


def test_checksums(server, manager, tmp_path):
    url = server.serve("a.txt", b"wrong")
    infos = {url: download.UrlInfo(5, hashlib.sha256(b"right").hexdigest(), "a.txt")}
    with pytest.raises(download.NonMatchingChecksumError, match="a.txt has the wrong checksum"):
        manager(url_infos=infos).download(url)
    assert files_in(tmp_path) == []
    with pytest.raises(download.NonMatchingChecksumError, match="has no checksum"):
        manager(force_checksums_validation=True).download(url)
    manager().download(url)
    server.serve("a.txt", b"right")
    assert manager(url_infos=infos).download(url).read_bytes() == b"right"
    (tmp_path / "a.txt").write_bytes(b"right")
    assert manager(url_infos=infos, manual_dir=tmp_path).download(url) == tmp_path / "a.txt"


def test_a_builder_registers_and_checks_its_checksums(server, tmp_path, monkeypatch):
    monkeypatch.setattr(Given, "_code_file", str(tmp_path / "given.py"))
    url = server.serve("n.gz", data := gzip.compress(b"7"))

    def splits(dl_manager):
        return {"train": [(0, {"x": int(dl_manager.download_and_extract(url).read_text())})]}

    builder = prepared(Given(splits), register_checksums=True)
    assert (stored(builder), builder.info.download_size) == ([7], len(data))
    line = f"{url}\t{len(data)}\t{hashlib.sha256(data).hexdigest()}\tn.gz\n"
    assert (tmp_path / "checksums.tsv").read_text() == line
    server.serve("n.gz", gzip.compress(b"8"))
    assert stored(prepared(builder, force_checksums_validation=True, **REBUILD)) == [7]
    with pytest.raises(download.NonMatchingChecksumError):
        prepared(builder, download_mode=tfds.GenerateMode.FORCE_REDOWNLOAD)


MEMBERS = {"a.txt": b"a", "in/b.txt": b"b"}


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("x.zip", zip_of(MEMBERS)),
        ("x.tgz", tar_of(MEMBERS)),
        ("x.tar", tar_of(MEMBERS, "w")),
        ("x.tar.xz", tar_of(MEMBERS, "w:xz")),
    ],
    ids=["zip", "tgz", "tar", "xz"],
)
def test_archives_are_extracted_once_or_iterated(server, manager, name, data):
    url = server.serve(name, data)
    folder = manager().download_and_extract(url)
    assert {file: (folder / file).read_bytes() for file in files_in(folder)} == MEMBERS
    (folder / "mark").touch()
    assert (manager().extract(manager().download(url)) / "mark").exists()
    assert files_in(manager(force_extraction=True).download_and_extract(url)) == list(MEMBERS)
    members = manager().iter_archive(manager().download(url))
    assert {member: file.read() for member, file in members} == MEMBERS


def test_single_files(server, manager):
    urls = [
        server.serve("a.gz", gzip.compress(b"a")),
        server.serve("a.bz2", bz2.compress(b"a")),
        server.serve("a.xz", lzma.compress(b"a")),
        server.serve("a.txt", b"a"),
        download.Resource(
            url=server.serve("nameless", gzip.compress(b"a")),
            extract_method=download.ExtractMethod.GZIP,
        ),
    ]
    assert [path.read_bytes() for path in manager().download_and_extract(urls)] == [b"a"] * 5


def test_nothing_is_extracted_outside_its_folder(manager, tmp_path):
    outside = str(tmp_path / "outside")
    archives = {
        "up.zip": zip_of({"ok": b"", "../../../../outside": b"x"}),
        "up.tgz": tar_of({"a/../../../../../outside": b"x"}),
        "absolute.tgz": tar_of({outside: b"x"}),
        "link.tgz": tar_of({"l": (tarfile.SYMTYPE, str(tmp_path)), "l/outside": b"x"}),
        "hard.tgz": tar_of({"l": (tarfile.LNKTYPE, "../outside")}),
    }
    for name, data in archives.items():
        (tmp_path / name).write_bytes(data)
        with pytest.raises(download.ExtractError, match="outside its folder"):
            manager().extract(tmp_path / name)
    assert files_in(tmp_path) == sorted(archives)


def test_a_link_within_an_archive_becomes_a_copy(manager, tmp_path):
    (tmp_path / "x.tgz").write_bytes(tar_of({"a": b"a", "in/l": (tarfile.SYMTYPE, "../a")}))
    link = manager().extract(tmp_path / "x.tgz") / "in" / "l"
    assert link.read_bytes() == b"a" and not link.is_symlink()


@pytest.mark.parametrize("name", ["x.tgz", "x.zip", "x.gz"])
def test_a_damaged_archive_is_named(manager, tmp_path, name):
    (tmp_path / name).write_bytes((zip_of if "zip" in name else tar_of)(MEMBERS)[:-6])
    with pytest.raises(download.ExtractError, match=name):
        manager().extract(tmp_path / name)
    assert files_in(tmp_path) == [name]


def test_a_server_cannot_choose_where_a_download_lands(server, manager, tmp_path):
    server.extra_headers = {"Content-Disposition": 'attachment; filename="../../../a b.zip"'}
    path = manager().download(server.serve("get", b"a"))
    assert (path.name, path.parents[1]) == ("a_b.zip", tmp_path / "dl")


def test_downloads_show_progress(server, manager, capsys, monkeypatch):
    monkeypatch.setattr(tfds.progress, "_wanted", True)
    manager().download(server.serve("a.txt", b"a"))
    assert "Downloading a.txt: 100%" in capsys.readouterr().err


def test_the_manual_folder_comes_with_instructions(tmp_path, monkeypatch):
    monkeypatch.setattr(Given, "MANUAL_DOWNLOAD_INSTRUCTIONS", "Ask for n.txt.")
    builder = Given(lambda dl: {"train": [(0, {"x": (dl.manual_dir / "n.txt").read_text()})]})
    with pytest.raises(AssertionError, match="downloads/manual does not exist.*Ask for n.txt"):
        prepared(builder)
    (tmp_path / "n.txt").write_text("5")
    assert stored(prepared(builder, manual_dir=tmp_path)) == [5]
