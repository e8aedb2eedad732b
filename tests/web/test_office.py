"""Word, Excel and PowerPoint files, by each way that a file comes in."""

import io
import sys
import zipfile

import docx
import pptx
import pytest
from support.pipelines import source_of, step, val
from support.prompts import cli, prompt, run_json
from support.workbooks import xlsx

from promptforge.contract.effects import EffectError
from promptforge.documents import archives
from promptforge.documents.extract import file_text


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def word_file():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Draft"
    document.add_paragraph("Give 10").add_run("6").font.superscript = True
    for cell, text in zip(document.add_table(1, 3).rows[0].cells, ["Bolts", "", "7"], strict=True):
        cell.text = text
    return saved(document)


def slides_file():
    slides = pptx.Presentation()
    slide = slides.slides.add_slide(slides.slide_layouts[0])
    slide.shapes.title.text, slide.notes_slide.notes_text_frame.text = "Tides", "Speak slowly"
    return saved(slides)


def test_office_files_give_their_text_whatever_their_names():
    text = file_text("a", word_file())
    assert text.startswith("Draft\n\nGive 10<sup>6</sup>\n\n") and text.endswith("\n| Bolts |  | 7 |")
    assert "Tides" in (slides := file_text("a", slides_file())) and "Speak slowly" in slides
    table = "## Stock\n\n| Part | Count |\n| --- | --- |\n| a\\|b<br>c | 40 |"
    assert file_text("a", xlsx(Stock=[["Part", "Count"], [], ["a|b\nc", 40]])) == table


INPUT = prompt("return store.read('in.md')", front="input: {path: in.md, description: d}")


@pytest.mark.parametrize(
    ("name", "source", "words"),
    [
        ("p.md", prompt("return files.text('a.docx')", front="plugins: [promptforge/files]"), ["--files", "a.docx"]),
        ("p.md", INPUT, ["--input", "a.docx"]),
        ("p.yaml", source_of(step("tag_a", "value", "{q}", val("q", "query_raw"))), ["--input", "a.docx"]),
    ],
    ids=["files.text", "input", "query"],
)
def test_a_word_file_is_read_and_its_run_replays(tmp_path, monkeypatch, name, source, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.docx").write_bytes(word_file())
    (tmp_path / name).write_text(source)
    assert "Bolts" in run_json(name, *words, "--record", "a.recording.yaml")["result"]
    assert cli("test", "a.recording.yaml").exit_code == 0
    assert "Bolts" in run_json(name, *words, "--replay", "a.recording.yaml")["result"]


def test_other_archives_and_damaged_files_are_refused():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("word/a.txt", "a")
    for data, cause in (file.getvalue(), "it is a zip archive"), (word_file()[:-99], "damaged"):
        with pytest.raises(EffectError, match=cause):
            file_text("a.docx", data)


def test_an_old_workbook_is_refused():
    container = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + "Workbook\0".encode("utf-16-le")
    with pytest.raises(EffectError, match=r"old \.xls format"):
        file_text("a.xls", container)


def test_a_file_that_expands_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(archives, "MOST_EXPANDED_BYTES", 100_000)
    with pytest.raises(EffectError, match="expands to"):
        file_text("a.docx", word_file())


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "anydoc", None)
    with pytest.raises(EffectError, match="`office` extra"):
        file_text("a.docx", word_file())


def test_malformed_xml_loses_no_text_unseen():
    source = zipfile.ZipFile(io.BytesIO(word_file()))
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for part in source.namelist():
            archive.writestr(part, source.read(part).replace(b"Bolts", b"a < b"))
    with pytest.raises(EffectError, match="not well-formed"):
        file_text("a.docx", file.getvalue())


def test_an_input_in_utf_16_is_read_by_its_mark_and_refused_without_one(tmp_path):
    (file := tmp_path / "p.md").write_text(INPUT)
    (given := tmp_path / "in.txt").write_bytes("Zürich".encode("utf-16"))
    assert run_json(file, "--input", given)["result"] == "Zürich"
    given.write_bytes("Bern".encode("utf-16-le"))
    assert "UTF-16" in run_json(file, "--input", given)["error"]["hint"]
