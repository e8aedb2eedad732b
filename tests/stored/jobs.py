"""The jobs that the fixtures `format*-jobs` hold, and a copy of them to go on with.

A reply belongs to its server's address, and an eval to its file's real path. So the servers here keep made-up names,
and are reached through `http_proxy`, which is the scripted server. A copy gives each eval the name of its new path.
"""

import json
import os
import shutil
from dataclasses import dataclass
from hashlib import blake2b

from stored.scenarios import NO_TROUBLE, Trouble, failing, interrupted_at, killed_at
from stored.sites import ORIGIN, Site, replace_in_records, reply_to, subject_of
from support.scripted import ScriptedServer

WITH_THE_PROVIDER = "batch results"  # where a deferred job stalls
_BATCHES_URL = "http://provider.test/v1/messages/batches"


@dataclass(frozen=True)
class Job:
    words: str
    trouble: Trouble = NO_TROUBLE
    only_at_first: str = ""  # more words, which going on leaves out
    follows_a_whole_one: bool = False
    loses_its_last_record: bool = False
    typed_on_resume: str = ""
    config: str = "config.toml"

    @property
    def command(self):
        return [*self.words.split(), "--config", self.config]

    @property
    def out(self):
        return self.command[self.command.index("--out") + 1]


def deferred(words):
    return Job(f"{words} --defer", killed_at(WITH_THE_PROVIDER), config="deferred.toml")


def packing(out, trouble, only_at_first=""):
    return Job(f"batch pack.yaml orders.csv --concurrency 1 --out {out}", trouble, only_at_first)


JOBS = {
    "untrusted-done": Job("run quote.md -a text=tea", only_at_first="--record quote.recording.yaml"),
    "untrusted-failed": Job("run quote.md -a text=soap", failing("Sum up soap")),
    "untrusted-killed": Job("run quote.md -a text=salt", killed_at("Sum up salt")),
    "files-done": Job("run browse.md --files notes", only_at_first="--record browse.recording.yaml"),
    "files-killed": Job("run browse.md --files notes", killed_at("Close note 39")),
    "passages-done": Job("run study.md", only_at_first="--record study.recording.yaml"),
    "waiting": Job("run interview.md", typed_on_resume="Ada\ngreen\nbye\n"),
    "deferred-run": deferred("run quote.md -a text=rice"),
    "jsonl-killed": packing("killed.jsonl", Trouble(fail=("Ship bricks",), stall="Ship eggs")),
    "csv-killed": packing("orders-killed.csv", Trouble(fail=("Ship bricks",), stall="Ship eggs")),
    "tsv-interrupted": packing("interrupted.tsv", interrupted_at("Ship eggs")),
    "xlsx-failed": packing("failed.xlsx", failing("Ship bricks", "eggs"), "--limit 5"),
    "csv-done": packing("done.csv", NO_TROUBLE),
    "killed-in-command": packing("acting.jsonl", killed_at("figs")),
    "dear": Job(
        "batch price.md labelled.csv --concurrency 1 --out dear.jsonl",
        failing("Price again bricks"),
        "--limit 2 --max-cost 50",
        loses_its_last_record=True,
    ),
    "deferred-batch": deferred("batch quote.md labelled.csv --out deferred.csv"),
    "judged": Job("eval judged.eval.yaml --repeat 2"),
    "tool": Job("eval tool.eval.yaml"),
    "fresh": Job("eval fresh.eval.yaml", only_at_first="--fresh", follows_a_whole_one=True),
    "killed": Job("eval killed.eval.yaml --concurrency 1", killed_at("Guess elder")),
    "killed-fresh": Job(
        "eval killed-fresh.eval.yaml --concurrency 1", killed_at("Guess holly"), "--fresh", follows_a_whole_one=True
    ),
}


