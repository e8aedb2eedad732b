"""A PDF's text is where its pages show it, and what cannot be decoded is not passed on."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from pypdf.generic import ArrayObject, NameObject
from support.pdfs import drawn_pdf, named, pdf, words
from support.prompts import prompt, run_json

from promptforge.contract.effects import EffectError
from promptforge.documents.extract import file_text, read_document


def text_of(*drawings, **more):
    return file_text("a", drawn_pdf("".join(drawings), size=(612, 792), **more))


def test_letters_drawn_twice_are_read_once():
    twice = (words(letter, 700, 72 + 6.7 * at + shift) for at, letter in enumerate("150") for shift in (0, 0.3))
    assert text_of(*twice) == "150"


@pytest.mark.parametrize("seed", range(8))
def test_each_amount_stays_under_its_heading_in_any_order_of_drawing(seed):
    chance, headings = random.Random(seed), ["Date", "Out", "In"]
    amounts = {f"{100 + row}.50": chance.choice([1, 2]) for row in range(chance.choice([3, 40]))}
    cells = [words(heading, 750, 72 + 170 * column) for column, heading in enumerate(headings)]
    for row, (amount, column) in enumerate(amounts.items(), 1):
        cells += [words("May", 750 - 16 * row, 72), words(amount, 750 - 16 * row, 72 + 170 * column)]
    chance.shuffle(cells)
    top, *lines = text_of(*cells).splitlines()
    for line, (amount, column) in zip(lines, amounts.items(), strict=True):
        assert min(headings, key=lambda heading: abs(top.index(heading) - line.index(amount))) == headings[column]


def test_columns_of_prose_are_read_one_after_the_other():
    sides = {60: "the tenant may keep a cat in the flat and", 330: "the landlord must give some notice first"}
    text = text_of(*(words(line, 750 - 14 * row, x) for row in range(40) for x, line in sides.items()))
    assert text.count("tenant") == text.count("landlord") == 40
    assert text.rindex("tenant") < text.index("landlord")


def test_a_raised_mark_does_not_join_a_number():
    drawing = "BT /F1 11 Tf 72 700 Td (Not 2501 but 250) Tj /F1 7 Tf 4 Ts (1) Tj /F1 11 Tf 0 Ts ( a month.) Tj ET"
    assert text_of(drawing) == "Not 2501 but 250¹ a month."


def test_text_that_the_layout_drops_is_given_below_it():
    text = text_of(words("Pay 48 euros", 700, 72), words("Pay 73 euros", 700, 72))
    assert "48" in text and "73" in text


def test_glyph_numbers_are_not_text():
    name = {"Type": NameObject("/Font"), "BaseFont": NameObject("/ABCDEF+Sans")}
    glyphs = ArrayObject([named(Subtype=NameObject("/CIDFontType2"), **name)])
    font = named(Subtype=NameObject("/Type0"), Encoding=NameObject("/Identity-H"), DescendantFonts=glyphs, **name)
    with pytest.raises(EffectError, match="no text that can be read"):
        text_of("BT /F1 11 Tf 72 700 Td <0049006E0076006F006900630065> Tj ET", font=font)


def test_pages_past_the_thousandth_are_read():
    reading = read_document("a", pdf(*[""] * 1001, "Last"))
    assert (reading.pages[-1].number, reading.pages[-1].text) == (1002, "Last")
    assert reading.unread == ["no text on pages 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 991 more"]


def test_many_threads_may_read_at_once():
    texts = [f"File {number}" for number in range(64)]
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda text: file_text("a", pdf(text)), texts)) == texts


def test_a_fetched_pdf_warns_of_its_unread_page(site, tmp_path):
    url = site.page("/a.pdf", pdf("One", ""), "application/pdf")
    (config := tmp_path / "config.toml").write_text(f'[web]\nallow = ["{site.base}"]')
    lua = f"return tools.call('promptforge/web/fetch', {{url = '{url}'}})"
    (file := tmp_path / "p.md").write_text(prompt(lua, front="plugins: [promptforge/web]"))
    assert run_json(file, "--config", config)["warnings"] == [f"some of {url} was not read: no text on page 2"]
