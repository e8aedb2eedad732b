import os
import sys

import pytest
from hypothesis import settings
from support.postgres import Postgres
from support.scripted import ScriptedServer
from windows.left_out import LEFT_OUT

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

if sys.platform == "win32":
    # The shell cannot fork under Wine, so `sh FILE` reads the file itself. `os.environ` would change the name's case.
    os.putenv("BASH_FUNC_sh%%", '() { . "./$1" "${@:2}"; }')


def pytest_collection_modifyitems(items):
    if sys.platform != "win32":
        return
    for item in items:
        for reason, names in LEFT_OUT.items():
            if item.nodeid.removeprefix("tests/").startswith(names):
                item.add_marker(pytest.mark.skip(reason))


@pytest.fixture(autouse=True)
def private_home(tmp_path_factory, monkeypatch):
    """No test sees the developer's configuration, records or keys."""
    for name in list(os.environ):
        if name.startswith(("PROMPTFORGE_", "VIBE_", "PYTHONUTF8")) or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("PROMPTFORGE_HOME", str(home))
    return home


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def shared_records(postgres, private_home, monkeypatch):
    """The test's records are in an empty PostgreSQL database, whose address this is."""
    with postgres.database() as address:
        monkeypatch.setenv("PROMPTFORGE_RECORDS", address)
        yield address


@pytest.fixture(params=["sqlite", "postgres"])
def either_database(request, private_home):
    if request.param == "postgres":
        request.getfixturevalue("shared_records")


@pytest.fixture(autouse=True)
def short_wait_for_replies(monkeypatch):
    """Many tests fail a run while a reply that never comes is in flight."""
    monkeypatch.setattr("promptforge.runtime.in_flight.PATIENCE_SECONDS", 0.2)


@pytest.fixture
def server(private_home, tmp_path, monkeypatch):
    """The configured model. The test runs in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    with ScriptedServer() as server:
        (private_home / "config.toml").write_text(server.config())
        yield server


@pytest.fixture
def write(tmp_path):
    """Saves a file under `tmp_path`, and gives its path."""

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, newline="")
        return tmp_path / name

    return write


@pytest.fixture
def spans(monkeypatch):
    """Gives those that have ended. The process's own provider can be set only once, so this one stands in for it."""
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr("opentelemetry.trace.get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans
