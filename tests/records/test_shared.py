"""What is particular to records in PostgreSQL: leases, lost connections, poolers and the address."""

import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from support.evals import write_eval
from support.postgres import PASSWORD, free_port, sql
from support.prompts import cli, prompt
from support.recorded import asked, asking, cli_json, fanning
from support.scripted import last_text

import promptforge
from promptforge.journal import postgres as shared
from promptforge.journal.jobs import Job, JobRecord, JobRow, latest_job
from promptforge.journal.postgres_pool import Pool
from promptforge.journal.replies import ReplyIndex
from promptforge.runtime.runtime import Runtime

TWO_CALLS = asking("return models.infer('a') .. models.infer('b')")
PAYS = asking(
    "models.infer('a') tools.call('shop/till/pay', {}) return models.infer('b')", front="plugins: [shop/till]"
)


@pytest.fixture
def till():
    def pay():
        """Pays."""
        pay.count += 1

    pay.count, pay.plugins = 0, {"shop/till": promptforge.Plugin([pay])}
    return pay


@pytest.fixture
def freeze(shared_records, monkeypatch):
    """To the database, a frozen process is one whose lease has run out."""
    monkeypatch.setattr(shared, "LEASE_SECONDS", 6000.0)  # so that none is renewed during a test
    return lambda: sql(shared_records, "UPDATE leases SET ends = now()")


async def until(condition):
    async with asyncio.timeout(60):
        while not await asyncio.to_thread(condition):
            await asyncio.sleep(0.01)


def test_another_machine_goes_on_with_a_run_and_reuses_its_replies(
    shared_records, server, write, monkeypatch, tmp_path
):
    server.script = [{"match": "b", "status": 400}]
    assert not cli_json("run", write("p.md", TWO_CALLS))["ok"]
    first_home = Path(os.environ["PROMPTFORGE_HOME"])
    monkeypatch.setenv("PROMPTFORGE_HOME", str(write("other/config.toml", server.config()).parent))
    (first_home / "config.toml").unlink()
    assert cli_json("resume")["result"] == cli_json("run", "p.md", "--reuse=any")["result"] == "echo: aecho: b"
    assert asked(server) == ["a", "b", "b"]
    assert not [*first_home.glob("records.db*"), *tmp_path.rglob("records.db*")]


def test_another_machine_has_a_batchs_rows_and_an_evals_replies(shared_records, server, write, monkeypatch):
    write_eval({"right": "result == row.expected"}, "text,expected\nc,d\ne,f\n")
    batch = "batch", write("q.md", TWO_CALLS), write("rows.csv", "text\nx\ny\n"), "--out=o.csv"
    assert cli(*batch, "--limit=1").exit_code == 0 and cli_json("eval", "e.yaml")["paid"]["calls"] == 2
    monkeypatch.setenv("PROMPTFORGE_HOME", str(write("other/config.toml", server.config()).parent))
    for path in Path().glob("o.csv*"):
        path.unlink()
    asked(server)
    assert cli(*batch).exit_code == 0 and Path("o.csv").read_text().count("echo: aecho: b") == 2
    assert cli_json("eval", "e.yaml")["paid"]["calls"] == 0 and asked(server) == ["a", "b"]


def test_a_slow_look_for_a_reply_does_not_miss_one_that_is_stored_meanwhile(shared_records, server, write, monkeypatch):
    file, find, has_looked = write("p.md", asking("return models.infer('a')")), ReplyIndex.find, threading.Event()
    server.script = [{"reply": "A", "held_until": has_looked}]

    async def find_slowly(*arguments):
        found = await find(*arguments)
        has_looked.set()
        await until(lambda: sql(shared_records, "SELECT 1 FROM runs WHERE status = 'done'"))
        await asyncio.sleep(0.1)
        return found

    async def main():
        async with promptforge.Runtime() as runtime:
            first = asyncio.create_task(runtime.arun(file, reuse="any"))
            await until(lambda: server.requests)
            monkeypatch.setattr(ReplyIndex, "find", find_slowly)
            return (await runtime.arun(file, reuse="any")).text, (await first).text

    assert asyncio.run(main()) == ("A", "A") and asked(server) == ["a"]


