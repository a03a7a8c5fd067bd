"""FTP for requests, so that it is retried, proxied and redirected to as HTTP is.

urllib's own handler ignores the server's last reply, which alone tells that a transfer was cut,
and answers for a folder with its listing.
"""

import contextlib
import ftplib
import io
import socket
import urllib.parse
from typing import TYPE_CHECKING, Any

import requests
import urllib3

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class FtpAdapter(requests.adapters.HTTPAdapter):
    def send(self, request: Any, *args: Any, **options: Any) -> requests.Response:
        if requests.utils.select_proxy(request.url, {"ftp": options["proxies"].get("ftp")}):
            return super().send(request, *args, **options)
        control = ftplib.FTP(timeout=options["timeout"])
        try:
            data, size = _start(control, request.url)
        except BaseException:
            control.close()
            raise
        answer = urllib3.HTTPResponse(
            io.BufferedReader(_Transfer(control, data)),
            headers={} if size is None else {"Content-Length": str(size)},
            status=200,
            preload_content=False,
            sock_shutdown=data.shutdown,
        )
        return self.build_response(request, answer)


def _start(control: ftplib.FTP, url: str) -> tuple[socket.socket, int | None]:
    """Log in and ask for the file. Return the connection that it comes on, and its size."""
    parts = urllib.parse.urlsplit(url)
    if not parts.hostname:
        raise ValueError("it names no host")
    control.connect(parts.hostname, parts.port or ftplib.FTP_PORT)
    control.login(*(urllib.parse.unquote(part or "") for part in (parts.username, parts.password)))
    *folders, name = map(urllib.parse.unquote, parts.path.partition(";type=")[0].split("/"))
    if folder := "/".join(folders[1:]):
        control.cwd(folder)
    control.voidcmd("TYPE I")
    size = None
    with contextlib.suppress(ftplib.error_perm):  # Not every server knows SIZE.
        size = control.size(name)
    return control.transfercmd(f"RETR {name}"), size


class _Transfer(io.RawIOBase):
    def __init__(self, control: ftplib.FTP, data: socket.socket) -> None:
        self._control, self._data, self._is_confirmed = control, data, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if self._is_confirmed:
            return 0
        if count := self._data.recv_into(buffer):
            return count
        self._data.close()
        self._control.voidresp()
        self._is_confirmed = True
        return 0

    def close(self) -> None:
        self._data.close()
        self._control.close()
        super().close()
