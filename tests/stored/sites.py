"""A copy of one format's fixtures in a folder of its own, with a model server to go on against."""

import csv
import json
import os
import shutil
import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path

from python_calamine import CalamineWorkbook
from support.scripted import ScriptedServer, last_text

ORIGIN = "/tmp/promptforge-fixture/the folder where the stored runs were made"
LATIN1_FOLDER = "caf\udce9"  # not every file system takes this name, so it is never checked in

_USAGE = {"prompt_tokens": 20, "completion_tokens": 5}
_TOOL_CALLS = {
    "Book the sales.": [
        {"id": "sale-1", "name": "note", "arguments": {"text": "tea", "amount": 1}},
        {"id": "sale-2", "name": "note", "arguments": {"text": "soap", "amount": 2}},
    ],
    "Find out the colour.": [{"id": "ask-1", "name": "question", "arguments": {"text": "Which colour?"}}],
}


def subject_of(request):
    """A request's first line. Replies depend on nothing else, so rewording an envelope changes none of them."""
    return "tool results" if request["messages"][-1]["role"] == "tool" else last_text(request).partition("\n")[0]


def reply_to(request):
    subject = subject_of(request)
    if subject in _TOOL_CALLS:
        return {"tool_calls": _TOOL_CALLS[subject], "usage": _USAGE}
    text = '{"score": 4, "label": "good"}' if subject == "Score the notes." else f"re: {subject}"
    return {"reply": text, "usage": _USAGE, "delay_ms": 5000 if subject == "Take your time." else 0}


def replace_in_records(database, old, new):
    """Replaces a path or a name in each run's header, and in the columns that repeat parts of it."""
    with closing(sqlite3.connect(database)) as connection, connection:
        for number, header in connection.execute("SELECT number, header FROM runs").fetchall():
            header = header.replace(old.encode(), os.fsencode(new))
            update = "UPDATE runs SET header = ?, checksum = ? WHERE number = ?"
            connection.execute(update, (header, zlib.crc32(header), number))
        columns = {name for (name,) in connection.execute("SELECT name FROM pragma_table_info('runs')")}
        for column in columns & {"file", "caller_key"}:
            connection.execute(f"UPDATE runs SET {column} = replace({column}, ?, ?)", (old, new))


class Site:
    """`root` holds `home`, with the records, and `work`, where the runs were started."""

    server_type = ScriptedServer

    def __init__(self, root, script=reply_to):
        self.root, self.home, self.work = root, root / "home", root / "work"
        self.server = self.server_type(script)
        self.environment = {"PROMPTFORGE_HOME": str(self.home)}
        for config in self.work.glob("*.toml"):
            config.write_text(config.read_text().replace("PORT", str(self.server.server_port)))
        if os.name == "posix":  # a name on Windows is not made of bytes
            with suppress(OSError):
                (self.work / LATIN1_FOLDER).mkdir()

    @classmethod
    def copy_of(cls, fixtures, root):
        for name in ("home", "work"):
            shutil.copytree(fixtures / name, root / name, copy_function=shutil.copyfile)
        replace_in_records(root / "home" / "records.db", ORIGIN, root.as_posix())
        return cls(root)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.__exit__()

    def parse(self, printed):
        """Printed JSON, with its paths as they were before the copy."""
        return json.loads(printed.replace(self.root.as_posix(), ORIGIN))

    def performed(self):
        """The model requests, commands and tool calls since the copy. Sorted, since their order is free."""
        acts = [
            f"{log.parent.name}: {line}"
            for log in self.work.rglob("acts.log")
            for line in log.read_text(encoding="utf-8").splitlines()
        ]
        return {"requests": sorted(map(subject_of, self.server.requests)), "acts": sorted(acts)}

    def is_untouched(self):
        return not any(self.performed().values())

    def saved(self, name):
        """The files that the run of this name has written to its destinations, a character for each byte."""
        folder = self.work / "out" / name
        files = sorted(path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes().decode("latin-1") for path in files}


def lines_of(results: Path):
    return [json.loads(line) for line in results.read_bytes().splitlines()]


def results_in(out):
    """Each row's text and result, from a batch's output of any kind. A row that failed has an empty result."""
    if out.suffix == ".jsonl":
        return [[line["values"]["text"], line.get("result", "")] for line in lines_of(out)]
    if out.suffix == ".xlsx":
        header, *rows = CalamineWorkbook.from_path(out).get_sheet_by_index(0, load_merged_cells=False).to_python()
    else:
        lines = out.read_text("utf-8-sig").splitlines()
        header, *rows = csv.reader(lines, delimiter="\t" if out.suffix == ".tsv" else ",")
    return [[row[header.index("text")], row[header.index("result")]] for row in rows]
