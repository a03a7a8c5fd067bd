"""Fetch one URL to one file, trying again after a passing failure."""

import contextlib
import http.client
import re
import shutil
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

from tfxio_lite import __version__
from tfxio_lite.datasets import progress
from tfxio_lite.datasets.errors import DownloadError
from tfxio_lite.storage.filesystems import resolve
from tfxio_lite.storage.progress import progress_bar

# The pause before each further attempt, in seconds.
PAUSES = (0.25, 1, 4, 10)
_TIMEOUT_SECONDS = 60
_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_BLOCK_BYTES = 1 << 20
_NETWORK_ERRORS = (
    urllib.error.URLError,
    http.client.HTTPException,
    ConnectionError,
    TimeoutError,
    ssl.SSLError,
)


def fetch(url: str, target: Path, verify_ssl: bool) -> str:
    """Write the file, and return a safe form of the name that it has at its source."""
    if not url.lower().startswith(("http://", "https://", "ftp://")):
        source = resolve(url)
        with source.open_input() as file, source.errors("copy"), target.open("wb") as sink:
            shutil.copyfileobj(file, sink, _BLOCK_BYTES)
        return _safe_name(source.name)
    pauses = iter(PAUSES)
    while True:
        try:
            return _safe_name(_attempt(url, target, verify_ssl))
        except (*_NETWORK_ERRORS, ValueError) as error:
            if not _may_pass(error) or (pause := next(pauses, None)) is None:
                raise DownloadError(
                    f"Cannot download {url}: {error}. Check the address and the connection."
                ) from error
            time.sleep(pause)


def _may_pass(error: Exception) -> bool:
    if isinstance(error, urllib.error.HTTPError):
        error.close()
        return error.code in _PASSING_STATUSES
    cause = getattr(error, "reason", error)
    return not isinstance(cause, (ValueError, http.client.InvalidURL))  # As is a bad certificate.


def _attempt(url: str, target: Path, verify_ssl: bool) -> str:
    context = None
    if not verify_ssl:
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    address = urllib.parse.quote(url, safe="%/:=&?~#+!$,;'@()*[]")
    request = urllib.request.Request(address, headers={"User-Agent": f"tfxio-lite/{__version__}"})
    with contextlib.ExitStack() as cleanup:
        response = cleanup.enter_context(
            urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS, context=context)
        )
        name = response.headers.get_filename() or _name_in(url, response.url)
        length = response.headers.get("Content-Length", "")
        size = int(length) if length.isdecimal() else None
        bar = progress_bar(progress.wanted(), f"Downloading {_safe_name(name)}", size)
        if bar is not None:
            cleanup.callback(bar.close)
            bar.unit = "B"
        sink = cleanup.enter_context(target.open("wb"))
        while block := response.read(_BLOCK_BYTES):
            sink.write(block)
            if bar is not None:
                bar.update(len(block))
        if size is not None and sink.tell() != size:
            raise ConnectionError(f"it ended after {sink.tell():,} of {size:,} bytes")
    return name


def _name_in(*urls: str) -> str:
    """A redirect often leads to a name with no ending, or from one."""
    paths = (urllib.parse.unquote(urllib.parse.urlsplit(url).path) for url in urls)
    names = [path.rpartition("/")[2] for path in paths]
    return next((name for name in names if "." in name), names[0])


def _safe_name(name: str) -> str:
    last = re.split(r"[/\\]", name)[-1]
    return re.sub(r"[^\w.+-]", "_", last, flags=re.ASCII)[-120:].lstrip("._") or "download"
