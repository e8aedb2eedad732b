"""What is stored keeps its shape, and what a later version stored is refused."""

import json
import os
import sqlite3
import zlib
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import get_args

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.prompts import cli, prompt
from support.recorded import asked, asking

from promptforge.base.json import from_json, to_json
from promptforge.contract.limits import Limits
from promptforge.contract.spec import Origin, RunSpec
from promptforge.formats import parse_program
from promptforge.journal import entries, header
from promptforge.runtime.packing import pack_spec, unpack_spec

SNAPSHOT = Path(__file__).with_name("stored_shapes.json")
RULE = """Users' records hold {name}, so its tag and its fields keep their names, order and defaults for good.
A new field goes last, with a default that means what older records did. Add it to stored_shapes.json."""


def stored_shapes():
    """For each shape: its tag, if it has one, and then its fields with their defaults."""
    shapes = {}
    for shape in (*header.Stored.__subclasses__(), *get_args(entries.Entry), RunSpec, Origin):
        tag = shape.__struct_config__.tag
        shapes[shape.__name__] = ([f"tag {tag}"] if tag else []) + list(map(described, msgspec.structs.fields(shape)))
    return shapes


def described(field):
    if field.required:
        return field.encode_name
    default = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    return f"{field.encode_name} = {default!r}"


def test_no_stored_field_is_renamed_moved_or_removed():
    now, before = stored_shapes(), json.loads(SNAPSHOT.read_text())
    for name in sorted(now.keys() | before.keys()):
        assert now.get(name) == before.get(name), RULE.format(name=name)


def first(log, tag):
    return next(entry for entry in log if entry[0] == tag)


def failed_answer(log):
    return next(entry for entry in log if entry[0] == "answer" and entry[3] is None)


LATER_PLUGIN = {"id": "acme/x", "tools": [], "prelude": None, "later": 1}
LATER = {
    "entry": lambda head, log: log.append(["later", 1]),
    "field of an entry": lambda head, log: first(log, "sent").append(1),
    "kind of effect": lambda head, log: first(log, "call").__setitem__(4, "later"),
    "field of a failure": lambda head, log: failed_answer(log)[5].update(later="1"),
    "header field": lambda head, log: head.update(later=1),
    "limit": lambda head, log: head["setup"].update(limits=asdict(Limits()) | {"later": 1}),
    "field of a Plugin": lambda head, log: head["setup"].update(plugins=[[LATER_PLUGIN]]),
    "edition": lambda head, log: head["setup"].update(edition=1000),
    "option": lambda head, log: head["spec"][0].update(later=1),
    "part": lambda head, log: head["parts"].update(later=["text"]),
    "format of the header": "UPDATE runs SET format = 1000",
    "format of a row": "UPDATE log SET format = 1000",
}


def rewrite(db, change):
    """Changes the one run's header and log, and gives them the right checksums."""
    head = json.loads(db.execute("SELECT header FROM runs").fetchone()[0])
    rows = db.execute("SELECT key, entries FROM log ORDER BY key").fetchall()
    log = [entry for _, row in rows for entry in json.loads(row)]
    change(head, log)
    db.execute("UPDATE runs SET header = ?, checksum = ?", (to_json(head), zlib.crc32(to_json(head))))
    db.execute("DELETE FROM log WHERE key > ?", rows[0][:1])
    db.execute("UPDATE log SET entries = ?, checksum = ?", (to_json(log), zlib.crc32(to_json(log))))


@pytest.fixture
def records(server, write, private_home):
    """They hold one failed run."""
    server.script = [{"reply": "fine"}, {"status": 400}]
    cli("run", write("p.md", asking("return models.infer('a') .. models.infer('b')")))
    asked(server)
    with closing(sqlite3.connect(private_home / "records.db", isolation_level=None)) as db:
        yield db


def test_a_record_that_is_rewritten_unchanged_still_resumes(records):
    rewrite(records, lambda head, log: None)
    assert cli("resume").stdout == "fineecho: b\n"


@pytest.mark.parametrize("what", LATER)
def test_what_only_a_later_version_knows_is_refused(what, records, server):
    if isinstance(LATER[what], str):
        records.execute(LATER[what])
    else:
        rewrite(records, LATER[what])
    for words in (["resume"], ["runs", "show"]):
        refused = cli(*words)
        assert (refused.exit_code, "written by a later version" in refused.stderr) == (1, True), refused.stderr
    assert asked(server) == [] and "failed" in cli("runs").stdout


# A name is any bytes, except on Windows.
name_bytes = st.binary(min_size=1) if os.name == "posix" else st.text(min_size=1).map(str.encode)
names = name_bytes.map(lambda data: os.fsdecode(data.replace(b"\0", b"%41")))
paths = st.none() | names.map(Path)
texts, counts = st.none() | st.text(), st.none() | st.integers(0, 2**70)
values = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
OPTIONS = {
    "arguments": texts | st.dictionaries(st.text(), values | st.lists(values)),
    "input": st.none() | st.binary(),
    "files": st.dictionaries(st.text() | st.sampled_from(["source", "input", "file:a"]), st.binary()),
    "models": st.lists(st.text()).map(tuple),
    "origin": st.none() | st.builds(Origin, st.text(), st.integers(0), st.text()),
    **dict.fromkeys(["folder", "config", "vibe_config", "output", "save", "recording"], paths),
    **dict.fromkeys(["skipped_files", "system_text", "reuse"], texts),
    **dict.fromkeys(["concurrency", "max_calls"], counts),
    **{field.name: st.booleans() for field in msgspec.structs.fields(RunSpec) if field.type is bool},
}


@settings(max_examples=40)
@given(names, st.fixed_dictionaries(OPTIONS))
def test_a_spec_comes_back_from_json_as_it_was(name, options):
    program = parse_program(prompt("return 'é'"), str(Path(name + ".md")), Limits())
    spec = RunSpec(program, **options)
    packed = pack_spec(spec)
    unpacked = unpack_spec(packed._replace(options=from_json(to_json(packed.options))), Limits())
    assert (unpacked.program.path, unpacked.program.source) == (program.path.replace(os.sep, "/"), program.source)
    assert msgspec.structs.replace(unpacked, program=program) == spec
