"""The download manager, against a server on loopback."""

import base64
import bz2
import contextlib
import gzip
import hashlib
import json
import lzma
import os
import shutil
import signal
import ssl
import subprocess
import tarfile
import threading
import traceback
import zlib

import pytest

import tfxio_lite as tl
from tests.datasets.download.hosts import http_server, tar_of, zip_of
from tests.datasets.samples import REBUILD, Given, files_in, prepared, stored
from tfxio_lite import datasets as tfds
from tfxio_lite.datasets.download import fetching, stopping
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.storage.filesystems.locks import LocalLock

download = tfds.download


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(fetching, "PAUSES", (0, 0))
    with http_server() as running:
        yield running


@pytest.fixture
def manager(tmp_path):
    return lambda **options: download.DownloadManager(download_dir=tmp_path / "dl", **options)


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


def answer(status=200, body=b"", **headers):
    return lambda _: (status, {k.replace("_", "-"): v for k, v in headers.items()}, body)


@pytest.mark.parametrize("status", [202, 204, 206, 300, 304])
def test_only_a_200_is_the_file(server, manager, tmp_path, status):
    with pytest.raises(download.DownloadError, match=f"status is {status}"):
        manager().download(server.serve("a.csv", answer(status)))
    assert files_in(tmp_path) == []


def test_retry_after_is_obeyed_within_reason(server, manager, monkeypatch):
    pauses = []
    monkeypatch.setattr(stopping, "pause", pauses.append)
    for asked in ("7", "soon"):
        server.faults, server.extra_headers = [429], {"Retry-After": asked}
        assert manager().download(server.serve(asked, b"a")).read_bytes() == b"a"
    with pytest.raises(download.DownloadError, match="503.*Retry-After '86400'"):
        manager().download(server.serve("a", answer(503, Retry_After=86400)))
    assert pauses == [7, 0]


def test_content_encodings(server, manager):
    text = b"a,b\n" * 100_000
    once = gzip.compress(text)
    sent = {"a.csv": once, "once.csv.gz": once, "twice.csv.gz": gzip.compress(once)}
    for name, body in sent.items():
        url = server.serve(name, answer(body=body, Content_Encoding="gzip"))
        assert manager().download_and_extract(url).read_bytes() == text
    url = server.serve("b.csv", answer(body=zlib.compress(text), Content_Encoding="deflate"))
    assert manager().download(url).read_bytes() == text
    for encoding, body in [("gzip", once[:-20]), ("gzip", text), ("compress", once)]:
        unsized = answer(body=body, Content_Encoding=encoding, Content_Length=None)
        with pytest.raises(download.DownloadError, match="c.csv"):
            manager().download(server.serve("c.csv", unsized))


def test_a_cookie_follows_a_redirect(server, manager):
    server.serve("b", lambda request: (200, {}, request.headers["Cookie"].encode()))
    url = server.serve("a", answer(302, Location="/b", Set_Cookie="seen=1"))
    assert manager().download(url).read_bytes() == b"seen=1"


def test_an_archive_is_known_by_any_of_its_names(server, manager):
    data = zip_of(MEMBERS)
    urls = [
        server.serve("get.php?f=1", answer(302, Location=server.serve("x.zip", data))),
        server.serve("y.zip", answer(302, Location=server.serve("blob.bin", data))),
        server.serve("z.zip", answer(body=data, Content_Disposition="attachment; filename=z")),
        server.serve("%E6%95%B0.zip", data),
    ]
    assert [files_in(path) for path in manager().download_and_extract(urls)] == [list(MEMBERS)] * 4


DRIVE_FORM = """<!DOCTYPE html><title>Google Drive - Virus scan warning</title>
<form id="download-form" action="/download"><input type="submit" value="Download anyway">
<input type="hidden" name="id" value="1A"><input type="hidden" name="confirm" value="t"></form>"""
DRIVE_LINK = '<html><a id="uc-download-link" href="/download?id=1A&amp;confirm=t">Download</a>'


@pytest.mark.parametrize("page", [DRIVE_FORM, DRIVE_LINK], ids=["form", "link"])
def test_drives_confirmation_is_given(server, manager, page):
    url = server.serve("uc?id=1A", page.encode())
    server.serve("download?id=1A&confirm=t", page.encode())
    with pytest.raises(download.DownloadError, match="confirmation page again"):
        manager().download(url)
    file = answer(body=zip_of(MEMBERS), Content_Disposition='attachment; filename="x.zip"')
    server.serve("download?id=1A&confirm=t", file)
    assert files_in(manager().download_and_extract(url)) == list(MEMBERS)


