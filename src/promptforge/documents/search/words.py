"""How text is prepared for FTS5, on its way into the index and into a query alike."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

# Scripts that do not put spaces round their words: Thai, Lao, Myanmar, Khmer, kana, Han, and Hangul with its particles.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
)
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_TERM = re.compile(rf"([{_UNSPACED}]+)|[^ {_UNSPACED}]+")

_ACCENTS = "\u0300-\u036f"
_HEBREW_POINTS = "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"
_ARABIC_POINTS = "\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06ed"  # with the hamza, and the stroke that stretches
_INVISIBLE = "\u061c\u200c-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\ufeff"  # joiners, directions, variants
_SOFT_HYPHEN = "\u00ad\n?"  # with the line break that it may have made
_IGNORED = re.compile(f"{_SOFT_HYPHEN}|[{_ACCENTS}{_HEBREW_POINTS}{_ARABIC_POINTS}{_INVISIBLE}]")
_STROKED = {"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"}
# Alef wasla, alef maksura, the Persian yeh and kaf, and teh marbuta, which writers exchange with these.
_ARABIC_VARIANTS = {"\u0671": "\u0627", "\u0649": "\u064a", "\u06cc": "\u064a", "\u06a9": "\u0643", "\u0629": "\u0647"}
_PLAIN_LETTERS = str.maketrans(_STROKED | _ARABIC_VARIANTS)

_FILLERS = (
    "a an and are as at be by can did do does for from how i in is it of on or our that the this to was we what when "
    "where which who why with you"
)
_FILLER_PHRASES = frozenset(f'"{word}"' for word in _FILLERS.split())


def searchable(text: str) -> str:
    """The text to index. In an unspaced script, each character is a word, and so is each pair of neighbours."""
    if text.isascii():  # FTS5 folds its case by itself
        return text
    return _UNSPACED_RUN.sub(lambda run: f" {' '.join(_pairs(run[0]))} {' '.join(run[0])} ", _folded(text))


def phrases_of(query: str) -> list[str]:
    """The query's distinct terms, quoted so that none is read as syntax. Filler words count only alone."""
    phrases = list(dict.fromkeys(_phrases(query)))
    return [phrase for phrase in phrases if phrase not in _FILLER_PHRASES] or phrases


def _phrases(query: str) -> Iterator[str]:
    """Words, and each pair of neighbouring characters where we cannot tell the words apart."""
    spaced = "".join(character if _is_in_a_word(character) else " " for character in _folded(query))
    for found in _TERM.finditer(spaced):
        if not found[1] or len(found[1]) == 1:
            yield f'"{found[0]}"'
        else:
            yield from (f'"{pair}"' for pair in _pairs(found[1]))


def _is_in_a_word(character: str) -> bool:
    """A pattern's `\\w` would leave out the marks."""
    return character == "_" or unicodedata.category(character)[0] in "LNM"


def _pairs(characters: str) -> Iterator[str]:
    return map("".join, pairwise(characters))


def _folded(text: str) -> str:
    """Without case, accents, vowel points, invisible characters and variant forms such as full-width letters."""
    bare = _IGNORED.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)
