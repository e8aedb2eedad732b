"""Keeps this machine's paths and keys out of a recording.

A folder is written as a mark such as `<folder>`, and the recording's `paths` says where each mark leads: to a path
from the recording's own folder, or to `$home` or `$data`. A key becomes `<key>`, and cannot be had back.

On Windows a folder is found with slashes, with backslashes, with those doubled as in JSON, and as Git's shell prints
it. It comes back with slashes, which are right in every kind of text.
"""

import os
import re
from collections.abc import Callable, Collection, Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from promptforge.base.folders import data_folder
from promptforge.base.json import map_texts
from promptforge.base.paths import relative_path, with_slashes
from promptforge.contract.envelope import with_renewed_nonces
from promptforge.redaction.secrets import Secrets

_SEPARATORS = ("/", "\\", "\\\\") if os.sep == "\\" else ("/",)


class _Mark(NamedTuple):
    text: str  # what stands in the recording
    place: str  # its entry under `paths`


def make_portable(
    data: dict[str, Any], here: Path, working_folder: Path, source: str, secrets: Secrets
) -> tuple[dict[str, Any], dict[str, str]]:
    """The data with its keys and folders masked, and the `paths` of a recording in the folder `here`."""
    marks = _choose_marks(here, working_folder, source, _texts_in(data))
    pattern = _folder_pattern(marks)
    used: set[str] = set()

    def mark_for(found: re.Match[str]) -> str:
        used.add(found[0])
        return marks[found[0]].text

    @cache
    def masked(text: str) -> str:
        text = secrets.mask(text)
        # Most texts name no folder, and `in` finds that out many times faster than the pattern does.
        if any(folder in text for folder in marks):
            return with_renewed_nonces(text, pattern.sub(mark_for, text))
        return text

    portable = map_texts(data, masked)
    return portable, {mark.text: mark.place for folder, mark in marks.items() if folder in used}


def make_local(data: dict[str, Any], paths: dict[str, str], here: Path, spend: Callable[[int], None]) -> dict[str, Any]:
    """The data with this machine's folders in place of the marks. `spend` is told the length of each."""
    folders = {mark: with_slashes(_local_folder(place, here)) for mark, place in paths.items() if mark}
    if not folders:
        return data
    pattern = re.compile(_any_of(folders))

    def folder_for(found: re.Match[str]) -> str:
        spend(len(folders[found[0]]))
        return folders[found[0]]

    local: dict[str, Any] = map_texts(data, lambda text: with_renewed_nonces(text, pattern.sub(folder_for, text)))
    return local


def _choose_marks(here: Path, working_folder: Path, source: str, texts: Collection[str]) -> dict[str, _Mark]:
    """A mark for each folder, by its path. One that the file's `source` spells out is the same everywhere: it stays."""
    candidates = [
        ("folder", working_folder, relative_path(working_folder, here)),
        ("here", here, "."),
        ("data", data_folder(), "$data"),
        ("home", Path.home(), "$home"),
    ]
    marks: dict[str, _Mark] = {}
    for name, folder, place in candidates:
        is_root = folder == folder.parent
        spellings = _spellings(with_slashes(folder))
        if not is_root and str(folder) not in marks and not _folder_pattern(spellings).search(source):
            marks |= dict.fromkeys(spellings, _Mark(_unused_mark(name, texts), place))
    return marks


def _spellings(folder: str) -> set[str]:
    in_gits_shell = re.sub(r"^([A-Za-z]):", lambda drive: f"/{drive[1].lower()}", folder)
    return {in_gits_shell, *(folder.replace("/", separator) for separator in _SEPARATORS)}


def _unused_mark(name: str, texts: Collection[str]) -> str:
    while any(f"<{name}>" in text for text in texts):
        name += "_"
    return f"<{name}>"


def _local_folder(place: str, here: Path) -> str:
    if place == "$data":
        return str(data_folder())
    if place == "$home":
        return str(Path.home())
    return os.path.normpath(here / place)


def _folder_pattern(folders: Iterable[str]) -> re.Pattern[str]:
    """Finds any of the folders, unless it is only a part of a longer name."""
    return re.compile(rf"(?<![\w.-])(?:{_any_of(folders)})(?![\w-])")


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(re.escape(text) for text in sorted(texts, key=len, reverse=True))


def _texts_in(data: Any) -> set[str]:
    texts: set[str] = set()

    def note(text: str) -> str:
        texts.add(text)
        return text

    map_texts(data, note)
    return texts
