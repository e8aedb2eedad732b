"""`batch --out` as a table, and `--limit`."""

import csv
import json
import os
import shutil
import subprocess

import pytest
from python_calamine import CalamineWorkbook
from support.prompts import prompt
from support.scripted import ScriptedServer

SAY = prompt("if args == 'boom' then error('no good') end return args")
AWKWARD = ["007", "café 日本 😀", "=1+1", "+SUM(A1)", "@x", "-5", 'a;b,"c"\nd', "<r><t>x</t></r>", "http://a.example/"]


def lines_of(*texts):
    return "".join(json.dumps({"text": text}) + "\n" for text in texts)


def read_csv(path, separator=","):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, delimiter=separator))


def read_sheet(path):
    return CalamineWorkbook.from_path(str(path)).get_sheet_by_index(0, load_merged_cells=False).to_python()


@pytest.fixture
def table(batch):
    batch.out = batch.folder / "out.csv"
    return batch


def test_a_table_has_the_datas_columns_and_separator_then_the_result_and_its_fields(table):
    data = 'id;text\n007;"{""id"": 1, ""tags"": [""é""]}"\n008;boom\n'
    assert table(SAY, data, "--column", "text").exit_code == 1
    assert table.out.read_bytes().startswith(b"\xef\xbb\xbf")
    header, good, bad = read_csv(table.out, ";")
    assert header == ["id", "text", "result", "data.id", "tags", "error"]
    assert good == ["007", '{"id": 1, "tags": ["é"]}', '{"id": 1, "tags": ["é"]}', "1", '["é"]', ""]
    assert bad[:5] == ["008", "boom", "", "", ""] and "no good" in bad[5]


@pytest.mark.parametrize(
    ("price", "written"), [("2,50", ["1,234", "-0,0000001", "3"]), ("2.50", ["1.234", "-1e-07", "3"])]
)
def test_numbers_have_the_datas_own_decimal_mark(table, price, written):
    table(SAY, f'price;text\n{price};"{{""a"": 1.234, ""b"": -1e-7, ""c"": 3}}"\n', "--column", "text")
    assert read_csv(table.out, ";")[1][3:6] == written


def test_no_cell_of_a_csv_is_a_formula_or_drives_a_terminal(table):
    table(SAY, lines_of(*AWKWARD, " =2", "\x1b[2J\x00"), name="d.jsonl")
    results = [row[1] for row in read_csv(table.out)[1:]]
    assert results == ["007", AWKWARD[1], "'=1+1", "'+SUM(A1)", "'@x", *AWKWARD[5:], "' =2", r"\x1b[2J\x00"]


def test_a_workbook_keeps_text_as_text_and_cuts_what_excel_cannot_hold(table):
    table.out = table.folder / "out.xlsx"
    table(SAY, lines_of(*AWKWARD, "a\x01b", "😀" * 20_000, '{"n": 2.5, "big": 12345678901234567}'), name="d.jsonl")
    _, *rows, long, typed = read_sheet(table.out)
    assert [row[1] for row in rows] == [*AWKWARD, "a\x01b"]
    assert long[1].endswith("😀 [cut short]") and len(long[1].encode("utf-16-le")) <= 2 * 32_767
    assert typed[2:4] == [2.5, "12345678901234567"]


def test_a_column_of_plain_numbers_is_numeric_in_a_workbook(table):
    table.out = table.folder / "out.xlsx"
    table(SAY, "n,code,text\n1.5,12,a\n20,007,b\n", "--column", "text")
    assert [row[:2] for row in read_sheet(table.out)[1:]] == [[1.5, "12"], [20, "007"]]


