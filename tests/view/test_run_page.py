"""What one run's page says of each kind of step, and how it behaves while the run goes on."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browsing import apart, run_file
from support.prompts import cli, prompt, section
from support.recorded import asking, calls_in, cli_json, fanning
from support.runtime import kill
from support.scripted import last_text

ASKS = "plugins: [promptforge/user-input]"
HEIGHT_IN_SIGHT = "row => row.offsetTop - row.closest('#scroller').scrollTop"
PATIENT = {"timeout": 30_000}


def rows(page, selector=""):
    return page.locator(f"#rows .row{selector}")


def block(page, heading):
    return page.locator("#detail .block").filter(has=page.get_by_role("heading", name=heading)).locator("pre")


def statuses():
    """Of the latest run's calls, as its JSON has them."""
    return [call["status"] for call in calls_in(apart(cli_json, "runs", "show")["steps"])]


def terminal():
    return apart(cli, "runs", "show").stdout


def test_a_waiting_run_has_its_questions_open(server, open_run):
    run_file(prompt("fanout('### Arm', {'a', 'b'})", section("### Arm", "return input.ask()"), front=ASKS))
    page = open_run()
    expect(page.locator(".status")).to_have_text("waiting")
    expect(block(page, "waiting for an answer")).to_have_text("The prompt is waiting for your input.")
    expect(block(page, "to go on")).to_contain_text("promptforge resume")
    expect(rows(page).locator(".tag")).to_have_text(["waiting"] * 5)
    page.get_by_role("button", name="question in Arm, member 2: b", exact=True).click()
    expect(block(page, "question")).to_be_visible()
    expect(page.locator(".failed, .is-failure")).to_have_count(0)
    assert statuses() == ["waiting"] * 2 and not re.search("cancelled|stopped|error", terminal())


def test_an_answered_question_no_longer_waits(server, open_run):
    run_file(prompt("input.ask() return input.ask()", front=ASKS))
    apart(cli, "resume", "--answer", "Ada")
    page = open_run()
    expect(rows(page).locator(".tag")).to_have_text(["waiting", "unanswered", "waiting"])
    assert statuses() == ["unanswered", "done", "waiting"]


def test_only_a_call_that_had_been_sent_is_made_again(server, private_home, monkeypatch, open_run):
    (private_home / "config.toml").write_text(server.config(concurrency=1))
    server.script = [{"delay_ms": 30_000}]
    Path("p.md").write_text(fanning(3))
    apart(kill, monkeypatch, "p.md", lambda event: event.kind == "attempt")
    server.script = []
    apart(cli, "resume")
    tags = ["in flight when killed", "again after resume", "queued when killed", "queued when killed"]
    expect(rows(open_run()).locator(".tag")).to_have_text(tags)
    assert statuses()[::2] == [tags[0], *tags[2:]] and terminal().count("again after a resume") == 1


@pytest.mark.parametrize("word", ["outcome", "logged", "stored", "broke"])
def test_search_finds_the_result_the_log_the_store_and_the_error(word, server, open_run):
    ending = "error('it BROKE')" if word == "broke" else "return 'the OUTCOME'"
    run_file(asking(f"models.infer('a') log('LOGGED') store.write('n.txt', 'STORED') {ending}"))
    page = open_run()
    rows(page, ".chat").click()
    page.fill("#search", word)
    page.locator("#run-match").click()
    expect(page.locator("#detail h2")).to_have_text("p.md")
    expect(page.locator("#detail mark").first).to_have_text(word.upper())
    expect(page.locator("#count")).not_to_have_text("No match")
    page.fill("#search", "nowhere")
    expect(page.locator("#count")).to_have_text("No match")
    expect(page.locator("#run-match")).to_be_hidden()


def test_characters_that_reorder_or_hide_text_are_spelled_out(server, open_run):
    server.script = lambda _: {"reply": "pay \u202e001\u202c \u2067x\u200b\U000e0041 👩\u200d💻"}
    run_file(asking("return models.infer('a')"))
    page = open_run()
    shown = r"pay \u{202e}001\u{202c} \u{2067}x\u{200b}\u{e0041} " + "👩\u200d💻"
    assert block(page, "result").text_content() == rows(page, ".chat").locator(".note").text_content() == shown


def test_a_failing_arm_has_its_whole_member_and_its_error_as_the_terminal_words_it(server, open_run):
    arm = section("### Arm", "pcall(function() error('a slip') end) error('no good')")
    run_file(asking("fanout('### Arm', {string.rep('long ', 3000) .. 'END'})", arm))
    page = open_run()
    expect(block(page, "error")).to_have_text(re.compile(r"^no good\n"))
    page.get_by_role("button", name="Arm, member 1").click()
    expect(block(page, "member 1")).to_have_text("long " * 3000 + "END")
    expect(block(page, "error")).to_have_text(["no good", re.compile(r"^line \d+: a slip$")])
    assert "long END" in terminal() and "[string" not in terminal() + page.content().partition("<noscript>")[0]


