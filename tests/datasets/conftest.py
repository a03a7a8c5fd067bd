import pytest

from tfxio_lite.datasets import registry


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    """No test sees the home folder, a mirror, or the builders that another test defined."""
    monkeypatch.setenv("TFXIO_LITE_DATA_DIR", str(tmp_path / "default"))
    monkeypatch.delenv("TFXIO_LITE_MIRROR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(registry, "_classes", list(registry._classes))


@pytest.fixture(scope="session")
def theirs():
    tfds = pytest.importorskip("tensorflow_datasets", reason="TFDS is not installed")
    from tensorflow_datasets.core.utils import gcs_utils

    gcs_utils._is_gcs_disabled = True  # Otherwise it looks for each dataset in a bucket.
    tfds.disable_progress_bar()
    return tfds
