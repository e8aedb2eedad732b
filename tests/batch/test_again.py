"""Running a batch again: what is kept, what is redone and what is refused."""

import pytest
from filelock import FileLock
from support.prompts import prompt

DOUBLES = prompt("return tostring(argv.n * 2)", front="args:\n  n: {type: integer}")
EDITED = DOUBLES.replace("* 2", "* 3")


def runs(batch):
    return {line["result"]: line["run"] for line in batch.lines if line["ok"]}


@pytest.mark.parametrize(
    ("data", "results"),
    [
        ("n\n1\n2\n3\n", ["2", "4", "6"]),
        ("n\n1\n3\n", ["2", "6"]),
        ("n\n1\n2\n3\n4\n", ["2", "4", "6", "8"]),
        ("n\n0\n3\n1\n", ["0", "6", "2"]),
        ("N;note\r\n1;a\r\n2;b\r\n3;c\r\n", ["2", "4", "6"]),
    ],
    ids=["fixed", "deleted", "appended", "moved", "saved otherwise"],
)
def test_successes_are_kept_when_the_data_is_mended(batch, data, results):
    assert batch(DOUBLES, "n\n1\ntwo\n3\n").exit_code == 1
    before = runs(batch)
    assert batch(DOUBLES, data).exit_code == 0
    assert batch.results == results
    assert [line["row"] for line in batch.lines] == list(range(1, len(results) + 1))
    assert before.items() <= runs(batch).items()


def test_equal_rows_each_get_a_run_and_a_failure_gets_one_line(batch):
    for _ in range(2):
        done = batch(DOUBLES, "n\n1\nx\n1\n")
    assert "3 rows: 0 succeeded, 1 failed, 2 done earlier" in done.stderr
    assert [line["row"] for line in batch.lines] == [1, 2, 3]
    assert batch.lines[0]["run"] != batch.lines[2]["run"]


def test_a_file_cut_anywhere_is_completed(batch):
    batch(DOUBLES, "n\n1\n2\n")
    whole = batch.out.read_bytes()
    first = whole.index(b"\n")
    for size in (0, 1, 9, first - 1, first, first + 1, first + 2, len(whole) - 2, len(whole) - 1):
        batch.out.write_bytes(whole[:size])
        assert batch(DOUBLES, None).exit_code == 0
        assert batch.results == ["2", "4"]
        assert batch.out.read_bytes().startswith(whole[:first]) == (size >= first or size == 0)


@pytest.mark.parametrize(
    ("source", "data", "words", "names", "cause"),
    [
        (EDITED, None, (), {}, "another version of p.md"),
        (DOUBLES, None, ("-m", "openai:x"), {}, "or of other -a, -m"),
        (EDITED, None, ("--keep-earlier",), {"file": "other.md"}, "holds the results of p.md over data.csv"),
        (DOUBLES, "n\n1\n5\n", (), {}, "rows that are not in data.csv"),
        (DOUBLES, "n\n7\n8\n9\n", (), {"name": "other.csv"}, "rows that are not in other.csv"),
    ],
)
def test_other_results_are_left_untouched(batch, source, data, words, names, cause):
    batch(DOUBLES, "n\n1\n2\n")
    before = batch.out.read_bytes()
    done = batch(source, data, *words, **names)
    assert (done.exit_code, batch.out.read_bytes()) == (2, before)
    assert cause in done.stderr


@pytest.mark.parametrize("content", ["my notes", '{"ok": true, "row": 1}\n', '{"mine": 1}', "[1]\n[2]\n", "\nnotes"])
def test_a_file_that_is_no_batchs_is_left_untouched(batch, content):
    batch.out.write_text(content)
    assert "is not a batch's result" in batch(DOUBLES, "n\n1\n").stderr
    assert batch.out.read_text() == content


def test_an_edited_prompt_goes_on_if_nothing_had_succeeded_or_when_told_to(batch):
    batch(DOUBLES.replace("* 2", "* nil"), "n\n1\n")
    assert batch(DOUBLES, None).exit_code == 0
    assert batch(EDITED, "n\n1\n2\n", "--keep-earlier").exit_code == 0
    assert batch.results == ["2", "6"]


def test_a_file_added_to_a_folder_is_the_only_one_run(batch):
    batch.write("docs/b.txt", "2")
    batch(DOUBLES, None, name="docs")
    before = runs(batch)
    batch.write("docs/a.txt", "1")
    batch(DOUBLES, None, name="docs")
    assert batch.results == ["2", "4"] and before.items() < runs(batch).items()


def test_two_batches_cannot_write_one_file(batch):
    with FileLock(batch.folder / ".out.jsonl.lock"):
        assert "another batch is writing" in batch(DOUBLES, "n\n1\n").stderr


def test_rewriting_keeps_a_link_and_the_mode(batch):
    real = batch.write("real.jsonl", "")
    real.chmod(0o600)
    batch.out.symlink_to(real)
    for data in ("n\nx\n2\n", "n\n1\n2\n"):
        batch(DOUBLES, data)
    assert (batch.out.is_symlink(), real.stat().st_mode & 0o777, batch.results) == (True, 0o600, ["2", "4"])
