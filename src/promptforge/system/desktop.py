"""The clipboard, screenshots and notices, through the platform's own programs."""

import base64
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from promptforge.contract.effects import EffectError
from promptforge.contract.limits import MIB
from promptforge.documents import extract
from promptforge.system.paths import existing, name_of, paths_in
from promptforge.system.processes import run_program

Words = Sequence[str]

_SECONDS = 10
_TEXT = "text/plain;charset=utf-8"

_PASTEBOARD = "ObjC.import('AppKit'); const board = $.NSPasteboard.generalPasteboard; "
_MAC_PASTE = {
    "text": "board.stringForType('public.utf8-plain-text').js || ''",
    "path": "(board.readObjectsForClassesOptions($([$.NSURL]), $({})).js || [])"
    ".filter(url => url.isFileURL).map(url => url.path.js).join('\\n')",
    "image": "const tiff = $.NSImage.alloc.initWithPasteboard(board); tiff.isNil() ? '' : $.NSBitmapImageRep"
    ".imageRepWithData(tiff.TIFFRepresentation).representationUsingTypeProperties(4, $({}))"
    ".base64EncodedStringWithOptions(0).js",
}
_MAC_COPY_IMAGE = (
    "const image = $.NSImage.alloc.initWithData($.NSFileHandle.fileHandleWithStandardInput.readDataToEndOfFile); "
    "board.clearContents; board.writeObjects($([image]))"
)
_MAC_NOTICE = (
    "function run(words) { const app = Application.currentApplication(); app.includeStandardAdditions = true; "
    "app.displayNotification(words[1], {withTitle: words[0]}) }"
)
_JAVASCRIPT = ("osascript", "-l", "JavaScript", "-e")

_GNOME_SCREENSHOT = ("gnome-screenshot", "-a", "-f")
_SCREENSHOT: dict[str, dict[str, Words]] = {  # each takes the file's path next
    "mac": {"screencapture": ("screencapture", "-i", "-x")},
    "wayland": {
        "gnome-screenshot": _GNOME_SCREENSHOT,
        "spectacle": ("spectacle", "-r", "-b", "-n", "-o"),
        "grim": ("sh", "-c", 'area=$(slurp) && grim -g "$area" "$0"'),
    },
    "x11": {
        "scrot": ("scrot", "-s"),
        "maim": ("maim", "-s"),
        "gnome-screenshot": _GNOME_SCREENSHOT,
        "import": ("import",),
    },
}


def _desktop(job: str) -> str:
    """Which desktop this is: "mac", "wayland" or "x11". If there is none, the error names the `job`."""
    if sys.platform == "darwin":
        return "mac"
    if sys.platform == "win32":
        raise EffectError(f"{job} is not supported on Windows", hint="use a picture's file instead")
    if os.environ.get("WAYLAND_DISPLAY"):
        return "wayland"
    if os.environ.get("DISPLAY"):
        return "x11"
    raise EffectError(f"{job} needs a desktop, but neither DISPLAY nor WAYLAND_DISPLAY is set")


def _clipboard_program() -> str:
    desktop = _desktop("a picture on the clipboard" if sys.platform == "win32" else "the clipboard")
    if desktop == "mac":
        return "mac"
    if desktop == "wayland" and shutil.which("wl-copy"):
        return "wl-clipboard"
    if os.environ.get("DISPLAY") and shutil.which("xclip"):
        return "xclip"
    package = "wl-clipboard" if desktop == "wayland" else "xclip"
    raise EffectError(f"the clipboard needs {package}, which is not installed", hint=f"install the {package} package")


def copy(data: bytes, mime: str = _TEXT) -> None:
    if sys.platform == "win32" and mime == _TEXT:
        from promptforge.system import windows

        windows.copy_text(data.decode())
        return
    words: dict[str, Words] = {
        "mac": ("env", "LC_ALL=en_US.UTF-8", "pbcopy")
        if mime == _TEXT
        else (*_JAVASCRIPT, _PASTEBOARD + _MAC_COPY_IMAGE),
        "wl-clipboard": ("wl-copy", "--type", mime),
        "xclip": ("xclip", "-selection", "clipboard", "-in", "-target", "UTF8_STRING" if mime == _TEXT else mime),
    }
    _send_to(words[_clipboard_program()], data)


