"""How a data set becomes the arguments of runs."""

import csv
import io
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.pipelines import print_file, source_of, step, val
from support.prompts import prompt

ARGS = "args:\n  full_name: {type: string}\n  depth: {type: integer, default: 1}"
GREETS = prompt('return argv.full_name .. "|" .. argv.depth', front=ARGS)
RAW = prompt("return args")
READS = prompt(
    'store.write("out.txt", store.read("paper.md"):upper())\nreturn "n=" .. argv.n',
    front="args:\n  n: {type: integer, default: 0}\n"
    "input: {path: paper.md, description: d}\noutput: {path: out.txt, description: d}",
)
CLEAN = 'full_name,depth\n"Zoë, Jr; II",2\n"two\nlines",\n'


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        f"```csv\n{CLEAN}```\n",
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        'full_name;depth\n"Zoë, Jr; II";2\n"two\nlines";\n',
        'sep=;\nfull_name;depth\n"Zoë, Jr; II";2\n"two\nlines"\n',
        'full_name\tdepth\nZoë, Jr; II\t2\n"two\nlines"\t\n',
        '\n,\n Full Name ,DEPTH\n\n"Zoë, Jr; II",2\n,\n  \n"two\nlines",\n,\n',
        'People, by depth;;\nExported today\n\nFull-Name;Depth;\n"Zoë, Jr; II";2.0;\n"two\nlines";;\n',
        'Depth\ndepth;x;full_name\n2;;"Zoë, Jr; II"\n;;"two\nlines"\n',
        ',depth,notes,full_name\n0,2,x,"Zoë, Jr; II"\n1,,y,"two\nlines"\n',
        'depth, full_name\n2,"Zoë, Jr; II"\n, "two\nlines"\n',
        'depth, full_name\n2, "Zoë, Jr; II"\n, "two\nlines"\n',
    ],
)
def test_a_spreadsheets_csv_gives_the_clean_files_results(batch, data):
    assert batch(GREETS, data).exit_code == 0
    assert batch.results == ["Zoë, Jr; II|2", "two\nlines|1"]
    assert [line["row"] for line in batch.lines] == [1, 2]


cells = st.text(st.sampled_from('ab é,;\t|"\n'), min_size=1).filter(lambda text: text.strip())


@settings(max_examples=40)
@given(st.lists(cells, min_size=1, max_size=4), st.sampled_from(",;\t|"), st.booleans())
def test_whatever_the_csv_module_writes_is_read_back(new_batch, names, separator, has_depth):
    rows = [["full_name", "depth"], *([name, 1] for name in names)]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(row[: 1 + has_depth] for row in rows)
    with tempfile.TemporaryDirectory() as folder:
        batch = new_batch(Path(folder))
        done = batch(GREETS, text.getvalue(), "--no-record")
        if separator == "\t" and done.exit_code == 2:
            assert "cannot tell whether the quote" in done.stderr
            assert any("\t" in name and "\n" in name for name in names)
        else:
            assert batch.results == [f"{name}|1" for name in names]


@pytest.mark.parametrize(
    ("source", "data", "cause"),
    [
        (GREETS, CLEAN.encode("cp1252"), "data.csv:2: error: the file is not UTF-8"),
        (GREETS, CLEAN.encode("utf-16-le"), "not UTF-8"),
        (GREETS, CLEAN.encode("utf-16")[:-1], "not UTF-16LE"),
        (GREETS, "name,depth\na,1\n", "no column holds the argument `full_name`"),
        (GREETS, "full_name,dpeth\na,1\n", "`dpeth` looks like a slip for the argument `depth`"),
        (GREETS, "Full Name,full-name\na,b\n", "would supply the same value"),
        (GREETS, 'full_name\na\n"b\nc\nd\n', "data.csv:3: error: a quoted cell is malformed"),
        (GREETS, "full_name,depth\n", "has no rows"),
        (GREETS, "", "has no rows"),
        (RAW, "id,text\n1,a\n", "name it with --column"),
        (RAW, "Title\nid,text\n1,a\n2,b\n", "is a title or the name of the only column"),
        (RAW, "Title\n\ntext\na\n", "is a title or the name of the only column"),
        (READS, "n,body\n1,a\n", "no column holds the input"),
    ],
)
def test_an_unclear_table_is_refused_before_anything_runs(batch, source, data, cause):
    done = batch(source, data)
    assert (done.exit_code, batch.out.exists()) == (2, False)
    assert cause in done.stderr


def test_a_title_that_is_an_arguments_name_is_not_the_header(batch):
    batch(GREETS, "Full name\nid,full_name\n1,a\n")
    assert batch.results == ["a|1"]


