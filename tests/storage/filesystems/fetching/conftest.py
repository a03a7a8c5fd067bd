import pytest


@pytest.fixture
def far(tmp_path):
    """A store that holds what is written to `far.folder`, and answers at once."""
    pytest.importorskip("fsspec", reason="needs fsspec")
    from benchmarks.far_store import FarStore

    (tmp_path / "store").mkdir()
    store = FarStore(str(tmp_path / "store"))
    store.link.carry = lambda request: None
    return store
