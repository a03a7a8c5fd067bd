import pytest

from tfxio_lite.datasets import registry


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    """No test sees the home folder, a mirror, or the builders that another test defined."""
    monkeypatch.setenv("TFXIO_LITE_DATA_DIR", str(tmp_path / "default"))
    monkeypatch.delenv("TFXIO_LITE_MIRROR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(registry, "_classes", list(registry._classes))
