"""Nothing here can read a picture, so each one is named where it stood, unless it is too small to hold words."""

from typing import Any

Size = tuple[float, float]  # in points, of which an inch has 72

_THICKEST_RULE = 6
_LARGEST_ICON = 32
_OFFICE_UNITS_IN_A_POINT = 12_700


def unread(place: str = "here") -> str:
    return f"[A picture {place} was not read.]"


def is_decoration(size: Size | None) -> bool:
    """Such as a bullet or a rule. A picture whose size is not known is none."""
    return size is not None and (min(size) < _THICKEST_RULE or max(size) <= _LARGEST_ICON)


def size_of_shape(shape: Any) -> Size | None:
    """The size that an Office file gives for a shape, or for the group that it is."""
    for element in shape.iter():
        width, height = element.get("cx", ""), element.get("cy", "")
        if width.isdecimal() and height.isdecimal() and int(width) and int(height):
            return int(width) / _OFFICE_UNITS_IN_A_POINT, int(height) / _OFFICE_UNITS_IN_A_POINT
    return None