def job_reply_to(request, guess=0):
    step, subject = reply_to(request), subject_of(request)
    if subject.startswith("Guess"):
        return step | {"reply": str(guess)}
    if subject.startswith("Judge"):
        return step | {"reply": "no" if subject.endswith(("bricks", "1", "3", "5", "7", "9")) else "yes"}
    if subject.startswith("Price"):
        return step | {"usage": {"prompt_tokens": 100_000, "completion_tokens": 0}}  # 30 cents
    return step


class Provider(ScriptedServer):
    """Also has Anthropic's batch API. `batches` holds each batch's subjects, by their custom ids."""

    def __init__(self, script):
        super().__init__(script)
        self.batches, self.submitted = {}, []
        self.when_submitted = None  # if this is set, it is called, and the batch never ends

    def step_for(self, request):
        if "requests" not in request:
            return super().step_for(request)
        subjects = {entry["custom_id"]: subject_of(entry["params"]) for entry in request["requests"]}
        self.submitted += subjects.values()
        page = self.hold(f"msgbatch_{len(self.batches) + 1}", subjects)
        if self.when_submitted:
            self.when_submitted()
        return page, 0

    def hold(self, name, subjects):
        self.batches[name] = subjects
        url, has_ended = f"{_BATCHES_URL}/{name}", not self.when_submitted
        counts = dict.fromkeys(("processing", "succeeded", "errored", "canceled", "expired"), 0)
        status = {
            "id": name,
            "processing_status": "ended" if has_ended else "in_progress",
            "request_counts": counts | {"succeeded" if has_ended else "processing": len(subjects)},
            "created_at": "2027-01-01T00:00:00Z",
        }
        self.pages[url] = {"status": 200, "body": json.dumps(status)}
        self.pages[f"{url}/results"] = {"body": "".join(map(_result_line, subjects.items()))}
        return self.pages[url]


def _result_line(entry):
    custom_id, subject = entry
    message = {
        "role": "assistant",
        "content": [{"type": "text", "text": f"re: {subject}"}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 20, "output_tokens": 5},
    }
    return json.dumps({"custom_id": custom_id, "result": {"type": "succeeded", "message": message}}) + "\n"


def _eval_name(path):
    """What format 2 calls the eval at this path."""
    return "eval-" + blake2b(ascii((str(path),)).encode(), digest_size=8).hexdigest()


class JobSite(Site):
    server_type = Provider

    def __init__(self, root, script=job_reply_to):
        super().__init__(root, script)
        self.environment |= {"http_proxy": self.server.base, "no_proxy": "", "ANTHROPIC_API_KEY": "stand-in-for-a-key"}
        (self.work / "notes").mkdir()
        for number in range(40):
            (self.work / "notes" / f"{number:02}.txt").write_text(
                f"note {number}\n" + "and more\n" * number, newline=""
            )

    @classmethod
    def copy_of(cls, fixtures, root):
        site = super().copy_of(fixtures, root)
        for name, subjects in json.loads((fixtures / "provider.json").read_text()).items():
            site.server.hold(name, subjects)
        for file in site.work.glob("*.eval.yaml"):
            site._rename_eval(_eval_name(f"{ORIGIN}/work/{file.name}"), _eval_name(file))
        for results in site.work.glob("*.*.jsonl"):  # a table has its results' time, which no checkout keeps
            os.utime(results.with_suffix(""), ns=(results.stat().st_mtime_ns,) * 2)
        return site

    def _rename_eval(self, old, new):
        replace_in_records(self.home / "records.db", old, new)
        for kept in list((self.home / "evals").glob(f"{old}.*")):
            kept.write_text(kept.read_text().replace(old, new).replace(ORIGIN, self.root.as_posix()))
            shutil.move(kept, kept.with_stem(new))

    def performed(self):
        return super().performed() | {"submitted": sorted(self.server.submitted)}


def copy_of(fixtures, root):
    """A site of the kind that these fixtures need."""
    return (JobSite if fixtures.name.endswith("-jobs") else Site).copy_of(fixtures, root)
