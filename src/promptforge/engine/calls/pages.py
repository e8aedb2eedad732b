"""`files.pages`, and drawing a page when its image is about to leave Lua."""

from promptforge.base.json import to_json
from promptforge.base.text import quoted
from promptforge.contract.effects import Answer, EffectError
from promptforge.contract.errors import did_you_mean
from promptforge.contract.spec import spelled
from promptforge.engine.faults import Fault
from promptforge.engine.state import Parking, SectionEntry


def read_file(entry: SectionEntry, name: str, form: str, **more: int) -> Parking[Answer]:
    """Raises `Fault` for a file that was not passed, or cannot be read in that form."""
    if name not in entry.run.setup.files:
        hint = did_you_mean(name, entry.run.setup.files) or f"pass it in with {spelled('files')}"
        raise Fault(f"no file named {quoted(name)} was passed to this run", hint=hint)
    effect, answer = yield from entry.run.perform(entry, "file", {"name": name, "form": form, **more})
    if isinstance(answer, EffectError):
        raise Fault.of_effect(effect, answer, "lua")
    return answer


def passed_file_pages(entry: SectionEntry, name: str) -> Parking[bytes]:
    answer = yield from read_file(entry, name, "pages")
    pages = [{"number": number, "text": text} for number, text in enumerate(answer["texts"], 1)]
    incomplete = set(answer["incomplete"])
    for number, page in enumerate(pages if answer["has_images"] else (), 1):
        handle = entry.run.images.handle_for_page(name, number, number in incomplete)
        page["image"] = {"type": "image_url", "image_url": {"url": handle}}
    return to_json(pages)


def draw_pages(entry: SectionEntry, text: str) -> Parking[None]:
    """Draws each page whose handle is in the text."""
    for handle, name, number in entry.run.images.pages_to_draw(entry.chain.id, text):
        url = yield from read_file(entry, name, "page", number=number)
        entry.run.images.add_drawing(entry.chain.id, handle, url)


CALLS = (passed_file_pages, draw_pages)
