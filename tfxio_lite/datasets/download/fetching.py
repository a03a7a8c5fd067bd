"""Fetch one URL to one file, trying again after a passing failure."""

import contextlib
import email.message
import errno
import ftplib
import gzip
import io
import os
import re
import ssl
import urllib.parse
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Self

import requests
import urllib3

from tfxio_lite import __version__
from tfxio_lite.datasets import progress
from tfxio_lite.datasets.download import addresses, pages, stopping
from tfxio_lite.datasets.download.ftp import FtpAdapter
from tfxio_lite.datasets.errors import DownloadError
from tfxio_lite.progress import progress_bar

# The pause before each further attempt, in seconds.
PAUSES = (0.25, 1, 4, 10)
# A build that waited longer for a Retry-After would seem to hang.
_LONGEST_PAUSE_SECONDS = 600
_TIMEOUT_SECONDS = 60
_PASSING_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_CHUNK_BYTES = 1 << 18
_GZIP_MAGIC = b"\x1f\x8b"
# `_Retry` sees a request up to its headers. These come later, or from FTP, and start it anew.
_BROKEN_TRANSFER = (
    urllib3.exceptions.HTTPError,
    ftplib.error_temp,
    ConnectionError,
    TimeoutError,
    EOFError,
)


class _NotTheFileError(Exception):
    """The server answered, but with something else."""


class _Retry(urllib3.Retry):
    """Waits where Ctrl-C reaches it, and gives up on a server that asks for a very long wait."""

    def increment(self, *args: Any, **kwargs: Any) -> Self:
        if self._asked_pause(kwargs.get("response")) > _LONGEST_PAUSE_SECONDS:
            return urllib3.Retry.increment(self.new(total=0), *args, **kwargs)
        return super().increment(*args, **kwargs)

    def sleep(self, response: urllib3.BaseHTTPResponse | None = None) -> None:
        stopping.pause(self._asked_pause(response) or PAUSES[len(self.history) - 1])

    def _asked_pause(self, response: urllib3.BaseHTTPResponse | None) -> float:
        with contextlib.suppress(urllib3.exceptions.InvalidHeader):
            return 0 if response is None else self.get_retry_after(response) or 0
        return 0


