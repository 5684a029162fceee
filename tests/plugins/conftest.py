import pytest

from hyperderm.plugins import REGISTRIES


@pytest.fixture(autouse=True)
def forget_plugins(monkeypatch):
    for registry in REGISTRIES:
        monkeypatch.setattr(registry, "_classes", dict(registry._registered))