def paste(form: str) -> str:
    """The clipboard's text, its copied paths or its image in base64; "" if it holds no such thing."""
    if sys.platform == "win32" and form != "image":
        from promptforge.system import windows

        return windows.paste(form)
    program = _clipboard_program()
    if program == "mac":
        return _output_of((*_JAVASCRIPT, _PASTEBOARD + _MAC_PASTE[form])).decode(errors="replace").removesuffix("\n")
    wanted = {
        "text": (_TEXT, "UTF8_STRING", "text/plain", "STRING"),
        "path": ("text/uri-list",),
        "image": ("image/png", "image/jpeg", "image/webp", "image/gif"),
    }[form]
    data = _read_selection(program, wanted)
    if form == "image":
        return base64.b64encode(data).decode() if extract.image_type(data) else ""
    text = data.decode(errors="replace")
    return text if form == "text" else "\n".join(path for path in paths_in(text) if path.startswith("/"))


def paste_text_as_paths(folder: Path) -> str:
    """The clipboard's text as absolute paths, if each of its lines names a file or folder. Otherwise it is empty."""
    found = []
    for written in paths_in(paste("text")):
        if not (path := existing(written, folder)):
            return ""
        found.append(name_of(path))
    return "\n".join(found)


def _read_selection(program: str, wanted: Words) -> bytes:
    """The clipboard in the first `wanted` type that it offers.

    The types are listed first, because an owner such as xclip answers a request for any type with the same bytes.
    """
    is_xclip = program == "xclip"
    read = ("xclip", "-selection", "clipboard", "-out", "-target") if is_xclip else ("wl-paste", "-n", "--type")
    offered = (
        _output_of((*read, "TARGETS") if is_xclip else ("wl-paste", "--list-types")).decode(errors="replace").split()
    )
    return next((_output_of((*read, target)) for target in wanted if target in offered), b"")


def notify(title: str, text: str) -> None:
    """A notice is only a courtesy, so a machine that cannot show one says nothing."""
    program = (*_JAVASCRIPT, _MAC_NOTICE) if sys.platform == "darwin" else ("notify-send",)
    has_desktop = sys.platform == "darwin" or os.environ.get("WAYLAND_DISPLAY") or os.environ.get("DISPLAY")
    if not has_desktop or not shutil.which(program[0]):
        return
    _send_to((*program, "--", title, text), b"")


async def screenshot(path: Path) -> None:
    programs = _SCREENSHOT[_desktop("a screenshot")]
    if not (name := next(filter(shutil.which, programs), None)):
        raise EffectError(f"a screenshot needs one of these programs, and none is installed: {', '.join(programs)}")
    finished = await run_program([*programs[name], str(path)], MIB)
    if finished.status or not path.exists():
        raise EffectError("the screenshot was cancelled", detail=finished.errors.strip() or None)


def _output_of(words: Words) -> bytes:
    """What a program prints. Its status is ignored, since these programs fail when the clipboard is empty."""
    try:
        return subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS).stdout
    except subprocess.TimeoutExpired:
        raise EffectError(f"{words[0]} gave no answer in {_SECONDS} s") from None


def _send_to(words: Words, data: bytes) -> None:
    """Runs a program with `data` as its input."""
    # A child stays behind to serve the clipboard. It must hold no pipe of ours, and must outlive the terminal.
    with tempfile.TemporaryFile() as log:
        try:
            done = subprocess.run(words, input=data, stdout=log, stderr=log, timeout=_SECONDS, start_new_session=True)
        except subprocess.TimeoutExpired:
            raise EffectError(f"{words[0]} gave no answer in {_SECONDS} s") from None
        if done.returncode:
            log.seek(0)
            raise EffectError(f"{words[0]} failed: {log.read().decode(errors='replace').strip()}")
