"""Quotes in a TSV, decimal commas, workbooks, and a row's own columns."""

import datetime
import io
import re
import zipfile

import pytest
from support.prompts import prompt
from support.workbooks import xlsx

from promptforge.contract.limits import Limits
from promptforge.contract.spec import RunSpec
from promptforge.documents.extract import file_text
from promptforge.formats import parse_program
from promptforge.jobs.data import DataSet

TEXT = prompt("return argv.value", front="args: {value: {type: string}}")
NUMBER = prompt("return argv.value", front="args: {value: {type: number}}")


def table(values, separator):
    return "".join(f"{key}{separator}{value}\n" for key, value in [("id", "value"), *enumerate(values)])


@pytest.mark.parametrize("values", [['"Great" she said', '"Fine"'], ['"Best ever', "fine"], ['27" wide', "ok"]])
def test_a_tsv_that_quotes_nothing_keeps_its_quotes(batch, values):
    batch(TEXT, table(values, "\t"), name="data.tsv")
    assert batch.results == values


def test_stray_quotes_in_a_tsv_swallow_no_rows(batch):
    done = batch(TEXT, table(['"Best ever', "fine", '27"', "ok"], "\t"), name="data.tsv")
    assert done.exit_code == 2
    assert "data.tsv:2: error: cannot tell whether the quote here is text" in done.stderr


@pytest.mark.parametrize(
    ("separator", "cells", "results"),
    [
        (";", ["2,5", "1.200", "1,200", "1.200,75", "-0,5", "7"], ["2.5", None, "1.2", "1200.75", "-0.5", "7"]),
        (";", ["2.5", "0.125", "1,200", "1.200"], ["2.5", "0.125", None, None]),
        ("\t", ["1.200", "2,5"], [None, None]),
        (",", ["1.200", "2.5", '"1,200"'], ["1.2", "2.5", None]),
    ],
)
def test_a_number_is_never_read_with_the_wrong_decimal_mark(batch, separator, cells, results):
    batch(NUMBER, table(cells, separator))
    assert [line.get("result") for line in batch.lines] == results


@pytest.mark.parametrize("separator", [";", "\t"])
def test_an_unclear_number_can_be_written_as_its_hint_says(batch, separator):
    batch(NUMBER, table(["2.5", "1,200"], separator))
    _, whole, _, decimal = batch.lines[1]["error"]["hint"].split()
    batch(NUMBER, table(["2.5", whole, decimal], separator))
    assert batch.results == ["2.5", "1200", "1.2"]


def test_a_required_number_is_said_to_be_empty(batch):
    batch(NUMBER, table(["1", ""], ","))
    assert batch.lines[1]["error"]["message"] == "argument `value` is empty"


def test_a_workbooks_cells_are_text(batch):
    cells = ["007", 40, 0.1 + 0.2, 1234567890123456, True, datetime.date(2024, 2, 1), "two\nlines"]
    rows = [["Stock"], [], ["id", "value"], *enumerate(cells)]
    batch(TEXT, xlsx(Notes=[["About", "this"]], Data=rows, Old=rows, hidden=["Old"]), name="data.xlsx")
    assert batch.results == ["007", "40", "0.3", "1234567890123456", "TRUE", "2024-02-01", "two\nlines"]


PHONE = r"[<=9999999]###\-####;\(###\)\ ###\-####"


@pytest.mark.parametrize(
    ("number_format", "number", "text"),
    [
        ("00000", 123, "00123"),
        ("00000", 0, "00000"),
        ("00000", 1234567, "1234567"),
        ("000-00-0000", 12345678, "012-34-5678"),
        (r"00000\-0000", 21341234, "02134-1234"),
        (PHONE, 5551234, "555-1234"),
        (PHONE, 2125551234, "(212) 555-1234"),
        ('0#" "##" "##" "##" "##', 612345678, "06 12 34 56 78"),
        (r"000\.000\.000\-00", 1234567890, "012.345.678-90"),
        ('[Blue]"ID-"0000;@', 7, "ID-0007"),
        ("000.00", 8.45, "008.45"),
        ("00000", "12", "12"),
        ("00000", 1.5, "1.5"),
        ("000.00", 8.456, "8.456"),
        ("#,##0", 1234, "1234"),
        ("# ##0", 1234, "1234"),
        ("0.000", 2, "2"),
        ('0" kg"', 5, "5"),
        ("00%", 0.25, "0.25"),
        ("# ??/??", 2, "2"),
        ("yyyy-mm-dd", 45323, "2024-02-01"),
    ],
)
def test_a_code_reads_as_the_sheet_shows_it_and_an_amount_as_its_value(batch, number_format, number, text):
    data = xlsx(Data=[[], [None, "value"], [None, number]], number_format=number_format)
    batch(TEXT, data, name="data.xlsx")
    assert batch.results == [text]
    assert file_text("data.xlsx", data).endswith(f"| {text} |")


