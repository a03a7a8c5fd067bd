"""What may be shown of a URL, and the name that its file gets."""

import hashlib
import re
import urllib.parse
from collections.abc import Iterable

from tfxio_lite.datasets.download.archives import ExtractMethod, method_for

_LOGIN = re.compile(r"(?<=://)[^/?#]*@")
# A password with a bare /, ? or # in it. What follows the colon is then no port.
_UNQUOTED_LOGIN = re.compile(r"(?<=://)[^/?#:\[]*:(?!\d*[/?#]).*@", re.DOTALL)
_SECRET_NAMES = "pass|password|passwd|pwd|token|secret|sig|signature|key|credential|auth"
_SECRET_PARAMETER = re.compile(rf"([?&][\w-]*(?:{_SECRET_NAMES})=)([^&#\s]*)", re.IGNORECASE)
_NAME_CHARACTERS = 120


def is_web(url: str) -> bool:
    return url.lower().startswith(("http://", "https://", "ftp://"))


def has_unquoted_password(url: str) -> bool:
    return not _LOGIN.search(url) and bool(_UNQUOTED_LOGIN.search(url))


def with_quoted_login(url: str) -> str:
    """URL parsers refuse some characters in a password, and then quote it in their errors."""
    return _LOGIN.sub(lambda login: urllib.parse.quote(login[0][:-1], safe="%:") + "@", url, 1)


def without_login(url: str) -> str:
    """Leave out the user's name too, since a token often stands there."""
    return (_UNQUOTED_LOGIN if has_unquoted_password(url) else _LOGIN).sub("", url)


def shown(text: str) -> str:
    """Return a URL, or text that quotes one, with no password or token."""
    return _SECRET_PARAMETER.sub(r"\1***", without_login(text))


def listed(url: str) -> str:
    """Return a URL for `checksums.tsv`. A token may choose the file, so a short digest stays."""

    def masked(parameter: re.Match[str]) -> str:
        name, value = parameter.groups()
        if value.startswith("***"):
            return parameter[0]
        return f"{name}***{hashlib.sha256(value.encode()).hexdigest()[:8]}"

    return _SECRET_PARAMETER.sub(masked, without_login(url))


def name_in(url: str) -> str:
    return urllib.parse.unquote(urllib.parse.urlsplit(url).path).rpartition("/")[2]


def best_name(names: Iterable[str]) -> str:
    """Choose among the names along a chain of redirects, where scripts and bare ids also stand."""

    def merit(name: str) -> tuple[bool, bool]:
        return method_for(name) is not ExtractMethod.NO_EXTRACT, "." in name

    return max(names, key=merit)


def safe_name(name: str) -> str:
    """Return a plain, visible file name that keeps the ending, which tells an archive's kind."""
    last = re.split(r"[/\\]", name)[-1]
    plain = re.sub(r"[^\w.+-]", "_", last, flags=re.ASCII)[-_NAME_CHARACTERS:]
    if unnamed := re.fullmatch(r"_+(\.\w.*)", plain):  # No letter of its stem was ASCII.
        return f"download{unnamed[1]}"
    return plain.lstrip("._") or "download"
