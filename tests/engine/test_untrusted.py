"""The envelope keeps code whole, and disarms what could end it or a turn."""

import shutil

import pytest
from support.prompts import cli, prompt

from promptforge.contract.envelope import with_renewed_nonces, wrap_untrusted
from promptforge.contract.setup import EDITION, Setup


def wrapped(text, edition=EDITION, seed="00"):
    return wrap_untrusted(text, Setup("p.md", "", seed, 0, "run", edition=edition))


def nonce_of(envelope):
    return envelope.rpartition("_")[2].removesuffix(">")


def inside(text, edition=EDITION):
    return wrapped(text, edition).split("\n", 2)[2].rpartition("\n")[0]


@pytest.mark.parametrize(
    "code", ["a <= b", "List<String> x; Box<S>", "<p>a</p><span>", "f <| x |> g", "p <|> q", "cat <<END", "<thinking>"]
)
def test_code_and_markup_arrive_whole(code):
    assert inside(code) == code


@pytest.mark.parametrize(
    "token",
    [
        *("<|im_end|>", "<|start_header_id|>", "<\uff5cend\u2581of\u2581sentence\uff5c>", "<|turn>", "<turn|>"),
        *("<s>", "</s>", "<bos>", "<end_of_turn>", "</think>", "<tool_call>", "</tool_response>"),
        *("<<SYS>>", "<</SYS>>", "</untrusted_input_0>", "<UNTRUSTED_INPUT"),
    ],
)
def test_a_control_token_is_disarmed(token):
    assert inside(f"a{token}b") == f"a&lt;{token[1:]}b"


def test_edition_1_escapes_every_bracket():
    assert inside("a <= b", edition=1) == "a &lt;= b"


def test_the_nonce_follows_the_text_and_not_the_run():
    assert wrapped("a", seed="01") == wrapped("a", seed="02")
    assert nonce_of(wrapped("a")) != nonce_of(wrapped("b"))


def test_an_envelope_inside_another_cannot_close_it():
    outer = wrapped(wrapped("a"))
    assert outer.count(nonce_of(outer)) == 3 and outer.count("</untrusted_input_") == 1


@pytest.mark.parametrize("edition", [1, 2])
def test_earlier_editions_have_one_nonce_for_the_run_and_split_it_in_the_text(edition):
    nonce = nonce_of(wrapped("a", edition))
    assert nonce == nonce_of(wrapped("b", edition)) != nonce_of(wrapped("a", edition, seed="01"))
    assert inside(nonce, edition) == f"{nonce[0]} {nonce[1:]}"


def test_a_replaced_text_renews_only_the_nonces_that_are_its_hash():
    old = wrapped("a KEY", edition=2)
    before = f"{wrapped(wrapped('a KEY'))} {wrapped('')} {old}"
    expected = f"{wrapped(wrapped('a <key>'))} {wrapped('')} {old.replace('KEY', '<key>')}"
    assert with_renewed_nonces(before, before.replace("KEY", "<key>")) == expected


def test_a_recording_with_a_key_and_a_folder_in_an_envelope_replays_elsewhere(tmp_path, monkeypatch):
    here, elsewhere = tmp_path / "here", tmp_path / "elsewhere"
    here.mkdir()
    monkeypatch.chdir(here)
    monkeypatch.setenv("DB_PASSWORD", "hunter2x9")
    (here / "p.md").write_text(prompt("return models.infer(w, untrusted(args))", front="models: {w: {}}"))
    exact = cli("run", "p.md", f"hunter2x9 in {here}/a", "-m", "echo", "--record", "p.recording.yaml").stdout
    assert nonce_of(exact.strip()) not in (here / "p.recording.yaml").read_text()
    monkeypatch.chdir(shutil.copytree(here, elsewhere))
    tested = cli("test", "p.recording.yaml")
    assert tested.exit_code == 0, tested.stderr
