"""The `store` fixture: an empty folder on each kind of store, through each of its clients.

Every test has these fixtures, with no import. To run on some of the stores only:

    @pytest.mark.parametrize("store", ["local", "gcs-pyarrow"], indirect=True)
"""

import dataclasses
import datetime
import json
import urllib.parse
import urllib.request
import uuid
from pathlib import Path

import pyarrow.fs as pafs
import pytest

from tests.stores.servers import AZURE_ACCOUNT, AZURE_KEY
from tfxio_lite.storage.filesystems import resolve

KINDS = ("s3", "gcs", "azure")
OBJECT_STORES = tuple(f"{kind}-{client}" for kind in KINDS for client in ("pyarrow", "fsspec"))
STORES = ("local", *OBJECT_STORES)
S3_KEY = "testing"  # moto takes any.


@dataclasses.dataclass(frozen=True)
class Store:
    """An empty bucket or folder. It holds only text, so it can be pickled for other processes."""

    root: str
    client: str = "pyarrow"
    address: str = ""

    kind = "local"
    scheme = ""

    def path(self, key):
        """Return what to pass to the product, together with `filesystem=self.filesystem`."""
        return f"{self.scheme}://{self.root}/{key}" if self.scheme else f"{self.root}/{key}"

    def uri(self, key):
        """Return a URI that needs no `filesystem=`. It is always opened by pyarrow's client."""
        return self.path(key)

    def location(self, key):
        return resolve(self.path(key), self.filesystem)

    @property
    def filesystem(self):
        return getattr(self, self.client)()

    @property
    def options(self):
        return {"filesystem": self.filesystem}

    def pyarrow(self):
        return pafs.LocalFileSystem()

    # The rest goes round the product, to set up and check what it works on.

    def keys(self):
        """Return the name of every file, from the root."""
        found = self.pyarrow().get_file_info(pafs.FileSelector(self.root, recursive=True))
        return sorted(info.path.removeprefix(f"{self.root}/") for info in found if info.is_file)

    def get(self, key):
        with self.pyarrow().open_input_stream(f"{self.root}/{key}", compression=None) as file:
            return file.read()

    def put(self, key, data):
        """Store a file as other tools do, with no marker object for its folders."""
        if self.kind == "local":
            Path(self.root, key).parent.mkdir(parents=True, exist_ok=True)
        with self.pyarrow().open_output_stream(f"{self.root}/{key}", compression=None) as file:
            file.write(data)


class S3Store(Store):
    kind = scheme = "s3"

    def create(self):
        _request("PUT", f"http://{self.address}/{self.root}")

    def uri(self, key):
        options = {"scheme": "http", "endpoint_override": self.address, "region": "us-east-1"}
        return f"s3://{S3_KEY}:{S3_KEY}@{self.root}/{key}?{urllib.parse.urlencode(options)}"

    def pyarrow(self):
        return pafs.FileSystem.from_uri(self.uri("any"))[0]

    def fsspec(self):
        return pytest.importorskip("s3fs", reason="needs s3fs").S3FileSystem(
            key=S3_KEY,
            secret=S3_KEY,
            endpoint_url=f"http://{self.address}",
            client_kwargs={"region_name": "us-east-1"},
        )


class GcsStore(Store):
    kind, scheme = "gcs", "gs"

    def create(self):
        _request("POST", f"http://{self.address}/storage/v1/b", {"name": self.root})

    def uri(self, key):
        options = {"scheme": "http", "endpoint_override": self.address, "retry_limit_seconds": 5}
        return f"gs://anonymous@{self.root}/{key}?{urllib.parse.urlencode(options)}"

    def pyarrow(self):
        return pafs.FileSystem.from_uri(self.uri("any"))[0]

    def fsspec(self):
        # The class in `core` speaks only HTTP. Its subclass also asks a gRPC service about each
        # bucket, which this server does not have.
        gcsfs = pytest.importorskip("gcsfs.core", reason="needs gcsfs")
        return gcsfs.GCSFileSystem("testing", token="anon", endpoint_url=f"http://{self.address}")


class AzureStore(Store):
    kind, scheme = "azure", "abfs"

    def create(self):
        self.pyarrow().create_dir(self.root)

    def uri(self, key):
        """This is for reading: Azurite fails pyarrow's batch deletes under such a signature."""
        blob = pytest.importorskip("azure.storage.blob", reason="needs adlfs")
        signature = blob.generate_account_sas(
            AZURE_ACCOUNT,
            AZURE_KEY,
            resource_types="sco",
            permission="rwdlac",
            expiry=datetime.datetime(2100, 1, 1, tzinfo=datetime.UTC),
        )
        place = f"{AZURE_ACCOUNT}@{self.address}/{self.root}/{key}"
        return f"abfs://{place}?enable_tls=false&{signature}"

    def pyarrow(self):
        return pafs.AzureFileSystem(
            AZURE_ACCOUNT,
            account_key=AZURE_KEY,
            blob_storage_authority=self.address,
            dfs_storage_authority=self.address,
            blob_storage_scheme="http",
            dfs_storage_scheme="http",
        )

    def fsspec(self):
        return pytest.importorskip("adlfs", reason="needs adlfs").AzureBlobFileSystem(
            connection_string=f"DefaultEndpointsProtocol=http;AccountName={AZURE_ACCOUNT};"
            f"AccountKey={AZURE_KEY};BlobEndpoint=http://{self.address}/{AZURE_ACCOUNT};"
        )


def _request(method, url, body=None):
    data = None if body is None else json.dumps(body).encode()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.open(urllib.request.Request(url, data, method=method)).close()


@pytest.fixture(scope="session")
def make_store(request, tmp_path_factory):
    """A function from a name in `STORES` to a new, empty store. Servers start when first needed."""

    def make(name):
        if name == "local":
            return Store(str(tmp_path_factory.mktemp("store")))
        kind, client = name.split("-")
        server = request.getfixturevalue(f"{kind}_server")
        store_class = {"s3": S3Store, "gcs": GcsStore, "azure": AzureStore}[kind]
        address = server.address if kind == "s3" else server
        store = store_class(f"bucket-{uuid.uuid4().hex[:12]}", client, address)
        store.create()
        return store

    return make


@pytest.fixture(params=STORES)
def store(request, make_store):
    return make_store(request.param)
