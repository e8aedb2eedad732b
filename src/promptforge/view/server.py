"""Serves the viewer on loopback. It only reads.

Other users and web pages can reach loopback too. So every path starts with a secret, and a request under another
`Host` name, as DNS rebinding makes, is refused.
"""

import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Struct

from promptforge.base.json import to_json
from promptforge.base.threads import in_thread
from promptforge.contract.errors import PromptError, usage_error
from promptforge.jobs.released import import_evals
from promptforge.journal.listing import Filter
from promptforge.runtime.runtime import Runtime
from promptforge.view.compare import comparison
from promptforge.view.page import served_page
from promptforge.view.records import Records
from promptforge.view.run_list import Window

_ADDRESS = "127.0.0.1"
_HOST_NAMES = (_ADDRESS, "localhost")  # with any port, so that a tunnel works
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page itself has the rest of the policy
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_FIRST_READING_SECONDS, _LATER_READING_SECONDS = 0.1, 0.4  # a large run's first screen does not wait for the rest


class Query(Struct):
    """What the page may ask with. source.js is the other side."""

    run: str = ""
    other: str = ""
    rows: str = ""  # numbers, with commas between them
    row: int | None = None
    message: int = 0
    start: int = 0
    since: float = 0.0
    text: str = ""
    replies: bool = False
    status: str = ""
    group: str = ""
    job: str = ""
    anchor: str = ""
    anchor_at: int = 0

    def filter(self) -> Filter:
        return Filter(self.text, self.status, self.group)

    def window(self) -> Window:
        return Window(self.start, self.anchor, self.anchor_at)


class _Answers:
    def __init__(self, records: Records) -> None:
        self._records = records
        answers = self.entries, self.outline, self.labels, self.detail, self.conversation, self.search, self.compare
        of_jobs = self.job, self.evaluation, self.evaluation_rows, self.exchanges
        self.by_name: Mapping[str, Callable[[Query], Awaitable[Any]]] = {
            answer.__name__: answer for answer in (*answers, *of_jobs)
        }

    async def entries(self, query: Query) -> Any:
        return await in_thread(self._records.run_list.page, query.filter(), query.window())

    async def job(self, query: Query) -> Any:
        record = await self._records.job(query.job)
        return await in_thread(self._records.job_view.page, record.job, query.filter(), query.window())

    async def evaluation(self, query: Query) -> Any:
        return await in_thread((await self._records.evaluation(query.job)).head)

    async def evaluation_rows(self, query: Query) -> Any:
        return await in_thread((await self._records.evaluation(query.job)).rows, query.start)

    async def exchanges(self, query: Query) -> Any:
        return await self._records.exchanges(query.run)

    async def outline(self, query: Query) -> Any:
        view = await self._records.view(query.run, _LATER_READING_SECONDS if query.start else _FIRST_READING_SECONDS)
        return await self._records.use(lambda: view.outline(query.start, query.since))

    async def labels(self, query: Query) -> Any:
        view = await self._records.view(query.run)
        return await self._records.use(lambda: [view.labels.label(int(row)) for row in query.rows.split(",")])

    async def detail(self, query: Query) -> Any:
        details = (await self._records.view(query.run)).details
        return await self._records.use(lambda: details.of_run() if query.row is None else details.of_row(query.row))

    async def conversation(self, query: Query) -> Any:
        view = await self._records.view(query.run)
        return await self._records.use(lambda: view.conversation(query.message))

    async def search(self, query: Query) -> Any:
        view = await self._records.view(query.run)
        return await self._records.use(lambda: view.search(query.text, query.replies))

    async def compare(self, query: Query) -> Any:
        left, right = [await self._records.view(name, float("inf")) for name in (query.run, query.other)]
        return await self._records.use(lambda: comparison(left, right, query.start))


class _Site:
    def __init__(self, answers: _Answers) -> None:
        self.secret = secrets.token_urlsafe(24)
        self._answers, self._page = answers, served_page().encode()

    async def respond(self, request: web.BaseRequest) -> web.Response:
        secret, _, name = request.path.removeprefix("/").partition("/")
        if request.headers.get("Host", "").partition(":")[0].lower() not in _HOST_NAMES:
            return _refusal(403, f"the viewer answers only as {' or '.join(_HOST_NAMES)}")
        if not secrets.compare_digest(secret.encode(errors="replace"), self.secret.encode()):
            return _refusal(403, "use the whole address that `promptforge view` printed")
        if request.method not in ("GET", "HEAD"):
            return _refusal(405, "the viewer only reads")
        if request.path == f"/{self.secret}":
            return web.Response(status=302, headers=_HEADERS | {"Location": f"/{self.secret}/"})
        if not name:
            return web.Response(body=self._page, content_type="text/html", charset="utf-8", headers=_HEADERS)
        return await self._answer(name, request)

    async def _answer(self, name: str, request: web.BaseRequest) -> web.Response:
        if name not in self._answers.by_name:
            return _refusal(404, "there is no such page")
        try:
            answer = await self._answers.by_name[name](msgspec.convert(dict(request.query), Query, strict=False))
        except PromptError as error:
            return _refusal(404 if error.kind == "Usage" else 500, "; ".join(filter(None, (error.message, error.hint))))
        except IndexError:
            return _refusal(404, "the run has no such step")
        except ValueError as error:
            return _refusal(400, f"the request is not valid: {error}")
        return web.Response(body=to_json(answer), content_type="application/json", headers=_HEADERS)


def _refusal(status: int, text: str) -> web.Response:
    return web.Response(status=status, text=text, headers=_HEADERS)


@asynccontextmanager
async def serving(runtime: Runtime, port: int = 0) -> AsyncIterator[str]:
    """Gives the viewer's address, with its secret. Port 0 is any that is free."""
    await runtime.journal.latest(1)  # opens the records, or says why they cannot be opened
    await import_evals(runtime.journal)
    async with AsyncExitStack() as stack:
        site = _Site(_Answers(Records(runtime)))
        runner = web.ServerRunner(web.Server(site.respond, access_log=None), shutdown_timeout=0.5)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, _ADDRESS, port).start()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno else error
            raise usage_error(f"cannot listen on port {port}: {reason}", "leave out --port to get a free one") from None
        yield f"http://{_ADDRESS}:{runner.addresses[0][1]}/{site.secret}/"