def test_a_tools_result_names_its_call(server, open_run):
    lua = """tools.add_local('look', 'Looks.', {at = 'string'}, function(given) return 'a ' .. given.at end)
models.loop({{role = 'user', content = 'go'}})"""
    server.script = [{"tool_calls": [{"name": "look", "arguments": {"at": at}} for at in ("cat", "dog")]}]
    run_file(asking(lua))
    page = open_run()
    rows(page, ".chat").last.click()
    for at in ("cat", "dog"):
        expect(block(page, f'result of look {{"at":"{at}"}}')).to_contain_text(f"a {at}")


@pytest.mark.parametrize(("ending", "result"), [("return 'hi ' .. args", "hi Ada"), ("var.n = 2", "done")])
def test_a_child_prompts_row_has_its_arguments_and_result(ending, result, server, open_run):
    Path("child.md").write_text(prompt("var.n = 1", section("## Last", ending)))
    run_file(prompt("prompts.run('./child.md', 'Ada')", front="plugins: [promptforge/prompts]"))
    page = open_run()
    rows(page).filter(has_text=f"child.md(Ada) → {result}").click()
    expect(block(page, "arguments of child.md")).to_have_text("Ada")
    expect(block(page, "result of child.md")).to_have_text(result)
    assert "arguments: Ada" in terminal() and f"    result: {result}" in terminal()


def test_a_key_in_a_member_or_a_child_prompts_texts_is_masked(server, monkeypatch):
    key = "sk-" + "7Qm2Xv9LpR4tZc8W" * 3
    monkeypatch.setenv("OTHER_API_KEY", key)
    Path("in.txt").write_text("x" * 9980 + key)  # so it lies across the point at which the record cuts texts
    Path("child.md").write_text(prompt("return args"))
    arm = section("### Arm", "prompts.run('./child.md', item) error('no')")
    source = prompt("fanout('### Arm', {store.read('in.txt')})", arm, front="plugins: [promptforge/prompts]")
    run_file(source, "--files", "in.txt")
    apart(cli, "runs", "show", "--html", "page.html")
    for shown in terminal(), Path("page.html").read_text():
        assert shown.count("x" * 9980) >= 3 and key[:12] not in shown


def test_a_rejected_reply_says_why(server, open_run):
    server.script = [{"reply": "many"}, {"reply": '{"n": 3}'}]
    schema = "{type = 'object', properties = {n = {type = 'integer'}}}"
    run_file(asking(f"json.infer('count', {schema})", front="plugins: [promptforge/json]"))
    page = open_run()
    page.select_option("#order", "trouble")
    expect(rows(page, ".chat").locator(".tag")).to_have_text(["rejected"])
    rows(page, ".chat").click()
    expect(block(page, "reply")).to_have_text(["the reply does not satisfy the schema", "many"])
    assert statuses() == ["rejected", "done"] and "rejected: the reply does not" in terminal()


def test_an_embedding_call_has_its_model_size_and_cost(server, private_home, open_run):
    embedder = server.config().replace("mock-model", "embedder") + "prices = {input = 1, output = 1}\n"
    (private_home / "config.toml").write_text(f'embeddings = "embedder"\n{embedder}{server.config()}')
    body = {"data": [{"index": 0, "embedding": [1, 0]}], "usage": {"prompt_tokens": 1000}}
    server.step_for = lambda _: ({"status": 200, "body": json.dumps(body)}, 0)
    Path("a.md").write_text("Laptops last.")
    run_file(prompt("return files.search('pc', 1)[1].name", front="plugins: [promptforge/files]"), "--files", "a.md")
    page = open_run()
    expect(page.locator("#detail dl")).to_contain_text("Embeddingsembedder")
    rows(page, ".embedding").filter(has_text="1 passage").click()
    expect(block(page, "answer")).to_have_text("1 vector")
    expect(page.locator("#detail dl")).to_contain_text(re.compile(r"Modelembedder.*1,000 tokens in.*\$0.001"))


def test_the_older_run_is_on_the_left_and_each_side_has_its_own_names(server, visit, start_viewer):
    older = run_file(asking("models.infer('a')", section("## Draft", "models.infer('b') models.infer('cat')")))
    edited = section("## Write", "models.infer('b') models.infer('a cat')")
    newer = run_file(asking("models.infer('first') models.infer('a')", edited))
    page = visit(f"{start_viewer()}#run={newer}&other={older}")
    expect(page.locator("#changes")).to_have_text("1 added, 1 changed")
    expect(page.locator(".side").first).to_contain_text(older)
    titles = ["Not in this run", "w in Main", "w in Draft", "w in Write"]
    expect(page.locator(".call > .sides .side")).to_have_text(titles)
    page.get_by_role("link", name="w in Draft").click()
    expect(block(page, "user")).to_have_text("cat")


@contextmanager
def live_run(server, source):
    """Runs the prompt meanwhile. Gives the events that let the requests `first` and `last` be answered."""
    gates = {"first": threading.Event(), "last": threading.Event()}
    has_begun = threading.Event()

    def script(request):
        has_begun.set()
        return {"reply": "ok", "held_until": gates[text]} if (text := last_text(request)) in gates else None

    server.script = script
    with ThreadPoolExecutor(1) as pool:
        pool.submit(run_file, source)
        try:
            assert has_begun.wait(30)
            yield gates
        finally:
            for gate in gates.values():
                gate.set()


