import pytest
from stored.jobs import copy_of

from promptforge.contract.effects import Effect
from promptforge.pipeline import replies


def reversed_keys(value):
    if isinstance(value, dict):
        return {key: reversed_keys(value[key]) for key in reversed(value)}
    if isinstance(value, list):
        return [reversed_keys(item) for item in value]
    return value


def change_nothing(monkeypatch):
    pass


def permute_keys(monkeypatch):
    build = Effect.__init__

    def build_permuted(effect, *args, **kwargs):
        build(effect, *args, **kwargs)
        object.__setattr__(effect, "request", reversed_keys(effect.request))

    monkeypatch.setattr(Effect, "__init__", build_permuted)


def reword_system_text(monkeypatch):
    monkeypatch.setattr(replies, "SYSTEM_TEXT", "Answer with the result and nothing else.")


@pytest.fixture(
    autouse=True,
    params=[change_nothing, permute_keys, reword_system_text],
)
def refactoring(request, monkeypatch):
    """Each test also runs under changes to the code that must not change what a record means."""
    request.param(monkeypatch)
    return request.param.__name__


@pytest.fixture
def site(fixtures, tmp_path, monkeypatch, private_home):
    """A copy of the test's `fixtures`. The current folder is not the one where the runs were started."""
    with copy_of(fixtures, tmp_path.resolve()) as copy:
        for name, value in copy.environment.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(copy.root)
        yield copy
