"""Compiled code is loaded only if it is current, whole, and out of other users' reach."""

import os

import pytest

from tfxio_lite.kernels import cache
from tfxio_lite.kernels.cache import Entry

ENTRY = Entry("kernel", "setting", [b"source"])


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    ENTRY.save(b"code")
    assert ENTRY.load() == b"code"
    (saved,) = (tmp_path / "tfxio_lite").iterdir()
    return saved


def test_new_code_replaces_the_old_and_other_settings_keep_their_own(file):
    edited, other = Entry("kernel", "setting", [b"edited"]), Entry("kernel", "other", [b"source"])
    assert edited.load() is other.load() is None
    edited.save(b"new")
    other.save(b"other")
    assert (ENTRY.load(), edited.load(), other.load()) == (None, b"new", b"other")
    assert len(list(file.parent.iterdir())) == 2


@pytest.mark.parametrize("size", [0, 32, 35])
def test_a_cut_file_is_ignored_and_replaced(file, size):
    os.truncate(file, size)
    assert ENTRY.load() is None
    ENTRY.save(b"code")
    assert ENTRY.load() == b"code"


@pytest.mark.parametrize("bit", [0o020, 0o002])
def test_what_others_can_write_is_not_loaded(file, bit):
    for path in (file, file.parent):
        mode = path.stat().st_mode
        path.chmod(mode | bit)
        assert ENTRY.load() is None
        path.chmod(mode)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_what_another_user_owns_is_not_loaded(file):
    for path in (file, file.parent):
        os.chown(path, 12345, -1)
        assert ENTRY.load() is None
        os.chown(path, 0, -1)


def test_a_link_is_not_followed(file, tmp_path):
    file.parent.symlink_to(file.parent.rename(tmp_path / "elsewhere"))
    assert ENTRY.load() is None


def test_the_first_safe_folder_is_written_and_none_is_needed(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared").chmod(0o777)
    folders = [str(tmp_path / "file" / "below"), str(tmp_path / "shared")]
    monkeypatch.setattr(cache, "_folders", lambda: folders)
    ENTRY.save(b"code")
    assert ENTRY.load() is None and not list((tmp_path / "shared").iterdir())
    folders.append(str(tmp_path / "own"))
    ENTRY.save(b"code")
    assert ENTRY.load() == b"code"
