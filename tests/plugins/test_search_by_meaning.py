"""Embeddings, mostly from a server whose vectors count the words of a few topics."""

import asyncio
import json
import sqlite3
import subprocess
import threading
import time
from contextlib import closing

import pytest
from support.pdfs import pdf
from support.prompts import PROGRAM, cli, prompt, run_json
from support.scripted import ScriptedServer

import promptforge
from promptforge.cost.prices import PriceList
from promptforge.models.binding import embedding_model

TOPICS = [("laptop", "computer"), ("holiday", "vacation"), ("hotel", "lodging"), ("error", "fault")]
HANDBOOK = {
    "a.md": "Laptops last three years.",
    "b.md": "You have 28 days of holiday.",
    "c.md": "A hotel costs 140.",
}
FRONT = "plugins: [promptforge/files, promptforge/json]\nmodels: {w: {}}\n"
FIND = "return files.search(args, 1)[1].name"
EXAMPLES = 'text,label\nMy laptop broke,it\nBook a hotel,travel\n"Two\nholiday days",leave\nA computer is slow,help\n'
MANY = {f"n{number}.md": f"note {number}" for number in range(100)}
LOCAL = "local:Xenova/all-MiniLM-L6-v2"


class EmbeddingServer(ScriptedServer):
    """It answers in OpenAI's form and in Ollama's at once. `steps` come first, and None among them is no change."""

    def __init__(self):
        super().__init__()
        self.texts, self.steps, self.size = [], [], len(TOPICS) + 1

    def step_for(self, request):
        if "input" not in request:
            return super().step_for(request)
        vectors = [self.vector(text.lower()) for text in request["input"]]
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        body = {"data": data[::-1], "usage": {"prompt_tokens": 1000 * len(data)}}
        body |= {"embeddings": vectors, "prompt_eval_count": 7}
        with self._lock:
            step = (self.steps.pop(0) if self.steps else None) or {}
            self.texts += [] if step else request["input"]
        return {"status": 200, "body": json.dumps(body, indent=1)} | step, 0

    def vector(self, text):
        return [*(sum(word in text for word in topic) for topic in TOPICS), 0.123456789][: self.size]


@pytest.fixture
def server(private_home, tmp_path, monkeypatch):
    """The embedding model comes first in the configuration, and must not become the default model by that."""
    monkeypatch.chdir(tmp_path)
    with EmbeddingServer() as server:
        prices = "prices = {input = 1, output = 1}\n"
        embedder = server.config().replace("mock-model", "embedder")
        config = f'embeddings = "embedder"\n{embedder}{prices}{server.config()}{prices}'
        (private_home / "config.toml").write_text(config)
        yield server


@pytest.fixture
def given(write):
    """Saves p.md and the folder `d`, and gives the words that run the one on the other."""

    def given(lua, files=HANDBOOK, front=""):
        for name, text in files.items():
            write(f"d/{name}", text)
        return write("p.md", prompt(lua, front=FRONT + front)), "--files", "d"

    return given


def test_a_paraphrase_is_found_paid_for_and_on_record_without_vectors(server, given):
    words = given("return files.search(args, 1)[1].name .. ' ' .. models.infer(models.get('w'), 'hi')")
    ran = run_json(*words, "vacation allowance")
    assert ran["result"] == "d/b.md echo: hi" and server.requests[0]["model"] == "mock-model"
    assert ran["usage"]["models"]["embedder"]["calls"] == 2
    assert ran["usage"]["models"]["embedder"]["cost"] == pytest.approx(0.004)
    shown = cli("runs", "show", "--json").stdout
    assert '"embedding"' in shown and "0.1234" not in shown
    assert "embedder" in cli("runs", "show").stdout and cli("runs", "show", "--html", "run.html").exit_code == 0
    assert "index a nil" in run_json(*words, "vacation allowance", "--embeddings", "none")["error"]["message"]


def test_a_trace_calls_embeddings_by_their_own_name(server, given, spans):
    file, _, folder = given(FIND)
    promptforge.run(file, "vacation", files=[folder])
    operations = [(span.name, span.attributes.get("gen_ai.operation.name")) for span in spans()]
    assert operations.count(("embeddings embedder", "embeddings")) == 2


def test_a_rare_word_wins_among_passages_of_one_meaning(server, given):
    files = {"a.md": "An error, E1000.", "b.md": "E4012 is an error of the laptop.", "c.md": "A holiday."}
    assert run_json(*given(FIND, files), "error E4012")["result"] == "d/b.md"


def test_a_models_search_tool_ranks_by_meaning(server, given):
    lua = "tools.add('promptforge/files/*') return tools.call('search', {query = 'lodging', count = 1})"
    assert "d/c.md:1" in run_json(*given(lua))["result"]


def test_only_a_changed_file_is_embedded_again(server, given, write):
    words = given(FIND)
    run_json(*words, "computer")
    server.texts.clear()
    write("d/c.md", "A laptop, a computer.")
    assert run_json(*words, "computer", "--reuse", "any")["ok"] and server.texts == ["A laptop, a computer."]


