"""One run's dealings with the machine.

| `op`                                    | Fields                   | Answer                          |
|-----------------------------------------|--------------------------|---------------------------------|
| `facts`                                 | `tags`                   | each `system_` tag's value      |
| `path`                                  | `path`                   | the resolved path               |
| `query_file_path`, `query_project_path` | `query`                  | the path, or ""                 |
| `query_image`                           | `query`                  | base64                          |
| `exists`                                | `items`                  | a boolean for each              |
| `resolve`, `fetch`, `text`              | `items`; `kind`          | a text for each                 |
| `scan`, `ast`                           | `items`; `mode`          | a list of texts                 |
| `write`                                 | `path`, `text`, `append` | null                            |
| `copy`, `paste`                         | `form`; `text`           | null; the clipboard's content   |
| `screenshot`                            |                          | the path of a PNG               |
"""

import asyncio
import base64
import os.path
from collections.abc import Callable
from pathlib import Path
from typing import Any

from promptforge.base.text import trim
from promptforge.base.threads import in_thread
from promptforge.config.settings import Config
from promptforge.contract.effects import EffectError
from promptforge.system.processes import Watchdog

Request = dict[str, Any]

_WEB = ("http://", "https://")


class SystemSession:
    """Performs a run's `command` and `system` effects. The parts load on first use.

    Commands run in `folder`, and relative paths start there; None means the process's current folder.
    `run_folder` gives the folder for the run's own files. Without `use_clipboard`, the operators that copy do nothing.
    `warn` is told, in any thread, what could not be read of a document.
    """

    def __init__(
        self,
        config: Config,
        run_folder: Callable[[], Path],
        use_clipboard: bool = True,
        folder: Path | None = None,
        watchdog: Watchdog | None = None,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self._watchdog, self._warn = watchdog, warn
        self._config, self._run_folder, self._use_clipboard = config, run_folder, use_clipboard
        self._folder = Path(os.path.realpath(folder)) if folder else Path()  # links are followed, as `chdir` does

    async def command(self, request: Request, on_stderr: Callable[[str], None] | None = None) -> str:
        from promptforge.system.commands import run_command

        return await run_command(
            request["script"], request["values"], self._config.limits, self._folder, on_stderr, self._watchdog
        )

    async def perform(self, request: Request) -> Any:
        try:
            match request["op"]:
                case "fetch":
                    return await self._fetch_all(request["items"])
                case "query_image":
                    return await self._image(trim(request["query"]))
                case "screenshot":
                    return await self._screenshot()
            return await in_thread(self._blocking, request)
        except OSError as error:
            name = f" '{error.filename}'" if error.filename else ""
            raise EffectError(f"Cannot {_VERBS.get(request['op'], 'read')}{name}: {error.strerror or error}") from None

    def _blocking(self, request: Request) -> Any:
        from promptforge.system import paths

        folder = self._folder
        match request:
            case {"op": "facts", "tags": tags}:
                from promptforge.system.facts import facts

                return facts(tags, folder)
            case {"op": "path", "path": path}:
                return paths.name_of(paths.resolve(path, folder))
            case {"op": "query_file_path", "query": query}:
                return paths.name_of(paths.first_existing(query, folder, os.path.isfile))
            case {"op": "query_project_path", "query": query}:
                return paths.name_of(paths.project_of(query, folder))
            case {"op": "exists", "items": items}:
                return [os.path.exists(paths.located(item, folder)) for item in items]
            case {"op": "resolve", "items": items, "kind": kind}:
                return [paths.real_name(item, kind, folder) for item in items]
            case {"op": "text", "items": items}:
                return [paths.text_of(item, folder, self._warn) for item in items]
            case {"op": "scan", "items": items}:
                return [path for item in items for path in paths.scan(item, folder)]
            case {"op": "ast", "items": items, "mode": mode}:
                from promptforge.system.outline import outlines

                return outlines(items, mode, folder)
            case {"op": "write", "path": path, "text": text, "append": append}:
                if "\0" in path:
                    raise EffectError("file: the path holds a NUL character")
                return paths.write(path, text.encode(), append, folder, self._run_folder)
        return self._clipboard(request)

    def _clipboard(self, request: Request) -> str | None:
        from promptforge.documents.extract import image_type
        from promptforge.system import desktop, paths

        if request["op"] == "paste" and request["form"] == "path":
            return desktop.paste("path") or desktop.paste_text_as_paths(self._folder)
        if request["op"] == "paste":
            return desktop.paste(request["form"])
        if self._use_clipboard and request["form"] == "text":
            desktop.copy(request["text"].encode())
        elif self._use_clipboard:
            image = paths.image_bytes(trim(request["text"])) or b""
            if not (mime := image_type(image)):
                raise EffectError("clipboard_image: the value is not an image in base64", hint="`text` reads one")
            desktop.copy(image, mime)
        return None

    async def _fetch_all(self, items: list[str]) -> list[str]:
        """Fetches the items side by side. If several fail, the error is that of the earliest in the list."""
        gate = asyncio.Semaphore(self._config.limits.concurrency)

        async def fetch(item: str) -> str:
            async with gate:
                return await self._fetch(item)

        tasks = {item: asyncio.ensure_future(fetch(item)) for item in dict.fromkeys(items)}
        try:
            return [await tasks[item] for item in items]
        finally:
            for task in tasks.values():
                task.cancel()
            await asyncio.gather(*tasks.values(), return_exceptions=True)

    async def _fetch(self, item: str) -> str:
        from promptforge.system import paths

        if trim(item).startswith(_WEB):
            from promptforge.system import downloads

            page = await downloads.get(trim(item), self._config.web)
            return paths.name_of(await in_thread(downloads.save, page, self._run_folder()))
        return paths.real_name(item, "file", self._folder) or item

    async def _image(self, query: str) -> str:
        from promptforge.documents.extract import image_type
        from promptforge.system import paths

        if query.startswith(_WEB):
            from promptforge.system import downloads

            data = (await downloads.get(query, self._config.web)).body
        elif file := paths.first_existing(query, self._folder, os.path.isfile):
            data = await in_thread(file.read_bytes)
        else:
            data = paths.image_bytes(query) or b""
        if not image_type(data):
            hint = "give the URL, the path or the base64 of a PNG, JPEG, GIF or WebP picture"
            raise EffectError(f"The query is not an image: '{paths.abridged(query)}'", hint=hint)
        return base64.b64encode(data).decode()

    async def _screenshot(self) -> str:
        from promptforge.system import desktop, paths

        path = paths.new_file(self._run_folder() / "screenshots", "screenshot.png")
        await desktop.screenshot(path)
        return paths.name_of(path)


_VERBS = {"write": "write", "fetch": "save", "screenshot": "save"}
