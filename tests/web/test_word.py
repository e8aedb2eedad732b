"""A Word file reads as Word shows it, and so do slides."""

import io
import random

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from lxml import etree

from promptforge.documents.extract import read_document

HALF = "<m:oMath><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath>"
DELETED = '<w:del w:id="1" w:author="A"/>'


def run(words, look=""):
    return f'<w:r><w:rPr>{look}</w:rPr><w:t xml:space="preserve">{words}</w:t></w:r>'


def symbol(font, code):
    return f'<w:r><w:sym w:font="{font}" w:char="{code}"/></w:r>'


def reading(document):
    document.save(file := io.BytesIO())
    return read_document("a", file.getvalue())


def with_paragraphs(*insides):
    document = docx.Document()
    for inside in insides:
        document.element.body[-1].addprevious(parse_xml(f"<w:p {nsdecls('w', 'm')}>{inside}</w:p>"))
    return document


@pytest.mark.parametrize(
    ("inside", "text"),
    [
        (run("50 ") + symbol("Symbol", "F06D") + run("g"), "50 μg"),
        (run("50 ") + run("m", '<w:rFonts w:ascii="Symbol"/>') + run("g"), "50 μg"),
        ("".join(symbol("Symbol", code) for code in ("F0B1", "F0B3", "F0B4", "F0E5", "F057", "F02D")), "±≥×∑Ω−"),
        (symbol("Wingdings", "F0FE") + run(" Yes ") + symbol("Wingdings", "F0A8") + run(" No"), "☑ Yes ☐ No"),
        (run("Take ") + HALF, r"Take $\frac{1}{2}$"),
        (f"<w:r><w:ruby><w:rt>{run('やま')}</w:rt><w:rubyBase>{run('山')}</w:rubyBase></w:ruby></w:r>", "山(やま)"),
        (run("10") + run("1", '<w:vertAlign w:val="superscript"/>') * 2, "10<sup>11</sup>"),
        (run("Shown") + run(" hidden", "<w:vanish/>") + run(" too", '<w:vanish w:val="0"/>'), "Shown too"),
    ],
    ids=["symbol", "symbol font", "signs", "boxes", "fraction", "ruby", "raised", "hidden"],
)
def test_a_paragraph_reads_as_it_is_shown(inside, text):
    read = reading(with_paragraphs(inside))
    assert (read.text, read.unread) == (text, [])


def test_a_symbol_that_is_not_known_is_unread():
    read = reading(with_paragraphs(run("Press ") + symbol("Webdings", "F034")))
    assert (read.text, read.unread) == ("Press [A symbol here was not read.]", ["1 symbol"])


def test_a_deleted_step_takes_its_number_with_it():
    step = '<w:pPr><w:pStyle w:val="ListNumber"/>{}</w:pPr>'.format
    gone = step(f"<w:rPr>{DELETED}</w:rPr>") + '<w:del w:id="2"><w:r><w:delText>Sand</w:delText></w:r></w:del>'
    assert reading(with_paragraphs(step("") + run("Strip"), gone, step("") + run("Paint"))).text == "1. Strip\n2. Paint"


def test_every_cell_stays_in_its_column_whatever_is_merged():
    chance = random.Random(1)
    for _ in range(10):
        document = docx.Document()
        table, first = document.add_table(3, 5), chance.randrange(4)
        table.cell(1, first).merge(table.cell(chance.choice([1, 2]), chance.randrange(first, 4)))
        for number, row in enumerate(table.rows):
            row.cells[4].text = f"last{number}"
        header, _, *rows = reading(document).text.splitlines()
        assert [line.split("|")[5].strip(" *") for line in (header, *rows) if "last" in line] == [
            "last0",
            "last1",
            "last2",
        ]


def test_headers_footers_comments_and_their_links_are_kept():
    document = docx.Document()
    document.add_comment(document.add_paragraph("Body").runs, "Check this", author="Editor")
    section = document.sections[0]
    section.header.paragraphs[0].text = "Draft"
    key = section.footer.part.relate_to("https://a.test/", docx.opc.constants.RELATIONSHIP_TYPE.HYPERLINK, True)
    link = f'<w:hyperlink {nsdecls("w", "r")} r:id="{key}" w:anchor="terms">{run("Terms")}</w:hyperlink>'
    section.footer.paragraphs[0]._p.append(parse_xml(link))
    expected = ["Draft", "Body", "[Terms](https://a.test/#terms)", "Comment (Editor): Check this"]
    assert reading(document).text.split("\n\n") == expected


def test_slides_give_equations_and_boxes_from_top_to_bottom():
    slides = pptx.Presentation()
    shapes = slides.slides.add_slide(slides.slide_layouts[6]).shapes
    lower, upper = (shapes.add_textbox(0, top, 9000, 900).text_frame for top in (5000, 1000))
    lower.text, upper.text = "Below", "Take "
    spaces = f'xmlns:a14="http://schemas.microsoft.com/office/drawing/2010/main" {nsdecls("m")}'
    upper.paragraphs[0]._p.append(etree.fromstring(f"<a14:m {spaces}>{HALF}</a14:m>"))
    shape = upper._parent._element
    spaces += ' xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006"'
    either = etree.fromstring(
        f'<mc:AlternateContent {spaces}><mc:Choice Requires="a14"/><mc:Fallback/></mc:AlternateContent>'
    )
    shape.addprevious(either)
    either[0].append(shape)  # as PowerPoint saves a shape that has an equation
    assert reading(slides).text.split("\n\n") == ["## Slide 1", r"Take $\frac{1}{2}$", "Below"]
