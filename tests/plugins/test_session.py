import asyncio
import random
import re
import subprocess
import sys

import pytest

from promptforge.config.settings import Config, PluginSpec
from promptforge.contract.program import PluginDeclaration
from promptforge.plugins.session import PluginSession
from promptforge.plugins.tool import path_names


def activate(session, *ids, optional=False):
    return asyncio.run(session.activate([PluginDeclaration(plugin_id, optional, 1) for plugin_id in ids]))


def test_each_declaration_has_one_outcome(tmp_path):
    undeclared = PluginSpec(command=("touch", str(tmp_path / "started")))
    config = Config(plugins={"acme/broken": PluginSpec(lua=tmp_path / "none.lua"), "acme/idle": undeclared})
    ids = ["promptforge/web", "acme/absent", "acme/broken", "promptforge/user-input", "promptforge/json"]
    activation = activate(PluginSession(config, has_operator=False), *ids)
    tools = [(active.id, [tool.name for tool in active.tools]) for active in activation.active]
    assert tools == [("promptforge/web", ["fetch", "search"]), ("promptforge/json", [])]
    assert activation.uninstalled == ["acme/absent"]
    assert activation.failed == {"acme/broken": f"cannot read {tmp_path / 'none.lua'}: No such file or directory"}
    assert activation.needs_operator == ["promptforge/user-input"]
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize("saved", [b"-- \xc3\xa9\nx = 1\n", b"\xef\xbb\xbf-- \xc3\xa9\r\nx = 1\r\n"])
def test_a_lua_file_is_a_prelude(plugin, tmp_path, saved):
    (tmp_path / "a.lua").write_bytes(saved)
    assert plugin(lua=tmp_path / "a.lua").prelude == "-- é\nx = 1\n"


def test_a_lua_file_in_another_encoding_is_refused(plugin, tmp_path):
    (tmp_path / "a.lua").write_bytes(b"x = '\xe9'")
    assert "a.lua is not UTF-8" in plugin(lua=tmp_path / "a.lua").failure


def test_names_are_mapped_into_the_path_grammar():
    assert path_names(["getUser", "getuser", "a b/c", "GetUser"]) == ["getuser-3", "getuser", "a_b_c", "getuser-2"]


def test_mapped_names_are_distinct_and_do_not_depend_on_order():
    chance = random.Random(3)
    for _ in range(300):
        names = sorted({"".join(chance.choices(["a", "A", "-2", "_", "é"], k=chance.randrange(3))) for _ in range(9)})
        mapped = dict(zip(names, path_names(names), strict=True))
        assert len(set(mapped.values())) == len(names)
        for name, segment in mapped.items():
            assert re.fullmatch("[a-z0-9._-]+", segment)
            assert segment == name or not re.fullmatch("[a-z0-9._-]+", name)
        chance.shuffle(names)
        assert dict(zip(names, path_names(names), strict=True)) == mapped


def test_heavy_libraries_wait_until_they_are_needed():
    modules = "promptforge.plugins.session, promptforge.system.session, promptforge.documents.extract"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"aiohttp", "mcp", "pydantic", "lxml", "pypdf", "liteparse", "ada_url"} & set(loaded)