class _Inflated(io.RawIOBase):
    """Undoes `deflate`. Unlike urllib3's decoder, it notices a stream that is cut."""

    def __init__(self, body: io.BufferedReader) -> None:
        has_header = int.from_bytes(body.peek()[:1]) & 0x0F == zlib.DEFLATED  # Some send none.
        self._body = body
        self._stream = zlib.decompressobj(zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        while not self._stream.eof:
            packed = self._stream.unconsumed_tail or self._body.read(_CHUNK_BYTES)
            if data := self._stream.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._stream.eof:
                raise EOFError("its compressed body is cut short")
        return 0


def fetch(url: str, target: Path, verify_ssl: bool, has_checksum: bool, is_gzip: bool) -> str:
    """Write the file, and return the name that it has at its source.

    With `has_checksum`, the caller can tell a web page from the file, so none is refused here.
    `is_gzip` says that the file is compressed with gzip, whatever its name.
    """
    if addresses.has_unquoted_password(url):
        raise DownloadError(
            f"Cannot download {addresses.shown(url)}: its password holds /, ? or #. Write these as "
            "%2F, %3F and %23."
        )
    url, pauses = addresses.with_quoted_login(url), iter(PAUSES)
    with _session() as session:
        while True:
            try:
                return _attempt(session, url, target, _trusted(verify_ssl), has_checksum, is_gzip)
            except _BROKEN_TRANSFER as error:
                stopping.check()
                if (pause := next(pauses, None)) is None:
                    raise _failure(url, error) from None
                stopping.pause(pause)
            except (_NotTheFileError, ftplib.Error, zlib.error, OSError, ValueError) as error:
                raise _failure(url, error) from None  # Its causes may quote a password.


def _session() -> requests.Session:
    session = requests.Session()
    session.headers["User-Agent"] = f"tfxio-lite/{__version__}"
    session.headers["Accept-Encoding"] = "identity"  # So that the size is known, and is checked.
    # `other` is a bad certificate, which does not pass.
    retry = _Retry(len(PAUSES), other=0, status_forcelist=_PASSING_STATUSES, raise_on_status=False)
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
    session.mount("ftp://", FtpAdapter(max_retries=retry))
    return session


def _trusted(verify_ssl: bool) -> bool | str:
    """Return requests' `verify`. Left alone, it ignores the system's certificates."""
    if not verify_ssl or os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE"):
        return verify_ssl
    return ssl.get_default_verify_paths().cafile or True


def _attempt(
    session: requests.Session,
    url: str,
    target: Path,
    verify: bool | str,
    has_checksum: bool,
    is_gzip: bool,
) -> str:
    address = url
    for is_confirmed in (False, True):
        with _answer(session, address, verify) as response:
            name = _name_of(response)
            body = _decoded(response, is_gzip or name.lower().endswith((".gz", ".tgz")))
            start = body.read(_CHUNK_BYTES)
            is_attached = response.headers.get("Content-Disposition", "").startswith("attachment")
            if pages.is_page(start, response.headers.get("Content-Type", "")) and not is_attached:
                confirmed = pages.confirmed_url(start, response.url)
                if confirmed and not is_confirmed:
                    address = confirmed
                    continue
                if confirmed:
                    break
                if not has_checksum and (objection := pages.objection(start, url, name)):
                    raise _NotTheFileError(objection)
            _save(response, start, body, target, name)
            return name
    raise _NotTheFileError("Google Drive sent its confirmation page again")


@contextlib.contextmanager
def _answer(session: requests.Session, url: str, verify: bool | str) -> Iterator[requests.Response]:
    parts = urllib.parse.urlsplit(url)
    # As bytes, since requests takes only Latin-1 text. Given thus, they also go before ~/.netrc.
    user, password = (
        urllib.parse.unquote_to_bytes(part or "") for part in (parts.username, parts.password)
    )
    login = requests.auth.HTTPBasicAuth(user, password) if user or password else None
    with (
        session.get(
            url, auth=login, stream=True, timeout=_TIMEOUT_SECONDS, verify=verify
        ) as response,
        stopping.woken_by(response.raw.shutdown),
    ):
        if response.status_code != 200:
            wait = response.headers.get("Retry-After")
            advice = f", with Retry-After {wait!r:.40}" if wait else ""
            raise _NotTheFileError(f"the HTTP status is {response.status_code}, not 200{advice}")
        part = re.fullmatch(r"bytes (\d+)-(\d+)/(\d+)", response.headers.get("Content-Range", ""))
        if part and int(part[2]) + 1 - int(part[1]) < int(part[3]):
            raise _NotTheFileError(f"the server sent only {part[0]}")
        yield response


def _name_of(response: requests.Response) -> str:
    headers = email.message.Message()
    headers["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    given = headers.get_filename() or ""
    if pages.names_data(given):
        return given
    names = [addresses.name_in(step.url) for step in (*response.history, response)]
    return addresses.best_name([given, *names] if given else names)


def _decoded(response: requests.Response, is_gzip: bool) -> IO[bytes] | gzip.GzipFile:
    """Return the body with its Content-Encoding undone."""
    raw, encoding = response.raw, response.headers.get("Content-Encoding", "").strip().lower()
    raw.auto_close = False
    if encoding == "deflate":
        return io.BufferedReader(_Inflated(io.BufferedReader(raw)))
    if encoding not in ("gzip", "x-gzip"):
        if encoding in ("br", "zstd", "compress") and encoding not in raw.CONTENT_DECODERS:
            raise _NotTheFileError(f"urllib3 has no decoder for its Content-Encoding, {encoding}")
        raw.decode_content = True
        return raw
    body = io.BufferedReader(raw)
    if is_gzip:
        # Many servers call a .gz file's own compression an encoding. Few compress it again.
        inflated = zlib.decompressobj(wbits=31).decompress(body.peek(), len(_GZIP_MAGIC))
        if inflated != _GZIP_MAGIC:
            return body
    return gzip.GzipFile(fileobj=body)  # urllib3's decoder takes a cut stream for a whole one.


def _save(
    response: requests.Response,
    chunk: bytes,
    body: IO[bytes] | gzip.GzipFile,
    target: Path,
    name: str,
) -> None:
    length = response.headers.get("Content-Length", "")
    title = f"Downloading {addresses.safe_name(name)}"
    bar = progress_bar(progress.wanted(), title, int(length) if length.isdecimal() else None)
    with bar if bar is not None else contextlib.nullcontext(), target.open("wb") as sink:
        while chunk:
            sink.write(chunk)
            if bar is not None:
                bar.unit = "B"
                bar.update(response.raw.tell() - bar.n)
            stopping.check()
            chunk = body.read(_CHUNK_BYTES)


def _failure(url: str, error: BaseException) -> DownloadError:
    remedy = "Check the address and the connection."
    if isinstance(error, _NotTheFileError):
        remedy = "Check the address, or fetch the file by hand and use manual_dir."
    elif isinstance(error, requests.exceptions.SSLError):
        remedy = "Name the certificate to trust in $REQUESTS_CA_BUNDLE, or pass verify_ssl=False."
    elif getattr(error, "errno", None) == errno.ENOSPC:
        remedy = "Free some space and try again."
    reason = addresses.shown(str(error)).rstrip(".") or "the connection was closed"
    if type(error) is ValueError:  # A URL parser's, which quotes parts of the address on their own.
        reason = "its address, or one that it redirects to, is malformed"
    return DownloadError(f"Cannot download {addresses.shown(url)}: {reason}. {remedy}")
