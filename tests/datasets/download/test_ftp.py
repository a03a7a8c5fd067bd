"""Downloads from an FTP server on loopback."""

import threading
import traceback

import pytest

from tests.datasets.download.hosts import http_server
from tests.datasets.samples import files_in
from tfxio_lite.datasets import download
from tfxio_lite.datasets.download import fetching

DATA = bytes(range(256)) * 2000


@pytest.fixture
def ftp(tmp_path, monkeypatch):
    pytest.importorskip("pyftpdlib", reason="needs pyftpdlib")
    from pyftpdlib import authorizers, handlers, ioloop, servers

    monkeypatch.setattr(fetching, "PAUSES", (0, 0))
    (tmp_path / "site/in").mkdir(parents=True)
    (tmp_path / "site/in/a b.bin").write_bytes(DATA)

    class Handler(handlers.FTPHandler):
        authorizer, auth_failed_timeout = authorizers.DummyAuthorizer(), 0.001

        def ftp_SIZE(self, path):
            return super().ftp_SIZE(path) if server.knows_size else self.respond("502 No.")

        def respond(self, reply, *args, **kwargs):
            if reply.startswith("226") and server.aborts:
                reply, server.aborts = "426 Transfer aborted.", server.aborts - 1
            super().respond(reply, *args, **kwargs)

    Handler.authorizer.add_anonymous(str(tmp_path / "site"))
    Handler.authorizer.add_user("me", "hush@", str(tmp_path / "site/in"))
    server = servers.FTPServer(("127.0.0.1", 0), Handler, ioloop.IOLoop())
    server.host, server.knows_size, server.aborts = f"127.0.0.1:{server.address[1]}", True, 0
    finished = threading.Event()

    def serve():
        while not finished.is_set():
            server.ioloop.loop(0.005, blocking=False)
        server.close_all()

    (thread := threading.Thread(target=serve)).start()
    yield server
    finished.set()
    thread.join()


@pytest.fixture
def manager(tmp_path):
    return download.DownloadManager(download_dir=tmp_path / "dl")


def test_files_come_with_a_login_without_one_and_by_redirect(ftp, manager):
    with http_server() as web:
        moved = web.serve("get", lambda _: (302, {"Location": f"ftp://{ftp.host}/in/a b.bin"}, b""))
        urls = [f"ftp://{ftp.host}/in/a%20b.bin", f"ftp://me:hush%40@{ftp.host}/a b.bin", moved]
        paths = manager.download(urls)
    assert [(path.name, path.read_bytes()) for path in paths] == [("a_b.bin", DATA)] * 3


@pytest.mark.parametrize("knows_size", [True, False])
def test_an_aborted_transfer_is_tried_again(ftp, manager, knows_size):
    url, ftp.aborts, ftp.knows_size = f"ftp://{ftp.host}/in/a b.bin", 5, knows_size
    with pytest.raises(download.DownloadError, match="426"):
        manager.download(url)
    assert files_in(manager.download_dir) == []
    assert manager.download(url).read_bytes() == DATA


@pytest.mark.parametrize(
    ("address", "code"), [("{}/missing", "550"), ("{}/in", "550"), ("me:hush@{}/a b.bin", "530")]
)
def test_a_refusal_is_named(ftp, manager, address, code):
    url = f"ftp://{address.format(ftp.host)}"
    with pytest.raises(download.DownloadError, match=f": {code} ") as caught:
        manager.download(url)
    assert "hush" not in "".join(traceback.format_exception(caught.value))


def test_a_proxy_is_asked_by_http(ftp, manager, monkeypatch):
    with http_server() as proxy:
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("ftp_proxy", proxy.serve("", b""))
        proxy.files[url := f"ftp://{ftp.host}/a"] = b"proxied"
        assert manager.download(url).read_bytes() == b"proxied"
