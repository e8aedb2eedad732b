import random
import sys

import pytest
from pypdf.generic import NameObject, TextStringObject
from support.pdfs import named, pdf

from promptforge.contract.effects import EffectError
from promptforge.documents.extract import file_text, image_type, looks_like_html
from promptforge.documents.html import article_text, html_text


def test_image_types():
    starts = [b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff\xe0", b"GIF89a", b"RIFF\n\0\0\0WEBP", b"RIFF\0\0\0\0WAVE", b""]
    assert [image_type(start) for start in starts] == ["image/png", "image/jpeg", "image/gif", "image/webp", None, None]


def test_only_the_start_makes_a_page():
    pages = ["\ufeff\r\n<!DOCTYPE HTML>", "<html lang=en>", "<!-- saved -->\n<HTML>", '<?xml version="1.0"?><html>']
    assert all(map(looks_like_html, pages))
    assert not any(map(looks_like_html, ["return <div></div>", "<!DOCTYPE svg>", "<htmlish>", "see <html>"]))


def test_a_page_gives_its_text_and_source_code_stays_whole():
    source = "<h1>Rye</h1><script>x()</script><style>p{}</style><svg><path/></svg><p>a_b &amp; c</p>\r\n"
    assert file_text("page.HTM", source.encode()) == "# Rye\n\na_b & c"
    assert file_text("page.jsx", source.encode()) == source


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_files_as_editors_save_them(encoding):
    assert file_text("a.txt", "café\n".encode(encoding)) == "café\n"


def test_pdfs():
    assert file_text("download", pdf("One", "Two")) == "One\n\nTwo"
    assert file_text("a.pdf", pdf("Open", password="")) == "Open"


@pytest.mark.parametrize(
    ("data", "cause"), [(b"%PDF-1.7 cut", ""), (pdf(""), "no text"), (pdf("x", password="p"), "password")], ids=range(3)
)
def test_unreadable_pdfs(data, cause):
    with pytest.raises(EffectError, match=f"^PDF text extraction failed: .*{cause}"):
        file_text("a.pdf", data)


def test_a_pdf_keeps_its_fields_and_notes_and_names_a_page_with_no_text():
    text, widget = TextStringObject, NameObject("/Widget")
    agrees = named(T=text("agrees"), V=NameObject("/Yes"))
    annotations = [
        named(Subtype=widget, T=text("f1"), TU=text("Surname"), V=text("Quill")),
        named(Subtype=widget, T=text("empty")),
        *(named(Subtype=widget, Parent=agrees) for _ in range(2)),
        named(Subtype=NameObject("/FreeText"), Contents=text("Paid")),
    ]
    pages = file_text("a", b"\r\n" + pdf("Form", "", "End", annotations=annotations)).split("\n\n")
    assert pages[::2] == ["Form\nSurname: Quill\nagrees: Yes\n[Note: Paid]", "End"]
    assert pages[1].startswith("[Page 2 has no text.")
    assert file_text("a.md", b"A PDF starts with %PDF-1.7.") == "A PDF starts with %PDF-1.7."


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<p>Sales <svg><title>icon</title><g><text>Q1</text><text>40</text></g></svg> rose", "Sales Q1 40 rose"),
        ("10<sup>6</sup> 101<sub>2</sub>", "10<sup>6</sup> 101<sub>2</sub>"),
        ('<p>a</p><div hidden id="S:0">late</div></body></html><p>after', "a\n\nlate\n\nafter"),
        (
            '<table border="0"><tr><td>a<td><td>7<tr><td colspan=3>b</table>',
            "| a |  | 7 |\n| --- | --- | --- |\n| b | | |",
        ),
        ("<table><tr><td><pre>if a:\n  b</pre></table>", "```\nif a:\n  b\n```"),
        ("<table><tr><th>h<tr><td><pre>a\nb</pre></table>", "| h |\n| --- |\n| `a`<br>`b` |"),
    ],
)
def test_a_page_keeps_its_content(html, text):
    assert html_text(html) == text


def test_only_what_a_page_calls_navigation_is_dropped():
    links = "<ul><li><a href=/>{}</a></ul>".format
    page = f"""<div class="has-sidebar"><nav>{links("Menu")}</nav><div id=sidebar>{links("Side")}</div>
    <main><pre>pip install</pre>{links("Chapter")}<aside>{links("Related")}</aside></main>
    <footer>Prices are without tax.</footer></div>"""
    text = article_text(page, "https://a.test/")
    words = ["Menu", "Side", "pip install", "Chapter", "Related", "without tax"]
    assert [word for word in words if word not in text] == ["Menu", "Side"]


def test_a_saved_page_is_read_in_the_encoding_that_it_names():
    page = "<html><!-- <meta charset=latin1> --><meta charset='shift_jis'>東京"
    assert file_text("a", page.encode("shift_jis")) == file_text("a", page.encode("utf-16")) == "東京"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("café au lait".encode("cp1252"), r"not UTF-8 text \(at byte 3\)"),
        ("plain".encode("utf-16-le"), "binary file"),
        (b"\x1f\x8b\x08\x00", "binary file"),
        (b"GIF89a", "is an image"),
    ],
)
def test_what_is_not_text_is_refused(data, cause):
    with pytest.raises(EffectError, match=cause):
        file_text("a.txt", data)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "liteparse", None)
    with pytest.raises(EffectError, match="`pdf` extra"):
        file_text("a.pdf", b"%PDF")


def test_tag_soup_keeps_its_words():
    chance = random.Random(2)
    tags = ["p", "div", "b", "li", "ul", "pre", "h2", "a", "blockquote", "span", "br", "table", "tr", "td"]
    for _ in range(200):
        words = [f"word{number}é" for number in range(12)]
        soup = "".join(f"<{chance.choice(['', '/'])}{chance.choice(tags)}> {word} " for word in words)
        text = html_text(soup)
        assert [word for word in words if word not in text] == [], soup
        assert "</" not in article_text(soup, "https://a.test/")


def test_unclosed_tags_do_not_hide_the_rest_of_a_page():
    page = "<script>x()</script>" + "".join(f"<font size=2>line {number}<br>" for number in range(3000))
    assert html_text(page) == "\n".join(f"line {number}" for number in range(3000))
    assert article_text(page, "https://a.test/") == ""