def test_a_page_is_no_data_file(server, manager):
    page = b"<!DOCTYPE html><form action='/delete?id=1&confirm=yes'>"
    quota = b"<html><title>Google Drive - Quota exceeded</title>"
    with pytest.raises(download.DownloadError, match="Quota exceeded"):
        manager().download(server.serve("uc?id=1A", quota))
    with pytest.raises(download.DownloadError, match="web page"):
        manager().download(url := server.serve("a.csv", page))
    infos = {url: download.UrlInfo(len(page), hashlib.sha256(page).hexdigest())}
    paths = manager(url_infos=infos).download([url, server.serve("index.html", page)])
    assert [path.read_bytes() for path in paths] == [page] * 2
    assert not any("delete" in path for path in server.requests)


@pytest.mark.parametrize(
    ("cached", "is_kept"),
    [(b"old", True), (b"", False), (DRIVE_FORM.encode(), False), (gzip.compress(b"x"), False)],
    ids=["file", "empty", "page", "encoded"],
)
def test_what_the_first_release_cached(server, manager, cached, is_kept):
    path = manager().download(url := server.serve("a.csv", b"new"))
    path.write_bytes(cached)
    record = {"url": url, "file": [len(cached), hashlib.sha256(cached).hexdigest(), "a.csv"]}
    path.with_name("_download.json").write_text(json.dumps(record))
    assert manager().download(url).read_bytes() == (cached if is_kept else b"new")


def test_a_login_is_sent_but_not_stored(server, manager, tmp_path):
    plain = server.serve("a", lambda request: (200, {}, request.headers["Authorization"].encode()))
    url, listing = plain.replace("//", "//me:hush%40[€@"), tmp_path / "checksums.tsv"
    path = manager(register_checksums=True, register_checksums_path=listing).download(url)
    assert base64.b64decode(path.read_text().split()[1]).decode() == "me:hush@[€"
    assert not [f for f in files_in(tmp_path) if "hush" in f + (tmp_path / f).read_text()]
    infos = download.checksums.read_checksums(listing)
    assert manager(url_infos=infos, force_checksums_validation=True).download(url) == path


@pytest.mark.parametrize("password", ["hush", "hush@hush", "hush/hush", "hush#hush", "[hush]"])
def test_no_message_shows_a_password(server, manager, password):
    url = server.serve("a?token=hush", b"a").replace("//", f"//me:{password}@")
    server.serve("lost", answer(302, Location=url.replace("http:", "nothing:")))
    calls = [
        lambda: manager().download(url.replace("/a?", "/missing?")),
        lambda: manager().download(url.replace(str(server.server_port), "port")),
        lambda: manager().download(url.replace("/a?", "/lost?")),
        lambda: manager().download({url}),
        lambda: manager().extract(url),
        lambda: manager().download_checksums(url),
        lambda: manager(force_checksums_validation=True).download(url),
        lambda: manager(url_infos={url: download.UrlInfo(0, "0" * 64)}).download(url),
    ]
    for call in calls:
        with pytest.raises(tl.Error) as caught:
            call()
        assert "hush" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
@pytest.mark.filterwarnings("ignore:Unverified HTTPS")
def test_certificates(manager, tmp_path, monkeypatch):
    pem = tmp_path / "host.pem"
    options = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -addext subjectAltName=IP:127.0.0.1"
    command = ["openssl", "req", "-x509", "-nodes", "-subj", "/CN=test", *options.split()]
    subprocess.run(
        [*command, "-keyout", f"{pem}.key", "-out", pem], check=True, capture_output=True
    )
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem, f"{pem}.key")
    for variable in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(variable, raising=False)
    with http_server(tls) as server:
        url = server.serve("a", b"a")
        with pytest.raises(download.DownloadError, match="certificate to trust"):
            manager().download(url)
        manager(verify_ssl=False).download(url)
        for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
            with monkeypatch.context() as patch:
                patch.setenv(variable, str(pem))
                manager(force_download=True).download(url)
        assert server.requests["/a"] == 3


def test_ctrl_c_stops_every_download(server, manager, tmp_path, monkeypatch):
    monkeypatch.setattr(stopping, "_TIDYING_SECONDS", 30)
    both = threading.Barrier(2, lambda: signal.pthread_kill(main, signal.SIGINT))
    main, woken_by = threading.main_thread().ident, stopping.woken_by

    @contextlib.contextmanager
    def interrupted(wake):
        with woken_by(wake):
            both.wait(30)
            yield

    monkeypatch.setattr(stopping, "woken_by", interrupted)
    server.faults = ["stall"] * 2
    urls = [server.serve(name, answer(body=b"part", Content_Length=None)) for name in "abc"]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            manager(max_simultaneous_downloads=2).download(urls)
    finally:
        signal.signal(signal.SIGINT, before)
    assert (files_in(tmp_path), sum(server.requests.values())) == ([], 2)
    # The folders' locks are free again, which they are only once the threads have let go.
    for folder in (tmp_path / "dl").iterdir():
        LocalLock.acquire(resolve(folder), wait=False).release()


