"""`files.pages`, and the warning about what was not read, by each way that a document comes in."""

import base64
import io
import json

import pytest
from PIL import Image
from support.pdfs import pdf
from support.pipelines import source_of, step, val
from support.prompts import cli, prompt, run_json

import promptforge

FILES = "plugins: [promptforge/files, promptforge/json]\nmodels: {m: {}}"
INPUT = "input: {path: in.md, description: d}\nmodels: {m: {}}"
SEND = """models.default('m')
local talk = messages.new():user({{type = 'text', text = 'Read it'}, files.pages(args)[2].image})
models.loop(talk)
return 'sent'"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.pdf").write_bytes(pdf("One", "", "Three"))
    return tmp_path


def run(folder, lua, name="a.pdf", *words):
    (folder / "p.md").write_text(prompt(lua, front=FILES))
    return run_json("p.md", name, "--files", name, "-m", "echo", *words)


def image_in(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def file_steps(report):
    sections = json.loads(cli("runs", "show", report["run"], "--json").stdout)["steps"]
    return [step for section in sections for step in section["steps"] if step["kind"] == "file"]


def test_pages_give_their_text_and_none_is_drawn_unasked(folder):
    gather = "local t = {} for i, p in ipairs(files.pages(args)) do t[i] = p.number .. p.text end "
    report = run(folder, gather + "return table.concat(t, '|')")
    assert (report["result"], len(file_steps(report))) == ("1One|2|3Three", 1)
    assert report["warnings"] == ["some of a.pdf was not read: what is not text on page 2"]


def test_a_page_that_is_sent_is_drawn_and_its_run_replays(folder):
    report = run(folder, SEND, "a.pdf", "--record", "p.recording.yaml")
    assert (report["result"], report["warnings"], len(file_steps(report))) == ("sent", [], 2)
    assert cli("test", "p.recording.yaml").exit_code == 0
    [request] = promptforge.dry_run("p.md", "a.pdf", files=["a.pdf"], model="echo").requests
    assert image_in(request["request"]["messages"][0]["content"][1]["image_url"]["url"]).size == (417, 208)
    assert cli("check", "p.md").exit_code == 0


@pytest.mark.parametrize("lua", ["return URL", "store.write('u', URL) return store.read('u')"])
def test_a_page_is_drawn_for_the_result_and_the_store(folder, lua):
    url = run(folder, lua.replace("URL", "files.pages(args)[1].image.image_url.url"))["result"]
    assert image_in(url).convert("L").getextrema() == (0, 255)


def test_a_tiff_gives_each_page_in_its_true_shape(folder):
    pages = [Image.new("1", (200, 100), shade) for shade in (1, 0)]
    pages[0].save("fax.tif", save_all=True, append_images=pages[1:], dpi=(200, 100), compression="group4")
    second = image_in(run(folder, "return files.pages(args)[2].image.image_url.url", "fax.tif")["result"])
    assert (second.format, second.size, second.getextrema()) == ("PNG", (200, 200), (0, 0))
    whole = "return files.image(args).image_url.url"
    assert "fax.tif has 2 pages" in run(folder, whole, "fax.tif")["error"]["message"]
    Image.new("I;16", (8, 8), 0x8000).save("deep.tif")
    assert image_in(run(folder, whole, "deep.tif")["result"]).getextrema() == (128, 128)
    (folder / "cut.tif").write_bytes(b"II*\0cut")
    assert "cut.tif cannot be drawn" in run(folder, whole, "cut.tif")["error"]["message"]


def test_a_file_that_cannot_be_drawn_is_one_page_of_text(folder):
    (folder / "a.txt").write_text("Plain")
    assert json.loads(run(folder, "return json.encode(files.pages(args))", "a.txt")["result"]) == [
        {"number": 1, "text": "Plain"}
    ]


ASK = "models.default('m') return models.infer({})".format


@pytest.mark.parametrize(
    ("name", "source", "words"),
    [
        ("p.md", prompt(ASK("files.text('a.pdf') .. files.text('a.pdf')"), front=FILES), ["--files", "a.pdf"]),
        (
            "p.md",
            prompt(ASK("tools.call('promptforge/files/read', {name = 'a.pdf'})"), front=FILES),
            ["--files", "a.pdf"],
        ),
        ("p.md", prompt(ASK("store.read('in.md')"), front=INPUT), ["--input", "a.pdf"]),
        ("p.yaml", source_of(step("tag_a", "small", "{q}", val("q", "./a.pdf", mods="text"))), []),
    ],
    ids=["files.text", "read", "input", "text"],
)
def test_an_unread_page_is_one_warning_that_outlasts_a_resume(folder, name, source, words):
    (folder / name).write_text(source)
    stopped = run_json(name, *words, "-m", "echo", "--max-calls", "0")
    [warning] = stopped["warnings"]
    assert not stopped["ok"] and warning.endswith("was not read: no text on page 2")
    for _ in "resumed", "finished":
        report = json.loads(cli("resume", stopped["run"], "--max-calls", "1", "--json").stdout)
        assert (report["ok"], report["warnings"]) == (True, [warning])
