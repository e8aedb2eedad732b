"""One PDF page as text.

Text stays where the page has it, with spaces for the gaps, so that a value stands under its heading. Prose in columns
or from right to left needs liteparse's Markdown, which follows the reading order. But that runs a table without rules
together, and drops some turned text, so it is taken only where it does neither.
"""

import re
import textwrap
import unicodedata
from collections import Counter, defaultdict

from liteparse.types import ParsedPage, TextItem
from pypdf import PageObject

from promptforge.documents.pdf.annotations import annotation_lines
from promptforge.documents.pdf.contents import Contents, contents_of, font_name
from promptforge.documents.pictures import unread

_UNDECODED = "[Text here was not read: its font names no letters.]"
_UNDECODED_RUN = re.compile(rf"{re.escape(_UNDECODED)}(?:\s+{re.escape(_UNDECODED)})+")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f]")
_MOST_CONTROLS = 3  # different ones in a font that is sound, where they are bullets and the like
_SHORTEST_PROOF = 4  # letters that both readers agree on
_NUMBER = re.compile(r"\W*[0-9][0-9\W]*")
_RIGHT_TO_LEFT = re.compile(r"[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_RAISED_DIGITS = re.compile(r"((?:[^\s<>*|]+ )?[^\s<>*|]+)\**<(su[bp])>([0-9]+)</\2>")
_SMALL_DIGITS = {"sup": str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"), "sub": str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")}
_TAG = re.compile(r"</?su[bp]>")
_GLYPH_NAME = re.compile(r"/[A-Za-z]+[0-9]+")  # pypdf's word for a glyph that it cannot decode
_SHARE_OF_PROSE = 0.6  # of a page's letters
_SHORTEST_PROSE = 0.2  # of the page's width


def page_text(page: ParsedPage, source: PageObject) -> tuple[str, list[str]]:
    """Its text, which is empty if it has none, and the kinds of thing on it that were not read."""
    contents = contents_of(source)
    undecoded = _undecoded_items(page, contents)
    text = page.markdown if not undecoded and _reads_better_as_markdown(page) else _laid_out(page, undecoded)
    text = _CONTROL.sub("\ufffd", text)
    additions = [
        f"[The file also gives this line as: {line}]" for line in _lines_with_lost_letters(contents.text, text)
    ]
    additions += dict.fromkeys(annotation_lines(source))  # each button of a group has the group's value
    gaps = ["text in a font that names no letters on"] if undecoded else []
    if not additions and not text.replace(_UNDECODED, "").strip():
        return "", gaps or ["no text on"]
    if contents.pictures:
        text = _with_pictures_named(text, page.text_items, contents.pictures)
        gaps.append("pictures on")
    return "\n".join([text, *additions]).strip("\n"), gaps


def _reads_better_as_markdown(page: ParsedPage) -> bool:
    layout = page.complexity and page.complexity.layout
    if not ((layout and layout.column_count > 1) or _RIGHT_TO_LEFT.search(page.text)):
        return False
    items = page.text_items
    in_tables = {at for block in page.blocks or () if block.kind == "table" for at in block.text_item_indices}
    loose = [item for at, item in enumerate(items) if at not in in_tables]
    prose = sum(len(item.text) for item in loose if item.width > _SHORTEST_PROSE * page.width)
    is_prose = prose >= _SHARE_OF_PROSE * sum(len(item.text) for item in loose)
    paragraphs = (block.text_item_indices for block in page.blocks or () if block.kind in ("paragraph", "heading"))
    joins_numbers = any(sum(bool(_NUMBER.fullmatch(items[at].text)) for at in own) > 1 for own in paragraphs)
    loses_letters = Counter(_letters(page.text)) - Counter(_letters(page.markdown))
    return is_prose and not joins_numbers and not loses_letters


def _laid_out(page: ParsedPage, undecoded: list[TextItem]) -> str:
    """Raised and lowered digits become small ones, which take no more room in a table than they had."""
    text = page.text
    for before, tag, digits in _RAISED_DIGITS.findall(page.markdown):
        if found := re.search(f"{_spaced(before)}({digits})(?![0-9])", text):
            text = text[: found.start(1)] + digits.translate(_SMALL_DIGITS[tag]) + text[found.end(1) :]
    for item in sorted(undecoded, key=lambda item: -len(item.text)):
        text = re.sub(rf"(?<![^ \n]){_spaced(item.text)}(?![^ \n])", _UNDECODED, text, count=1)
    text = re.sub(r"\n{3,}", "\n\n", _UNDECODED_RUN.sub(_UNDECODED, text))
    return textwrap.dedent(text).strip("\n")


def _spaced(words: str) -> str:
    """A pattern for the words with any gaps between them."""
    return " +".join(re.escape(word) for word in words.split(" ") if word)


def _undecoded_items(page: ParsedPage, contents: Contents) -> list[TextItem]:
    by_font = defaultdict(list)
    for item in page.text_items:
        if item.text.strip():
            by_font[font_name(item.font_name)].append(item)
    suspects = [item for font, items in by_font.items() if _is_undecoded(font, items, page, contents) for item in items]
    sound = _letters(contents.text) if suspects else ""  # a sound font may have the name of one that is not
    return [item for item in suspects if len(letters := _letters(item.text)) < _SHORTEST_PROOF or letters not in sound]


def _is_undecoded(font: str, items: list[TextItem], page: ParsedPage, contents: Contents) -> bool:
    """A font that has no table of its letters may still name them among its shapes. Failing that, liteparse guesses."""
    text = "".join(item.text for item in items)
    if len(set(_CONTROL.findall(text))) > _MOST_CONTROLS:
        return True
    if font not in contents.unmapped_fonts:
        return False
    numbers = _letters(contents.glyph_numbers)
    is_glyph_numbers = all(_letters(item.text) in numbers for item in items)
    is_mostly_signs = 2 * len(_letters(text)) < len("".join(text.split()))
    is_garbled = bool(page.complexity and page.complexity.is_garbled) and text.isascii()
    return not contents.unmapped_fonts[font] or is_glyph_numbers or is_mostly_signs or is_garbled


def _lines_with_lost_letters(drawn: str, text: str) -> list[str]:
    """Those with a word that the text lacks, and not just because the two readers put its letters in another order."""
    drawn, kept = _GLYPH_NAME.sub(" ", drawn), _letters(text)
    missing = (Counter(_letters(drawn)) - Counter(kept)).keys()
    whole = _normal(text)

    def is_lost(word: str) -> bool:
        if missing.isdisjoint(letters := _letters(word)):
            return False
        is_drawn_twice = letters[::2] == letters[1::2] and letters[::2] in kept  # for boldness
        return not is_drawn_twice and _normal(word) not in whole and (letters.isdigit() or letters not in kept)

    lines = (" ".join(line.split()) for line in drawn.split("\n")) if missing else ()
    return list(dict.fromkeys(_CONTROL.sub("", line) for line in lines if any(map(is_lost, line.split()))))


def _normal(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", _TAG.sub("", text)).split())


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, _normal(text)))


def _with_pictures_named(text: str, items: list[TextItem], middles: list[float]) -> str:
    """Each is named after the line that is nearest above its middle."""
    ends = set()
    for middle in middles:
        above = sorted((item for item in items if item.y + item.height / 2 < middle), key=lambda item: -item.y)
        lines = (re.search(f"{_spaced(item.text)}.*", text) for item in above)
        ends.add(next((line.end() for line in lines if line), 0))
    for end in sorted(ends, reverse=True):
        text = "\n".join(filter(None, (text[:end], unread(), text[end:].lstrip("\n"))))
    return text