def test_a_path_is_cached_by_its_place_and_content(manager, tmp_path, monkeypatch):
    shared, copies = manager(), []
    for project in "ab":
        (tmp_path / project).mkdir()
        monkeypatch.chdir(tmp_path / project)
        (file := tmp_path / project / "train.csv").write_text(project)
        copies.append(shared.download("train.csv"))
    assert [copy.read_text() for copy in copies] == ["a", "b"]
    infos = {"train.csv": download.UrlInfo(1, hashlib.sha256(b"b").hexdigest())}
    file.write_text("c")
    with pytest.raises(download.NonMatchingChecksumError):
        manager(url_infos=infos).download("train.csv")
    for text in "de":
        file.write_text(text)
        os.utime(file, (0, 0))
        assert manager().download(file).read_text() == text
    file.unlink()
    with pytest.raises(FileNotFoundError, match="train.csv"):
        manager().download(file)


@pytest.mark.parametrize("store", ["s3-pyarrow"], indirect=True)
def test_an_object_that_was_replaced_is_copied_again(manager, store):
    for data in (b"a", b"bb"):
        store.put("a.csv", data)
        path = manager().download(store.uri("a.csv"))
        assert path.read_bytes() == data
    copied = path.stat().st_ino
    assert manager().download(store.uri("a.csv")).stat().st_ino == copied


def test_a_file_that_is_declared_as_gzip_keeps_its_compression(server, manager):
    url = server.serve("get", answer(body=gzip.compress(b"7"), Content_Encoding="gzip"))
    resource = download.Resource(url=url, extract_method=download.ExtractMethod.GZIP)
    assert manager().download_and_extract(resource).read_bytes() == b"7"


def test_a_part_of_the_file_is_refused(server, manager):
    packed = zlib.compress(data := bytes(range(256)) * 20)
    for part in (
        answer(body=packed[:-20], Content_Encoding="deflate"),
        answer(body=b"ab", Content_Range="bytes 0-1/10"),
    ):
        with pytest.raises(download.DownloadError, match="cut short|only bytes 0-1/10"):
            manager().download(server.serve("a.bin", part))
    bare = answer(body=packed[2:-4], Content_Encoding="deflate")
    whole = answer(body=data, Content_Range="bytes 0-5119/5120")
    paths = manager().download([server.serve("b", bare), server.serve("c", whole)])
    assert [path.read_bytes() for path in paths] == [data] * 2


def test_a_page_is_told_by_its_type_and_its_start(server, manager):
    for kind, body in {"csv": b"<html>x</html>,1\n", "html": b"a,1\n"}.items():
        url = server.serve(f"{kind}.csv", answer(body=body, Content_Type=f"text/{kind}"))
        assert manager().download(url).read_bytes() == body
    page = answer(body=b"<!-- Sign in -->\n<html>", Content_Type="text/html")
    for url in (
        server.serve("c.csv", page),
        server.serve("x.txt", answer(302, Location=server.serve("login", page))),
        server.serve("get.php", answer(302, Location=server.serve("real.zip", page))),
    ):
        with pytest.raises(download.DownloadError, match="web page"):
            manager().download(url)


def test_a_given_name_that_tells_nothing_yields_to_the_address(server, manager):
    def fetched(name, given, body):
        file = answer(body=body, Content_Disposition=f"attachment; filename={given}")
        return manager().download_and_extract(server.serve(name, file))

    assert files_in(fetched("x.tar.gz", "data-v1.2", tar_of(MEMBERS))) == list(MEMBERS)
    assert fetched("y.csv.gz", "y.csv", b"a").read_bytes() == b"a"


def test_tokens_are_not_registered_but_tell_files_apart(server, manager, tmp_path):
    urls = [server.serve(f"a?auth=hush{n}", b"%d" % n) for n in range(2)]
    for url in urls:
        listing = tmp_path / "checksums.tsv"
        manager(register_checksums=True, register_checksums_path=listing).download(url)
    assert "hush" not in listing.read_text()
    infos = download.checksums.read_checksums(listing)
    paths = manager(url_infos=infos, force_checksums_validation=True).download(urls)
    assert [path.read_bytes() for path in paths] == [b"0", b"1"]


def test_a_download_is_extracted_once_for_each_content(server, manager):
    url = server.serve("x.zip", zip_of(MEMBERS))
    first = manager().download_and_extract(url)
    os.utime(manager().download(url), (0, 0))
    assert manager().download_and_extract(url) == first
    server.serve("x.zip", zip_of({"c": b""}))
    assert files_in(manager(force_download=True).download_and_extract(url)) == ["c"]
