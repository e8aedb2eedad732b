"""Rewrites a Word file's XML where its reader would give other text than Word shows."""

import re
from collections.abc import Iterator

from promptforge.documents.archives import Element, Package, attribute, new_element
from promptforge.documents.pictures import Size, is_decoration, size_of_shape, unread

UNREAD_SYMBOL = "[A symbol here was not read.]"

_OLD_SIZE = re.compile(r"\b(?:width|height):([0-9]+(?:\.[0-9]+)?)pt")  # in the style of a shape from before Word 2007
_OFF = ("0", "false", "off")
_TAGS = {"superscript": "sup", "subscript": "sub"}
_SYMBOL_AREA = 0xF000  # Word may add this to the code of a character in a symbol font
_SYMBOL_FONTS = {
    "symbol": {
        **dict(enumerate(" !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_", 0x20)),
        **dict(enumerate("‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼", 0x60)),
        **dict(enumerate("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑", 0xA0)),
        **dict(enumerate("⟩∫", 0xF1)),
    },
    "wingdings": {
        **dict(zip(b" (*JKLlno\x9f\xa7\xa8", " ☎✉☺😐☹●■□•▪☐", strict=True)),
        **dict(zip(b"q\xd8\xdf\xe0\xe8\xfb\xfc\xfd\xfe", "☐➢←→➔✗✓☒☑", strict=True)),
    },
    "wingdings 2": dict(zip(b" OPQRST\xa3", " ✗✓☒☑☒☒☐", strict=True)),
    "wingdings 3": {0x20: " "},
    "webdings": {0x20: " "},
}


def prepare_word(package: Package) -> None:
    """Headers go before the body, and footers and comments after it."""
    main = package.main_part("word/document.xml")
    body = package.tree(main).find("{*}body")
    for kind in ("footnotes", "endnotes"):
        for part in package.related(main, kind).values():
            _prepare_part(package, part)
    _prepare_part(package, main)
    if body is not None:
        body[:0] = list(_margins(package, main, "header"))
        body.extend([*_margins(package, main, "footer"), *_comments(package, main)])


def _margins(package: Package, main: str, kind: str) -> Iterator[Element]:
    """The paragraphs and tables of each header or footer. Sections often repeat one."""
    seen = {""}
    for part in dict.fromkeys(package.related(main, kind).values()):
        root = _prepare_part(package, part)
        if (text := _words_in(root).strip()) not in seen:
            seen.add(text)
            yield from list(root)


def _comments(package: Package, main: str) -> Iterator[Element]:
    for part in package.related(main, "comments").values():
        for comment in _prepare_part(package, part):
            if (first := comment.find("{*}p")) is not None:
                label = _text(first, f"Comment ({attribute(comment, 'author')}): ")
                first.insert(len(first.findall("{*}pPr")), new_element(first, "r", label))
            yield from list(comment)


def _prepare_part(package: Package, part: str) -> Element:
    root = package.tree(part)
    _drop_deleted(root)
    _spell_out_links(root, package.targets(part, "hyperlink"))
    for ruby in list(root.iter("{*}ruby")):  # a word with its pronunciation above it
        base, sound = ("".join(map(_words_in, ruby.iterfind(tag))) for tag in ("{*}rubyBase", "{*}rt"))
        ruby.getparent().replace(ruby, _text(ruby, f"{base}({sound})"))
    for run in list(root.iter(new_element(root, "r").tag)):
        if _is_on(run, "vanish"):
            run.getparent().remove(run)
        else:
            _spell_out_symbols(run)
            _mark_raised_text(run)
    _name_pictures(root)
    return root


def _drop_deleted(root: Element) -> None:
    """The reader leaves out the words of a tracked deletion, but would keep its row, or its number in a list."""
    for row in root.findall(".//{*}tr/{*}trPr/{*}del/../.."):
        row.getparent().remove(row)
    for tag in ("del", "moveFrom"):
        for paragraph in root.findall(f".//{{*}}p/{{*}}pPr/{{*}}rPr/{{*}}{tag}/../../.."):
            kept = (text for text in paragraph.iter("{*}t") if next(text.iterancestors("{*}moveFrom"), None) is None)
            if next(kept, None) is None:
                paragraph.getparent().remove(paragraph)


def _spell_out_links(root: Element, addresses: dict[str, str]) -> None:
    """As a field, a link keeps the end of its address, and can move to another part."""
    for link in list(root.iter("{*}hyperlink")):
        if address := addresses.get(attribute(link, "id")):
            if anchor := attribute(link, "anchor"):
                address += f"#{anchor}"
            field = new_element(link, "fldSimple", *link)
            quoted = address.replace("\\", "\\\\").replace('"', "%22")
            field.set(new_element(link, "instr").tag, f'HYPERLINK "{quoted}"')
            link.getparent().replace(link, field)


def _spell_out_symbols(run: Element) -> None:
    """In a symbol font, `m` is drawn as μ."""
    fonts = run.find("{*}rPr/{*}rFonts")
    if fonts is not None and (font := attribute(fonts, "ascii").lower()) in _SYMBOL_FONTS:
        for text in run.iterfind("{*}t"):
            text.text = "".join(_symbol(font, ord(letter)) for letter in text.text or "")
    for symbol in run.findall("{*}sym"):
        font, code = attribute(symbol, "font").lower(), int(attribute(symbol, "char") or "0", 16)
        run.replace(symbol, _text(run, _symbol(font, code)))


def _symbol(font: str, code: int) -> str:
    is_shifted = _SYMBOL_AREA <= code <= _SYMBOL_AREA + 0xFF
    if is_shifted or (font in _SYMBOL_FONTS and code <= 0xFF):
        return _SYMBOL_FONTS.get(font, {}).get(code & 0xFF, UNREAD_SYMBOL)
    return chr(code) if chr(code).isprintable() else UNREAD_SYMBOL


def _mark_raised_text(run: Element) -> None:
    position = run.find("{*}rPr/{*}vertAlign")
    if position is not None and (tag := _TAGS.get(attribute(position, "val"))):
        for text in run.iterfind("{*}t"):
            if text.text and text.text.strip():
                text.text = f"<{tag}>{text.text}</{tag}>"


def _name_pictures(root: Element) -> None:
    """A picture is in a run of text, which may hold it twice: in today's form and in an older one."""
    pictures = root.iter("{*}blip", "{*}imagedata")
    for run in dict.fromkeys(next(picture.iterancestors("{*}r"), None) for picture in pictures):
        if run is not None and not is_decoration(size_of_shape(run) or _old_size(run)):
            run.append(_text(run, unread()))


def _old_size(run: Element) -> Size | None:
    for shape in run.iter("{*}shape"):
        if len(sides := _OLD_SIZE.findall(shape.get("style", ""))) == 2:
            return float(sides[0]), float(sides[1])
    return None


def _words_in(element: Element) -> str:
    return "".join(text.text or "" for text in element.iter("{*}t"))


def _is_on(run: Element, name: str) -> bool:
    switch = run.find(f"{{*}}rPr/{{*}}{name}")
    return switch is not None and attribute(switch, "val") not in _OFF


def _text(beside: Element, words: str) -> Element:
    text = new_element(beside, "t", text=words)
    text.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")
    return text
