"""A batch lives in the records: what is stored, and that no paid result is lost with a file."""

import asyncio
import json
import os

import pytest
from support.pipelines import source_of, step
from support.prompts import cli, prompt
from support.recorded import asked, asking
from support.scripted import ScriptedServer, last_text

import promptforge
from promptforge.base.paths import path_to_text
from promptforge.journal.jobs import JobRecord, latest_job
from promptforge.runtime.runtime import Runtime

pytestmark = pytest.mark.usefixtures("either_database")

ASKS = asking("return models.infer(args)")
SAY = prompt("return args")
KEY = "sk-0123456789abcdefgh"


@pytest.fixture
def server(private_home):
    with ScriptedServer(lambda request: {"reply": last_text(request)}) as server:
        (private_home / "config.toml").write_text(server.config())
        yield server


def stored(out):
    """The latest job of that file, and its lines."""

    async def read():
        async with Runtime() as runtime:
            job = await latest_job(runtime.journal, file=path_to_text(os.path.realpath(out)))
            rows = [row async for row in JobRecord(runtime.journal, job).each_row()] if job else []
            return job, [json.loads(row.line or "null") for row in rows]

    return asyncio.run(read())


def test_the_job_has_every_row_with_its_values_and_says_how_it_ended(batch):
    source = prompt("return tostring(argv.n)", front="args:\n  n: {type: integer}")
    batch(source, '{"n": 1, "note": "a"}\n[]\n{"n": 3}\n', "--fail-if", "result == '3'", name="d.jsonl")
    job, lines = stored(batch.out)
    assert lines == batch.lines and [line["values"] for line in lines] == [{"n": 1, "note": "a"}, {}, {"n": 3}]
    assert (job.name, job.status, job.total, lines[1]["run"]) == ("p.md over d.jsonl", "failed", 3, None)
    assert job.ending.items() >= {"succeeded": 2, "failed": 1, "verdicts": {"3": "fail"}, "exit_status": 1}.items()


@pytest.mark.parametrize(
    ("out", "removed"),
    [("r.jsonl", "r.jsonl"), ("r.csv", "r.csv"), ("r.csv", "r.csv.jsonl"), ("r.xlsx", "r.xlsx*")],
)
def test_a_file_that_is_gone_is_written_again_for_nothing(batch, server, out, removed):
    batch.out = batch.folder / out
    batch(ASKS, "text\na\nb\na\n")
    before = {path: path.read_bytes() for path in batch.folder.glob("r.*")}
    for path in batch.folder.glob(removed):
        path.unlink()
    assert batch(ASKS, None).exit_code == 0
    assert ({path: path.read_bytes() for path in batch.folder.glob("r.*")}, len(server.requests)) == (before, 3)


@pytest.mark.parametrize("out", ["r.jsonl", "r.csv"])
def test_an_edited_prompt_whose_results_are_gone_starts_a_new_job(batch, out):
    batch.out = batch.folder / out
    batch(SAY, "text\na\n")
    first, _ = stored(batch.out)
    batch.out.unlink()
    assert batch(prompt("return 'new'"), None).exit_code == 0
    second, [line] = stored(batch.out)
    assert (second.id != first.id, line["result"]) == (True, "new")


def test_a_table_is_not_replaced_by_another_prompts_when_only_its_lines_are_gone(batch):
    batch.out = batch.folder / "r.csv"
    batch(SAY, "text\na\n")
    before = batch.out.read_bytes()
    (batch.folder / "r.csv.jsonl").unlink()
    assert (batch(prompt("return 'new'"), None).exit_code, batch.out.read_bytes()) == (2, before)


def test_results_that_the_records_lack_are_adopted_and_a_deleted_line_is_redone(batch, server):
    batch(ASKS, "text\na\nb\n", "--no-record")
    assert stored(batch.out)[0] is None
    batch(ASKS, None)
    assert stored(batch.out)[1] == batch.lines
    batch.out.write_text(batch.out.read_text().splitlines(keepends=True)[1])
    batch(ASKS, None)
    assert (sorted(asked(server)), stored(batch.out)[1]) == (["a", "a", "b"], batch.lines)


