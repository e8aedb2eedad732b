import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, dict(self.headers)))
        status, headers, body = self.server.pages[self.path.partition("?")[0]]
        if status is None:
            self.server.ending.wait()
            return
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            for piece in [body] if isinstance(body, bytes) else body:
                self.wfile.write(piece)

    def log_message(self, *arguments):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.base = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.requests, self.ending = {}, [], threading.Event()

    def page(self, path, body=b"", content_type="text/plain", status=200, **headers):
        """Serves bytes or an iterable of them, and returns the URL. With no status it never answers."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.pages[path] = (status, headers | ({"Content-Type": content_type} if content_type else {}), body)
        return self.base + path


def serving():
    with Site() as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.ending.set()
        site.shutdown()


@pytest.fixture
def site():
    yield from serving()


@pytest.fixture
def other_site():
    yield from serving()
