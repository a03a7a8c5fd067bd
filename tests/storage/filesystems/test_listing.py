"""Which files a path, folder or glob names."""

import os

import pytest

from tfxio_lite.errors import ArgumentError, NotFoundError, StorageError
from tfxio_lite.storage.discovery import discover
from tfxio_lite.storage.filesystems import Location, resolve

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

NAMES = ["a.csv", "b.txt", "odd[1].csv", "sub/c.csv", "sub/deep/d.csv"]
BEAM_TEMP = "beam-temp-a-0f1e2d3c4b5a69780f1e2d3c4b5a6978"
SKIPPED = [
    *("_SUCCESS", ".a.csv", "_tmp/e.csv", "sub/.cache/f.csv", f"{BEAM_TEMP}/5c.a.csv"),
    *("sub/incomplete.A1B2C3_1.0.0/g.csv", f"incomplete.{'0f' * 16}.h.csv"),
]


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


def names_of(folder, pattern="", **options):
    files = discover(folder / pattern, **options)
    return [os.path.relpath(file.location.path, folder) for file in files]


@pytest.fixture
def tree(tmp_path):
    return fill(tmp_path, *NAMES, *SKIPPED)


@pytest.mark.parametrize("as_records", [False, True])
@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", NAMES),
        ("**", NAMES),
        ("**/*", NAMES),
        ("*.csv", ["a.csv", "odd[1].csv"]),
        ("[ab].???", ["a.csv", "b.txt"]),
        ("odd[1].csv", ["odd[1].csv"]),
        ("*/*.csv", ["sub/c.csv"]),
        ("**/?.csv", ["a.csv", "sub/c.csv", "sub/deep/d.csv"]),
        ("**.csv", ["a.csv", "odd[1].csv", "sub/c.csv", "sub/deep/d.csv"]),
        ("s*", ["sub/c.csv", "sub/deep/d.csv"]),
        ("_tmp", ["_tmp/e.csv"]),
        ("_S*", ["_SUCCESS"]),
        (BEAM_TEMP, [f"{BEAM_TEMP}/5c.a.csv"]),
        ("beam-temp-*/*", [f"{BEAM_TEMP}/5c.a.csv"]),
    ],
)
def test_patterns(tree, pattern, expected, as_records):
    files = discover(tree / pattern, as_records=as_records)
    found = [(str(file.location), file.size) for file in files]
    assert found == [(str(tree / name), len(name)) for name in expected]


def test_globs_of_files_match_what_beam_does(tmp_path):
    filesystems = pytest.importorskip("apache_beam.io.filesystems", reason="needs Beam")
    fill(tmp_path, "a.rec", "ab.txt", "a/b.rec", "a/ab/a.rec", "a/ab/b/c.txt", "b/a/b.rec")
    for pattern in [
        *("*.rec", "**", "**.rec", "***.rec", "a**", "a**.rec", "a**b.rec", "**b**.rec", "*/*.rec"),
        *("a/**.txt", "**a/b.rec", "*/a**/*.rec", "?/[!a]*.rec", "[a-b]/*/*.rec"),
    ]:
        (result,) = filesystems.FileSystems.match([f"{tmp_path}/{pattern}"])
        expected = sorted(os.path.relpath(each.path, tmp_path) for each in result.metadata_list)
        assert expected and sorted(names_of(tmp_path, pattern)) == expected, pattern


def test_a_glob_of_both_files_and_folders_warns(tree):
    with pytest.warns(UserWarning, match=r"also folders, such as .*sub\..*Beam.*\*\*"):
        assert names_of(tree, "*") == NAMES


def test_a_dead_beam_job_leaves_a_glob_quiet(tmp_path):
    fill(tmp_path, "a-00000-of-00001", f"{BEAM_TEMP}/5c.a", "logs/_only_hidden")
    assert names_of(tmp_path, "*") == ["a-00000-of-00001"]


def test_each_kind_of_reader_keeps_the_order_of_its_saved_states(tmp_path):
    fill(tmp_path, "a/x", "a-b/x", "a.x")
    assert names_of(tmp_path) == ["a/x", "a-b/x", "a.x"]
    assert names_of(tmp_path, as_records=True) == ["a-b/x", "a.x", "a/x"]


