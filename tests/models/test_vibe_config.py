import asyncio
from dataclasses import replace
from typing import get_args

import pytest
from models.backend import on_stage, refusal

from promptforge.config.vibe import Size, load_vibe_config
from promptforge.contract.effects import EffectError
from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.pipeline.model import SIZES

WHOLE = """\
version: 0.0.4
action:
  retries: 0
  system:
cluster:
  - provider: openai
    host: http://127.0.0.1:1
    model: 1.10
    role: small
    api_key: 007007007
    timeout_secs: 0
    temperature: 0.256
    seed: -1
    num_ctx: 8
    num_predict: 4
    unknown: [1]
groups:
  - name: 2024
    about: null
    git: repo
    ref: 0123456
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config.yaml").write_bytes(text.encode())
        return load_vibe_config(tmp_path / "config.yaml", Limits())

    return load


@pytest.mark.parametrize("saved", [WHOLE, "\ufeff" + WHOLE.replace("\n", "\r\n")])
def test_text_keeps_its_spelling(load, saved):
    config = load(saved)
    [(role, spec)], [group] = config.nodes, config.groups
    assert (role, spec.model, spec.api_key, config.system_text) == ("small", "1.10", "007007007", None)
    assert (spec.temperature, spec.seed, spec.attempts, spec.receive_seconds) == (0.26, -1, 1, None)
    assert (group.name, group.about, group.ref) == ("2024", "null", "0123456")


@pytest.mark.parametrize(
    ("old", "new", "line", "message", "hint"),
    [
        (WHOLE, "", 1, "the file must be a mapping", None),
        ("0.0.4", "0.0.3", 1, '`version` must be "0.0.4"', "did you mean `0.0.4`?"),
        ("retries: 0", "retries: x", 3, "`action.retries` must be a whole number", None),
        ("small", "smal", 9, "Cluster node: `cluster[0].role` must be one of", "did you mean `small`?"),
        ("num_ctx: 8", "num_ctx: '8'", 14, "Cluster node: `cluster[0].num_ctx` must be a whole number above 0", None),
        ("seed:", "sead:", 6, "Cluster node: missing field `cluster[0].seed`", "is `sead` meant to be `seed`?"),
        ("    num_ctx: 8\n", "", 6, "Cluster node: missing field `cluster[0].num_ctx`", "add `num_ctx:`"),
        ("007007007", "[007007007]", 10, "Cluster node: `cluster[0].api_key` must be text", None),
        ("unknown", "seed", 16, "duplicate field `cluster[0].seed`", None),
        ("  - name", "    name", 18, "`groups` must be a list", "start each entry with `- `"),
        ("git: repo", "git:", 18, "group '2024' needs `git` or `path`", None),
        ("git: repo", "git: repo\n    path: ../x", 18, "the `path` of group '2024' may not leave", None),
        ("0123456", "--upload-pack", 18, "the `ref` of group '2024' must be", None),
    ],
)
def test_a_fault_names_its_line_and_never_the_key(load, old, new, line, message, hint):
    with pytest.raises(PromptError) as caught:
        load(WHOLE.replace(old, new))
    assert caught.value.message.startswith(f"Failed to parse config: {message}")
    assert (caught.value.line, caught.value.hint) == (line, hint)
    assert "7007" not in str(vars(caught.value))


def test_a_slip_of_copying_is_named(load):
    with pytest.raises(PromptError) as caught:
        load(f"```yaml\n{WHOLE}```\n")
    assert caught.value.hint == "remove the lines of backticks around the YAML"


def test_a_node_can_have_each_size_of_a_step():
    assert get_args(Size) == SIZES


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda _: asyncio.sleep(60), "raise its `timeout_secs` or lower its `parallel`"),
        (b"<html></html>", "check that `host` is the address"),
        (refusal(401), "set `api_key` of `1.10`"),
        (refusal(429), "or `parallel` of `1.10`"),
    ],
)
@on_stage
async def test_a_hint_names_the_keys_of_this_file(scene, load, answer, words):
    server = await scene.server(answer)
    [(_, node)] = load(WHOLE).nodes
    node = replace(node, provider="vllm", base_urls=(server.url,), api_key=None, receive_seconds=0.3)
    with pytest.raises(EffectError) as caught:
        await scene.ask(node)
    assert words in caught.value.hint
