import io

from pypdf import PdfWriter
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, NumberObject, StreamObject


def named(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def stream(data, **entries):
    made = StreamObject()
    made.set_data(data)
    made.update(named(**entries))
    return made


def words(text, y=50, x=10):
    """The operators that show a line of text."""
    return f"BT /F1 12 Tf {x} {y} Td ({text}) Tj ET "


def pdf(*pages, password=None, annotations=()):
    """A line of text for each page."""
    return drawn_pdf(*map(words, pages), password=password, annotations=annotations)


def drawn_pdf(*pages, password=None, annotations=(), size=(200, 100), font=None):
    """Each page is given as its operators.

    `/Picture Do` draws a picture of one point, and `/Form Do` draws that 50 times as large.
    """
    writer = PdfWriter()
    font = font or named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for operators in pages:
        page, resources = writer.add_blank_page(*size), named(Font=named(F1=font))
        if " Do" in operators:
            one, grey = NumberObject(1), {"ColorSpace": NameObject("/DeviceGray"), "BitsPerComponent": NumberObject(8)}
            picture = writer._add_object(stream(b"\0", Subtype=NameObject("/Image"), Width=one, Height=one, **grey))
            inner = named(XObject=named(Inner=picture))
            matrix = ArrayObject(map(NumberObject, [50, 0, 0, 50, 0, 0]))
            form = stream(b"/Inner Do", Subtype=NameObject("/Form"), Matrix=matrix, Resources=inner)
            resources.update(named(XObject=named(Picture=picture, Form=writer._add_object(form))))
        page.update(named(Resources=resources))
        page.replace_contents(stream(operators.encode()))
    for annotation in annotations:
        writer.add_annotation(0, annotation)
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(file := io.BytesIO())
    return file.getvalue()
