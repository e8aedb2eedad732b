import asyncio
import json
import os
import random
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from support.prompts import PROGRAM, cli, prompt
from support.recorded import asked, asking, cli_json, fanning
from support.runtime import in_records

import promptforge
from promptforge.config.reader import load_config
from promptforge.contract.limits import Limits
from promptforge.contract.spec import RunSpec
from promptforge.formats import parse_program
from promptforge.journal import sqlite as database
from promptforge.journal.listing import Filter
from promptforge.runtime.runtime import Runtime
from promptforge.view.records import Records
from promptforge.view.run_list import Window

CHAIN = asking("local out = '' for i = 1, 40 do out = out .. models.infer('call ' .. i) end return out")
CHAIN_RESULT = "".join(f"echo: call {number}" for number in range(1, 41))


def connect(home):
    return closing(sqlite3.connect(home / "records.db", isolation_level=None, check_same_thread=False))


def test_records_are_private_and_hold_no_key(server, write, private_home, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-very-private")
    (private_home / "config.toml").write_text(server.config(api_key_env="MY_KEY"))
    modes = {}

    def look(_):
        modes.update({path.name: path.stat().st_mode & 0o77 for path in private_home.rglob("*")})
        return {"status": 401, "body": '{"error": {"message": "bad key sk-very-private"}}'}

    server.script = look
    cli("run", write("p.md", CHAIN))
    if os.name == "posix":  # on Windows the user's own folders are private, and files have no modes
        assert {name for name, mode in modes.items() if mode} <= {"config.toml"} and "records.db-wal" in modes
    assert b"sk-very-private" not in (private_home / "records.db").read_bytes()


def test_an_action_starts_only_once_its_call_is_on_the_disk(server, write, private_home, monkeypatch):
    """A power cut keeps what the log held when it was last flushed."""
    flushed, seen = [b""], []

    def pay():
        """Pays."""
        seen.append(flushed[-1].count(b'"tool","Main"') > 0)

    monkeypatch.setattr(database, "_flush_to_disk", lambda path: flushed.append(Path(path).read_bytes()))
    source = asking("models.infer('a') tools.call('shop/till/pay', {}) models.infer('b')", front="plugins: [shop/till]")
    promptforge.run(write("p.md", source), plugins={"shop/till": promptforge.Plugin([pay])})
    assert (seen, len(flushed)) == ([True], 2)


def test_several_processes_record_at_once(either_database, server, write):
    words = [*PROGRAM, "run", write("p.md", CHAIN)]
    processes = [subprocess.Popen(words, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert [process.communicate()[0] for process in processes] == [CHAIN_RESULT + "\n"] * 4
    assert [cli_json("runs", "show", run["id"])["result"] for run in cli_json("runs")] == [CHAIN_RESULT] * 4


def test_a_lock_is_waited_for_without_stalling_other_work(server, write, private_home):
    cli("run", write("p.md", prompt("return 1")))

    async def run(other):
        async with Runtime(load_config(None)) as runtime:
            other.execute("BEGIN IMMEDIATE")
            task = asyncio.create_task(runtime.run(RunSpec(parse_program(CHAIN, "p.md", Limits()))))
            await asyncio.sleep(0.1)
            assert not task.done() and not server.requests
            other.execute("COMMIT")
            return await task

    with connect(private_home) as other:
        assert asyncio.run(run(other)).result == CHAIN_RESULT


def test_a_lock_that_stays_stops_the_run_and_it_resumes(server, write, private_home, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE_SECONDS", 0.1)
    with connect(private_home) as other:
        server.script = lambda _: len(server.requests) == 5 and other.execute("BEGIN IMMEDIATE") and None
        error = cli_json("run", write("p.md", CHAIN))["error"]
        assert "locked by another program" in error["message"] and "--no-record" in error["hint"]
        assert cli_json("runs")[0]["status"] == "killed"
    assert (cli_json("resume")["result"], len(server.requests)) == (CHAIN_RESULT, 41)


def test_a_full_disk_stops_the_run_and_it_resumes(server, write):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (120_000, 120_000))

    words = [*PROGRAM, "run", write("p.md", CHAIN), "--json"]
    ended = subprocess.run(words, capture_output=True, preexec_fn=limit_file_size, check=False)
    error = json.loads(ended.stdout)["error"]
    assert "cannot be written" in error["message"] and "the disk has room" in error["hint"]
    assert 0 < len(server.requests) < 40
    assert cli_json("resume")["result"] == CHAIN_RESULT and len(server.requests) <= 41


@pytest.mark.parametrize("seed", range(3))
def test_damage_gives_a_message_and_never_a_wrong_result(seed, server, write, private_home):
    cli("run", write("p.md", CHAIN), "--max-calls=39")
    path, rng, messages = private_home / "records.db", random.Random(seed), set()
    sound = path.read_bytes()
    used = [position for position, byte in enumerate(sound) if byte]
    for _ in range(40):
        damaged = bytearray(sound)
        damaged[rng.choice(rng.choice([used, used[:1500]]))] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged)
        cli("runs")
        cli("runs", "show")
        resumed = cli_json("resume", "--max-calls=99")
        assert resumed.get("result", CHAIN_RESULT) == CHAIN_RESULT
        messages.add("" if resumed["ok"] else resumed["error"]["message"])
    assert any("damaged" in message for message in messages)


def test_a_file_that_is_no_database_or_a_newer_one_is_left_alone(server, write, private_home):
    with connect(private_home) as newer:
        newer.execute("PRAGMA user_version = 99")
    assert "have format 99" in cli("run", write("p.md", CHAIN)).stderr
    (private_home / "records.db").write_text("not a database" * 100)
    assert "are damaged" in cli("run", "p.md").stderr and asked(server) == []
    assert cli_json("run", "p.md", "--no-record")["result"] == CHAIN_RESULT


def test_an_older_format_is_migrated(server, write, private_home, monkeypatch):
    cli("run", write("p.md", CHAIN))
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, ("CREATE TABLE added (x)",)])
    assert cli_json("resume")["result"] == CHAIN_RESULT
    with connect(private_home) as db:
        assert db.execute("SELECT count(*) FROM added").fetchone() == (0,)


