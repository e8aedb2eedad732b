import asyncio
import shutil
import threading
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright
from support.browsing import apart
from support.prompts import cli
from support.recorded import cli_json

from promptforge.runtime.runtime import Runtime
from promptforge.view.server import serving

expect.set_options(timeout=20_000)  # a live page asks every two seconds, and the machine may be busy


@contextmanager
def viewer_in_a_thread():
    address, stop = Future(), Future()

    async def serve():
        async with Runtime() as runtime, serving(runtime) as own:
            address.set_result(own)
            await asyncio.wrap_future(stop)

    thread = threading.Thread(target=asyncio.run, args=(serve(),))
    thread.start()
    try:
        yield address.result(30)
    finally:
        stop.set_result(None)
        thread.join()


@pytest.fixture
def start_viewer():
    """Starts a viewer of the test's records, and gives its address."""
    with ExitStack() as cleanup:
        yield lambda: cleanup.enter_context(viewer_in_a_thread())


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, so a module that uses it calls the program in another."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, start_viewer):
    """Opens an address. The page may neither fail nor fetch anything from elsewhere."""
    faults = []

    def visit(address, **options):
        page = cleanup.enter_context(browser.new_context(**options)).new_page()
        own = address.partition("#")[0]
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "status of 404" in message.text or faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(address)
        return page

    with ExitStack() as cleanup:
        yield visit
    assert faults == []


@pytest.fixture(params=["served", "saved"])
def open_run(request, visit, start_viewer, tmp_path):
    """Opens the latest run, in the viewer or as a saved page."""

    def open_run(**options):
        if request.param == "served":
            address = f"{start_viewer()}#run={apart(cli_json, 'runs')[0]['id']}"
        else:
            apart(cli, "runs", "show", "--html", tmp_path / "page.html")
            address = (tmp_path / "page.html").as_uri()
        page = visit(address, **options)
        page.wait_for_selector("#detail h2")
        page.wait_for_selector("#rows .title")
        return page

    return open_run
