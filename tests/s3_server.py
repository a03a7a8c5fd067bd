"""An S3 server on loopback (moto's), which can record requests and answer some with a 503.

A test module takes the fixtures with `from tests.s3_server import s3, s3_server  # noqa: F401`.
"""

import dataclasses
import itertools
import logging
import threading
import urllib.parse
import urllib.request
from typing import NamedTuple

import pyarrow.fs as pafs
import pytest

_SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"
_KEY = "testing"  # moto takes any.
_bucket_numbers = itertools.count()


class Request(NamedTuple):
    method: str
    path: str
    range: str | None
    is_copy: bool


class S3Server:
    """`requests` lists what was asked. While `refuse(request)` is true, the answer is a 503."""

    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import make_server

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.requests = []
        self.refuse = lambda request: False
        self._moto = DomainDispatcherApplication(create_backend_app)
        self._lock = threading.Lock()  # moto's store is not safe for threads.
        self._server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True)
        self._thread.start()

    def _answer(self, environ, start_response):
        is_copy = "HTTP_X_AMZ_COPY_SOURCE" in environ
        method, path = environ["REQUEST_METHOD"], environ["PATH_INFO"]
        request = Request(method, path, environ.get("HTTP_RANGE"), is_copy)
        with self._lock:
            self.requests.append(request)
            if not self.refuse(request):
                return list(self._moto(environ, start_response))
        start_response("503 Slow Down", [("Content-Type", "application/xml")])
        return [_SLOW_DOWN]

    def make_bucket(self, name):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(urllib.request.Request(f"http://{self.address}/{name}", method="PUT")).close()

    def stop(self):
        self._server.shutdown()
        self._thread.join()
        self._server.server_close()


@dataclasses.dataclass(frozen=True)
class Bucket:
    """An empty bucket, and three ways to reach it, which also work in other processes."""

    server: S3Server
    name: str

    def uri(self, key):
        """Return a URI that needs no `filesystem=`."""
        options = {"scheme": "http", "endpoint_override": self.server.address}
        query = urllib.parse.urlencode({**options, "region": "us-east-1"})
        return f"s3://{_KEY}:{_KEY}@{self.name}/{key}?{query}"

    def pyarrow(self):
        return pafs.FileSystem.from_uri(self.uri("any"))[0]

    def fsspec(self):
        s3fs = pytest.importorskip("s3fs", reason="needs s3fs")
        return s3fs.S3FileSystem(
            key=_KEY,
            secret=_KEY,
            endpoint_url=f"http://{self.server.address}",
            client_kwargs={"region_name": "us-east-1"},
        )

    def keys(self):
        found = self.pyarrow().get_file_info(pafs.FileSelector(self.name, recursive=True))
        return sorted(info.path.partition("/")[2] for info in found if info.is_file)


@pytest.fixture(scope="session")
def s3_server():
    pytest.importorskip("moto.server", reason="needs moto[server]")
    server = S3Server()
    yield server
    server.stop()


@pytest.fixture
def s3(s3_server):
    bucket = Bucket(s3_server, f"bucket-{next(_bucket_numbers)}")
    s3_server.refuse = lambda request: False
    s3_server.make_bucket(bucket.name)
    s3_server.requests.clear()
    return bucket
