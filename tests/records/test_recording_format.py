"""The text of a recording, without running anything."""

import base64
import random
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from promptforge.base.version import VERSION
from promptforge.contract import format1
from promptforge.contract.effects import EffectError
from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.contract.setup import LEFT_OUT, ActivePlugin, BoundModel, Setup, Tool
from promptforge.recordings.reading import is_recording, parse_recording
from promptforge.recordings.recording import Exchange, Recording
from promptforge.recordings.writing import recording_text
from promptforge.redaction.secrets import Secrets

PATH = Path("p.recording.yaml")
WORDS = ["river", "stone", "é", "😀", "日本", "$text", "$join:", "<folder>", "as before", "- ", "#", '"', "\\", "\t"]
FORMAT_1 = """promptforge_recording: 1
file: p.yaml
seed: ab
started_ms: 1
execution: e
limits: {concurrency: 3}
calls: []
result: done
"""


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def prose(seed, size, line_end="\n"):
    rng, words = random.Random(seed), []
    while size > 0:
        words.append(f"w{rng.randrange(10**5)}" + (line_end if rng.random() < 0.1 else " "))
        size -= len(words[-1])
    return "".join(words).rstrip() + line_end


def chat(arm, content, reply="ok", number=0, **more):
    request = {"role": "w", **more, "messages": [{"role": "user", "content": content}]}
    return Exchange(f"0.{arm}", number, "Arm", "chat", request, {"model": "m", "text": reply, "finish_reason": "stop"})


def run_of(exchanges, files=None, result="done"):
    return Recording(Path("p.md"), None, Setup("", "", "ab", 1, "e"), None, None, files or {}, exchanges, result, {})


def comparable(recording):
    def answer_of(own):
        return (EffectError, own.answer.to_json()) if isinstance(own.answer, EffectError) else own.answer

    calls = [
        (own.id, own.section, own.kind, own.request, answer_of(own), own.is_answered) for own in recording.exchanges
    ]
    return replace(recording, exchanges=calls)


def written(recording):
    """The text, which must read back as the same run and then be written the same."""
    text = recording_text(recording, PATH, Secrets())
    again = parse_recording(text, PATH)
    assert comparable(again) == comparable(recording)
    assert recording_text(again, PATH, Secrets()) == text
    return text


def refusal(text):
    with pytest.raises(PromptError) as caught:
        parse_recording(text, PATH)
    return caught.value


def random_run(seed):
    rng = random.Random(seed)
    stock = [Path.cwd().as_posix() + "/a", "x" * 3000, "the same line\n" * 200]
    for ends in (["\n"], [" \r\n", "\n\n"], [""]):
        stock.append("".join(rng.choice(WORDS + ends) for _ in range(rng.randrange(1500))))

    def text():
        pieces = []
        for whole in rng.choices(stock, k=rng.randrange(4)):
            start, end = sorted(rng.randrange(len(whole) + 1) for _ in range(2))
            pieces += [rng.choice([whole, whole[start:], whole[:end], whole[start:end]]), rng.choice(["", *WORDS])]
        stock.append("".join(pieces)[:20_000])
        return stock[-1]

    def data():
        return {
            rng.choice(["$text", "$join", "$$text", "$ref", "a"]): rng.choice([text(), [text()], {"$text": "input"}])
        }

    toolsets = [[{"name": "t", "description": text(), "parameters": data()}] for _ in range(2)]
    exchanges = []
    for arm in range(rng.randrange(1, 5)):
        first = chat(arm, text(), text(), tools=rng.choice(toolsets), schema=toolsets[0][0]["parameters"])
        second = chat(arm, text(), text(), number=1, tools=rng.choice(toolsets))
        second.request["messages"][:0] = first.request["messages"]
        tool = Exchange(
            first.chain, 2, "", "tool", {"path": "a/b/c", "arguments": data()}, EffectError(text(), hint="h")
        )
        question = Exchange(
            first.chain, 3, "", "question", {"form": "message", "text": text()}, rng.choice([None, text()])
        )
        exchanges += [first, second, tool, question]
    rng.shuffle(exchanges)
    exchanges.append(Exchange("1", 0, "", "timer", {"seconds": 1e-05}, None, is_answered=False))
    run = run_of(
        exchanges, {"$text": text().encode(), "binary": b"\xff" + rng.randbytes(2000), "unused": LEFT_OUT}, text()
    )
    run.arguments, run.input, run.wrote = {"$join": text()}, text().encode(), {"out": text().encode()}
    run.setup.limits = Limits(lua_seconds=float("inf"), model_calls=7)
    run.setup.system_text = rng.choice([None, "", text()])
    run.setup.roles = {"w": BoundModel("m", 4096, "d", "never", 8192)}
    run.setup.plugins = [ActivePlugin("a/b", [Tool("c", text(), data(), structured=True)], text())]
    return run


