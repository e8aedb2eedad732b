"""A file's pages as images that any model takes. Everything here blocks, and raises `EffectError`."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypedDict

from promptforge.contract.effects import EffectError
from promptforge.contract.errors import install_hint
from promptforge.contract.limits import MIB
from promptforge.documents.extract import Warn, file_text, image_type, is_pdf, is_tiff

if TYPE_CHECKING:
    from PIL.Image import Image

_DPI = 150
_LONGEST_SIDE = 2000  # pixels. Providers scale a larger image down, or refuse it
_LARGEST_PNG = MIB  # a photograph or a scan in colour is far smaller as a JPEG
_POINTS_IN_AN_INCH = 72


class Pages(TypedDict):
    texts: list[str]
    has_images: bool
    incomplete: list[int]  # the numbers of those that show something which their text lacks


def pages_of(name: str, data: bytes, warn: Warn) -> Pages:
    """`warn` is told what could not be read of a file whose pages cannot be drawn."""
    if is_pdf(data):
        from promptforge.documents.pdf import read_pdf

        pages = read_pdf(data).pages
        incomplete = [number for number, page in enumerate(pages, 1) if not page.is_whole]
        return Pages(
            texts=[page.text if page.has_text else "" for page in pages], has_images=True, incomplete=incomplete
        )
    if is_tiff(data) or image_type(data):
        count = _page_count(name, data) if is_tiff(data) else 1
        return Pages(texts=[""] * count, has_images=True, incomplete=list(range(1, count + 1)))
    return Pages(texts=[file_text(name, data, warn=warn)], has_images=False, incomplete=[])


def image_url(name: str, data: bytes) -> str:
    """The `data:` URL of a file that is one image."""
    if is_tiff(data):
        if (count := _page_count(name, data)) > 1:
            raise EffectError(f"{name} has {count} pages", hint="files.pages gives an image of each")
    elif not image_type(data):
        hint = "files.pages gives an image of each page" if is_pdf(data) else None
        raise EffectError(f"{name} is not a PNG, JPEG, GIF, WebP or TIFF image", hint=hint)
    return page_url(name, data, 1)


def page_url(name: str, data: bytes, number: int) -> str:
    if not image_type(data):
        with _explained(name):
            data = _encoded(_pdf_page(data, number) if is_pdf(data) else _tiff_page(data, number))
    return f"data:{image_type(data)};base64,{base64.b64encode(data).decode()}"


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise EffectError(f"drawing {name} needs the `pdf` extra", str(error), install_hint("pdf")) from None
    except MemoryError:
        raise
    except Exception as error:  # a damaged file can trip a decoder in any way
        raise EffectError(f"{name} cannot be drawn: {error}") from None


def _page_count(name: str, data: bytes) -> int:
    with _explained(name):
        return int(getattr(_opened(data, "TIFF"), "n_frames", 1))


def _opened(data: bytes, kind: str) -> Image:
    import PIL.Image

    return PIL.Image.open(io.BytesIO(data), formats=[kind])


def _pdf_page(data: bytes, number: int) -> Image:
    from liteparse import LiteParse

    from promptforge.documents.pdf import from_header

    data, only = from_header(data), str(number)
    [page] = LiteParse(ocr_enabled=False, quiet=True, target_pages=only).parse(data).pages
    dpi = min(_DPI, _LONGEST_SIDE * _POINTS_IN_AN_INCH / max(page.width, page.height))
    drawer = LiteParse(
        ocr_enabled=False, quiet=True, target_pages=only, dpi=dpi, extract_screenshots=True, render_form_fields=True
    )
    return _opened(drawer.parse(data).screenshots[0].image_bytes, "PNG")


def _tiff_page(data: bytes, number: int) -> Image:
    image = _opened(data, "TIFF")
    image.seek(number - 1)
    across, down = image.info.get("dpi", (1, 1))
    if image.mode.startswith("I;16"):  # converting would turn all but the darkest greys white
        image = image.convert("I").point(lambda level: level / 256)
    image = _on_white(image)
    # A fax has half as many dots down as across.
    width, height = image.width, image.height * (float(across / down) if across > 0 and down > 0 else 1)
    scale = min(1, _LONGEST_SIDE / max(width, height))
    return image.resize((max(1, round(width * scale)), max(1, round(height * scale))))


def _on_white(image: Image) -> Image:
    import PIL.Image

    if not image.has_transparency_data:
        return image.convert("L" if image.mode in ("1", "L", "I") else "RGB")
    return PIL.Image.alpha_composite(PIL.Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")


def _encoded(image: Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG")
    if file.tell() > _LARGEST_PNG:
        _on_white(image).save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()
