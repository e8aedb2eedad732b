"""Finding, reading and writing the files that a pipeline names. Everything here blocks.

A relative path starts from `folder`, the run's working folder, which need not be the process's.
"""

import base64
import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import unquote

from promptforge.base.atomic import replace_file
from promptforge.base.paths import with_slashes
from promptforge.base.text import quoted, trim
from promptforge.contract.effects import EffectError
from promptforge.documents import extract
from promptforge.system.walk import walk_files

_PROJECT_MARKERS = (".git", ".hg", "Cargo.toml", "package.json", "go.mod", "pom.xml", "build.gradle", ".idea")
_HTML_SIGNS = ("<html", "<!doctype", "</div>")
_SHOWN_CHARACTERS = 300


def resolve(written: str, folder: Path) -> Path:
    """The format's path resolution. A missing path passes only if it is plainly meant as one."""
    if not (text := trim(written)):
        raise EffectError("Empty path")
    if path := existing(text, folder):
        return path
    if os.path.isabs(text) or with_slashes(text).startswith(("/", "~/", "./", "../")):
        return Path(os.path.abspath(located(_from_home(text), folder)))
    raise EffectError(f"Path not found: {abridged(text)}")


def located(path: str, folder: Path) -> str:
    """`path` as seen from `folder`. It stays text, because `Path` reads "" as the folder and drops a final slash."""
    return os.path.join(folder, path) if path else ""


def existing(written: str, folder: Path, is_kind: Callable[[str], bool] = os.path.exists) -> Path | None:
    """The real path of what `written` names, if that exists and is of the kind wanted."""
    path = located(_from_home(trim(written)), folder)
    return Path(path).resolve() if is_kind(path) else None


def _from_home(text: str) -> str:
    return os.path.expanduser(text) if text.startswith("~/") else text


def name_of(path: Path | None) -> str:
    """The path as a pipeline value, which is always Unicode."""
    name = with_slashes(path or "")
    try:
        name.encode()
    except UnicodeEncodeError:
        shown = os.fsencode(name).decode(errors="backslashreplace")
        raise EffectError(f"the file name {quoted(shown)} is not valid UTF-8", hint="rename or ignore it") from None
    return name


def abridged(text: str) -> str:
    return text[:_SHOWN_CHARACTERS] + "..." if len(text) > _SHOWN_CHARACTERS else text


def real_name(item: str, kind: str, folder: Path) -> str:
    """The real path of `item` if it is a `kind` ("dir", "file", or else anything that exists), and "" if not."""
    is_kind = {"dir": os.path.isdir, "file": os.path.isfile}.get(kind, os.path.exists)
    return name_of(existing(item, folder, is_kind))


def scan(item: str, folder: Path) -> list[str]:
    """The files under the folder that `item` names."""
    root = resolve(item, folder)
    if not os.path.isdir(root):
        raise EffectError(f"Not a directory: '{abridged(item)}'")
    return [name_of(path) for path in walk_files(root, is_strict=True)]


def image_bytes(text: str) -> bytes | None:
    """The image, if `text` is one in base64."""
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        return None
    return data if extract.image_type(data) else None


def text_of(item: str, folder: Path, warn: extract.Warn | None = None) -> str:
    """The `text` operator: the text of HTML or of a file. An image comes back in base64."""
    if image_bytes(item):
        return item
    if any(sign in item.lower() for sign in _HTML_SIGNS):
        from promptforge.documents.html import html_text

        return html_text(item)
    if not (path := existing(item, folder, os.path.isfile)):
        hint = "`text` reads a file; put `fetch` before it for a URL"
        raise EffectError(f"File not found or unsupported content: '{abridged(item)}'", hint=hint)
    data = path.read_bytes()
    if extract.image_type(data):
        return base64.b64encode(data).decode()
    return extract.file_text(path.name, data, warn=warn)


def paths_in(text: str) -> Iterator[str]:
    """One a line, each written as a path or a `file://` URI."""
    for line in filter(None, map(trim, text.split("\n"))):
        yield unquote("/" + line[7:].partition("/")[2]) if line.startswith("file://") else line


def first_existing(query: str, folder: Path, is_kind: Callable[[str], bool] = os.path.exists) -> Path | None:
    """The first of the query's paths that exists and is of the kind wanted."""
    for written in paths_in(query):
        if path := existing(written, folder, is_kind):
            return path
    return None


def project_of(query: str, folder: Path) -> Path | None:
    """The top of the project that holds the query's first path. The search stops at the home folder."""
    start = first_existing(query, folder)
    if start is None:
        return None
    home = Path.home().resolve()
    for candidate in (start, *start.parents):
        if any(os.path.exists(candidate / marker) for marker in _PROJECT_MARKERS):
            return candidate
        if candidate == home:
            break
    return None


def write(written: str, data: bytes, append: bool, folder: Path, run_folder: Callable[[], Path]) -> None:
    """The `file` operator. A copy of a file that it replaces is kept in the run's folder."""
    path = folder / written
    try:
        _write(path, data, append, run_folder)
    except OSError as error:
        if error.filename == str(path):
            error.filename = str(Path(written))  # the message names the file as the author did
        raise


def _write(path: Path, data: bytes, append: bool, run_folder: Callable[[], Path]) -> None:
    if append:
        with path.open("ab") as file:
            file.write(data)
        return
    if path.is_file() and path.stat().st_size:
        shutil.copyfile(path, new_file(run_folder() / "replaced", path.name))
    replace_file(path, data)


def new_file(folder: Path, name: str) -> Path:
    """An unused path in `folder`. The names sort by age."""
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder / f"{time.time_ns():x}{os.urandom(2).hex()}-{name[-50:]}"
