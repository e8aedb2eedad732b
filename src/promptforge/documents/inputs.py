"""A run's input, when it is a document or is in UTF-16."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE

from promptforge.contract.effects import EffectError
from promptforge.contract.errors import usage_error
from promptforge.contract.program import Signature
from promptforge.documents.extract import Warn, file_text, is_document

# A prompt that declares its input under such a name asks for the file itself.
_BINARY_EXTENSIONS = (".pdf", ".docx", ".xlsx", ".pptx", ".doc", ".xls", ".ppt", ".zip", ".bin")


def needs_reading(signature: Signature, data: bytes) -> bool:
    """Whether the program should get the input's text in place of its bytes."""
    if signature.input and signature.input.path.lower().endswith(_BINARY_EXTENSIONS):
        return False
    would_pass_for_utf8 = b"\0" in data and data.isascii()  # as UTF-16 with no byte order mark does
    return data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or is_document(data) or would_pass_for_utf8


def input_text(name: str, data: bytes, warn: Warn | None = None) -> str:
    """A page keeps its markup. This blocks, and raises a usage error."""
    try:
        return file_text(name, data, keeps_markup=True, warn=warn)
    except EffectError as error:
        raise usage_error(error.message, error.hint) from None
