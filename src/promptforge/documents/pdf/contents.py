"""What a PDF page draws, in the order of the file, for what the layout's reader does not tell.

That reader misses small, nested and sliced pictures, guesses at fonts that name no letters, and drops a letter that
another overlaps, such as the 1 of a fraction.
"""

import math
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pypdf import PageObject, Transformation

from promptforge.documents.pictures import is_decoration

_INLINE_PICTURE = re.compile(rb"\bBI\s*/")
_SHOWS_TEXT = (b"Tj", b"TJ", b"'", b'"')
_INVISIBLE = 3  # the rendering mode in which OCR programs lay their text over a scan
_SHARE_OF_A_SCAN = 0.9  # of the page
_FEWEST_TEXTS_UNDER_A_SCAN = 5


class _Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    def size(self) -> tuple[float, float]:
        return self.right - self.left, self.top - self.bottom

    def touches(self, other: "_Box") -> bool:
        is_level = self.bottom <= other.top + 1 and other.bottom <= self.top + 1
        return is_level and self.left <= other.right + 1 and other.left <= self.right + 1


@dataclass(slots=True)
class _Picture:
    box: _Box
    texts_before: int


class _Form(NamedTuple):
    """The page, or a reusable drawing that is placed on it."""

    resources: Any
    to_page: Transformation


@dataclass(slots=True)
class Contents:
    text: str = ""  # in the fonts that name their letters
    glyph_numbers: str = ""  # the rest, with each number taken for a character's code
    unmapped_fonts: dict[str, bool] = field(default_factory=dict)  # those fonts, and whether they may be decoded
    pictures: list[float] = field(default_factory=list)  # how far below the page's top each unread one has its middle


def contents_of(page: PageObject) -> Contents:
    contents, texts = Contents(), []

    def on_text(text: str, _: Any, __: Any, font: Any, ___: Any) -> None:
        if _names_its_letters(font):
            texts.append(text)
        else:
            texts.append("\n")
            contents.glyph_numbers += text
            contents.unmapped_fonts[font_name(_entry(font, "/BaseFont"))] = _may_be_decoded(font)

    if _may_have_pictures(page):
        watcher = _Watcher(page)
        page.extract_text(
            visitor_operand_before=watcher.before, visitor_operand_after=watcher.after, visitor_text=on_text
        )
        contents.pictures = [page.cropbox.top - (box.top + box.bottom) / 2 for box in watcher.unread_pictures()]
    else:
        page.extract_text(visitor_text=on_text)  # which is much faster when nothing watches each operator
    contents.text = "".join(texts)
    return contents


def font_name(name: object) -> str:
    """Without the prefix of a subset and the suffix of an encoding, which only one of the readers keeps."""
    return str(name).removeprefix("/").rpartition("+")[2].removesuffix("-Identity-H")


def _names_its_letters(font: Any) -> bool:
    return _entry(font, "/ToUnicode") is not None or _entry(font, "/Encoding") not in ("/Identity-H", "/Identity-V")


def _may_be_decoded(font: Any) -> bool:
    """A font that gives only the numbers of its glyphs needs a standard collection of them, or their shapes."""
    glyphs = next((inner.get_object() for inner in _entry(font, "/DescendantFonts") or ()), None)
    is_standard = _entry(_entry(glyphs, "/CIDSystemInfo"), "/Ordering") not in ("Identity", None)
    descriptor = _entry(glyphs, "/FontDescriptor")
    return is_standard or any(_entry(descriptor, f"/FontFile{kind}") is not None for kind in ("", "2", "3"))


def _may_have_pictures(page: PageObject) -> bool:
    if _entry(_entry(page, "/Resources"), "/XObject"):
        return True
    contents = page.get_contents()
    return contents is not None and bool(_INLINE_PICTURE.search(contents.get_data()))


class _Watcher:
    def __init__(self, page: PageObject) -> None:
        self._page_area = abs(page.cropbox.width * page.cropbox.height)
        self._forms = [_Form(_entry(page, "/Resources"), Transformation())]
        self._modes = [0]  # of rendering text; `q` saves the current one, and `Q` restores it
        self._texts = 0
        self._pictures: list[_Picture] = []
        self._invisible_texts: list[_Box] = []

    def before(self, operator: bytes, operands: Any, matrix: list[float], text_matrix: list[float]) -> None:
        if operator in _SHOWS_TEXT:
            self._texts += 1
            if self._modes[-1] == _INVISIBLE:
                x, y = self._to_page(matrix).apply_on(text_matrix[4:])
                self._invisible_texts.append(_Box(x, y, x, y))
        elif operator == b"Tr" and operands:
            self._modes[-1] = operands[0]
        elif operator == b"q":
            self._modes.append(self._modes[-1])
        elif operator == b"Q" and len(self._modes) > 1:
            self._modes.pop()
        elif operator == b"Do" and operands:  # pypdf now goes through the object's own operators, if it has any
            drawn = self._object(operands[0])
            own_matrix = _transformation(_entry(drawn, "/Matrix"))
            resources = _entry(drawn, "/Resources") or self._forms[-1].resources
            self._forms.append(_Form(resources, own_matrix.transform(self._to_page(matrix))))

    def after(self, operator: bytes, operands: Any, matrix: list[float], _: list[float]) -> None:
        if operator == b"Do" and operands:
            self._forms.pop()
            if _entry(self._object(operands[0]), "/Subtype") == "/Image":
                self._add_picture(matrix)
        elif operator == b"INLINE IMAGE":
            self._add_picture(matrix)

    def unread_pictures(self) -> list[_Box]:
        return [own.box for own in self._pictures if not (is_decoration(own.box.size()) or self._has_ocr_text(own))]

    def _has_ocr_text(self, picture: _Picture) -> bool:
        """OCR programs put their text on the scan in invisible letters, or else underneath it."""
        fills_page = math.prod(picture.box.size()) >= _SHARE_OF_A_SCAN * self._page_area
        is_over_text = fills_page and picture.texts_before >= _FEWEST_TEXTS_UNDER_A_SCAN
        return is_over_text or any(map(picture.box.touches, self._invisible_texts))

    def _add_picture(self, matrix: list[float]) -> None:
        """A picture fills the unit square. Some programs cut one into thin strips, which are joined again here."""
        points = list(map(self._to_page(matrix).apply_on, [(0, 0), (0, 1), (1, 0), (1, 1)]))
        last = self._pictures[-1] if self._pictures else None
        if last and last.texts_before == self._texts and last.box.touches(_box_round(points)):
            last.box = _box_round([*points, last.box[:2], last.box[2:]])
        else:
            self._pictures.append(_Picture(_box_round(points), self._texts))

    def _object(self, name: Any) -> Any:
        return _entry(_entry(self._forms[-1].resources, "/XObject"), str(name))

    def _to_page(self, matrix: list[float]) -> Transformation:
        return _transformation(matrix).transform(self._forms[-1].to_page)


def _transformation(matrix: Any) -> Transformation:
    """A matrix that is absent or damaged changes nothing."""
    try:
        a, b, c, d, e, f = map(float, matrix)
    except (TypeError, ValueError):
        return Transformation()
    return Transformation((a, b, c, d, e, f))


def _box_round(points: list[Any]) -> _Box:
    xs, ys = zip(*points, strict=True)
    return _Box(min(xs), min(ys), max(xs), max(ys))


def _entry(dictionary: Any, key: str) -> Any:
    """Unlike pypdf's `get`, this follows a reference."""
    return dictionary[key] if isinstance(dictionary, dict) and key in dictionary else None
