"""Archives that are damaged, hold links or hidden members, or come as open files."""

import gc
import gzip
import io
import random
import stat
import tarfile
import zipfile

import pytest

import tfxio_lite as tl
from tests.datasets.download.hosts import tar_of, zip_of
from tests.datasets.samples import files_in
from tfxio_lite.datasets import download

pytestmark = pytest.mark.filterwarnings("error")
TAR, ZIP = download.ExtractMethod.TAR, download.ExtractMethod.ZIP
FILES = {f"{n}.txt": b"%d" % n for n in range(4)}
WHOLE = tar_of(FILES, "w")


def link(target):
    return tarfile.SYMTYPE, target


def contents(data, method=TAR):
    return [(name, file.read()) for name, file in download.iter_archive(io.BytesIO(data), method)]


@pytest.fixture
def extracted(tmp_path):
    def extract(name, data):
        (tmp_path / name).write_bytes(data)
        folder = download.DownloadManager(download_dir=tmp_path / "dl").extract(tmp_path / name)
        return {file: (folder / file).read_bytes() for file in files_in(folder)}

    return extract


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(WHOLE[:2048], id="cut before a header"),
        pytest.param(WHOLE[:2100], id="cut in a header"),
        pytest.param(WHOLE[:2560], id="cut before the content"),
        pytest.param(WHOLE[:4096], id="cut before the end marker"),
        pytest.param(WHOLE[:2050] + b"?" + WHOLE[2051:], id="changed header"),
        pytest.param(WHOLE[:3072] + bytes(512) + WHOLE[3584:], id="wiped header"),
        pytest.param(WHOLE[:1024] + bytes(2048) + WHOLE[3072:], id="wiped members"),
        pytest.param(WHOLE * 2, id="joined"),
    ],
)
def test_a_damaged_tar_is_refused(extracted, data):
    with pytest.raises(download.ExtractError, match="x.tar"):
        extracted("x.tar", data)
    with pytest.raises(download.ExtractError):
        contents(gzip.compress(data))


def test_the_ends_of_whole_archives(extracted):
    assert contents(tar_of({})) == []
    assert dict(contents(WHOLE[:4608])) == FILES
    with pytest.warns(UserWarning, match="bytes after its end"):
        assert dict(contents(WHOLE + b"signature")) == FILES
    with pytest.raises(download.ExtractError, match="x.gz: it is empty"):
        extracted("x.gz", b"")


def test_damage_that_the_caller_reads_is_named():
    with pytest.raises(download.ExtractError, match="CRC"):
        contents(zip_of({"a": b"right"}).replace(b"right", b"wrong"), ZIP)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_links_give_their_files_in_place(extracted, mode):
    members = {
        "train": link("v2"),
        "v2/a": b"a",
        "v2/in/b": link("../../.store/b"),
        "hard": (tarfile.LNKTYPE, "v2/a"),
        "far": link("train/in/../a"),
        ".store/b": b"b",
    }
    expected = {"train/a": b"a", "train/in/b": b"b", "v2/a": b"a", "v2/in/b": b"b"}
    expected |= {"hard": b"a", "far": b"a"}
    assert contents(tar_of(members, mode)) == list(expected.items())
    assert extracted("x.tar", tar_of(members, mode)) == expected | {".store/b": b"b"}


def test_a_link_in_a_zip_is_not_its_targets_name():
    entry = zipfile.ZipInfo("l")
    entry.external_attr = (stat.S_IFLNK | 0o777) << 16
    assert dict(contents(zip_of({"a": b"data", entry: b"a"}), ZIP)) == {"a": b"data", "l": b"data"}


@pytest.mark.parametrize("target", ["missing", "l", ".", ".."])
def test_a_link_to_nothing_or_to_itself_is_named(target):
    with pytest.warns(UserWarning, match="the link 'in/l' leads to"):
        assert contents(tar_of({"in/a": b"a", "in/l": link(target)})) == [("in/a", b"a")]


def test_links_cannot_multiply_without_bound(monkeypatch):
    monkeypatch.setattr(download.links, "_COPIES_ALWAYS_ALLOWED", 0)
    members = {f"{n}/{side}": link(f"../{n + 1}") for n in range(30) for side in "ab"}
    with pytest.raises(download.ExtractError, match="times as many files"):
        contents(tar_of(members | {"30/x": b"x"}))


class Counting(io.BytesIO):
    bytes_read = 0

    def read(self, size=-1):
        self.bytes_read += len(data := super().read(size))
        return data


def test_links_and_inner_tars_do_not_inflate_an_archive_again_and_again():
    noise = random.Random(0).randbytes
    files = {str(n): tar_of({"x": noise(20_000)}, "w") for n in range(40)}
    file = Counting(data := tar_of(files | {f"l{n}": link(str(39 - n)) for n in range(40)}))
    members = download.iter_archive(file, TAR)
    inner = [x.read() for _, tar in members for _, x in download.iter_archive(tar, TAR)]
    assert len(set(inner)) == 40 and inner[:40] == inner[:39:-1]
    assert file.bytes_read < 4 * len(data)


@pytest.mark.parametrize(("name", "pack"), [("x.zip", zip_of), ("x.tgz", tar_of)])
def test_hidden_members_are_extracted_but_not_yielded(extracted, name, pack):
    hidden = ["in/.DS_Store", "__MACOSX/in/._a", ".git/HEAD", "in/a~"]
    data = pack({"./in/a": b"a"} | dict.fromkeys(hidden, b""))
    assert extracted(name, data) == {"in/a": b"a"} | dict.fromkeys(hidden, b"")
    assert contents(data, ZIP if pack is zip_of else TAR) == [("in/a", b"a")]


@pytest.mark.parametrize("name", ["x.zip", "x.tgz", "x.gz"])
def test_members_are_readable_after_the_loop(tmp_path, name):
    files = {"": b"a\nb\n"} if name == "x.gz" else FILES
    packed = {"x.zip": zip_of(FILES), "x.tgz": tar_of(FILES), "x.gz": gzip.compress(b"a\nb\n")}
    (tmp_path / name).write_bytes(packed[name])
    members = list(download.iter_archive(tmp_path / name))
    gc.collect()
    assert {name: b"".join(file) for name, file in reversed(members)} == files
    del members
    gc.collect()  # A file that is left open would warn here.


def test_open_files_of_any_kind(tmp_path):
    manager = download.DownloadManager(download_dir=tmp_path)
    outer = tar_of({"inner.tgz": tar_of(FILES)})
    with tarfile.open(fileobj=io.BytesIO(outer), mode="r|gz") as stream:
        unseekable = stream.extractfile(stream.next())
        assert {n: f.read() for n, f in download.iter_archive(unseekable, TAR)} == FILES
    ((_, named),) = download.iter_archive(file := io.BytesIO(outer), TAR)
    assert {name: member.read() for name, member in manager.iter_archive(named)} == FILES
    assert not file.closed
    with pytest.raises(tl.Error, match="Pass an ExtractMethod.*Resource"):
        next(manager.iter_archive(file))
    with pytest.raises(tl.Error, match="mode 'rb'"):
        next(download.iter_archive(io.StringIO(), TAR))


def test_a_tar_without_its_end_marker_names_the_way_round(extracted):
    with pytest.raises(download.ExtractError, match="end marker.*manual_dir"):
        extracted("x.tar", WHOLE[:4096])
