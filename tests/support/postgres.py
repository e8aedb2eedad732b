"""Real PostgreSQL and PgBouncer servers on loopback, each in a temporary folder. Without them a test is skipped."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import psycopg
import pytest

PASSWORD = "tulip-7Qm2Xv9L"
SHORTEN_LEASE = "from promptforge.journal import postgres; postgres.LEASE_SECONDS = 2.0"
SHORT_LEASE = [sys.executable, "-c", f"{SHORTEN_LEASE}; from promptforge.__main__ import main; main()"]  # our program

_NO_ROOT = {"user": "nobody"} if os.name == "posix" and os.geteuid() == 0 else {}  # both refuse to run as root
_PLACES = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)), "/usr/sbin"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def address_at(port, database="postgres"):
    return f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}/{database}"


def sql(address, statement, *values):
    """Gives the rows, if it has any."""
    with psycopg.connect(address, autocommit=True, options="-c search_path=promptforge") as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


def _program(name):
    if sys.platform == "win32":
        pytest.skip("these servers are started and crashed in POSIX ways")
    found = shutil.which(name, path=os.pathsep.join([os.environ.get("PATH", ""), *_PLACES]))
    return found or pytest.skip(f"{name} is not installed")


@contextmanager
def _folder():
    with tempfile.TemporaryDirectory(prefix="promptforge-postgres-") as folder:
        if _NO_ROOT:
            shutil.chown(folder, **_NO_ROOT)
        yield Path(folder)


def _started(words, folder, port):
    with (folder / "log").open("a") as log:
        process = subprocess.Popen(words, cwd=folder, stdout=log, stderr=log, **_NO_ROOT)
    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(psycopg.OperationalError), psycopg.connect(address_at(port)):
            return process
        time.sleep(0.02)
    process.kill()
    raise RuntimeError((folder / "log").read_text())


class Postgres:
    def __init__(self, waits_for_disk=False):
        """A commit outlasts the server's crash even if it does not wait for the disk."""
        self.port, self._numbers, self._waits_for_disk = free_port(), count(), waits_for_disk

    def __enter__(self):
        initdb = _program("initdb")
        self._held = _folder()
        self._folder = self._held.__enter__()
        (self._folder / "password").write_text(PASSWORD)
        # A database that does not sort by bytes shows any query that relies on that.
        words = "-D data -U tester --pwfile password -A md5 -N -E UTF8 --locale C --locale-provider icu --icu-locale en"
        subprocess.run([initdb, *words.split()], cwd=self._folder, check=True, capture_output=True, **_NO_ROOT)
        self.start()
        return self

    def __exit__(self, *error):
        self.crash()
        self._held.__exit__(*error)

    def start(self):
        words = [_program("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self._process = _started(words + ([] if self._waits_for_disk else ["-F"]), self._folder, self.port)

    def crash(self):
        """It stops at once, and has to recover from its log."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    @contextmanager
    def database(self):
        name = f"test{next(self._numbers)}"
        sql(address_at(self.port), f"CREATE DATABASE {name}")
        yield address_at(self.port, name)
        sql(address_at(self.port), f"DROP DATABASE {name} WITH (FORCE)")

    @contextmanager
    def behind_pgbouncer(self, address):
        """Gives another address for the database. Each transaction may get either of two connections."""
        program, port = _program("pgbouncer"), free_port()
        with _folder() as folder:
            (folder / "users").write_text(f'"tester" "{PASSWORD}"\n')
            (folder / "pgbouncer.ini").write_text(
                f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
                f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
                "auth_type = md5\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 2\n"
                "server_reset_query_always = 1\nserver_login_retry = 0.2\n"
            )
            with _started([program, "pgbouncer.ini"], folder, port) as process:
                try:
                    yield address.replace(f":{self.port}/", f":{port}/")
                finally:
                    process.kill()
