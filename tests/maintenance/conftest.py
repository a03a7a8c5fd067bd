import pytest


@pytest.fixture(autouse=True)
def without_syncs(monkeypatch):
    """These tests commit thousands of times. tests/faults checks what is synced."""
    monkeypatch.setattr("os.fsync", lambda descriptor: None)
