"""Writes into a PowerPoint file's XML what its reader would pass over: pictures, comments and where slides start."""

from promptforge.documents.archives import Element, Package, attribute, new_element
from promptforge.documents.pictures import is_decoration, size_of_shape, unread

_TITLES = ("title", "ctrTitle")
_DRAWING = "http://schemas.openxmlformats.org/drawingml/2006/main"


def prepare_slides(package: Package) -> None:
    main = package.main_part("ppt/presentation.xml")
    parts = package.related(main, "slide")
    authors = {
        author.get("id"): author.get("name")
        for kind in ("commentAuthors", "authors")
        for part in package.related(main, kind).values()
        for author in package.tree(part)
    }
    for number, listed in enumerate(package.tree(main).iterfind("{*}sldIdLst/{*}sldId"), 1):
        part = parts.get(attribute(listed, "id"), "")
        if (shapes := package.tree(part).find(".//{*}spTree")) is None:
            continue
        shapes[:] = sorted(shapes, key=_place)
        _name_pictures(package.tree(part), shapes)
        _give_a_title(shapes, f"Slide {number}")
        for comments in package.related(part, "comments").values():
            for comment in package.tree(comments).iter("{*}cm", "{*}reply"):
                author = authors.get(comment.get("authorId"), "")
                shapes.append(_text_box(shapes, f"Comment ({author}): {_comment_text(comment)}"))
        for notes in package.related(part, "notesSlide").values():
            _label_notes(package.tree(notes))


def _place(shape: Element) -> tuple[bool, int, int]:
    """The file orders shapes by how they overlap. One that leaves its place to the layout goes early."""
    corner: Element = next(shape.iterfind(".//{*}xfrm/{*}off"), {})
    return _kind_of(shape) not in _TITLES, int(corner.get("y", 0)), int(corner.get("x", 0))


def _name_pictures(slide: Element, shapes: Element) -> None:
    """A picture is a shape of its own, or fills a shape, a table's cell or the slide's background."""
    for picture in list(slide.iter("{*}blip", "{*}imagedata")):
        if picture.getparent().tag.endswith("}buBlip"):  # a list's bullet
            continue
        holders = list(picture.iterancestors("{*}pic", "{*}sp", "{*}graphicFrame"))
        if not holders:
            shapes.append(_text_box(shapes, unread("behind this slide")))
        elif not is_decoration(size_of_shape(holders[-1])):
            holders[-1].addnext(_text_box(holders[-1], unread()))


def _give_a_title(shapes: Element, title: str) -> None:
    """Only a title shows where a slide starts."""
    if not any(_kind_of(shape) in _TITLES and _has_text(shape) for shape in shapes.iter("{*}sp")):
        placeholder, box = new_element(shapes, "ph"), _text_box(shapes, title)
        placeholder.set("type", "title")
        box.insert(0, new_element(shapes, "nvSpPr", new_element(shapes, "nvPr", placeholder)))
        shapes.insert(0, box)


def _label_notes(notes: Element) -> None:
    for shape in notes.iter("{*}sp"):
        if _kind_of(shape) == "body" and _has_text(shape):
            shape.find(".//{*}p").addprevious(_paragraph(shape, "Notes:"))


def _comment_text(comment: Element) -> str:
    paragraphs = ("".join(paragraph.itertext()) for paragraph in comment.iterfind("{*}txBody/{*}p"))
    return comment.findtext("{*}text") or " ".join(paragraphs)


def _kind_of(shape: Element) -> str | None:
    placeholder = shape.find("{*}nvSpPr/{*}nvPr/{*}ph")
    return None if placeholder is None else placeholder.get("type")


def _has_text(shape: Element) -> bool:
    return any((text.text or "").strip() for text in shape.iter("{*}t"))


def _text_box(beside: Element, text: str) -> Element:
    return new_element(beside, "sp", new_element(beside, "txBody", _paragraph(beside, text)))


def _paragraph(beside: Element, text: str) -> Element:
    paragraph = beside.makeelement(f"{{{_DRAWING}}}p")
    paragraph.append(new_element(paragraph, "r", new_element(paragraph, "t", text=text)))
    return paragraph
