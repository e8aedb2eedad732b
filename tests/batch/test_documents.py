"""Rows that are files, and the columns of what is found in them."""

import csv
import datetime
import json
import random
import sqlite3

import pytest
from python_calamine import CalamineWorkbook
from support.pdfs import pdf
from support.prompts import cli, prompt
from support.workbooks import xlsx

import promptforge
from promptforge.contract.effects import EffectError
from promptforge.documents.extract import file_text
from promptforge.documents.tables import table_rows

AS_TEXT = prompt("return args")
AS_INPUT = prompt("return store.read('doc')", front="input: {path: doc, description: d}")
IN_STORE = prompt("return files.text(files.list()[1])", front="plugins: [promptforge/files]")
EACH_WAY = pytest.mark.parametrize("source", [AS_TEXT, AS_INPUT, IN_STORE], ids=["text", "input", "store"])
TAKES_Q = prompt("return argv.q", front="args: {q: {type: string}}")


@EACH_WAY
def test_an_unread_page_is_a_warning_on_its_row(batch, source):
    batch.write("in/a.pdf", pdf("One", ""))
    batch.write("in/b.pdf", pdf("Whole"))
    batch(source, None, name="in")
    assert [[text.partition(": ")[2] for text in line["warnings"]] for line in batch.lines] == [
        ["no text on page 2"],
        [],
    ]


@EACH_WAY
def test_a_column_names_each_rows_file(batch, source):
    batch.write("in/a.pdf", pdf("One"))
    outside = batch.write("b.txt", "Two")
    batch(source, f"Scan,label\nin/a.pdf,1\n{outside},2\ngone.pdf,3\n,4\n", "--file-column", "scan")
    assert batch.results == ["One", "Two", f"! there is no file {batch.folder / 'gone.pdf'}", "! the row names no file"]
    assert batch.lines[0]["values"] == {"Scan": "in/a.pdf", "label": "1"}


def test_other_columns_still_give_arguments_and_a_missing_one_is_refused(batch):
    source = prompt("return argv.scan .. argv.n", front="args: {n: {type: integer}, scan: {type: string}}")
    batch.write("a.txt", "A")
    assert "there is no column `scna`" in batch(AS_INPUT, "scan,n\na.txt,7\n", "--file-column", "scna").stderr
    batch(source, '{"scan": "a.txt", "n": 7}', "--file-column", "scan", name="d.jsonl")
    assert batch.results == ["A7"]


def test_an_eval_scores_files_against_labels_and_sees_an_edit(batch):
    batch.write("p.md", IN_STORE)
    batch.write("d.csv", "scan,total\na.pdf,12\n")
    text = "promptforge_eval: 1\nfiles: [p.md]\ndata: d.csv\nfile_column: scan\nscores: {right: result == row.total}"
    for total, mean in ("12", 1), ("13", 0):
        batch.write("a.pdf", pdf(total))
        report = json.loads(cli("eval", batch.write("e.eval.yaml", text), "--json").stdout)
        assert report["variants"][0]["scores"]["right"]["mean"] == mean


@pytest.mark.parametrize(
    "schema",
    [
        """[[{"properties": {"total": {}, "note": {}, "seller": {"properties": {"name": {}, "city": {}}}}}]]""",
        """{properties = {total = true, note = true, seller = {properties = {name = true, city = true},
        required = {'name', 'city'}}}, required = {'total', 'note', 'seller'}}""",
    ],
    ids=["JSON", "Lua"],
)
def test_nested_fields_get_columns_in_the_schemas_order(batch, schema):
    lua = f"models.default('m') local v = json.infer(args, {schema}) "
    lua += "if args == 'a' then v.note = nil end return json.encode(v)"
    sellers = {"a": None, "b": {"city": "Bern", "name": "Ott"}}

    def model(messages):
        return json.dumps({"seller": sellers[messages[0]["content"]], "note": ["x"], "total": 1})

    file, data, out = (
        batch.write("p.md", prompt(lua, front="models: {m: {}}\nplugins: [promptforge/json]")),
        batch.write("d.csv", "q\na\nb\n"),
        batch.folder / "o.csv",
    )
    promptforge.batch(file, data, out=out, model=model, max_calls=1)
    header, _, second = csv.reader(out.read_text("utf-8-sig").splitlines())
    assert header == ["q", "result", "total", "note", "seller.name", "seller.city", "error"]
    assert second[2:6] == ["1", '["x"]', "Ott", "Bern"]
    run = json.loads(out.with_suffix(".csv.jsonl").read_text().splitlines()[1])["run"]
    assert list(json.loads(cli("resume", run, "--json").stdout)["data"]) == ["total", "note", "seller"]


def test_dates_and_booleans_go_from_workbook_to_workbook(batch):
    row = ["a", datetime.date(2024, 2, 1), datetime.datetime(2024, 2, 1, 9, 30), True, "TRUE"]
    batch.out = batch.folder / "out.xlsx"
    batch(TAKES_Q, xlsx(Data=[["q", "day", "when", "paid", "word"], row]), name="d.xlsx")
    assert CalamineWorkbook.from_path(batch.out).get_sheet_by_index(0).to_python()[1][:5] == row


def test_hidden_rows_and_links_are_told(batch):
    def edit(sheet):
        sheet.set_row(2, None, None, {"hidden": True})
        sheet.write_url("A2", "https://a.test/?x=1&y=2#top", string="open")

    data = xlsx(Data=[["q"], ["open"], ["closed"]], edit=edit)
    assert file_text("a", data).endswith("| open |\n| (hidden) closed |\n\n[Link at A2: https://a.test/?x=1&y=2#top]")
    assert "1 row that the sheet hides, from line 3" in batch(TAKES_Q, data, name="d.xlsx").stderr


def test_a_merged_cell_counts_once_for_each_of_its_rows():
    rows = [[None, number] for number in range(20_000)]
    data = xlsx(Data=rows, edit=lambda sheet: sheet.merge_range("A1:A20000", "x" * 30_000))
    with pytest.raises(EffectError, match="expands to 572 MiB"):
        file_text("a", data)


def test_a_table_gives_its_rows_by_name_and_line():
    rows = table_rows("a.csv", b'Title\ntext;n\n"a\nb";1\nc;2;3\n', "text")
    assert [(row.line, row.columns["text"], bool(row.fault)) for row in rows] == [(3, "a\nb", False), (5, "c", True)]


def test_a_released_versions_result_for_a_document_stands(batch):
    batch.write("in/a.pdf", pdf("One"))
    batch(AS_TEXT, None, "--no-record", name="in")
    [line] = batch.lines
    line["origin"].pop("key", None)
    line["origin"]["digest"] = line["origin"]["digest"].partition("-")[0] + "-" + "1" * 16  # of other text
    batch.out.write_text(json.dumps(line | {"result": "Earlier"}) + "\n")
    assert (batch(AS_TEXT, None, name="in").exit_code, batch.results) == (0, ["Earlier"])


def test_a_value_too_large_to_record_is_not_called_damage(batch, monkeypatch):
    connect = sqlite3.connect

    def with_a_low_limit(*given, **named):
        connection = connect(*given, **named)
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 5000)
        return connection

    monkeypatch.setattr(sqlite3, "connect", with_a_low_limit)
    noise = batch.write("in.txt", random.Random(1).randbytes(100_000).hex())
    done = cli("run", batch.write("p.md", AS_INPUT), "--input", noise)
    assert "are sound, but this is too large" in done.stderr and "damaged" not in done.stderr