@pytest.mark.skipif(not shutil.which("soffice"), reason="LibreOffice is not installed")
def test_libreoffice_shows_the_text_that_was_written(table):
    for name in ("book.xlsx", "text.csv"):
        table.out = table.folder / name
        table(SAY, lines_of(*AWKWARD), name="d.jsonl")
    profile = f"-env:UserInstallation={(table.folder / 'profile').as_uri()}"
    convert = ["--headless", "--convert-to", "csv:Text - txt - csv (StarCalc):44,34,76", "--outdir", "seen"]
    # With no window, LibreOffice does not look at the byte order mark, so it is told that the CSV is UTF-8.
    # The last option is the import dialog's "Format quoted field as text".
    for words in (["book.xlsx"], ["--infilter=CSV:44,34,76,1,,0,true", "text.csv"]):
        subprocess.run(["soffice", profile, *convert, *words], cwd=table.folder, check=True)
    assert [row[1] for row in read_csv(table.folder / "seen/book.csv")[1:]] == AWKWARD
    assert [row[1] for row in read_csv(table.folder / "seen/text.csv")[1:4]] == ["007", AWKWARD[1], "'=1+1"]


def test_a_limit_runs_the_first_rows_and_a_table_goes_on_until_it_is_started_afresh(table, private_home):
    ask = prompt("return models.infer(args)", front="models: {m: {}}").replace("return", "models.use('m') return")
    with ScriptedServer() as server:
        (private_home / "config.toml").write_text(server.config())
        for words, rows, calls in [(["--limit", 2], 2, 2), ([], 3, 3), (["--limit", 1], 3, 3)]:
            assert table(ask, "text\na\nb\nc\n", *words).exit_code == 0
            assert (len(read_csv(table.out)) - 1, len(server.requests)) == (rows, calls)
        table.out.unlink()
        assert "0 rows to go" in table(ask, None, "--dry-run").stdout
        assert "3 rows to go" in table(ask, None, "--dry-run", "--fresh").stdout and not table.out.exists()
        table(ask, None)
        assert (len(read_csv(table.out)) - 1, len(server.requests)) == (3, 3)
        table(ask, None, "--fresh")
        assert len(server.requests) == 6


def test_a_table_that_a_kill_left_behind_its_results_is_brought_up_to_date(table):
    table(SAY, "text\na\nb\n", "--limit", 1)
    early = table.out.read_bytes()
    table(SAY, None)
    table.out.write_bytes(early)
    assert "2 done earlier" in table(SAY, None).stderr
    assert [row[1] for row in read_csv(table.out)] == ["result", "a", "b"]
    assert not list(table.folder.glob("*edited*"))


def test_a_table_that_was_edited_is_kept(table):
    table(SAY, "text\na\n")
    table.out.write_text("my notes")
    os.utime(table.out, (0, 0))  # its time says nothing
    assert "out.edited-1.csv" in table(SAY, None).stderr
    assert (table.folder / "out.edited-1.csv").read_text() == "my notes"
    assert read_csv(table.out)[1] == ["a", "a", ""]


def test_json_lines_under_a_tables_name_are_taken_up(batch):
    batch(SAY, "text\na\n")
    batch.out = batch.out.rename(batch.folder / "old.csv")
    assert "1 done earlier" in batch(SAY, "text\na\nb\n").stderr
    assert [row[1] for row in read_csv(batch.out)] == ["result", "a", "b"]


@pytest.mark.parametrize(("name", "words"), [("out.txt", ".jsonl, .csv"), ("mine.csv", "mine.csv exists")])
def test_an_unknown_extension_and_somebody_elses_file_are_refused(batch, name, words):
    batch.out, mine = batch.folder / name, batch.write("mine.csv", "text\na\n")
    done = batch(SAY, "text\na\n")
    assert done.exit_code == 2 and words in done.stderr
    assert sorted(path.name for path in batch.folder.glob("*.*")) == ["data.csv", "mine.csv", "p.md"]
    assert mine.read_text() == "text\na\n"


def test_a_key_in_the_data_is_masked(table, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdefgh")
    table(SAY, "text\nsk-0123456789abcdefgh\n")
    assert read_csv(table.out)[1] == ["<key>", "<key>", ""]
    assert "0123456789" not in table.out.with_name(f"{table.out.name}.jsonl").read_text()


def test_with_no_record_an_untouched_table_is_not_taken_for_an_edited_one(table):
    for data in ("text\na\nboom\n", "text\na\nboom\nb\n", None):
        assert table(SAY, data, "--no-record").exit_code == 1
    assert not list(table.folder.glob("*edited*"))