@pytest.mark.parametrize("words", [(), ("--fresh",)])
def test_a_table_never_takes_another_batchs_file(batch, words):
    lines = batch.out = batch.folder / "z.csv.jsonl"
    batch(SAY, "text\na\n")
    before, batch.out = lines.read_bytes(), batch.folder / "z.csv"
    assert "holds another batch's" in batch(SAY, "text\na\nb\n", *words).stderr
    assert lines.read_bytes() == before


def test_fresh_leaves_a_file_that_is_no_batchs(batch):
    batch.out.write_text("my notes")
    assert (batch(SAY, "text\na\n", "--fresh").exit_code, batch.out.read_text()) == (2, "my notes")


def test_json_lines_under_a_tables_name_survive_a_refusal(batch, server):
    batch(ASKS, "text\na\n")
    batch.out, edited = batch.out.rename(batch.folder / "old.csv"), ASKS.replace("(args)", "('new')")
    assert batch(edited, None).exit_code == 2
    assert (batch(edited, None, "--keep-earlier").exit_code, asked(server)) == (0, ["a"])


@pytest.mark.parametrize(("data", "words"), [("dir\n{}\n", ()), ("word\na\n", ("-a", "dir={}"))], ids=["own", "shared"])
def test_rows_may_write_into_their_folder_and_nobody_else_may(batch, data, words):
    folder = batch.write("notes/a.txt", "old").parent
    writes = step("tag_a", "cmd", "echo more >> {d}/log; echo ok", val=[{"name": "d", "data": "dir"}])
    arguments = [{"name": "dir", "input": "path"}, {"name": "word", "input": "string", "default": "x"}]
    batch.out = folder / "out.csv"

    def run():
        own_words = [word.format(folder) for word in words]
        return batch(source_of(writes, args=arguments), data.format(folder), *own_words, file="p.yaml")

    assert (run().exit_code, run().exit_code, (folder / "log").read_text()) == (0, 0, "more\n")
    batch.write("notes/a.txt", "new")
    assert "--keep-earlier" in run().stderr


def test_repeated_rows_are_counted_and_can_be_paid_for_once(batch, server):
    said = batch(ASKS, "text\na\nb\na\na\n", "--dry-run").stderr
    assert "2 repeated rows" in said and "--reuse any" in said
    assert "repeated" not in batch(ASKS, None, "--reuse", "any").stderr
    assert (sorted(asked(server)), batch.results) == (["a", "b"], ["a", "b", "a", "a"])


def test_a_verdict_sees_a_key_that_the_results_mask_in_earlier_rows_too(batch, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    for _ in range(2):
        assert batch(SAY, f"text\n{KEY}\n", "--fail-if", "result:find('^sk') ~= nil").exit_code == 3
    assert batch.results == ["<key>"] and KEY not in json.dumps(stored(batch.out)[1])


def test_a_removed_run_takes_its_text_from_the_job_and_pruning_takes_the_job(batch):
    batch(SAY, "text\na\nb\n")
    cli("runs", "rm", batch.lines[0]["run"])
    assert stored(batch.out)[1] == [None, batch.lines[1]]
    cli("runs", "prune", "--keep", 1)
    assert stored(batch.out)[0]
    cli("runs", "prune", "--keep", 0)
    assert stored(batch.out)[0] is None


def test_a_batch_awaits_on_row_and_ends_with_its_runtime(batch):
    files, rows = (batch.write("p.md", ASKS), batch.write("d.csv", "text\na\nb\nc\n")), []

    async def main():
        is_stalled = asyncio.Event()

        async def model(messages):
            if rows:
                is_stalled.set()
                await asyncio.Event().wait()
            return "ok"

        async def on_row(number, line):
            rows.append(number)

        async with promptforge.Runtime() as runtime:
            task = asyncio.create_task(runtime.batch(*files, out=batch.out, model=model, on_row=on_row, concurrency=1))
            await is_stalled.wait()
        await asyncio.wait([task], timeout=30)
        return task.done()

    assert (asyncio.run(main()), rows, stored(batch.out)[0].status) == (True, [1], "interrupted")
