"""Stored runs list, show and go away as they did for the program that wrote them."""

from stored.expected import assert_run_kept, each_format, each_run, expected_of
from support.prompts import cli
from support.recorded import cli_json


def listed_ids():
    return [run["id"] for run in cli_json("runs", "-n", 1000)]


@each_format
def test_every_run_is_listed(site, fixtures):
    listed = site.parse(cli("runs", "-n", 1000, "--json").stdout)
    table = cli("runs", "-n", 1000).stdout.splitlines()[1 : len(listed) + 1]  # questions follow it
    for old, new, row in zip(expected_of(fixtures)["listed"], listed, table, strict=True):
        assert_run_kept(old, new)
        assert old["id"] in row
        assert old["status"] in row


@each_run()
def test_a_run_shows_whole_in_each_form(site, run):
    shown = run["shown"]
    assert_run_kept(shown, site.parse(cli("runs", "show", run["id"], "--json").stdout))

    text = cli("runs", "show", run["id"])
    assert text.exit_code == 0, text.stderr
    assert cli("runs", "show", run["id"], "--html", "page.html").exit_code == 0
    page = (site.root / "page.html").read_text(encoding="utf-8")
    sections = [step["name"] for step in shown["steps"] if step["kind"] == "section"]
    for part in [run["id"], *sections, *(shown["result"] or "").splitlines()]:
        assert part in text.stdout
        assert part in page
    assert site.is_untouched()


@each_format
def test_removing_runs_leaves_the_others_whole(site, fixtures):
    runs = expected_of(fixtures)["runs"]
    before = listed_ids()
    # These share their text and files with the runs that stay, and one was reused.
    removed = [runs[name]["id"] for name in ("survey-output-kept", "survey-failed", "build-killed-in-command")]
    assert (site.home / "runs" / removed[0]).is_dir()

    assert cli("runs", "rm", *removed).exit_code == 0

    assert listed_ids() == [run_id for run_id in before if run_id not in removed]
    assert not (site.home / "runs" / removed[0]).exists()
    for name in ("survey-done", "survey-reused", "build-done"):
        assert_run_kept(runs[name]["shown"], site.parse(cli("runs", "show", runs[name]["id"], "--json").stdout))


@each_format
def test_pruning_keeps_the_latest(site, fixtures):
    before = listed_ids()
    run = expected_of(fixtures)["runs"]["deploy-done"]
    count = before.index(run["id"]) + 1
    waiting = [own["id"] for own in expected_of(fixtures)["listed"] if own["status"] == "waiting"]  # never pruned

    assert cli("runs", "prune", "--keep", count, "--outputs").exit_code == 0
    assert listed_ids() == before[:count] + waiting
    assert_run_kept(run["shown"], site.parse(cli("runs", "show", run["id"], "--json").stdout))

    assert cli("runs", "prune", "--keep", 0, "--outputs").exit_code == 0
    assert listed_ids() == waiting
