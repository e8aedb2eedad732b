"""What each format's own program printed, and how far a later one may differ from it."""

import json
from functools import cache
from pathlib import Path

import pytest

FORMATS = sorted(Path(__file__).parent.glob("format?"))

_USERS_OWN = ("var", "store", "arguments")  # a field added to these would be a change of the user's data

each_format = pytest.mark.parametrize("fixtures", FORMATS, ids=lambda folder: folder.name)


@cache
def expected_of(fixtures):
    return json.loads((fixtures / "expected.json").read_text())


def each_run(wanted=lambda run: True, formats=FORMATS):
    """Gives a test `fixtures` and `run`, for each stored run that is `wanted`."""
    cases = [
        pytest.param(fixtures, run | {"name": name}, id=f"{fixtures.name}-{name}")
        for fixtures in formats
        for name, run in expected_of(fixtures)["runs"].items()
        if wanted(run)
    ]
    return pytest.mark.parametrize(("fixtures", "run"), cases)


def is_done(run):
    return run["shown"]["status"] == "done"


def assert_run_kept(old, new):
    """For a run as `runs` or `runs show` gives it."""
    if old["status"] == "interrupted":
        assert new["error"]["message"]
        old = old | {"error": _without(old["error"], "message")}
    assert_kept(old, new, old["id"])


def assert_kept(old, new, place):
    """Every field of `old` is in `new`, with the same value."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            assert key in new, f"{place}.{key} is gone"
            if key == "steps":
                _assert_steps_kept(value, new[key], place)
            elif key == "started" and isinstance(value, float):  # an act starts when that is written down
                assert new[key] == pytest.approx(value, abs=0.001), f"{place}.{key}"
            elif key == "folder":  # JSON has no place for a name that is not UTF-8
                assert new[key] == value.encode(errors="replace").decode(), f"{place}.{key}"
            elif key in _USERS_OWN:
                assert new[key] == value, f"{place}.{key}: {value!r} became {new[key]!r}"
            else:
                assert_kept(value, new[key], f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (old_item, new_item) in enumerate(zip(old, new, strict=True)):
            assert_kept(old_item, new_item, f"{place}[{index}]")
    else:
        assert new == old, f"{place}: {old!r} became {new!r}"


def _assert_steps_kept(old_steps, new_steps, place):
    known = {(step["id"], step["started"]) for step in old_steps}
    kept = [step for step in new_steps if (step["id"], step["started"]) in known or not _was_in_flight(step)]
    old_ids, new_ids = [step["id"] for step in old_steps], [step["id"] for step in kept]
    assert new_ids == old_ids, f"{place}: the steps {old_ids} became {new_ids}"
    for old, new in zip(old_steps, kept, strict=True):
        if old["kind"] == "tool" and new["kind"] == "question":
            old = _as_question(old)
        assert_kept(old, new, f"{place}/{old['id']}")


def _was_in_flight(step):
    return step["kind"] != "section" and "answer" not in step and "error" not in step


def _as_question(call):
    assert call["request"]["path"].startswith("promptforge/user-input/")
    shown_text = call["request"]["arguments"].get("text")
    question = call | {"kind": "question", "request": {"text": shown_text} if shown_text else {}}
    return question | {"answer": call["answer"]["text"]} if "answer" in call else question


def _without(fields, name):
    return {key: value for key, value in fields.items() if key != name}
