import pytest


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """These tests damage and delete the cache, so each has its own."""
    folder = tmp_path_factory.mktemp("cache") / "hyperderm"
    monkeypatch.setenv("HYPERDERM_CACHE", str(folder))
    return folder