def test_a_reused_run_embeds_again_once_the_vectors_are_deleted(server, given, private_home):
    words = given(FIND)
    run_json(*words, "lodging")
    for path in (private_home / "embeddings").iterdir():
        path.unlink()
    assert run_json(*words, "lodging", "--reuse", "any")["result"] == "d/c.md" and len(server.texts) == 8


@pytest.mark.parametrize("rows", ["rows.csv", "rows"])
def test_rows_that_start_together_embed_nothing_twice(rows, server, given, write):
    write("rows.csv", "q\n" + "vacation\nlodging\n" * 10)
    for number in range(20):
        write(f"rows/{number}.txt", f"row {number}")
    path, *options = given(
        "return files.search(argv.q or 'vacation', 1)[1].name",
        HANDBOOK | MANY,
        "args: {q: {type: string, optional: true}}",
    )
    assert cli("batch", path, rows, *options, "--out", "out.jsonl").exit_code == 0
    assert len(server.texts) == len(set(server.texts)) > 103


def test_a_killed_run_goes_on_without_embedding_again_what_had_arrived(server, given, private_home):
    words, never = given(FIND, HANDBOOK | MANY), threading.Event()
    server.steps = [None, None, None, {"held_until": never}]
    with subprocess.Popen([*PROGRAM, "run", *words, "vacation"]) as running:
        deadline = time.monotonic() + 60
        while server.steps or _saved(private_home) < len(server.texts):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        running.kill()
    never.set()
    resumed = json.loads(cli("resume", "--json").stdout)
    assert (resumed["result"], resumed["warnings"]) == ("d/b.md", [])
    assert len(server.texts) == len(set(server.texts)) == 104


def _saved(home):
    [path] = (home / "embeddings").glob("*.db")
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT count(*) FROM vectors").fetchone()[0]


def test_the_bound_on_cost_stops_the_indexing_and_a_resume_ends_it(server, given):
    files = {name: f"{text} {'x' * 990}" for name, text in MANY.items()} | HANDBOOK
    stopped = run_json(*given(FIND, files), "vacation", "--max-cost", "0.02")
    assert stopped["error"]["kind"] == "Limit" and len(server.texts) < 103
    assert json.loads(cli("resume", "--json", "--max-cost", "1").stdout)["result"] == "d/b.md"
    assert len(server.texts) == len(set(server.texts)) == 104


def test_a_passing_failure_is_retried(server, given):
    server.steps = [{"status": 429, "headers": {"Retry-After": "0"}}]
    assert run_json(*given(FIND), "vacation")["result"] == "d/b.md"


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ({"status": 401, "body": "no"}, "the passages could not be embedded"),
        ({"body": "<html>"}, "not a list of vectors"),
        ({"body": '{"data": [{"embedding": "AAAA"}]}'}, "not a list of vectors"),
        ({"body": '{"data": [{"embedding": [1]}, {"embedding": [1, 2]}]}'}, "not a list of vectors"),
        ({"body": '{"data": [{"embedding": [1]}]}'}, "1 vectors for 3 texts"),
        ({"body": "[]"}, "missing or mistyped"),
    ],
)
def test_a_failure_is_never_hidden_by_a_search_of_words(step, said, server, given):
    server.steps = [step]
    assert said in run_json(*given(FIND), "holiday")["error"]["message"]
    resumed = json.loads(cli("resume", "--json").stdout)
    assert (resumed["result"], resumed["warnings"]) == ("d/b.md", [])


def test_vectors_of_another_size_are_refused(server, given):
    run_json(*given(FIND), "holiday")
    server.size = 2
    error = run_json(*given(FIND), "hotel")["error"]
    assert "another size" in error["message"] and "delete" in error["hint"]


def test_a_hosted_model_has_its_listed_price():
    model, prices = embedding_model("openai:text-embedding-3-small", {}), PriceList()
    asyncio.run(prices.load(model))
    assert prices.prices(model).input > 0 == prices.prices(model).output