def test_removing_runs_frees_their_folders_and_shared_files(server, write, private_home):
    write("p.md", prompt("store.write('o', 'x')", front="output: {path: o, description: d}"))
    write("big", "private " * 100_000)
    first, second, third = (cli_json("run", "p.md", "--files=big")["run"] for _ in range(3))
    assert 800_000 < (private_home / "records.db").stat().st_size < 1_000_000
    assert cli("runs", "rm", first, "unknown").exit_code == 2 and len(cli_json("runs")) == 3
    assert cli("runs", "rm", first).stdout == "Removed 1 run.\n"
    assert cli("runs", "prune").stdout == "Removed 0 runs.\n"
    assert cli_json("runs", "show", second)["store"]["big"].startswith("private")
    cli("runs", "prune", "--keep=1", "--outputs")
    assert (
        [path.name for path in (private_home / "runs").iterdir()] == [run["id"] for run in cli_json("runs")] == [third]
    )
    cli("runs", "prune", "--older-than=0", "--outputs")
    left = (private_home / "records.db").read_bytes()
    assert len(left) < 100_000 and b"private " not in left


def test_many_runs_leak_no_descriptors(server, private_home):
    program = parse_program(fanning(2), "p.md", Limits())

    async def run(count):
        async with Runtime(load_config(None)) as runtime:
            outcomes = await asyncio.gather(*(runtime.run(RunSpec(program)) for _ in range(count)))
            assert {outcome.result for outcome in outcomes} == {"echo: arm 1,echo: arm 2"}

    for _ in range(5):
        asyncio.run(run(10))
    assert not [file for file in psutil.Process().open_files() if str(private_home) in file.path]
    assert list((private_home / "owners").iterdir()) == []
    assert [len(cli_json("runs", *words)) for words in ([], ["-n99"])] == [20, 50]


def test_the_list_of_runs_is_filtered_and_sums_up_each_job(either_database, server, write, private_home):
    (private_home / "config.toml").write_text(server.config() + "prices = {input = 10, output = 0}")
    server.script = lambda _: {"reply": "x", "usage": {"prompt_tokens": 1000, "completion_tokens": 1}}
    alone = cli_json("run", write("Alone.md", prompt("return 1")))["run"]
    source = asking("models.infer(args) assert(args ~= 'c', 'a \\0 in an error')")
    cli("batch", write("p.md", source), write("d.csv", "text\na\nb\nc\n"), "--out=out.jsonl")

    async def look():
        async with Runtime() as runtime:
            await runtime.journal.latest(1)
            records = Records(runtime)

            async def listed(start=0, **wanted):
                return (await asyncio.to_thread(records.run_list.page, Filter(**wanted), Window(start)))["entries"]

            batch, run = await listed()
            assert (run["id"], batch["counts"], batch["cost"]) == (alone, "3 rows: 2 succeeded, 1 failed", "$0.03")
            assert await listed(text="alone.MD") == await listed(1) == [run]
            [failed] = await listed(status="failed", group=batch["group"])
            assert await listed(text=failed["id"][-12:], status="failed") == [batch]

            job = (await records.job(batch["id"])).job
            job.status, job.ending = "killed", {}  # so that it is summed up from its runs and rows
            for wanted in (Filter(text="IN AN ERROR"), Filter(status="failed")):
                page = await asyncio.to_thread(records.job_view.page, job, wanted, Window())
                assert [row["run"] for row in page["entries"]] == [failed["id"]]
                assert (page["summary"]["counts"], page["summary"]["cost"]) == ("3 rows: 2 done, 1 failed", "$0.03")

    asyncio.run(look())
    assert len(promptforge.runs(None)) == 4


def test_removing_a_run_leaves_what_others_share_with_it(either_database, server, write):
    file = write("p.md", prompt("return store.read('a') .. store.read('b') .. store.read('c')"))
    texts = {name: name * 3000 for name in "abc"}
    listed, moved = texts, {"b": texts["b"], "c": texts["c"], "a": texts["a"]}  # all but the last go into a list
    runs = [promptforge.run(file, files=files).run for files in (listed, moved, listed)]
    while runs:
        promptforge.remove_runs(runs.pop(0))
        assert all(cli_json("runs", "show", run)["store"] == texts for run in runs)
    for table in ("log", "blobs", "uses", "blob_parts"):
        assert in_records(f"SELECT * FROM {table}") == []