def test_a_list_keeps_its_order(tree):
    found = discover([tree / "sub", f"file://{tree}/a.csv"])
    assert [file.location.name for file in found] == ["c.csv", "d.csv", "a.csv"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("run[1]", ["run[1]/a[2]-0.csv", "run[1]/a2-0.csv", "run[1]/b.csv"]),
        ("run[1]/b*", ["run[1]/b.csv"]),
        ("run[1]/a[2]-*.csv", ["run[1]/a[2]-0.csv"]),
        ("run[1]/[bc].csv", ["run[1]/b.csv"]),
        ("run*/a[2]-0.csv", ["run[1]/a[2]-0.csv"]),
        ("**/run[1]/[bc].csv", ["run[1]/b.csv"]),
        ("run[12]/b*", ["run1/b.csv"]),
        ("run[[]1]/b*", ["run[1]/b.csv"]),
    ],
)
def test_brackets_that_are_in_a_name_are_no_glob(tmp_path, pattern, expected):
    fill(tmp_path, "run[1]/a[2]-0.csv", "run[1]/a2-0.csv", "run[1]/b.csv")
    fill(tmp_path, "run1/a2-0.csv", "run1/b.csv", "run1/only.txt")
    assert sorted(names_of(tmp_path, pattern)) == sorted(expected)
    for absent in ("run[1]/*.txt", "run[1]/only.txt"):
        with pytest.raises(NotFoundError):
            discover(tmp_path / absent)


@pytest.mark.parametrize("pattern", ["empty", "*.json", "gone", "gone/*.csv", "a.csv/*"])
def test_nothing_found_names_the_pattern(tree, pattern):
    (tree / "empty").mkdir()
    with pytest.raises(NotFoundError) as caught:
        discover(tree / pattern)
    assert str(tree / pattern) in str(caught.value)


@pytest.mark.parametrize("path", [None, 3, "", b"x", "a\0b", [], "nonesuch://bucket/key"])
def test_what_is_no_path_is_refused(path):
    with pytest.raises(ArgumentError):
        discover(path)


@pytest.mark.parametrize(
    ("link", "loud", "quiet"),
    [
        ("sub/e.csv", ["", "sub/*", "**.csv", "sub/e.csv"], ["*.csv", "sub/c*", "**/d.csv"]),
        ("more", ["", "*", "m*/*.csv"], ["*.csv", "s*/*.csv"]),
        ("_old", [], ["", "**"]),
    ],
)
def test_a_broken_link_is_an_error_where_it_would_be_read(tree, link, loud, quiet):
    expected = [names_of(tree, pattern) for pattern in quiet]
    (tree / link).symlink_to("../blobs/gone")
    for pattern in loud:
        with pytest.raises(NotFoundError, match=f"{link} is a broken link: ../blobs/gone"):
            discover(tree / pattern)
    assert [names_of(tree, pattern) for pattern in quiet] == expected


def test_links_are_followed_but_not_in_circles(tmp_path):
    data = fill(tmp_path, "blobs/x", "other/a.csv", "data/b.csv") / "data"
    (data / "c.csv").symlink_to(tmp_path / "blobs/x")
    (data / "d.csv").symlink_to(tmp_path / "blobs/x")
    (data / "v2").symlink_to(tmp_path / "other")
    assert names_of(data) == ["b.csv", "c.csv", "d.csv", "v2/a.csv"]
    (data / "latest").symlink_to("v2")
    with pytest.warns(UserWarning, match="latest and .*v2 are one folder"):
        discover(data)
    (tmp_path / "other/back").symlink_to(data)
    for pattern in ("", "**.csv"):
        with pytest.raises(StorageError, match="back is a link to .*again and again"):
            discover(data / pattern)


def test_a_pipe_in_a_folder_is_not_passed_over(tree):
    os.mkfifo(tree / "sub/pipe.csv")
    with pytest.raises(StorageError, match="pipe.csv: it is a pipe"):
        discover(tree, as_records=True)


@pytest.mark.parametrize("pattern", ["", "*/*.csv", "**.csv", "s*"])
def test_a_folder_that_cannot_be_listed_is_not_left_out(tree, pattern):
    fsspec = pytest.importorskip("fsspec", reason="needs fsspec")
    disk = fsspec.filesystem("file")

    class Guarded(fsspec.AbstractFileSystem):
        protocol, cachable, root_marker = "guarded", False, "/"

        def info(self, path, **_):
            return disk.info(path)

        def ls(self, path, detail=True, **_):
            if path.endswith("/sub"):
                raise PermissionError(13, "denied")
            return disk.ls(path, detail=detail)

    with pytest.raises(StorageError, match="sub.*denied"):
        discover(resolve(tree / pattern, Guarded()))


def test_a_store_is_searched_without_a_lookup_for_each_folder(store, monkeypatch):
    names = sorted(f"t[1]/day={day}/x/part.parquet" for day in range(10))
    for name in [*names, f"t[1]/{BEAM_TEMP}/x/part.parquet", "t1/day=0/x/part.parquet"]:
        store.put(name, b"x")
    lookups = []
    for method in (Location.info, Location.children):

        def counted(self, *args, real=method, **kwargs):
            lookups.append(self)
            return real(self, *args, **kwargs)

        monkeypatch.setattr(Location, method.__name__, counted)
    for pattern in ("", "/day=*", "/*/x/*.parquet", "/**.parquet"):
        lookups.clear()
        files = discover(store.location(f"t[1]{pattern}"))
        assert [file.location.path for file in files] == [f"{store.root}/{n}" for n in names]
        assert store.kind == "local" or len(lookups) <= 6
