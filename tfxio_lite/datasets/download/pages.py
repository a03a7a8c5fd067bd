"""Web pages that a server sends, with status 200, in place of the file."""

import html.parser
import re
import urllib.parse

from tfxio_lite.datasets.download.addresses import name_in
from tfxio_lite.datasets.download.archives import ExtractMethod, method_for

_PAGE_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body|form)\b", re.I)
_MARKUP_START = re.compile(rb"(\xef\xbb\xbf)?\s*<([!?]|(html|head|body|form|meta|script)\b)", re.I)
_DRIVE_HOSTS = ("drive.google.com", "drive.usercontent.google.com")
_DRIVE_TITLE = re.compile(rb"<title>Google Drive - ([\w ]{1,60})</title>")
# Other sites have forms with an id to confirm too, and those must not be sent.
_DRIVE_MARKS = re.compile(rb"Google Drive|download-?form|uc-download-link", re.IGNORECASE)
_DATA_ENDINGS = (
    *(".csv", ".tsv", ".json", ".jsonl", ".parquet", ".arrow", ".tfrecord"),
    *(".npy", ".npz", ".h5", ".mat", ".xlsx", ".txt"),
)


def is_page(start: bytes, content_type: str = "") -> bool:
    """Go by both, because scripts send data as text/html, and a CSV file may hold pages."""
    if not content_type:
        return bool(_PAGE_START.match(start))
    return "html" in content_type.lower() and bool(_MARKUP_START.match(start))


def names_data(name: str) -> bool:
    """Return whether this is the name of an archive or a data file."""
    return name.lower().endswith(_DATA_ENDINGS) or method_for(name) is not ExtractMethod.NO_EXTRACT


def confirmed_url(page: bytes, page_url: str) -> str | None:
    """Return where "Download anyway" leads, if this is Google Drive's page for a large file."""
    host = urllib.parse.urlsplit(page_url).hostname
    if host not in _DRIVE_HOSTS and not _DRIVE_MARKS.search(page):
        return None
    parser = _Targets()
    parser.feed(page.decode(errors="replace"))
    for target, fields in parser.targets:
        if {"id", "confirm"} <= fields.keys():
            url = urllib.parse.urlsplit(urllib.parse.urljoin(page_url, target))
            if url.hostname in (host, *_DRIVE_HOSTS):
                return url._replace(query=urllib.parse.urlencode(fields)).geturl()
    return None


def objection(page: bytes, url: str, final_name: str) -> str | None:
    """Say why this page cannot be what `url` stands for. None means that it may be."""
    title = _DRIVE_TITLE.search(page)
    if title or urllib.parse.urlsplit(url).hostname in _DRIVE_HOSTS:
        heading = f" ({title[1].decode()})" if title else ""
        return f"Google Drive sent a web page{heading} in place of the file"
    if names_data(name_in(url)) or names_data(final_name):
        return "the server sent a web page, such as a login or a preview, in place of the file"
    return None


class _Targets(html.parser.HTMLParser):
    """Collects the address and fields of each form, and of the link on Drive's older page."""

    def __init__(self) -> None:
        super().__init__()
        self.targets: list[tuple[str, dict[str, str]]] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value or "" for name, value in attrs}
        if tag == "form" or (tag == "a" and given.get("id") == "uc-download-link"):
            target = given.get("action") or given.get("href", "")
            self.targets.append((target, dict(urllib.parse.parse_qsl(target.partition("?")[2]))))
        elif tag == "input" and given.get("type") == "hidden" and "name" in given and self.targets:
            self.targets[-1][1][given["name"]] = given.get("value", "")