def test_an_owner_that_was_taken_for_dead_neither_writes_nor_acts(freeze, server, write, till):
    file, thawed = write("p.md", PAYS), threading.Event()
    server.script = [{"reply": "too late", "held_until": thawed}]

    async def main():
        async with promptforge.Runtime() as old, promptforge.Runtime() as new:
            frozen = asyncio.create_task(old.arun(file, plugins=till.plugins, run_id="one"))
            await until(lambda: server.requests)
            with pytest.raises(promptforge.PromptError, match="still running"):
                await new.arun(file, plugins=till.plugins, run_id="one")
            freeze()
            assert (await new.aruns())[0].status == "killed"
            assert (await new.arun(file, plugins=till.plugins, run_id="one")).text == "echo: b"
            thawed.set()
            with pytest.raises(promptforge.PromptError, match="taken over") as lost:
                await frozen
            assert lost.value.reason == "running"

    asyncio.run(main())
    shown = cli("runs", "show", "--json").stdout
    assert (till.count, "too late" in shown, promptforge.runs()[0].status) == (1, False, "done")


def test_a_freeze_just_after_the_commit_before_an_action_stops_that_too(
    shared_records, server, write, till, monkeypatch
):
    async def freeze(database):
        sql(shared_records, "UPDATE runs SET claim = 1")  # as a new owner does
        database.safe_seconds = 0  # so that it counts as a long freeze

    monkeypatch.setattr(shared.PostgresDatabase, "sync", freeze)
    with pytest.raises(promptforge.PromptError, match="taken over"):
        promptforge.run(write("p.md", PAYS), plugins=till.plugins)
    assert till.count == 0


def test_an_owner_that_nobody_replaced_goes_on(freeze, server, write):
    server.script = lambda _: freeze()
    assert cli_json("run", write("p.md", TWO_CALLS))["ok"] and cli_json("runs")[0]["status"] == "done"


def test_a_lease_is_renewed_while_a_run_only_waits(shared_records, server, write, monkeypatch):
    monkeypatch.setattr(shared, "LEASE_SECONDS", 0.3)
    renewed, ends = threading.Event(), set()
    server.script = [{"reply": "A", "held_until": renewed}]

    async def main():
        run = asyncio.create_task(promptforge.arun(write("p.md", TWO_CALLS)))
        await until(lambda: server.requests)
        await until(lambda: ends.update(sql(shared_records, "SELECT ends FROM leases")) or len(ends) > 3)
        renewed.set()
        return await run

    assert asyncio.run(main()).text == "Aecho: b"


def test_a_job_has_one_owner(freeze):
    def row(key):
        return JobRow(key, "", "done", 0, b"{}", 1)

    async def main():
        async with Runtime() as first, Runtime() as second:
            old, new = (JobRecord(own.journal, Job("j", "batch", "", "f", "j", 1.0)) for own in (first, second))
            await old.save()
            with pytest.raises(promptforge.PromptError, match="another process"):
                await new.save()
            freeze()
            assert (await latest_job(second.journal, file="f")).status == "killed"
            await new.add(row("new"))
            await new.save()
            old.job.status = "failed"
            with pytest.raises(promptforge.PromptError, match="taken over"):
                await old.add(row("old"))
                await old.save()
            assert [own.key async for own in new.each_row()] == ["new"]
            assert (await latest_job(second.journal, file="f")).status != "failed"

    asyncio.run(main())


def test_every_write_may_arrive_twice(shared_records, server, write, monkeypatch, till):
    send, is_repeat = Pool._write, threading.local()

    def lose_the_first_answer(*arguments, **named):
        answers = send(*arguments, **named)
        is_repeat.value = not getattr(is_repeat, "value", True)
        if not is_repeat.value:
            raise psycopg.OperationalError("the connection was lost")
        return answers

    cli("runs")
    monkeypatch.setattr(shared, "_PAUSE_SECONDS", 0)
    monkeypatch.setattr(Pool, "_write", lose_the_first_answer)
    server.script = [{"match": "b", "status": 400}]
    file, files = write("p.md", PAYS), {"one": "x" * 300_000, "two": "y" * 5000}
    with pytest.raises(promptforge.PromptError, match=r"400|rejected"):
        promptforge.run(file, plugins=till.plugins, run_id="one", files=files)
    assert promptforge.run(file, plugins=till.plugins, run_id="one", files=files).text == "echo: b"
    assert (till.count, asked(server)) == (1, ["a", "b", "b"])
    words = ["batch", write("q.md", asking("return models.infer(args)")), write("d.csv", "text\nc\nd\n"), "--out=o.csv"]
    assert (cli(*words).exit_code, cli(*words).exit_code, sorted(asked(server))) == (0, 0, ["c", "d"])
    assert cli("runs", "prune", "--older-than=0").stdout == "Removed 3 runs.\n"
    for table in ("runs", "log", "blobs", "uses", "blob_parts", "replies", "jobs", "job_rows"):
        assert sql(shared_records, f"SELECT * FROM {table}") == [], table


