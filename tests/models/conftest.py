import pytest

from promptforge.models import retries
from promptforge.models.providers import PROVIDERS


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch, tmp_path):
    """None of the developer's keys or settings, and no real waiting between attempts."""
    keys = [provider.key_env for provider in PROVIDERS.values() if provider.key_env]
    for name in ("PROMPTFORGE_CONFIG", "PROMPTFORGE_MODEL", "OLLAMA_HOST", *keys):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PROMPTFORGE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(retries, "FIRST_WAIT", 0.002)
