"""What has been filled in or noted on a PDF page. The layout's reader misses the fields of forms that were merged."""

from collections.abc import Iterator
from typing import Any

from pypdf import PageObject
from pypdf.generic import NameObject, StreamObject, create_string_object

_DEEPEST_FIELD = 32  # a damaged file's fields may be each other's parents
_NOTES = ("/FreeText", "/Text", "/Highlight", "/Underline", "/StrikeOut", "/Stamp")


def annotation_lines(page: PageObject) -> Iterator[str]:
    for reference in page.annotations or ():
        annotation = reference.get_object()
        if not isinstance(annotation, dict):
            continue
        if annotation.get("/Subtype") == "/Widget":
            if value := _value_text(_inherited(annotation, "/V")):
                yield f"{_inherited(annotation, '/TU') or _inherited(annotation, '/T') or 'Field'}: {value}"
        elif annotation.get("/Subtype") in _NOTES and (note := _value_text(_inherited(annotation, "/Contents"))):
            yield f"[Note: {note}]"


def _inherited(field: Any, key: str) -> Any:
    for _ in range(_DEEPEST_FIELD):
        if not isinstance(field, dict):
            break
        if key in field:
            return field[key]
        field = field["/Parent"] if "/Parent" in field else None  # noqa: SIM401 (`get` does not follow references)
    return None


def _value_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(_value_text(item.get_object()) for item in value)
    if isinstance(value, StreamObject):  # a long text
        return str(create_string_object(value.get_data()))
    if isinstance(value, NameObject):  # the state of a check box or a group of buttons
        return value.removeprefix("/")
    return value.replace("\r\n", "\n").replace("\r", "\n").strip() if isinstance(value, str) else ""