def test_ollama(server, given, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", server.base)
    ran = run_json(*given(FIND), "lodging", "--embeddings", "ollama:any")
    assert (ran["result"], ran["usage"]["input_tokens"]) == ("d/c.md", 14)


def test_a_replay_needs_no_embedding_model(server, given, private_home, tmp_path):
    lua = "return files.search(args, 1, {column = 'text'})[1].row.label"
    assert cli("run", *given(lua, {"e.csv": EXAMPLES}), "lodging", "--record", "p.recording.yaml").stdout == "travel\n"
    (private_home / "config.toml").unlink()
    assert cli("test").exit_code == 0 and "embedder" not in (tmp_path / "p.recording.yaml").read_text()


def test_a_dry_run_asks_nothing_and_counts_the_index_once(server, given, write):
    path, *options = given("return #files.search(args)", MANY)
    requests = run_json(path, *options, "note", "--dry-run")["requests"]
    assert [(own["kind"], own["request"]["count"]) for own in requests] == [("embedding", 100), ("embedding", 1)]
    assert "Estimate: 2 model calls" in cli("run", path, *options, "note", "--dry-run").stderr
    write("rows.csv", "q\n" + "".join(f"q{number}\n" for number in range(50)))
    assert "51 model calls" in cli("batch", path, "rows.csv", *options, "--out", "o.jsonl", "--dry-run").output
    assert not server.texts


def test_a_run_with_no_record_leaves_no_vectors(server, given, private_home):
    assert run_json(*given(FIND), "lodging", "--no-record")["result"] == "d/c.md"
    assert not (private_home / "embeddings").exists()


def test_the_configured_model_counts_in_a_batchs_results(server, given, write, private_home):
    write("rows.csv", "q\nhotel\n")
    path, *options = given(FIND)
    assert cli("batch", path, "rows.csv", *options, "--out", "o.jsonl").exit_code == 0
    config = private_home / "config.toml"
    config.write_text(config.read_text().replace("embedder", "other"))
    assert "another model" in cli("batch", path, "rows.csv", *options, "--out", "o.jsonl").stderr


def test_an_untrusted_project_cannot_choose_the_server(server, given, write):
    write("promptforge.toml", f'embeddings = "theirs"\n[models.theirs]\nbase_url = "{server.base}"\n')
    assert "not trusted" in run_json(*given(FIND), "hotel")["error"]["message"] and not server.texts


@pytest.mark.parametrize("name", ["nonsense", "echo", "anthropic:claude", "local:a.gguf"])
def test_a_model_that_gives_no_embeddings_is_refused_at_once(name, server, given):
    assert cli("run", *given(FIND), "--embeddings", name).exit_code == 2


def search(tmp_path, call, files, **options):
    (tmp_path / "p.md").write_text(prompt(f"return json.encode(files.search({call}))", front=FRONT))
    return promptforge.run(tmp_path / "p.md", files=files, model="echo", **options)


def test_a_table_is_searched_by_row(tmp_path):
    files = {"e.csv": EXAMPLES + "a,b,c\n", "n.md": "holiday leave", "j.jsonl": '{"text": "days", "n": [1]}'}
    found = search(tmp_path, "'two leave', 1", files)
    row = {"text": "Two\nholiday days", "label": "leave"}
    assert found.data == [{"name": "e.csv", "line": 4, "text": "text: Two holiday days | label: leave", "row": row}]
    assert found.warnings[0].endswith("e.csv:7")
    assert search(tmp_path, "'leave', 5, {column = 'text'}", files).data == []
    found = search(tmp_path, "'days', 5, {column = 'text'}", files)
    assert [passage["row"] for passage in found.data] == [{"text": "days", "n": [1]}, row]


def test_a_file_that_is_a_table_only_by_name_is_searched_as_text(tmp_path):
    assert len(search(tmp_path, "'tide'", {"a.csv": "tide", "b.jsonl": "tide\nlow"}).data) == 2


@pytest.mark.parametrize(
    ("options", "said"),
    [("{column = 'txet'}", "has the column `txet`"), ("{colum = 'text'}", "no option `colum`"), ("'text'", "a table")],
)
def test_a_mistaken_option_is_refused(options, said, tmp_path):
    with pytest.raises(promptforge.PromptError, match=said):
        search(tmp_path, f"'x', 1, {options}", {"e.csv": EXAMPLES})


def test_a_pdfs_passage_has_its_page_and_a_line_of_the_files_text(tmp_path):
    lua = "local found = files.search('tides')[1] return json.encode({found.page, found.line, files.text('a.pdf')})"
    (tmp_path / "p.md").write_text(prompt(lua, front=FRONT))
    page, line, text = promptforge.run(tmp_path / "p.md", files={"a.pdf": pdf("Winds", "Tides")}, model="echo").data
    assert page == 2 and "Tides" in text.split("\n")[line - 1]


@pytest.mark.parametrize("embeddings", ["embedder", "none"])
def test_an_eval_does_not_find_a_row_among_its_own_examples(embeddings, server, given, write):
    lua = "return files.search(argv.q, 1, {column = 'text'})[1].row.label"
    files = {"e.csv": "text,label\nMy laptop broke,it\nmy laptop  BROKE.,it\nA laptop is slow,help\nA-100,valve\n"}
    given(lua, files, "args: {q: {type: string}}")
    write("rows.csv", "q,expected,found\nMy laptop broke,it,x\nA-100,in stock,x\n")
    write("e.eval.yaml", "promptforge_eval: 1\nfiles: [p.md]\ndata: rows.csv\nscores: {right: result == row.expected}")
    ran = cli("eval", "e.eval.yaml", "--files", "d", "--embeddings", embeddings, "--out", "o.jsonl")
    with open("o.jsonl") as lines:
        assert sorted(json.loads(line)["result"] for line in lines) == ["help", "valve"]
    assert " ms" not in ran.stdout  # an embedding is not the call whose time a variant is judged by
    assert "d/e.csv holds the row that is being scored" in ran.stderr
    assert run_json("p.md", "--files", "d", "-a", "q=My laptop broke", "--embeddings", embeddings)["result"] == "it"


def test_the_local_model_finds_a_paraphrase_for_nothing(tmp_path):
    found = search(tmp_path, "'How much vacation do I get?', 1", HANDBOOK, embeddings=LOCAL)
    assert found.data[0]["name"] == "b.md" and found.usage.cost == 0
