import pytest

from promptforge.models.pacing import pacer
from promptforge.models.providers import PROVIDERS


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    """None of the developer's settings for a provider, and no real waiting between attempts."""
    for name in ("OLLAMA_HOST", *(provider.key_env for provider in PROVIDERS.values() if provider.key_env)):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pacer, "FIRST_WAIT", 0.002)