@pytest.mark.parametrize("seed", range(60))
def test_any_run_reads_back_as_it_was_whatever_the_order_of_keys(seed):
    run = random_run(seed)
    data = yaml.load(written(run), yaml.CSafeLoader)
    resorted = yaml.dump(data, Dumper=yaml.CSafeDumper, sort_keys=True)
    assert comparable(parse_recording(resorted, PATH)) == comparable(run)


@pytest.mark.parametrize(
    "shared",
    [prose(0, 20_000), prose(0, 20_000, " "), "x" * 20_000, "Be brief.\n" * 2000],
    ids=["lines", "one line", "one letter", "one line repeated"],
)
@pytest.mark.parametrize("layout", ["{shared}{arm}", "{arm}{shared}", "Item {arm}: {shared} Answer {arm}.", "{shared}"])
def test_a_file_that_arms_quote_is_written_once(shared, layout):
    arms = [chat(arm, layout.format(shared=shared, arm=arm)) for arm in range(100)]
    text = written(run_of(arms, {"a.txt": shared.encode()}))
    assert len(text) < 1.5 * len(shared) + 100 * 450


def test_a_file_that_is_read_and_sent_is_one_whole_entry():
    document = prose(1, 50_000)
    read = Exchange("0", 0, "", "file", {"name": "a.txt", "form": "text"}, document)
    arms = [chat(arm, f"Question {arm} on: {document}Be brief.") for arm in range(3)]
    assert yaml.safe_load(written(run_of([read, *arms], {"a.txt": document.encode()})))["texts"] == {"files": document}


def test_an_image_and_a_list_of_tools_are_written_once():
    image = random.Random(0).randbytes(60_000)
    part = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + base64.b64encode(image).decode()}}
    tools = [{"name": f"t{n}", "description": prose(n, 200), "parameters": {}} for n in range(10)]
    text = written(run_of([chat(arm, [part], tools=tools) for arm in range(50)], {"a.png": image}))
    assert len(text) < 80_000 + 4000 + 50 * 500


def test_a_reply_that_is_passed_on_is_edited_in_one_place():
    reply = "Opening words.\n" + prose(2, 5000)
    text = written(run_of([chat(0, "Write.", reply), chat(1, f"Improve this: {reply}")], result=reply))
    edited = parse_recording(text.replace("Opening words.", "Changed.", 1), PATH)
    uses = [edited.exchanges[0].answer["text"], edited.exchanges[1].request["messages"][0]["content"], edited.result]
    assert all("Changed.\n" in use for use in uses)


def test_changing_a_shared_line_changes_one_line_of_the_file():
    before, after = (
        written(run_of([chat(arm, f"{prose(3, 3000)}{rule}\n{prose(4, 3000)}") for arm in range(20)]))
        for rule in ("Be brief.", "Be very short.")
    )
    assert before.replace("Be brief.", "Be very short.", 1) == after


def test_the_time_that_a_reply_took_is_left_out():
    timed = chat(0, "Hello.")
    timed.answer |= {"seconds": 0.25}
    assert recording_text(run_of([timed]), PATH, Secrets()) == written(run_of([chat(0, "Hello.")]))


def test_a_short_recording_has_no_references():
    text = written(run_of([chat(arm, prose(5, 900), prose(5, 900)) for arm in range(3)]))
    assert "$" not in text and "texts" not in text


def test_keys_and_folders_are_masked_before_texts_are_cut(tmp_path):
    folder, filler = tmp_path / "work", "x" * 2000
    run = run_of(
        [
            chat(arm, f"{filler} {folder}/a {key} {filler}")
            for arm, key in enumerate(["sk-secret-one", "sk-secret-one-and-more"])
        ]
    )
    text = recording_text(run, PATH, Secrets(["sk-secret-one", "sk-secret-one-and-more"]), folder)
    assert "secret" not in text and "more" not in text and str(tmp_path) not in text
    moved = parse_recording(text, tmp_path / "moved" / PATH)
    expected = f"{filler} {tmp_path.as_posix()}/moved/work/a <key> {filler}"
    assert moved.exchanges[1].request["messages"][0]["content"] == expected


@pytest.mark.skipif(sys.platform != "win32", reason="for Windows")
def test_a_folder_is_masked_as_gits_shell_prints_it():
    text = recording_text(run_of([chat(0, "in /d/ann/work/a")]), PATH, Secrets(), Path("D:/ann/work"))
    assert "in <folder>/a" in text


@pytest.mark.parametrize(
    "more",
    [
        "result: {$join: [" + "{$text: a}, " * 11_000 + "]}\ntexts: {a: " + "x" * 100_000 + "}",
        "result: " + "@".join(["a"] * 11_000) + "\npaths: {'@': " + "x" * 100_000 + "}",
    ],
    ids=["references", "marks"],
)
def test_a_small_file_cannot_expand_past_the_limit(more):
    error = refusal(written(run_of([])).replace("result: done", more))
    assert "expands past the limit of 1,073,741,824 characters" in error.message


