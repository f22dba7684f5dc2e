import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The cache, which does not exist yet."""
    monkeypatch.setenv("VARTRACK_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
