"""The records when no file may grow past a limit, as on a full disk."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.prompts import PROGRAM, cli, prompt
from support.recorded import asking, cli_json

FORMAT_1 = Path(__file__).parents[1] / "stored/format1/home"


def limited(size, *words):
    import resource

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    # Python would leave bytecode files that are cut off at the limit.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(
        [*PROGRAM, *words], env=env, capture_output=True, text=True, preexec_fn=limit_file_size, check=False
    )


def stored_bytes(home):
    return b"".join(path.read_bytes() for path in home.glob("records.db*"))


@pytest.fixture
def two_runs(server, write):
    """A large run to remove, and the report of a small one to keep."""
    write("p.md", prompt("return 1"))
    write("big", "private " * 30_000)
    return cli_json("run", "p.md", "--files=big")["run"], cli_json("runs", "show", cli_json("run", "p.md")["run"])


def test_a_removal_with_no_room_takes_the_folders_and_says_so(two_runs, private_home):
    large, kept = two_runs
    download = private_home / "runs" / large / "downloads/file"
    download.parent.mkdir(parents=True)
    download.write_text("x")
    refused = limited(60_000, "runs", "rm", large)
    assert (refused.returncode, "free some, and try again" in refused.stderr) == (1, True)
    assert not download.exists()
    assert cli("runs", "rm", large).stdout == "Removed 1 run.\n"
    assert b"private " not in stored_bytes(private_home) and cli_json("runs", "show") == kept


def test_a_run_that_filled_the_disk_resumes(two_runs, server, write):
    write("long.md", asking("for i = 1, 40 do models.infer('call ' .. i) end return 'end'"))
    assert "cannot be written" in limited(120_000, "run", "long.md").stderr
    assert cli_json("resume")["result"] == "end" and len(server.requests) <= 41


def test_a_full_disk_stops_a_batch_which_then_goes_on(two_runs, server, write):
    write("row.md", asking("return #models.infer(args:rep(2000))"))
    words = "batch", "row.md", write("d.csv", "\n".join(map(str, range(301)))), "--out", "out.jsonl"
    stopped = limited(300_000, *words, "--concurrency", "2")
    assert (stopped.returncode, "cannot be written" in stopped.stderr, "Traceback" in stopped.stderr) == (
        1,
        True,
        False,
    )
    assert Path("out.jsonl").read_text().count('"ok":false') <= 2  # a row that had ended only warns
    assert cli(*words).exit_code == 0 and len(server.requests) <= 302


def test_records_with_no_room_to_migrate_are_left_whole(private_home):
    shutil.copytree(FORMAT_1, private_home, dirs_exist_ok=True)
    before = stored_bytes(private_home)
    assert "see that the disk has room" in limited(0, "runs").stderr
    assert stored_bytes(private_home) == before and cli_json("runs")
