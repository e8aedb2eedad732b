"""An eval's page in a browser, saved and served."""

import json
import re
from pathlib import Path

from playwright.sync_api import expect
from support.browsing import apart
from support.evals import ASK, SAY, program, write_eval
from support.prompts import cli

HOSTILE = '</script><img src=x onerror="window.hit=1"><script>window.hit=1</script><!-- \u202e $data ${x}'
SHOUT = program("return argv.text == 'b' and 'B!' or argv.text")
RIGHT = {"right": "result == row.text", "length": "#result"}


def saved_page(*words):
    apart(cli, "eval", "e.yaml", "--html", "page.html", *words)
    return Path("page.html").absolute()


def test_the_page_has_the_figures_and_opens_on_the_rows_where_variants_disagree(server, visit):
    write_eval(RIGHT, "text\na\nb\nboom\n", {"p.md": SAY, "q.md": SHOUT}, "require: {right: 0.9}\n")
    page = visit(saved_page().as_uri())
    expect(page.locator(".status")).to_have_text("not met")
    expect(page.locator("#scores tbody tr").nth(1)).to_contain_text("0.6670.208 to 0.939+0.000, within noise")
    expect(page.locator("#plot .point")).to_have_count(2)
    expect(page.locator("#rows .number")).to_have_text(["2", "3"])
    expect(page.locator("#detail pre")).to_have_text(["b", "B!"])
    page.keyboard.press("ArrowDown")
    expect(page.locator("#detail .is-failure")).to_contain_text("no good")
    command = page.locator("#detail code").first.inner_text().split()
    assert "no good" in apart(cli, *command[1:]).stdout
    page.select_option("#plotted", "length")
    expect(page.locator("#plot svg")).to_have_attribute("aria-label", re.compile("^length against"))


def test_hostile_text_stays_text(server, visit):
    name = json.dumps(HOSTILE)
    data = json.dumps({"text": HOSTILE, HOSTILE: HOSTILE}) + '\n{"text": "x"}\n'
    scores = {name: "result == 'x' or error(result)", "__proto__": "1", "constructor": "2"}
    write_eval(scores, data, {"<b>.md": SAY}, data_name="d.jsonl")
    page = visit(saved_page().as_uri())
    expect(page.locator("#detail .is-reply")).to_contain_text("</script><img src=x")
    expect(page.locator("#scores tbody tr")).to_have_count(3)
    assert page.locator("#screen :is(img, script, b)").count() == 0 and page.evaluate("window.hit") is None


def test_ten_thousand_rows_are_filtered_searched_and_scrolled_with_few_elements(server, visit):
    write_eval(RIGHT, "text\na\nb\n", {"p.md": SAY, "q.md": SHOUT})
    path = saved_page()
    text = path.read_text()
    data = re.search(r'type="application/json">(.*?)</script>', text)[1]
    report = json.loads(data)
    # Two real rows are copied, since 20,000 runs would take too long for a test.
    report["rows"] = [[[f"ticket {n + 1}"], report["rows"][n % 2][1]] for n in range(10_000)]
    path.write_text(text.replace(data, json.dumps(report)))
    page = visit(path.as_uri())
    expect(page.locator("#summary")).to_have_text("2 variants, 10,000 rows; 5,000 shown")
    page.keyboard.press("End")
    expect(page.locator("#detail h2")).to_have_text("Row 10,000")
    assert page.locator("#rows .row").count() < 50
    page.select_option("#show", "all")
    page.fill("#search", "TICKET 7777")
    expect(page.locator("#rows .number")).to_have_text(["7,777"])


def test_the_viewer_lists_an_eval_once_and_its_rows_lead_to_their_runs(server, visit, start_viewer):
    write_eval(RIGHT, "text\nprivate words\n", {"p.md": SAY, "q.md": ASK})
    apart(cli, "eval", "e.yaml")
    page = visit(start_viewer())
    expect(page.locator("#rows .note")).to_have_text(["eval: 2 done"])
    page.click("#rows .title")
    expect(page.locator("h1")).to_have_text("e.yaml")
    page.get_by_text("Open the run").last.click()
    expect(page.locator("#detail")).to_contain_text("echo: private words")
    page.go_back()
    page.get_by_text("Its runs").click()
    expect(page.locator("#rows .row")).to_have_count(2)