def test_a_bad_row_fails_alone_with_its_number(batch):
    done = batch(GREETS, 'full_name,depth\na,1\n\nb,deep\nc,1,2\n"d" e,1\nfull_name,depth\nf,3\n')
    assert done.exit_code == 1
    assert [line["ok"] for line in batch.lines] == [True, False, False, False, False, True]
    assert "row 2 (line 4) failed: argument `depth` takes an integer" in done.stderr
    assert "row 3 (line 5) failed: the row has 3 cells" in done.stderr
    assert done.stdout == ""


def test_a_prompt_without_args_takes_the_only_column_or_the_named_one(batch):
    batch(RAW, 'text\nHello, world\ninput\nprose\n"a;b"\n')
    assert batch.results == ["Hello, world", "input", "prose", "a;b"]
    batch.out.unlink()
    batch(RAW, "Title\nid;Body\n1;a\n2;\n", "--column", "body")
    assert batch.results == ["a", "! the row's cell is empty"]


@pytest.mark.parametrize(("header", "words"), [("input", ()), ("paper", ()), ("body", ("--column", "body"))])
def test_a_column_supplies_the_input_and_the_output_is_kept(batch, header, words):
    batch(READS, f"n,{header}\n1,{'x' * 300_000}\n", *words)
    assert (batch.results, batch.lines[0]["output"]) == (["n=1"], "X" * 300_000)


def test_constants_apply_to_every_row_in_place_of_a_column(batch):
    assert "does not take: depth" in batch(GREETS, "full_name,depth\na,1\nb,2\n", "-a", "depth=7").stderr
    assert batch.results == ["a|7", "b|7"]


def test_a_mistaken_constant_is_refused_once(batch):
    done = batch(GREETS, "full_name\na\n", "-a", "dept=7")
    assert (done.exit_code, batch.out.exists()) == (2, False)
    assert "did you mean `depth`" in done.stderr


def test_json_lines(batch):
    data = '\ufeff{"full_name": "a", "depth": 2, "id": 9}\r\n\n{"Full Name": "b", "depth": null}\n'
    data += '[1]\n{"full_\n{"depth": 1}'
    assert batch(GREETS, data, name="data.jsonl").exit_code == 1
    assert batch.results[:3] == ["a|2", "b|1", "! the line is not a JSON object"]
    assert "not JSON" in batch.results[3] and "`full_name`" in batch.results[4]


def test_json_lines_of_strings_and_structured_input(batch):
    batch(RAW, '"a"\n{"text": "b"}\n', name="data.jsonl")
    assert batch.results == ["a", "b"]
    batch.out.unlink()
    batch(READS, '{"input": {"k": [1]}}\n', name="data.jsonl")
    assert batch.lines[0]["output"] == '{"K":[1]}'


def test_each_file_of_a_folder_is_a_row(batch):
    for name, content in {"b.txt": "bee", "a.txt": "ay", ".hidden": "x", "c.bin": b"\xff"}.items():
        batch.write(f"docs/{name}", content)
    batch.out = batch.folder / "docs" / "out.jsonl"
    for _ in range(2):
        assert batch(RAW, None, name="docs").exit_code == 1
        assert [line["file"] for line in batch.lines] == ["a.txt", "b.txt", "c.bin"]
    assert batch.results == ["ay", "bee", "! the file is not UTF-8 text (at byte 0)"]


@pytest.mark.parametrize(
    ("source", "file", "result"),
    [
        (READS, "p.md", "n=0"),
        (GREETS, "p.md", "ay|1"),
        (prompt("return files.text(files.list()[1])", front="plugins: [promptforge/files]"), "p.md", "ay"),
        (source_of(step("tag_a", "value", "{q}!", val("q", "query_raw"))), "p.yaml", "ay!"),
        (
            source_of(step("tag_a", "cmd", print_file("{f}"), val("f", "f")), args=[{"name": "f", "input": "path"}]),
            "p.yaml",
            "ay",
        ),
    ],
)
def test_a_file_goes_where_the_prompt_or_pipeline_takes_one(batch, source, file, result):
    batch.write("docs/a.txt", "ay")
    batch(source, None, name="docs", file=file)
    assert batch.results == [result]


def test_a_pipeline_takes_its_arguments_and_query_from_columns(batch):
    loud = {"name": "loud", "input": "bool", "default": "false"}
    source = source_of(step("tag_a", "value", "{q} {l}", val("q", "query_raw"), val("l", "loud")), args=[loud])
    batch(source, "Query,Loud\na,TRUE\nb,\n", file="p.yaml")
    assert batch.results == ["a true", "b false"]
