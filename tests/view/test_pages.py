"""The pages in a browser. A test that takes `open_run` runs on the viewer and on a saved page."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browsing import apart, run_file
from support.pipelines import source_of, step, val
from support.prompts import cli, prompt, section
from support.recorded import asking, fanning
from support.runtime import kill
from support.scripted import last_text

from promptforge.journal.reader import RunReader

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"><!-- $data"
USAGE = {"prompt_tokens": 7, "completion_tokens": 3, "prompt_tokens_details": {"cached_tokens": 4}}
PRICES = "prices = {input = 0.1, output = 0.4}\n"
PHONE = {"viewport": {"width": 360, "height": 700}}


def rows(page, selector=""):
    return page.locator(f"#rows .row{selector}")


def selected(page):
    return rows(page, "[aria-selected=true]")


def texts(page):
    return page.locator("#detail pre")


def over(members, arm):
    return asking(f"fanout('### Arm', {members})", section("### Arm", arm))


def test_each_request_and_reply_is_shown_as_text(server, open_run):
    lua = """tools.add_local('look', 'Looks.', {}, function() return 'seen' end)
local conversation = {{role = 'user', content = '<b>first</b>'}}
models.loop(conversation)
return conversation[#conversation].content"""
    server.script = [{"tool_calls": [{"name": "look"}]}, {"reply": HOSTILE}]
    run_file(asking(lua))
    page = open_run()
    expect(texts(page)).to_have_text([HOSTILE])
    rows(page, ".chat").last.click()
    page.get_by_text("Show the earlier messages").click()
    expect(texts(page)).to_have_text(["<b>first</b>", "{}", "seen", HOSTILE])
    expect(page.locator("#detail")).to_contain_text("tokens unknown, cost unknown")
    assert page.locator("img, b").count() == 0 and page.title() != "owned"


def test_a_call_shows_its_model_settings_tokens_and_exact_integers(server, private_home, open_run):
    (private_home / "config.toml").write_text(server.config(model="real-7b", seed=2**60 + 1) + PRICES)
    server.script = lambda _: {"reply": "\x1b[31mred\x1b[0m", "usage": USAGE}
    run_file(asking("var.n = 9007199254740993 return models.infer('a')"))
    page = open_run()
    rows(page, ".chat").click()
    for fact in ("real-7b", f"seed = {2**60 + 1}", "7 tokens in, 4 cached, 3 out, $0.000001"):
        expect(page.locator("#detail")).to_contain_text(fact)
    assert texts(page).last.text_content() == r"\x1b[31mred\x1b[0m" and server.requests[0]["seed"] == 2**60 + 1
    rows(page, ".section").last.click()
    expect(texts(page)).to_contain_text('"n": 9007199254740993')


def test_queueing_is_apart_from_the_call_and_calls_sort_by_their_own_time(server, private_home, open_run):
    (private_home / "config.toml").write_text(server.config(concurrency=1))
    server.script = [{"delay_ms": 800, "reply": "slow"}, {"status": 503, "headers": {"Retry-After": "0"}}]
    run_file(fanning(2))
    page = open_run()
    retried = rows(page, ".chat").filter(has_text="2 attempts")
    expect(retried.locator(".bar")).to_have_class([re.compile(what) for what in ("queued", "failed", "chat")])
    assert seconds_in(retried.locator(".queue")) >= 0.75 > seconds_in(retried.locator(".took"))
    page.select_option("#order", "time")
    expect(rows(page)).to_have_count(2)
    rows(page).first.click()
    expect(texts(page).last).to_have_text("slow")
    retried.click()
    expect(page.locator("#detail .is-error")).to_contain_text(re.compile("attempt 1 failed.*503"))


def seconds_in(cell):
    number, unit = cell.text_content().split()
    return float(number) / (1000 if unit == "ms" else 1)


def test_a_failure_leads_to_its_arm_and_shows_its_line(server, open_run):
    arm = "if item == 'file 137' then error('no good') end"
    source = asking(
        "local all = {} for n = 1, 150 do all[n] = 'file ' .. n end fanout('### Arm', all)", section("### Arm", arm)
    )
    run_file(source)
    page = open_run()
    expect(texts(page).nth(1)).to_have_text(arm)
    page.get_by_role("button", name="Arm, member 137: file 137").click()
    expect(selected(page)).to_be_in_viewport()
    expect(selected(page)).to_have_class(re.compile("failed"))
    expect(selected(page).locator(".label")).to_have_text("Arm, member 137failedfile 137")
    page.select_option("#order", "trouble")
    expect(rows(page).locator(".title")).to_have_text(["Main", "Arm, member 137"])


def test_caught_errors_and_cancelled_calls_are_marked(server, open_run):
    slow_has_arrived = threading.Event()

    def script(request):
        if last_text(request) == "slow":
            slow_has_arrived.set()
            return {"delay_ms": 30_000}
        return {"status": 400, "held_until": slow_has_arrived}

    server.script = script
    main = "pcall(error, 'my own slip') pcall(fanout, '### Arm', {'slow', 'bad'})"
    run_file(asking(main, section("### Arm", "return models.infer(item)")))
    page = open_run()
    expect(rows(page).locator(".tag")).to_have_text(
        ["caught errors", "stopped", "cancelled", "failed, caught", "failed"]
    )
    rows(page).filter(has_text="Main").click()
    expect(texts(page).first).to_have_text("my own slip")


def test_a_kill_and_a_resume_are_shown(server, monkeypatch, open_run):
    server.script = [{"delay_ms": 30_000}]
    Path("p.md").write_text(asking("return models.infer('a')"))
    apart(kill, monkeypatch, "p.md", lambda event: event.kind == "attempt")
    server.script = []
    apart(cli, "resume")
    page = open_run()
    expect(rows(page).locator(".tag")).to_have_text(["in flight when killed", "again after resume"])
    expect(page.locator("#summary")).to_contain_text(re.compile("1 model call answered, of 2 requests.*resumed 1 time"))
    expect(page.locator("#detail")).to_contain_text("after a stop of")


def test_a_pipeline_shows_its_own_text_standard_error_and_every_step(server, open_run):
    steps = [
        step("tag_name", "value", "Ada"),
        step("tag_never", "cmd", "echo no", off={"data": "tag_name", "when": "contains:Ada"}),
        step("tag_greet", "cmd", "echo hi {n}; echo careful >&2", val("n", "tag_name")),
    ]
    run_file(source_of(*steps), name="p.yaml")
    page = open_run()
    labels = ["tag_nameAda", "tag_neverskipped", "▾tag_greet", "commandecho hi {n}; echo careful >&2"]
    expect(rows(page).locator(".label")).to_have_text(labels)
    rows(page).last.click()
    expect(page.locator("#detail h2")).to_have_text("command in tag_greet")
    expect(page.locator("#detail .block").last).to_have_text("standard errorcareful")


def test_search_looks_in_text_and_keeps_an_arms_failed_rounds(server, open_run):
    replies = {"pear": {"reply": "Full STOP."}, "plum": {"reply": "ripe"}, "stop sign": {"reply": "red"}}
    server.script = lambda request: replies.get(last_text(request), {"status": 400})
    run_file(over("{'pear', 'plum', 'stop sign'}", "var.stop = 1 pcall(models.infer, 'bad') return models.infer(item)"))
    page = open_run()
    page.fill("#search", "stop")
    arm = ["w", "w"]
    expect(rows(page).locator(".title")).to_have_text(["Main", "Arm, member 1", *arm, "Arm, member 3", *arm])
    page.select_option("#scope", "replies")
    expect(rows(page).locator(".title")).to_have_text(["Main", "Arm, member 1", *arm])
    expect(rows(page, ".failed")).to_have_count(1)
    rows(page).last.click()
    expect(page.locator("mark")).to_have_text(["STOP", "STOP"])
    page.fill("#search", "finish_reason")
    expect(page.locator("#count")).to_have_text("No match")


def test_a_large_run_scrolls_folds_and_keeps_your_place(server, open_run):
    run_file(fanning(300))
    page = open_run()
    expect(page.locator("#count")).to_have_text("300 calls")
    assert rows(page).count() < 50
    page.locator("#scroller").evaluate("own => own.scrollTo(0, own.scrollHeight)")
    last = page.locator("#rows").get_by_text("echo: arm 300", exact=True)
    expect(last).to_be_in_viewport()
    page.fill("#search", "ARM 177")
    expect(rows(page)).to_have_count(3)
    page.fill("#search", "")
    expect(last).to_be_in_viewport()

    page.fill("#search", "arm 177")
    expect(rows(page)).to_have_count(3)
    rows(page, ".chat").click()
    page.fill("#search", "")
    expect(page.locator("#count")).to_have_text("300 calls")
    expect(selected(page)).to_be_in_viewport()
    page.reload()
    expect(selected(page)).to_contain_text("echo: arm 177")
    expect(texts(page)).to_have_text(["arm 177", "echo: arm 177"])
    page.keyboard.press("Home")
    page.locator("#rows .fold").first.click()
    expect(rows(page)).to_have_count(1)


def test_a_run_that_is_still_being_read_has_its_totals_and_a_search_so_far(server, visit, start_viewer, monkeypatch):
    run_id = run_file(fanning(20))
    read_on = RunReader.read_on
    monkeypatch.setattr(RunReader, "read_on", lambda *_: False)
    page = visit(f"{start_viewer()}#run={run_id}&text=arm+17")
    expect(page.locator("#summary")).to_contain_text(re.compile("20 model calls.*reading the rest"))
    expect(page.locator("#count")).to_have_text("No match so far")
    monkeypatch.setattr(RunReader, "read_on", read_on)
    expect(page.locator("#count")).to_have_text("1 call")


def test_the_keyboard_alone_reads_a_run(server, open_run):
    server.script = lambda _: {"reply": "line\n" * 500}
    run_file(fanning(2))
    page = open_run()
    for key in ("End", "ArrowLeft", "ArrowLeft"):
        page.keyboard.press(key)
    expect(selected(page)).to_have_attribute("aria-expanded", "false")
    for key in ("ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    reply = page.locator(".is-reply pre")
    expect(reply).to_be_focused()
    address = page.url
    page.keyboard.press("ArrowDown")
    expect(reply).not_to_have_js_property("scrollTop", 0)
    assert page.url == address
    page.keyboard.press("Escape")
    page.keyboard.press("/")
    page.keyboard.type("arm 1")
    expect(page.locator("#search")).to_have_value("arm 1")
    expect(page.locator("#count")).to_have_text("1 call")


def test_right_to_left_text_reads_in_order(server, open_run):
    server.script = lambda _: {"reply": "English first\nשלום עולם!"}
    run_file(asking("return models.infer('a')"))
    left_of = """(box, sought) => {
      const range = new Range(), at = box.textContent.indexOf(sought);
      range.setStart(box.firstChild, at), range.setEnd(box.firstChild, at + 1);
      return range.getBoundingClientRect().left;
    }"""
    box = texts(open_run()).first
    assert box.evaluate(left_of, "!") < box.evaluate(left_of, "ע") < box.evaluate(left_of, "ש")
    assert box.evaluate(left_of, "E") < box.evaluate(left_of, "f")


def test_the_list_filters_groups_a_batch_and_opens_a_run(server, visit, start_viewer):
    run_file(prompt("error('x')").replace("name: t", "name: broken"))
    Path("rows.csv").write_text("query\na\nb\n")
    Path("each.yaml").write_text(source_of(step("tag_a", "small", "{q}", val("q", "query_raw"))))
    apart(cli, "batch", "each.yaml", "rows.csv", "--out", "out.jsonl")
    page = visit(start_viewer())
    expect(rows(page)).to_have_text([re.compile(r"2 rows: 2 succeeded.*s2unknown$"), re.compile("broken.*failed")])
    page.select_option("#status", "failed")
    expect(rows(page).locator(".title")).to_have_text(["broken"])
    page.select_option("#status", "")
    page.fill("#search", "EACH.yaml")
    expect(rows(page).locator(".title")).to_have_text(["each.yaml over rows.csv"])
    rows(page).click()
    expect(rows(page)).to_have_count(2)
    expect(rows(page).first).to_contain_text("done")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(texts(page).first).to_contain_text("echo: ")
    page.goto(page.url.partition("#")[0] + "#run=nothing")
    expect(page.get_by_role("alert")).to_contain_text("there is no recorded run `nothing`")


def test_a_running_run_is_followed(server, private_home, visit, start_viewer):
    (private_home / "config.toml").write_text(server.config() + PRICES)
    may_answer = threading.Event()
    server.script = [{"reply": "echo: a", "usage": USAGE}, {"reply": "echo: b", "held_until": may_answer}]
    page = visit(start_viewer())
    expect(page.locator("#summary")).to_have_text("No run has been recorded.")
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(run_file, asking("models.infer('a') models.infer('b') return models.infer('c')"))
            expect(rows(page).locator(".calls, .price")).to_have_text(["1", "$0.0000019"], timeout=30_000)
            rows(page).filter(has_text="running").click()
            rows(page).filter(has_text="in flight").click()
            expect(texts(page)).to_have_text(["b"])
            took = selected(page).locator(".took")
            expect(took).not_to_have_text(took.text_content())
        finally:
            may_answer.set()
    expect(page.locator(".status")).to_have_text("done")
    expect(rows(page, ".chat").locator(".label")).to_have_text(["wecho: a", "wecho: b", "wecho: c"])
    expect(texts(page)).to_have_text(["b", "echo: b"])


def test_two_runs_are_compared(server, visit, start_viewer):
    run_file(asking("models.infer('same') return models.infer('a big cat')"))
    run_file(asking("models.infer('same') return models.infer('a small cat') .. models.infer('more')"))
    page = visit(start_viewer())
    expect(rows(page)).to_have_count(2)
    for key in ("End", "Space", "ArrowUp", "Space", "Shift+Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#differing")).to_have_text("Calls that differ: 2 of 3")
    changed, added = page.locator(".call").all()
    expect(changed.locator("del")).to_have_text(["big", "big"])
    expect(changed.locator("ins")).to_have_text(["small", "small"])
    expect(added).to_contain_text("Not in this run")
    added.get_by_role("link").click()
    expect(texts(page)).to_have_text(["more", "echo: more"])


# Each text's contrast with the colour behind it, by the formula of WCAG 2.
CONTRASTS = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const light = ([r, g, b]) => 0.2126 * linear(r / 255) + 0.7152 * linear(g / 255) + 0.0722 * linear(b / 255) + 0.05;
  const behind = (own) => {
    const colour = channels(getComputedStyle(own).backgroundColor);
    return colour[3] === 0 ? behind(own.parentElement) : colour;
  };
  const hasText = (own) => own.checkVisibility() && [...own.childNodes].some((node) => node.data?.trim());
  return [...document.body.querySelectorAll("*")].filter(hasText).map((own) => {
    const pair = [light(channels(getComputedStyle(own).color)), light(behind(own))];
    return [Math.max(...pair) / Math.min(...pair), own.outerHTML];
  });
}"""
OVERFLOWING = """() => [...document.querySelectorAll("header :not(bdi), .row, #detail, .sides")]
  .filter((own) => own.getBoundingClientRect().right > innerWidth).map((own) => own.outerHTML)"""


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_every_screen_fits_a_phone_and_has_enough_contrast(theme, server, visit, start_viewer):
    server.script = lambda request: {"status": 400} if last_text(request) == "bad" else None
    good = run_file(over("{'good'}", "return models.infer(item)"))
    bad = run_file(
        over("{'bad'}", "pcall(error, 'x') return models.infer(item)").replace("name: t", f"name: {'long' * 15}")
    )
    address = start_viewer()
    page = visit(address, color_scheme=theme, **PHONE)
    screens = {
        "#at=0": ".status",
        f"#run={bad}": "#detail .link",
        f"#run={bad}&row=2&text=bad": "#detail mark",
        f"#run={good}&other={bad}": ".call ins",
    }
    for fragment, last_drawn in screens.items():
        page.goto(address + fragment)
        page.wait_for_selector(last_drawn)
        expect(rows(page, ".loading")).to_have_count(0)
        contrasts = page.evaluate(CONTRASTS)
        assert len(contrasts) > 10 and [text for ratio, text in contrasts if ratio < 4.5] == []
        assert page.evaluate(OVERFLOWING) == []
        assert page.locator("header").bounding_box()["height"] < 200
