"""A run's destinations and its folder."""

import os
from pathlib import Path

import pytest
from support.pipelines import print_file, source_of, step, val
from support.prompts import cli, prompt
from support.recorded import asked, asking, cli_json

import promptforge

OUTPUT = "output: {path: a.txt, description: o}"


def test_resume_after_a_failed_save_saves_once(server, write):
    write(
        "p.md", asking("store.write('a.txt', models.infer('a')) store.write('z.txt', 'new') return 'ok'", front=OUTPUT)
    )
    write("out/z.txt", "from an earlier run")
    Path("out/a.txt").mkdir()
    failed = cli("run", "p.md", "--save=out", "--output=result.txt")
    assert failed.exit_code == 1 and "promptforge resume" in failed.stderr
    write("result.txt", "edited since")
    assert cli("resume").exit_code == 1

    Path("out/a.txt").rmdir()
    assert cli("resume").stdout == "ok\n"
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {"a.txt": "echo: a", "z.txt": "new"}
    assert (cli_json("runs")[0]["status"], cli_json("runs")[0]["error"]) == ("done", None)

    write("out/z.txt", "edited since")
    assert cli("resume").stdout == "ok\n"
    assert Path("out/z.txt").read_text() == Path("result.txt").read_text() == "edited since"
    assert asked(server) == ["a"]


def test_a_finished_run_saves_to_a_new_destination(server, write):
    cli("run", write("p.md", prompt("store.write('a.txt', 'kept')", front=OUTPUT)), "--save=first")
    assert cli("resume", "--save=second", "--output=o.txt").exit_code == 0
    assert Path("second/a.txt").read_text() == Path("o.txt").read_text() == "kept"


@pytest.mark.parametrize("record", [False, True])
def test_pruning_takes_a_runs_folder_only_once_the_run_is_over(record, server, write, private_home):
    server.pages["/page.txt"] = {"headers": {"Content-Type": "text/plain"}, "body": "a page"}
    (private_home / "config.toml").write_text(f'[web]\nallow = ["{server.base}"]')
    fetches = step("tag_page", "value", "{v}", val("v", f"{server.base}/page.txt", mods="fetch"))
    write("p.yaml", source_of(fetches, step("tag_read", "cmd", print_file("{p}"), val("p", "tag_page"), ask=True)))

    def prune_and_agree(_):
        return cli("runs", "prune", "--older-than=0").exit_code == 0

    assert promptforge.run("p.yaml", record=record, confirm=prune_and_agree).text == "a page"
    cli("runs", "prune")
    assert len(os.listdir(private_home / "runs")) == 1
    cli("runs", "prune", "--older-than=0")
    assert os.listdir(private_home / "runs") == []


@pytest.mark.parametrize("draft", ["first draft", "\ufefffirst draft\r\n"])
def test_save_writes_only_what_the_run_wrote(server, write, draft):
    write("notes/a.txt", draft)
    write("p.md", asking("store.write('b.txt', models.infer(store.read('notes/a.txt')))"))
    cli("run", "p.md", "--files=notes", "--save=out")
    assert os.listdir("out") == ["b.txt"]


def test_save_keeps_an_edit_of_a_file_that_the_run_changed_too(server, write, private_home):
    write("notes/a.txt", "first draft")
    write("p.md", prompt("store.write('notes/a.txt', 'new')"))
    cli("run", "p.md", "--files=notes")
    write("notes/a.txt", "an afternoon of edits")
    (warning,) = cli_json("resume", "--save=.")["warnings"]
    (copy,) = private_home.glob("runs/*/replaced/*")
    assert str(copy) in warning
    assert (Path("notes/a.txt").read_text(), copy.read_text()) == ("new", "an afternoon of edits")


def test_save_keeps_any_other_file_that_it_replaces(server, write, private_home):
    write("p.md", prompt("store.write('README.md', 'new')"))
    write("README.md", "mine")
    first, again = cli("run", "p.md", "--save=."), cli("run", "p.md", "--save=.")
    (copy,) = private_home.glob("runs/*/replaced/*")
    assert copy.read_text() == "mine" and str(copy.parent) in first.stderr and "replaced" not in again.stderr


@pytest.fixture
def replace_notes(server, write, private_home):
    """Gives a function that runs a pipeline which writes over a file, and returns the copy of that file."""

    def run(*options):
        write("notes.txt", "a year of notes")
        cli(
            "run",
            write("p.yaml", source_of(step("out", "value", "{v}", val("v", "new", mods="file:notes.txt")))),
            *options,
        )
        (copy,) = private_home.glob("runs/*/replaced/*")
        return copy

    return run


@pytest.mark.parametrize("options", [[], ["--no-record"]])
def test_pruning_spares_the_only_copy_of_a_replaced_file(replace_notes, private_home, options):
    copy = replace_notes(*options)
    assert f"Kept 1 run with a replaced file in {copy.parent}," in cli("runs", "prune", "--keep=0").stdout
    assert copy.read_text() == "a year of notes"
    cli("runs", "prune", "--keep=0", "--outputs")
    assert not list(private_home.glob("runs/*")) and cli_json("runs") == []


def test_removing_a_run_leaves_only_the_files_that_it_replaced(replace_notes):
    copy = replace_notes()
    folder = copy.parent.parent
    (folder / "downloads").mkdir()
    assert f"Removed 1 run.\nKept {copy.parent}," in cli("runs", "rm", folder.name).stdout
    assert cli_json("runs") == [] and os.listdir(folder) == ["replaced"]
    cli("runs", "prune", "--keep=0")
    assert copy.read_text() == "a year of notes"


@pytest.mark.parametrize("options", [[], ["--no-record"]])
def test_pruning_spares_the_only_copy_of_an_output(server, write, private_home, options):
    cli("run", write("p.md", prompt("store.write('a.txt', 'costly')", front=OUTPUT)), *options)
    assert "Kept 1 run with an output" in cli("runs", "prune", "--keep=0").stdout
    assert [path.read_text() for path in private_home.glob("runs/*/a.txt")] == ["costly"]
    cli("runs", "prune", "--keep=0", "--outputs")
    assert not list(private_home.glob("runs/*")) and cli_json("runs") == []


def test_a_file_that_the_run_deleted_stays_and_is_named(server, write):
    write("old.txt", "x")
    path = write("p.md", asking("store.write('new.txt', store.read('old.txt')) store.delete('old.txt')"))
    result = cli("run", path, "--files", "old.txt", "--save", ".")
    assert Path("new.txt").read_text() == Path("old.txt").read_text() == "x"
    assert "still has what the run deleted: old.txt" in result.stderr
