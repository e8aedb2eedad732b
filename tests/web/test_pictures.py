"""A picture may hold words, so a document's text names it."""

import io

import docx
import pptx
import pytest
from PIL import Image
from support.pdfs import drawn_pdf, words
from support.workbooks import xlsx

from promptforge.contract.effects import EffectError
from promptforge.documents.extract import file_text

UNREAD = "[A picture here was not read.]"
LARGE, BULLET, RULE = (300, 200), (12, 12), (400, 2)


def png(size):
    Image.new("RGB", size).save(file := io.BytesIO(), "PNG")
    return file


def text_of(document):
    document.save(file := io.BytesIO())
    return file_text("a", file.getvalue())


def picture(width, height, y=0):
    return f"q {width} 0 0 {height} 0 {y} cm /Picture Do Q "


@pytest.mark.parametrize(
    ("drawing", "is_named"),
    [
        (picture(100, 40), True),
        ("/Form Do ", True),
        ("q 100 0 0 40 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G ID x EI Q ", True),
        ("".join(picture(100, 2, y) for y in range(0, 40, 2)), True),
        (picture(8, 8) + picture(8, 8, 30) + picture(8, 8, 60), False),
        (picture(200, 1), False),
    ],
    ids=["picture", "in a form", "inline", "in strips", "bullets", "rule"],
)
def test_a_pdf_names_a_picture_where_it_stood(drawing, is_named):
    text = file_text("a", drawn_pdf(words("Above", 90) + drawing + words("Below", 5)))
    assert list(filter(None, text.split("\n"))) == ["Above", *[UNREAD] * is_named, "Below"]


def test_a_scan_is_unread_unless_it_has_ocr_text():
    scan, lines = picture(200, 100), "".join(words("Read", y) for y in range(90, 0, -15))
    pages = [
        f"{scan} 3 Tr {lines}",
        lines + scan,
        scan + words("Stamped"),
        f"{picture(50, 40)} 3 Tr {words('Far', 90)}",
        scan,
    ]
    over, under, stamped, elsewhere, bare = file_text("a", drawn_pdf(*pages)).split("\n\n")
    assert over.split() == under.split() == ["Read"] * 6
    assert (stamped, elsewhere) == (f"Stamped\n{UNREAD}", f"Far\n{UNREAD}")
    assert bare.startswith("[Page 5 has no text.")


def test_a_word_file_names_a_picture_where_it_stood():
    document = docx.Document()
    document.add_picture(png(LARGE))
    with pytest.raises(EffectError, match="holds no text"):
        text_of(document)
    document.add_paragraph("Between")
    for size in BULLET, RULE:
        document.add_picture(png(size))
    document.add_table(1, 1).cell(0, 0).paragraphs[0].add_run().add_picture(png(LARGE))
    assert text_of(document) == f"{UNREAD}\n\nBetween\n\n|  |\n| --- |\n| {UNREAD} |"


def test_a_slide_names_its_pictures():
    slides = pptx.Presentation()
    for title, size in ("Chart", LARGE), ("Points", BULLET):
        slide = slides.slides.add_slide(slides.slide_layouts[5])
        slide.shapes.title.text = title
        slide.shapes.add_picture(png(size), 0, 0)
    chart, points = text_of(slides).split("Points")
    assert UNREAD in chart and UNREAD not in points


def test_a_sheet_names_its_pictures_and_gives_its_text_boxes_and_notes():
    def edit(sheet):
        sheet.insert_image("AB2", "a.png", {"image_data": png(LARGE)})
        sheet.insert_image("B9", "b.png", {"image_data": png(BULLET)})
        sheet.embed_image("B1", "c.png", {"image_data": png(LARGE)})
        sheet.insert_textbox("C20", "Prices are\nwithout tax")
        sheet.write_comment("A1", "Checked")

    assert file_text("a", xlsx(Data=[["Part"]], edit=edit)).split("\n\n")[2:] == [
        "[A picture at AB2 was not read.]",
        "[Text box at C20: Prices are without tax]",
        "[A picture in B1 was not read.]",
        "[Note on A1: Checked]",
    ]


def test_a_sheet_with_only_a_picture_is_not_left_out():
    data = xlsx(Scan=[], edit=lambda sheet: sheet.insert_image("A1", "a.png", {"image_data": png(LARGE)}))
    assert file_text("a", data) == "## Scan\n\n[A picture at A1 was not read.]"
