"""The list and a job's page in a browser, beside what the commands print."""

import asyncio
import re
import signal
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest
from playwright.sync_api import expect
from support.browsing import apart, run_file
from support.evals import ASK, program, write_eval
from support.prompts import PROGRAM, cli, prompt
from support.recorded import cli_json
from support.scripted import last_text
from support.tuning import simulated, tickets, write_task

from promptforge.journal.jobs import Job, JobRecord, JobRow
from promptforge.runtime.runtime import Runtime

ROW = program(
    """if argv.text == 'boom' then error('no good') end
if argv.text == 'ask' then return tools.call('acme/bank/pay', {}) end
local reply = models.infer(argv.text)
if reply == 'spoilt' then error('a bad reply') end
return reply"""
).replace("models: {m", "plugins: [acme/bank]\nmodels: {m")
BATCH = "batch p.md d.csv --out o.jsonl --concurrency 1"
EVAL = "eval e.yaml --concurrency 1"


class Model:
    """A call costs a cent. It refuses the key for `denied`, and holds back its reply to `held`."""

    def __init__(self):
        self.is_holding, self.may_answer, self.replies = threading.Event(), threading.Event(), {}

    def __call__(self, request):
        text = last_text(request)
        step = {"reply": self.replies.get(text, text), "usage": {"prompt_tokens": 1000, "completion_tokens": 1}}
        if text == "held":
            self.is_holding.set()
            return step | {"held_until": self.may_answer}
        return {"status": 401} if text == "denied" else step


@pytest.fixture
def model(server, private_home):
    (private_home / "bank.py").write_text("def pay() -> str:\n    return 'paid'\n")
    bank = '[plugins."acme/bank"]\npython = "bank.py"\nask = true\n'
    (private_home / "config.toml").write_text(server.config() + "prices = {input = 10, output = 0}\n" + bank)
    server.script = model = Model()
    yield model
    model.may_answer.set()


def write_rows(texts, more=""):
    data = "text,note\n" + "".join(f"{text},n\n" for text in texts.split())
    write_eval({"right": "result == 'a'"}, data, {"p.md": ROW}, more)


