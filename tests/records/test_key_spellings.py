"""Keys that are encoded, short, or known only by their shape. All are made up, and put together here."""

import base64
import json
import re
from pathlib import Path
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.pipelines import source_of, step, val
from support.prompts import cli, prompt

from promptforge.config.settings import Config, ModelSpec
from promptforge.redaction.secrets import secrets_of

KEY = 'Zq7/"x+9 Lm2é~?Pw4Rt6Yu'
NOISE = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL" * 3
PEM_LINES = [NOISE[:64], NOISE[7:71], "Qg=="]
PEM = "\n".join(["-----BEGIN RSA " + "PRIVATE KEY-----", *PEM_LINES, "-----END RSA " + "PRIVATE KEY-----"])
GITHUB = "ghp" + "_" + NOISE[:36]


def knowing(key):
    return secrets_of(Config(models={"m": ModelSpec("m", "m", api_key=key)}))


@pytest.mark.parametrize(
    "spelling",
    [
        KEY,
        json.dumps(KEY)[1:-1],
        json.dumps(json.dumps(KEY, ensure_ascii=False))[3:-3],
        json.dumps(KEY)[1:-1].replace("/", "\\/").replace("+", "\\u002B"),
        quote(KEY),
        quote_plus(KEY),
        quote(quote(KEY, safe="")),
        re.sub("%..", lambda found: found[0].lower(), quote(KEY, safe="")),
        KEY.encode().hex(),
        KEY.encode().hex(" ").upper(),
        KEY.encode().hex("%"),
        KEY.encode().hex("\n", 9),
    ],
    ids=range(12),
)
def test_a_known_key_is_masked_however_it_is_spelled(spelling):
    assert knowing(KEY).mask_data({"said": f"is ({spelling})"}) == {"said": "is (<key>)"}


@given(
    st.binary(max_size=80),
    st.binary(max_size=4),
    st.sampled_from([base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes]),
    st.sampled_from([str, json.dumps, lambda text: quote(text, safe="\n")]),
)
def test_a_known_key_is_masked_in_base64_at_any_alignment(before, after, encode, escape):
    text = escape(encode(before + KEY.encode() + after).decode())
    [masked] = knowing(KEY).mask_data([text])
    assert "<key>" in masked and len(text) - len(masked.replace("<key>", "")) >= len(KEY.encode()) * 4 // 3 - 2


@pytest.mark.parametrize(
    ("start", "rest"),
    [
        ("sk-ant", f"-api03-{NOISE}_x-AA"),
        ("sk-proj", f"-{NOISE}"),
        ("ghp", f"_{NOISE[:36]}"),
        ("github", f"_pat_11{NOISE[:20]}_{NOISE[:59]}"),
        ("AKIA", NOISE[:16].upper()),
        ("xoxb", f"-1234567890-{NOISE[:24]}"),
        ("AIza", NOISE[:35]),
    ],
)
def test_an_unknown_key_is_masked_by_its_shape(start, rest):
    key = start + rest
    masked = secrets_of(Config()).mask_data([f"é={key}.", json.dumps(f"a\n{key}"), f"\x1b[32m{key}"])
    assert masked == ["é=<key>.", '"a\\n<key>"', "\x1b[32m<key>"]


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\\n", "\n    ", "\n-", "\n  12\t", " "])
def test_a_private_key_is_masked_line_by_line(line_break):
    [masked] = secrets_of(Config()).mask_data([PEM.replace("\n", line_break) + " Qg=="])
    assert line_break.join(["KEY-----", *["<key>"] * 3, "-----END"]) in masked and masked.endswith(" Qg==")


def test_ordinary_text_that_looks_a_little_like_a_key_stays():
    text = f"""task-ant-{NOISE} sk-proj-settings-for-the-whole-team AKIA{"IOSFODNN7EXAMPLE"} ghp_{"x" * 36}
    Keys start with sk-ant- or xoxb-. ASIAPACIFICREGIONSUM {NOISE} {PEM.splitlines()[0]} starts a key."""
    assert knowing(KEY).mask(text) == text


@pytest.mark.parametrize(
    ("key", "text", "masked"),
    [
        ("hunter2", "is hunter2, not hunter22", "is <key>, not hunter22"),
        ("hunter2", "Basic " + base64.b64encode(b"me:hunter2").decode(), "Basic bWU6<key>g=="),
        ("tulip", 'a tulip, {"api_key": "tulip"}, Bearer tulip', 'a tulip, {"api_key": "<key>"}, Bearer <key>'),
        ("1234", "1234 rows at https://me:1234@a.test:1234", "1234 rows at https://me:<key>@a.test:1234"),
        ("ollama", "API_KEY=ollama", "API_KEY=ollama"),
    ],
)
def test_a_short_key_is_masked_where_it_cannot_be_ordinary_text(key, text, masked):
    assert knowing(key).mask(text) == masked


def test_a_password_that_is_a_word_is_masked_after_its_label(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "sunshine")
    assert secrets_of(Config()).mask("DB_PASSWORD=sunshine in sunshine") == "DB_PASSWORD=<key> in sunshine"


def record(*words):
    assert cli("run", *words, "-m", "echo", "--record", "p.recording.yaml").exit_code == 0
    assert cli("test").exit_code == 0
    return Path("p.recording.yaml").read_text()


def test_a_recording_masks_the_parts_of_its_input_alike_and_replays(server, write, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "tulip")
    lua = "for word in store.read('in'):gmatch('[^%s:]+') do models.infer(m, word) end"
    write("p.md", prompt(lua, front="models: {m: {}}\ninput: {path: in, description: d}"))
    text = record("p.md", "--input", write("in.txt", f"{GITHUB}\n{PEM}\npassword: tulip"))
    assert not [secret for secret in (GITHUB, "tulip", *PEM_LINES) if secret in text]


def test_a_recording_keeps_a_key_that_stands_in_the_prompt(server, write):
    assert GITHUB in record(write("p.md", prompt(f"return '{GITHUB}'")))


@pytest.mark.parametrize(
    ("command", "mods"), [("echo $MY_API_KEY", "encode"), ("printenv MY_API_KEY | base64", "decode")]
)
def test_a_recording_replays_a_key_through_base64(server, write, monkeypatch, command, mods):
    monkeypatch.setenv("MY_API_KEY", NOISE)
    asks = step("out", "small", "{v}", val("v", "printed", mods=f"base64:{mods}"))
    text = record(write("p.yaml", source_of(step("printed", "cmd", command), asks)))
    assert NOISE[:24] not in text and base64.b64encode(NOISE[:24].encode()).decode() not in text


def test_a_recording_masks_a_key_inside_a_binary_file(server, write, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", NOISE)
    Path("a.bin").write_bytes(b"\xff\0\xfe" + NOISE.encode())
    assert base64.b64encode(b"\xff\0\xfe<key>").decode() in record(
        write("p.md", prompt("return #store.glob('*') .. tostring(pcall(store.read, 'a.bin'))")), "--files=a.bin"
    )