def test_a_crash_of_the_server_loses_nothing_even_if_it_is_set_to(postgres, shared_records, server, write):
    sql(shared_records, f"ALTER DATABASE {shared_records.rpartition('/')[2]} SET synchronous_commit = off")
    with ThreadPoolExecutor() as pool:

        def crash(request):
            if last_text(request) == "b":
                postgres.crash()
                pool.submit(postgres.start)

        server.script = crash
        assert cli_json("run", write("p.md", TWO_CALLS))["ok"]
    assert cli_json("runs", "show")["usage"]["calls"] == 2 and asked(server) == ["a", "b"]


def test_a_run_that_outlasted_our_patience_is_free_once_the_server_is_back(
    postgres, shared_records, server, write, monkeypatch
):
    monkeypatch.setattr(shared, "PATIENCE_SECONDS", 0.1)
    file = write("p.md", TWO_CALLS)
    server.script = lambda _: postgres.crash() if len(server.requests) == 2 else None

    async def main():
        async with promptforge.Runtime() as runtime:
            try:
                with pytest.raises(promptforge.PromptError, match="cannot be reached"):
                    await runtime.arun(file, run_id="one")
            finally:
                postgres.start()
            await until(lambda: sql(shared_records, "SELECT owner FROM runs") == [(None,)])
            return await runtime.arun(file, run_id="one")

    assert asyncio.run(main()).text == "echo: aecho: b" and asked(server) == ["a", "b", "b"]


def test_replicas_start_together_behind_pgbouncer(postgres, shared_records, server, write, monkeypatch):
    file = write("p.md", fanning(3))

    async def replica(number):
        async with promptforge.Runtime() as runtime:
            await asyncio.gather(*(runtime.arun(file, run_id=f"{number}-{own}") for own in range(5)))
            return (await runtime.arun(file, run_id=f"{number}-0")).text

    async def main():
        return await asyncio.gather(*map(replica, range(4)))

    with postgres.behind_pgbouncer(shared_records) as address:
        monkeypatch.setenv("PROMPTFORGE_RECORDS", address)
        assert asyncio.run(main()) == ["echo: arm 1,echo: arm 2,echo: arm 3"] * 4
        assert len(server.requests) == 60 and cli("runs", "prune", "--keep=1").stdout == "Removed 19 runs.\n"


def test_runs_share_commits_and_one_bad_name_fails_alone(shared_records, server, write):
    file, names = write("p.md", prompt("return 1")), [*map(str, range(60)), os.urandom(3000).hex()]
    cli("runs")

    async def main():
        async with promptforge.Runtime() as runtime:
            with psycopg.connect(shared_records) as other:
                other.execute("LOCK promptforge.uses")  # the runs gather, while their loop goes on
                runs = asyncio.gather(*(runtime.arun(file, run_id=name) for name in names), return_exceptions=True)
                await until(lambda: sql(shared_records, "SELECT 1 FROM pg_locks WHERE NOT granted"))
                assert (await runtime.arun(file, record=False)).text == "1"
            return await runs

    *good, bad = asyncio.run(main())
    assert {result.text for result in good} == {"1"} and isinstance(bad, promptforge.PromptError)
    [[commits]] = sql(shared_records, "SELECT count(DISTINCT xmin::text) FROM log")
    assert commits < 60


def test_a_large_file_is_sent_once_and_again_after_it_is_pruned(shared_records, server, write, monkeypatch):
    send, sizes = Pool.write, []

    def measure(pool, changes, is_alone):
        sizes.extend(len(value) for _, rows in changes for row in rows for value in row if isinstance(value, bytes))
        return send(pool, changes, is_alone)

    monkeypatch.setattr(Pool, "write", measure)
    file, files = write("p.md", prompt("return #store.read('big')")), {"big": "x" * 1_000_000}

    async def main():
        async with promptforge.Runtime() as first, promptforge.Runtime() as second:
            await asyncio.gather(*(first.arun(file, files=files) for _ in range(5)))
            await second.arun(file, files=files)
            assert sizes.count(1_000_000) == 1
            await second.aprune_runs(keep=0)
            await first.arun(file, files=files)

    asyncio.run(main())
    assert sizes.count(1_000_000) == 2 and cli_json("resume")["result"] == "1000000"