@pytest.mark.parametrize(
    ("old", "new", "message", "at"),
    [
        (
            "result: done",
            "result: {$text: 0.0#0 chit}",
            "`texts` has no `0.0#0 chit`; did you mean `0.0#0 chat`?",
            "0.0#0 chit",
        ),
        ("result: done", "result: {$join: 7}", "`$join` with a list", "{$join"),
        ("result: done", "result: {$join: [[a]]}", "an item of `$join` must be text", "[a]"),
        ("result: done", "result: done\nresult: again", "`result` appears twice", "result: again"),
        ("result: done", "result: done\ninput: {base64: a}", "`base64` is damaged", "{base64"),
        ("texts:", "texts:\n  loop: {$text: loop}", "`loop` must be text", "{$text"),
        ("recording: 3", "recording: '3'", "`promptforge_recording` must be a whole number", "'3'"),
        ("edition: 3", "edition: 99", "only runs up to edition", "99"),
        ("  log_events: 1024\n", "", "`limits` lacks `log_events`", "file_bytes"),
        ("section: Arm", "secton: Arm", "`secton` is not a key of a call; did you mean `section`?", "secton"),
        ("section: Arm", "timer: {}", "a call must have exactly one of `chat`", "id:"),
        ("section: Arm", "unanswered: true", "exactly one of `answer`", "id:"),
        ("text: ok", "text: 12", "`text` must be text", "12"),
        ("role: w", "role: w\n      continues: 2", "previous round has 0 messages", "2"),
        ("role: w", "role: w\n      tools: as in 9#9", "no such call above has `tools`", "as in"),
    ],
)
def test_a_fault_is_named_at_its_place(old, new, message, at):
    text = written(run_of([chat(arm, prose(6, 2000)) for arm in range(2)])).replace(old, new, 1)
    error = refusal(text)
    assert message in error.message
    assert text.split("\n")[error.line - 1][error.column - 1 :].startswith(at)


@pytest.mark.parametrize(("old", "new"), [("recording: 3", "recording: 4"), ("result:", "novelty: 1\nresult:")])
def test_what_a_later_version_wrote_is_refused_with_that_version(old, new):
    text = written(run_of([])).replace(f"written_by: {VERSION}", "written_by: 99.1.0").replace(old, new)
    assert "promptforge 99.1.0 wrote this file" in refusal(text).message


def test_a_slip_of_editing_is_named():
    text = written(run_of([chat(0, "hello")])).replace("\n  ", "\n\t", 1)
    assert refusal(text).hint.startswith("indent with spaces, not tabs")


def test_format_1_gets_the_defaults_of_its_writer():
    prompt, pipeline = (parse_recording(FORMAT_1 + more, PATH).setup for more in ("", "folder: ."))
    assert (prompt.edition, prompt.limits) == (1, Limits(**format1.LIMITS | {"concurrency": 3}))
    assert (prompt.system_text, pipeline.system_text) == (None, format1.PIPELINE_SYSTEM_TEXT)
    assert parse_recording(FORMAT_1 + "folder: .\nsystem_text: ''", PATH).setup.system_text == ""


def test_format_1_has_no_references():
    assert parse_recording(FORMAT_1 + "arguments: {$text: a, $$join: b}", PATH).arguments == {
        "$text": "a",
        "$$join": "b",
    }


def test_a_format_1_call_for_user_input_becomes_a_question():
    def translated(path, answer, is_answered=True):
        request = {"path": path, "arguments": {"text": "Why?"}, "by": "model"}
        data = yaml.safe_load(written(run_of([Exchange("0", 2, "S", "tool", request, answer, is_answered)])))
        [own] = parse_recording(yaml.safe_dump(data | {"promptforge_recording": 1}), PATH).exchanges
        assert (own.id, own.section, own.is_answered) == ("0#2", "S", is_answered)
        return own.kind, own.request.get("text"), getattr(own.answer, "message", own.answer)

    said, error = {"text": "Because.", "trusted": True}, EffectError("nobody is there")
    assert translated("promptforge/user-input/question", said) == ("question", "Why?", "Because.")
    assert translated("promptforge/user-input/ask", error) == ("question", "", error.message)
    assert translated("promptforge/user-input/ask", None, is_answered=False) == ("question", "", None)
    assert translated("acme/shop/ask", said) == ("tool", None, said)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeffpromptforge_recording: 2\r\n", True),
        ("# A note\n---\ncalls:\n" + "- id: 0#0\n" * 1000 + '"promptforge_recording": 2\n', True),
        ("calls:\n" + "- id: 0#0\n" * 1000, False),
        ("# A guide\n" + "Some words.\n" * 1000 + "promptforge_recording: 2\n", False),
    ],
    ids=["first", "last", "none", "quoted in a guide"],
)
def test_a_recording_is_known_by_its_key(text, expected):
    PATH.write_bytes(text.encode())
    assert is_recording(PATH) is expected