@contextmanager
def held_command(model, words):
    with subprocess.Popen([*PROGRAM, *words.split()], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        try:
            assert model.is_holding.wait(60)
            yield process
        finally:
            process.kill()


class Ending(NamedTuple):
    words: str
    rows: str
    status: str
    stop: signal.Signals | None = None  # is sent while `held` is being asked
    before: str = ""  # the rows of an earlier go
    require: str = ""


EXIT_STATUSES = {"done": 0, "failed": 1, "not met": 3, "interrupted": 130, "killed": -signal.SIGKILL}
ENDINGS = {
    "a run is done": Ending("run p.md -a text=a", "", "done"),
    "a run fails": Ending("run p.md -a text=boom", "", "failed"),
    "a run meets --fail-if": Ending("run p.md -a text=a --fail-if true", "", "done"),
    "a run waits": Ending("run p.md -a text=ask", "", "waiting"),
    "a run is interrupted": Ending("run p.md -a text=held", "", "interrupted", signal.SIGINT),
    "a run is killed": Ending("run p.md -a text=held", "", "killed", signal.SIGKILL),
    "a batch is done": Ending(BATCH, "a b", "done"),
    "a batch's run fails": Ending(BATCH, "a boom", "failed"),
    "a batch has a bad cell": Ending(BATCH, "a b,c", "failed"),
    "a batch meets --fail-if": Ending(f"{BATCH} --fail-if result=='b'", "a b", "not met"),
    "a batch cannot be judged": Ending(f"{BATCH} --fail-if result+1", "a", "failed"),
    "a batch waits": Ending(BATCH, "a ask", "waiting"),
    "a batch is refused": Ending(BATCH, "a denied b c d e f g h", "failed"),
    "a batch meets its bound": Ending(f"{BATCH} --max-cost 0.015", "a b c d e", "failed"),
    "a batch is fixed": Ending(BATCH, "a b c", "done", before="a boom c"),
    "a batch is interrupted": Ending(BATCH, "a held", "interrupted", signal.SIGINT),
    "a batch is killed": Ending(BATCH, "held a", "killed", signal.SIGKILL),
    "an eval passes": Ending(EVAL, "a b", "done", require="0.5"),
    "an eval falls short": Ending(EVAL, "a b", "not met", require="0.9"),
    "an eval has a failed run": Ending(EVAL, "a boom", "done"),
    "an eval's every run fails": Ending(EVAL, "boom", "failed"),
    "an eval is clean after failures": Ending(EVAL, "a b", "done", before="boom"),
    "an eval is refused": Ending(EVAL, "denied b c d e f g h", "failed", before="a"),
    "an eval is interrupted": Ending(EVAL, "a held", "interrupted", signal.SIGINT, before="a"),
    "an eval is killed": Ending(EVAL, "a held", "killed", signal.SIGKILL, before="a"),
}
# What a command prints of how it ended.
SAID = re.compile(
    r"^(\d+ rows?: .*?(?= in \d)|--fail-if .* rows?: .*|Not met: .*|error: (?:the \w+ has|every).*)", re.M
)


def run_to_its_end(model, ending):
    """Gives the command's status and all that it printed."""
    if not ending.stop:
        ended = apart(cli, *ending.words.split())
        return ended.exit_code, ended.stderr + ended.stdout
    with held_command(model, ending.words) as process:
        process.send_signal(ending.stop)
        if ending.stop == signal.SIGINT:  # it would wait for the reply that it has paid for
            printed = next(line for line in process.stderr if b"Ctrl-C" in line)
            process.send_signal(ending.stop)
            return process.wait(), (printed + process.stderr.read()).decode()
        return process.wait(), ""


@pytest.mark.parametrize("name", ENDINGS)
def test_the_list_and_the_page_say_what_the_command_said(name, model, visit, start_viewer):
    ending, command = ENDINGS[name], ENDINGS[name].words.split()[0]
    if ending.before:
        write_rows(ending.before)
        apart(cli, *ending.words.split())
    write_rows(ending.rows, ending.require and f"require: {{right: {ending.require}}}\n")
    status, printed = run_to_its_end(model, ending)
    if "--fail-if true" in ending.words:
        assert status == 3 and "--fail-if holds" in printed
    elif ending.status == "waiting":
        assert status == 1 and "waiting" in printed
    else:
        assert status == EXIT_STATUSES[ending.status], printed

    page = visit(start_viewer())
    entry, said = page.locator("#row-0"), SAID.findall(printed)
    expect(page.locator("#rows .row")).to_have_count(2 if command == "eval" and ending.before else 1)
    expect(entry.locator(".status")).to_have_text(ending.status)
    if ending.status != "killed" and (command == "batch" or (command == "eval" and status in (1, 3))):
        assert said, printed
    if command == "run" and status == 3:
        said.append("--fail-if holds")
    for text in said:
        expect(entry).to_contain_text(text)
    if paid := re.search(r"(\d+) model calls?,.* (\$[\d.]+)", printed):
        expect(entry.locator(".calls, .price")).to_have_text([paid[1], paid[2]])

    entry.locator(".title").click()
    expect(page.locator("#detail")).to_be_visible()
    expect(page.locator("header .status")).to_have_text(ending.status)
    for text in said:
        expect(page.locator("header")).to_contain_text(text)
    means = re.findall(r"^right +p\.md on \S+ +([\d.]+)", printed, re.M)
    assert bool(means) == (command == "eval" and not ending.stop and "denied" not in ending.rows)
    expect(page.locator("#scores strong")).to_have_text(means)


def test_a_batchs_rows_have_numbers_columns_and_errors_which_a_search_finds(
    either_database, model, visit, start_viewer
):
    write_rows("")
    Path("d.csv").write_text("text,who\na,Ada\nboom,Bob\nx,y,z\nb,Cy\n")
    apart(cli, *BATCH.split(), "--fail-if", "result == 'b'")
    page = visit(start_viewer())
    page.click("#rows .title")
    expect(page.locator("#rows .status")).to_have_text(["done", "failed", "failed", "not met"])
    expect(page.locator("#row-0")).to_have_text("1donea · Adaa$0.01")
    expect(page.locator("#total")).to_have_text("4 rows, which cost $0.02")
    page.click("#row-2")
    expect(page.locator("#detail")).to_contain_text("The row failed before its run began.")
    for text, found in ("NO GOOD", ["2"]), ("cy", ["4"]), ("#3", ["3"]), ("who", []), ("", ["1", "2", "3", "4"]):
        page.fill("#search", text)
        expect(page.locator("#rows .number")).to_have_text(found)
    page.select_option("#status", "not met")
    expect(page.locator("#total")).to_have_text("1 row, which cost $0.01")
    page.get_by_text("Open the run").click()
    expect(page.locator("#rows .chat")).to_have_count(1)
    page.go_back()
    expect(page.locator("#detail h2")).to_have_text("Row 4")


def test_a_row_that_started_afresh_leaves_no_stray_run_in_the_list(model, visit, start_viewer):
    write_rows("a b")
    model.replies["b"] = "spoilt"
    assert [apart(cli, *BATCH.split()).exit_code for _ in range(3)] == [1] * 3
    model.replies.clear()
    assert apart(cli, *BATCH.split()).exit_code == 0
    page = visit(start_viewer())
    expect(page.locator("#rows .note")).to_have_text(["batch of 2 rows: 1 succeeded, 1 done earlier"])
    page.click("#rows .title")
    expect(page.locator("#rows .status")).to_have_text(["done", "done"])


def test_a_running_eval_shows_its_own_rows_and_then_leads_to_its_figures(either_database, model, visit, start_viewer):
    write_rows("a")
    apart(cli, *EVAL.split())
    write_rows("a b held")
    with held_command(model, EVAL) as process:
        page = visit(start_viewer())
        page.click("#row-0 .title")
        expect(page.locator("#summary")).to_contain_text("3 runs: 2 done")
        expect(page.locator("#rows .status")).to_have_text(["running", "done", "done"])
        assert page.locator("#figures").count() == 0
        model.may_answer.set()
        assert process.wait() == 0
    page.get_by_text("Its figures").click()
    expect(page.locator("#scores strong")).to_have_text(["0.333"])


def store_job(job, rows=()):
    async def store():
        async with Runtime() as runtime:
            record = JobRecord(runtime.journal, job)
            for row in rows:
                await record.add(row)
            await record.save()

    apart(asyncio.run, store())


def test_a_job_of_another_kind_is_shown_with_its_rows(server, visit, start_viewer):
    row = JobRow("k", "", "done", 0, b'{"values": {"text": "tea"}, "result": "hot"}', 1)
    store_job(Job("sweep-1", "sweep", "s.yaml", "s.yaml", "sweep-1", time.time(), 2, "done"), [row])
    page = visit(start_viewer())
    expect(page.locator("#rows .label")).to_have_text("s.yamlsweep of 1 run: 1 done")
    page.click("#rows .title")
    expect(page.locator("#rows .cell")).to_have_text(["tea", "hot"])


def test_a_tuning_is_one_entry_with_what_it_paid(server, private_home, visit, start_viewer):
    model = server.config() + "prices = {input = 1, output = 1}\n"
    (private_home / "config.toml").write_text("".join(model.replace("mock-model", name) for name in ("small", "big")))
    server.script = simulated
    write_task(tickets(30))
    tuned = apart(cli_json, "tune", "e.yaml", "--writer", "big")
    page = visit(start_viewer())
    expect(page.locator("#rows .calls")).to_have_text([f"{tuned['paid']['calls']:,}"])
    expect(page.locator("#rows")).to_contain_text(f"Wrote {tuned['written']}, whose gain is more than noise")
    page.click("#rows .title")
    expect(page.locator("#detail dt").first).to_have_text("variant")


def test_the_live_list_keeps_the_focus_the_scroll_and_the_selection_and_outlasts_a_failed_poll(
    server, visit, start_viewer
):
    for number in range(60):
        store_job(Job(f"j-{number}", "batch", f"job {number}", "f", f"j-{number}", 1000.0 + number, 1, "done"))
    page = visit(start_viewer())
    expect(page.locator("#summary")).to_contain_text("60 listed")
    page.keyboard.press("PageDown")
    page.keyboard.press("PageDown")
    chosen = page.locator("[aria-selected=true] .title")
    name, place = chosen.text_content(), chosen.bounding_box()
    page.focus("#search")
    page.route("**/entries?*", lambda route: route.fulfill(status=404, body="gone for now"), times=1)
    expect(page.get_by_role("alert")).to_have_text("gone for now")
    for _ in range(2):
        run_file(prompt("return 1"))
    expect(page.locator("#summary")).to_contain_text("62 listed")
    expect(page.locator("#search")).to_be_focused()
    assert (chosen.text_content(), chosen.bounding_box()) == (name, place)
    chosen.click()
    expect(page.locator("h1")).to_have_text(name)
    run_file(prompt("return 1"))
    page.go_back()
    expect(chosen).to_have_text(name)


@pytest.mark.parametrize(("words", "question"), [(BATCH, "job"), (EVAL, "evaluation"), (EVAL, "evaluation_rows")])
def test_an_answer_for_a_job_that_was_left_changes_nothing(words, question, model, visit, start_viewer):
    write_rows("a")
    apart(cli, *words.split())
    page, held = visit(start_viewer()), []
    page.route(f"**/{question}?*", lambda route: held.append(route))
    with page.expect_request(f"**/{question}?*"):
        page.click("#rows .title")
    page.go_back()
    expect(page.locator("#summary")).to_contain_text("1 listed")
    address = page.url
    with page.expect_event("requestfinished", lambda request: f"/{question}?" in request.url):
        held[0].continue_()
    page.wait_for_event("requestfinished")  # the list's next poll
    assert (page.title(), page.url, page.locator("#alert").text_content()) == ("Runs", address, "")


def test_on_a_phone_no_cost_is_cut(server, private_home, visit, start_viewer):
    (private_home / "config.toml").write_text(server.config() + "prices = {input = 0.013, output = 0}")
    server.script = lambda _: {"reply": "a", "usage": {"prompt_tokens": 1, "completion_tokens": 1}}
    write_eval({"right": "true"}, "text\na\n", {"p.md": ASK})
    apart(cli, *BATCH.split())
    page = visit(start_viewer(), viewport={"width": 360, "height": 700})
    for marker in ("#list", ".job"):
        price = page.locator(f"{marker} #rows .price")
        expect(price).to_have_text("$0.000000013")
        expect(price).to_be_in_viewport(ratio=1)
        assert price.evaluate("own => own.scrollWidth <= own.clientWidth")
        page.click("#row-0")