def test_an_argument_that_takes_a_number_gets_a_codes_number(batch):
    batch(NUMBER, xlsx(Data=[["value"], [123]], number_format="000-00"), name="data.xlsx")
    assert (batch.results, batch.lines[0]["values"]) == (["123"], {"value": "001-23"})


def test_a_code_is_found_in_cells_that_do_not_give_their_place():
    source = zipfile.ZipFile(io.BytesIO(xlsx(Data=[["a", "b"], [1, 23]], number_format="000")))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for part in source.namelist():
            archive.writestr(part, re.sub(rb' r="\w+"', b"", source.read(part)))
    assert file_text("a.xlsx", file.getvalue()).endswith("| 001 | 023 |")


def test_text_in_a_workbook_is_never_read_with_the_wrong_decimal_mark(batch):
    batch(NUMBER, xlsx(Data=[["value"], ["1.234,5"], ["12.000"], [7]]), name="data.xlsx")
    assert [line.get("result") for line in batch.lines] == [None, None, "7"]


def test_a_merged_cell_serves_each_of_its_rows_and_a_failed_formula_fails_its_row(batch):
    def edit(sheet):
        sheet.merge_range("B2:B3", "both")
        sheet.write_formula("B4", "=1/0", None, "#DIV/0!")

    batch(TEXT, xlsx(Data=[["id", "value"], [1], [2], [3]], edit=edit), name="data.xlsx")
    assert batch.results == ["both", "both", "! the cell for `value` holds the error #DIV/0!"]


ROWS = [["id", "value"], [1, "a"]]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (xlsx(May=ROWS, June=ROWS), "which sheet holds the data: May, June"),
        (xlsx(Data=ROWS, edit=lambda sheet: sheet.write("XFD1048576", 1)), "spans 17,179,869,184 cells"),
        (xlsx(Data=[["value"], *[["x" * 32000]] * 17000]), "expands to"),
        (xlsx(Data=ROWS, edit=lambda sheet: sheet.write_formula("B2", "=A2", None, "")), "formula in B2"),
        (xlsx(Data=[["id", "value"], [1, "=A2+1"]]), "formula in B2"),
        (xlsx(Data=[]), "has no rows"),
        (xlsx(Data=ROWS)[:-99], "cannot be read as an Excel workbook"),
    ],
    ids=range(7),
)
def test_an_unclear_or_huge_workbook_is_refused(batch, data, cause):
    done = batch(TEXT, data, name="data.xlsx")
    assert done.exit_code == 2
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("name", "data", "separator", "columns"),
    [
        ("a.csv", "note;Value;note\n x ;2,5\n", ";", {"note": " x ", "Value": "2,5", "note (2)": ""}),
        ("a.xlsx", xlsx(Data=[["value", "id"], [2.5, 1]]), None, {"value": "2.5", "id": "1"}),
        ("a.jsonl", '{"z": [1], "value": 2.5}\r\n'.encode("utf-16"), None, {"z": [1], "value": 2.5}),
    ],
    ids=["csv", "xlsx", "jsonl"],
)
def test_a_row_has_its_own_columns_as_written(batch, name, data, separator, columns):
    spec = RunSpec(parse_program(NUMBER, "p.md", Limits()), {})
    rows = DataSet(batch.write(name, data), spec, None, Limits(), batch.out, print)
    [(_, row)] = rows.rows(lambda _: True)
    assert (list(row.columns.items()), rows.header) == (list(columns.items()), list(columns))
    assert (rows.separator, float(row.values["value"])) == (separator, 2.5)


@pytest.mark.parametrize(("last", "results"), [("Total,3.5", ["1", "2.5"]), ("Total,9", ["1", "2.5", "9"])])
def test_a_last_row_that_sums_the_others_is_no_data(batch, last, results):
    done = batch(NUMBER, f"firm,value\na,1\nb,2.5\n{last}\n")
    assert batch.results == results
    assert ("holds the totals" in done.stderr) == (len(results) == 2)
