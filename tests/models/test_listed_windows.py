"""The price list's windows are cached, so that a run can start without loading the list."""

import asyncio
import subprocess
import sys

import pytest

from promptforge.config.settings import ModelSpec
from promptforge.cost.prices import PriceList

ASK = """
import asyncio, sys
from promptforge.config.settings import ModelSpec
from promptforge.cost.prices import PriceList
print(asyncio.run(PriceList().window(ModelSpec("m", sys.argv[1], "openai"))), "genai_prices" in sys.modules)
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def window(model, **settings):
    return asyncio.run(PriceList().window(ModelSpec("m", model, "openai", **settings)))


@pytest.mark.parametrize(("model", "expected"), [("gpt-4o", 128000), ("unlisted", None)])
def test_the_next_process_does_not_load_the_list(cache, model, expected):
    assert window(model) == expected
    assert subprocess.check_output([sys.executable, "-c", ASK, model], text=True) == f"{expected} False\n"


def test_another_address_does_not_get_the_cached_window(cache):
    assert window("gpt-4o") and window("gpt-4o", base_urls=("http://localhost:1",)) is None


@pytest.mark.parametrize("damage", [b"", b"[1]", b'{"openai:gpt-4o": "x"}', b'{"\xff": 1}'])
def test_a_damaged_cache_is_written_again(cache, damage):
    window("gpt-4o")
    [path] = cache.rglob("*.json")
    whole = path.read_bytes()
    path.write_bytes(damage)
    assert window("gpt-4o") == 128000 and path.read_bytes() == whole


def test_a_cache_that_cannot_be_written_is_no_error(cache):
    cache.write_text("a file in the folder's way")
    assert window("gpt-4o") == 128000