def open_the_live_run(visit, start_viewer):
    page = visit(start_viewer())
    rows(page).filter(has_text="running").click()
    return page


def test_a_live_page_keeps_the_focus_the_scrolling_and_the_selection(server, visit, start_viewer):
    arm = "if item == 1 then models.infer('first') log('later') for n = 1, 9 do models.infer('more') end end"
    arm += " models.infer(item == 1 and 'last' or 'arm ' .. item)"
    source = fanning(60, arm).replace("local items", "for n = 1, 80 do log('line ' .. n) end local items")
    with live_run(server, source) as gates:
        page = open_the_live_run(visit, start_viewer)
        expect(page.locator("#summary")).to_contain_text("59 model calls", **PATIENT)
        page.locator("#scroller").evaluate("own => own.scrollTo(0, 1000)")
        watched = rows(page).filter(has_text="echo: arm 25")
        top, log = watched.evaluate(HEIGHT_IN_SIGHT), block(page, "log")
        log.focus()
        log.evaluate("own => own.scrollTo(0, 90)")
        log.evaluate("own => getSelection().setBaseAndExtent(own.firstChild, 0, own.firstChild, 6)")
        for gate, awaited in ("first", "later"), ("last", "result"):
            gates[gate].set()
            expect(page.locator("#detail")).to_contain_text(awaited, **PATIENT)
            expect(log).to_be_focused()
            assert page.evaluate("getSelection().toString()") == "line 1" and log.evaluate("own => own.scrollTop") == 90
        expect(page.locator("#count")).to_have_text("70 calls")
        assert watched.evaluate(HEIGHT_IN_SIGHT) == top


def test_a_live_page_outlasts_failed_requests(server, visit, start_viewer):
    with live_run(server, asking("return models.infer('first')")) as gates:
        page = open_the_live_run(visit, start_viewer)
        expect(rows(page, ".chat")).to_contain_text("in flight", **PATIENT)
        for name in ("outline", "labels", "detail"):
            with page.expect_response(lambda response: response.status == 404):
                page.route(f"**/{name}?*", lambda route: route.fulfill(status=404))
            if name == "outline":  # while the others fail, its answers take the alert away again
                expect(page.get_by_role("alert")).to_contain_text("does not answer", **PATIENT)
            page.unroute(f"**/{name}?*")
            expect(page.get_by_role("alert")).to_be_hidden(**PATIENT)
        gates["first"].set()
        expect(block(page, "result")).to_have_text("ok", **PATIENT)
        expect(rows(page, ".chat").locator(".label")).to_have_text("wok")


def test_an_answer_for_a_page_that_was_left_is_ignored(server, visit, start_viewer):
    run_file(asking("return models.infer('a')"))
    page, held = visit(start_viewer()), []
    page.route("**/outline?*", lambda route: held.append(route))
    with page.expect_request("**/outline?*"):
        rows(page).filter(has_text="done").click()
    page.go_back()
    expect(rows(page).locator(".status")).to_have_text("done")
    with page.expect_request_finished(lambda request: "outline" in request.url):
        held[0].continue_()
    page.wait_for_timeout(200)
    assert page.title() == "Runs" and page.locator("#alert").text_content() == ""


# The figures that wrap, spill out of their cell, or are cut by whatever holds them.
CUT_FIGURES = """() => [...document.querySelectorAll(".figure, .tag, .member, #summary span")].filter((own) => {
  const text = new Range();
  text.selectNodeContents(own);
  const [box, around] = [text.getBoundingClientRect(), (own.closest(".label") ?? own).getBoundingClientRect()];
  return box.width && (box.left < around.left - 1 || box.right > Math.min(around.right + 1, innerWidth));
}).map((own) => own.outerHTML)"""


def test_no_number_is_cut_on_a_phone(server, private_home, open_run):
    (private_home / "config.toml").write_text(server.config() + "prices = {input = 0.0001, output = 0}\n")
    answer = {"reply": "ok", "usage": {"prompt_tokens": 123_456, "completion_tokens": 1}}
    server.script = [{"status": 503, "headers": {"Retry-After": "0"}}, answer]
    name = "Read each of the many documents"
    arm = section(f"### {name}", "if item == 1000 then models.infer('a') error('x') end")
    run_file(asking(f"local all = {{}} for n = 1, 1000 do all[n] = n end fanout('### {name}', all)", arm))
    page = open_run(viewport={"width": 360, "height": 700})
    page.select_option("#order", "trouble")
    expect(rows(page, ".chat")).to_contain_text("2 attempts")
    expect(rows(page).locator(".member")).to_have_text(", member 1000")
    assert page.evaluate(CUT_FIGURES) == []
    assert page.locator("#detail dd *").evaluate_all("all => all.every((own) => own.scrollWidth <= own.clientWidth)")
