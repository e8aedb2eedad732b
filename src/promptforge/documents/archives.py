"""Office files are zip archives, and a small one can expand to any size."""

import io
import posixpath
import zipfile
from typing import Any

from lxml import etree

from promptforge.contract.effects import EffectError
from promptforge.contract.limits import MIB

Element = Any  # lxml has no annotations

MOST_EXPANDED_BYTES = 512 * MIB


class Package:
    """The parts of an Office file. What is done to their trees shows in `saved`."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.parts = {part.lower(): part for part in archive.namelist()}  # a part's name may come in any case
        self._trees: dict[str, Element] = {}

    def read(self, part: str) -> bytes:
        name = self.parts.get(part.lower())
        return self._archive.read(name) if name else b""

    def tree(self, part: str) -> Element:
        if part.lower() not in self._trees:
            parser = etree.XMLParser(resolve_entities=False, huge_tree=True, remove_comments=True, remove_pis=True)
            self._trees[part.lower()] = etree.fromstring(self.read(part) or b"<absent/>", parser)
        return self._trees[part.lower()]

    def main_part(self, usual: str) -> str:
        return next(iter(self.related("", "officeDocument").values()), usual)

    def related(self, part: str, kind: str) -> dict[str, str]:
        """The parts of that kind which `part` refers to, by the ids that it knows them by."""
        folder = posixpath.dirname(part)
        return {
            key: posixpath.normpath(posixpath.join("/", folder, target))[1:]
            for key, target in self.targets(part, kind).items()
        }

    def targets(self, part: str, kind: str) -> dict[str, str]:
        """The same as they are written, which for a `hyperlink` is its address."""
        folder, name = posixpath.split(part)
        return {
            relation.get("Id", ""): relation.get("Target", "")
            for relation in self.tree(posixpath.join(folder, "_rels", f"{name}.rels"))
            if relation.get("Type", "").endswith(f"/{kind}")
        }

    def saved(self) -> bytes:
        with zipfile.ZipFile(file := io.BytesIO(), "w") as copy:
            for key, name in self.parts.items():
                tree = self._trees.get(key)
                copy.writestr(name, self.read(name) if tree is None else etree.tostring(tree, encoding="UTF-8"))
        return file.getvalue()


def attribute(element: Element, name: str) -> str:
    """The value of an attribute that has a namespace, whichever that is."""
    return next((str(value) for key, value in element.items() if key.endswith(f"}}{name}")), "")


def new_element(in_namespace_of: Element, tag: str, *children: Element, text: str | None = None) -> Element:
    element = in_namespace_of.makeelement(etree.QName(etree.QName(in_namespace_of).namespace, tag))
    element.text = text
    element.extend(children)
    return element


def open_archive(name: str, data: bytes) -> zipfile.ZipFile:
    """Refuses an archive that says it expands past the limit. `zipfile` never reads more than an archive says."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    check_expansion(name, sum(member.file_size for member in archive.infolist()), MOST_EXPANDED_BYTES)
    return archive


def check_expansion(name: str, size: int, most: int) -> None:
    if size > most:
        message = f"{name} expands to {size // MIB:,} MiB, and the most that is read is {most // MIB}"
        raise EffectError(message, hint="split it into smaller files")
