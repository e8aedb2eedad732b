"""Stored runs, recordings and batches go on, and nothing that they hold is paid for or performed twice."""

import pytest
from stored.expected import FORMATS, assert_kept, each_format, each_run, expected_of, is_done
from stored.sites import LATIN1_FOLDER, lines_of
from support.prompts import cli
from support.recorded import calls_in, cli_json


def assert_resumes(site, run, *words, typed=""):
    expected = run["resumed"]
    resumed = cli("resume", run["id"], "--json", *words, stdin=typed + run["typed_on_resume"])
    outcome = site.parse(resumed.stdout)
    assert site.performed() == expected["performed"], resumed.stderr
    for field in ("ok", "result", "error", "usage", "logs"):
        assert_kept(expected["outcome"].get(field), outcome.get(field), field)
    assert resumed.exit_code == (0 if outcome["ok"] else 1)
    assert made_by_the_run(site, site.saved(run["name"])) == made_by_the_run(site, expected["saved"])


def made_by_the_run(site, saved):
    """0.1.0 also saved the files that a run was given and left alone."""

    def is_given(name, text):
        path = site.work / name.removeprefix("store/")
        return path.is_file() and path.read_bytes().decode("latin-1") == text

    return {name: text for name, text in saved.items() if not is_given(name, text)}


def answers_in(shown):
    return {(call["id"], call["ended"]) for call in calls_in(shown["steps"]) if "answer" in call}


def recording_of(run):
    return run["words"][run["words"].index("--record") + 1] if "--record" in run["words"] else None


@each_run(is_done)
def test_resuming_a_done_run_gives_its_result(site, run):
    assert_resumes(site, run)
    assert site.is_untouched()


@each_run(lambda run: run["shown"]["status"] == "waiting")
def test_a_stored_question_has_an_id_that_lasts_until_it_is_answered(site, run):
    waiting = cli_json("runs", "show", run["id"])["waiting"]
    assert cli_json("resume", run["id"], "--answer", "bye", "--question", "0" * 12)["error"]["kind"] == "Usage"
    assert cli_json("resume", run["id"], "--no-input")["waiting"] == waiting
    assert_resumes(site, run, "--answer", run["typed_on_resume"].strip(), "--question", waiting["id"])


@each_run(lambda run: not is_done(run))
def test_an_unfinished_run_resumes_and_then_shows(site, run):
    if run["shown"]["folder"].endswith(LATIN1_FOLDER) and not (site.work / LATIN1_FOLDER).is_dir():
        pytest.skip("this file system takes only UTF-8 names")
    assert_resumes(site, run, *(["--yes"] if run["was_acting"] else []))

    outcome, shown = run["resumed"]["outcome"], cli_json("runs", "show", run["id"])
    assert shown["status"] == ("done" if outcome["ok"] else "failed")
    assert shown["result"] == outcome.get("result")
    assert not shown["incomplete"]
    assert answers_in(shown) >= answers_in(run["shown"])
    assert cli("runs", "show", run["id"]).exit_code == 0

    assert cli_json("resume", run["id"]).get("result") == outcome.get("result")
    if recording := recording_of(run):
        replayed = cli("test", site.work / recording)
        assert replayed.exit_code == 0, replayed.stderr
    assert site.performed() == run["resumed"]["performed"]


@each_run(lambda run: run["was_acting"])
def test_what_was_in_flight_is_repeated_only_after_a_yes(site, run):
    for words, typed in ((["--no-input"], ""), ([], "n\n")):
        refused = cli("resume", run["id"], *words, stdin=typed)
        assert refused.exit_code == 1
        assert "may have acted" in refused.stderr
        assert site.performed()["acts"] == []
    assert_resumes(site, run, typed="y\n")


# From format 2 on, a reply belongs to its server's address, and each test's server has another.
@each_run(is_done, formats=[folder for folder in FORMATS if folder.name == "format1"])
def test_reuse_pays_for_no_reply_again(site, run, monkeypatch, refactoring):
    if refactoring == "reword_system_text" and run["words"][0].endswith(".yaml"):
        pytest.skip("a new run sends the new text, so its requests are new")
    monkeypatch.chdir(site.work)
    outcome = cli_json("run", *run["words"], "--reuse", run["id"], stdin=run["typed"])
    assert outcome.get("result") == run["shown"]["result"], outcome
    never_answered = {"Take your time."}
    reworded = {"Read this page.", "tool results"}  # they hold an envelope, in which edition 1 escaped every `<`
    assert set(site.performed()["requests"]) <= never_answered | reworded


@each_run(lambda run: is_done(run) and recording_of(run))
def test_a_recording_replays(site, run):
    recording = site.work / recording_of(run)
    tested = cli("test", recording)
    assert tested.exit_code == 0, tested.stderr
    assert cli_json("run", site.work / run["words"][0], "--replay", recording)["result"] == run["shown"]["result"]
    assert site.is_untouched()


@each_format
@pytest.mark.parametrize("name", ["table", "folder"])
def test_a_batch_does_only_its_missing_rows(site, fixtures, name, monkeypatch):
    monkeypatch.chdir(site.work)
    expected, results = expected_of(fixtures)["batches"][name], site.work / f"{name}.results.jsonl"
    first_success = results.read_bytes().splitlines()[0]

    finished = cli(*expected["words"])

    assert finished.exit_code == 0, finished.stderr
    assert site.performed() == expected["performed"]
    assert [line["result"] for line in lines_of(results)] == expected["results"]
    assert results.read_bytes().splitlines()[0] == first_success


@pytest.mark.parametrize("fixtures", FORMATS[:1], ids=["format1"])
def test_reuse_last_finds_a_stored_run(site, fixtures, monkeypatch):
    monkeypatch.chdir(site.work)
    runs = [run for run in expected_of(fixtures)["runs"].values() if run["words"][0] == "survey.md"]
    latest = max(runs, key=lambda run: run["shown"]["started"])
    cli("run", *latest["words"], "--reuse", latest["id"], stdin=latest["typed"])
    by_id = site.performed()["requests"]
    cli("runs", "rm", cli_json("runs")[0]["id"])
    site.server.requests.clear()
    by_last = cli("run", *latest["words"], "--reuse=last", stdin=latest["typed"])
    assert "Replies reused" in by_last.stderr and "Replies reused: 0" not in by_last.stderr
    assert site.performed()["requests"] == by_id