def test_the_address_is_the_users_to_choose(shared_records, server, write, private_home, monkeypatch):
    monkeypatch.delenv("PROMPTFORGE_RECORDS")
    monkeypatch.setenv("OWN", PASSWORD)
    setting = f'records = "{shared_records}"\n'.replace(PASSWORD, "${OWN}")
    write("project/promptforge.toml", setting)
    refused = cli("run", write("project/p.md", TWO_CALLS), "--config=project/promptforge.toml")
    assert "a project cannot choose where records are kept" in refused.stderr and PASSWORD not in refused.output
    write("own.toml", setting + server.config())
    run = cli_json("run", write("p.md", TWO_CALLS), "--config=own.toml", "--max-calls=1")["run"]
    assert sql(shared_records, "SELECT id FROM runs") == [(run,)] and cli_json("runs") == []
    assert cli_json("resume", "--config=own.toml", "--max-calls=2")["ok"]


def test_a_broken_configuration_hides_the_local_records_only_if_it_may_name_others(server, write, private_home):
    cli("run", write("p.md", TWO_CALLS))
    (private_home / "config.toml").write_text("broken [")
    assert len(cli_json("runs")) == 1
    (private_home / "config.toml").write_text(f'records = "postgresql://tester:{PASSWORD}@127.0.0.1/x\n')
    refused = cli("runs")
    assert "invalid TOML" in refused.stderr and PASSWORD not in refused.output


@pytest.mark.parametrize(
    ("address", "problem"),
    [
        ("postgresql://tester:{secret}@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("postgresql://tester@127.0.0.1:{closed}/x?password={secret}", "cannot be reached"),
        ("postgresql://tester:a@{secret}@127.0.0.1:{port}/x", "is not valid"),
        ("postgresql://tester:{secret}/a@127.0.0.1:{port}/x", "is not valid"),
        ("postgresql://tester:{secret}%zz@127.0.0.1:{port}/x", "is not valid"),
        ("mysql://tester:{secret}@127.0.0.1:{port}/x", "is not valid"),
    ],
)
def test_a_bad_address_is_explained_without_its_password(postgres, server, write, monkeypatch, address, problem):
    monkeypatch.setenv("PROMPTFORGE_RECORDS", address.format(secret="hunter2", port=postgres.port, closed=free_port()))
    for words in (["run", write("p.md", TWO_CALLS)], ["run", "p.md", "--json"], ["runs"]):
        failed = cli(*words)
        assert failed.exit_code and problem in failed.output and "hunter2" not in failed.output
    assert asked(server) == [] and cli_json("run", "p.md", "--no-record")["ok"]


def test_the_password_is_masked_where_a_run_shows_it(shared_records, server, write):
    server.script = [{"reply": shared_records}]
    cli("run", write("p.md", TWO_CALLS))
    cli("runs", "show", "--html", "page.html")
    shown = cli("runs", "show").output + Path("page.html").read_text()
    assert "tester:<key>@" in shown and PASSWORD not in shown


def test_a_newer_schema_and_a_users_own_tables_are_left_alone(shared_records, server, write):
    sql(shared_records, "CREATE TABLE public.runs (own text)")
    assert cli_json("run", write("p.md", TWO_CALLS))["ok"]
    sql(shared_records, "INSERT INTO formats VALUES (99)")
    assert "have format 99" in cli("run", "p.md").stderr and sql(shared_records, "SELECT * FROM public.runs") == []


def test_a_user_needs_only_the_schema(shared_records, server, write, monkeypatch):
    sql(shared_records, f"CREATE USER modest PASSWORD '{PASSWORD}'")
    monkeypatch.setenv("PROMPTFORGE_RECORDS", shared_records.replace("tester", "modest"))
    assert "let this user create the schema" in cli("run", write("p.md", TWO_CALLS)).stderr
    sql(shared_records, "CREATE SCHEMA promptforge AUTHORIZATION modest")
    assert cli_json("run", "p.md")["ok"]


def test_a_local_run_imports_nothing_of_postgresql(server, write):
    code = "import promptforge, sys; promptforge.run(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, write("p.md", TWO_CALLS)], text=True)
    assert "promptforge.journal.sqlite" in modules and "psycopg" not in modules and "journal.postgres" not in modules
