"""An eval's page in a browser, saved and served."""

import json
import re
import subprocess
from itertools import combinations
from math import dist
from pathlib import Path

import pytest
from playwright.sync_api import expect
from support.browsing import apart
from support.evals import ASK, SAY, program, write_eval
from support.prompts import cli
from support.recorded import cli_json

from promptforge.view import eval_view, page

HOSTILE = '</script><img src=x onerror="window.hit=1"><script>window.hit=1</script><!-- \u202e $data ${x}'
SHOUT = program("return argv.text == 'b' and 'B!' or argv.text")
RIGHT = {"right": "result == row.text", "length": "#result"}
LABELLED = "text,expected\n1,cat\n2,dog\n3,dog\n4,fox\n"
KIND = {"right": "data.kind == row.expected"}
PHONE = {"viewport": {"width": 360, "height": 700}}


def guessing(*kinds):
    """Gives these kinds for rows 1, 2 and so on."""
    listed = ", ".join(f"'{kind}'" for kind in kinds)
    return program(f"""return '{{"note": "first", "kind": "' .. ({{{listed}}})[tonumber(argv.text)] .. '"}}'""")


@pytest.fixture(params=["served", "saved"])
def open_eval(request, server, visit, start_viewer):
    """Runs e.yaml, and opens its page."""

    def open_eval(*words, **options):
        apart(cli, "eval", "e.yaml", "--html", "page.html", *words)
        if request.param == "saved":
            return visit(Path("page.html").absolute().as_uri(), **options)
        shown = visit(start_viewer(), **options)
        shown.click("#row-0 .title")
        return shown

    return open_eval


def numbers(shown):
    return shown.locator("#rows .number")


def test_the_page_has_the_figures_and_opens_on_the_rows_where_variants_disagree(open_eval):
    write_eval(RIGHT, "text\na\nb\nboom\n", {"p.md": SAY, "q.md": SHOUT}, "require: {right: 0.9}\n")
    shown = open_eval()
    expect(shown.locator("header .status")).to_have_text("not met")
    expect(shown.locator("#scores tbody tr").nth(1)).to_contain_text("0.6670.208 to 0.939+0.000, within noise")
    expect(shown.locator("#plot .point")).to_have_count(2)
    expect(numbers(shown)).to_have_text(["2", "3"])
    expect(shown.locator("#detail pre")).to_have_text(["b", "B!"])
    shown.keyboard.press("ArrowDown")
    expect(shown.locator("#detail .is-failure")).to_contain_text("no good")
    shown.select_option("#score", label="length")
    expect(shown.locator("#plot svg")).to_have_attribute("aria-label", re.compile("^length against"))


def test_it_has_the_data_the_answers_and_the_requests_and_searches_them(open_eval):
    write_eval(RIGHT, "text,note\nprivate words,x\nother,needle\n", {"p.md": ASK})
    shown = open_eval()
    expect(shown.locator("#detail dd")).to_have_text(["private words", "x"])
    shown.get_by_text("Requests and replies").click()
    expect(shown.locator("details pre")).to_have_text(["private words", "echo: private words"])
    for text, found in ("NEEDLE", ["2"]), ("echo: priv", ["1"]), ("nowhere", []):
        shown.fill("#search", text)
        expect(numbers(shown)).to_have_text(found)


def test_one_variants_misses_and_confusions_show_the_value_that_was_scored(open_eval):
    files = {"p.md": guessing("cat", "dog", "dog", "dog"), "q.md": guessing("owl", "cat", "cat", "fox")}
    write_eval(KIND, LABELLED, files)
    shown = open_eval()
    shown.select_option("#show", "misses")
    expect(shown.locator("#rows .cell:not(.data)")).to_have_text(["✗owl", "✗cat", "✗cat"])
    expect(shown.locator("#confusions button")).to_have_text(["dog → cat2", "cat → owl1"])
    shown.locator("#confusions button").first.click()
    expect(numbers(shown)).to_have_text(["2", "3"])
    expect(shown.locator(".scored")).to_have_text("right ✗ cat, expected dog")
    shown.select_option("#variant", "0")
    expect(numbers(shown)).to_have_text(["4"])


def test_any_variant_is_compared_with_any_other_as_the_command_would(open_eval):
    kinds = {"p.md": "cat dog dog fox", "q.md": "cat owl owl owl", "r.md": "owl dog dog owl"}
    files = {name: guessing(*words.split()) for name, words in kinds.items()}
    write_eval(KIND, LABELLED, {name: files[name] for name in ("q.md", "r.md")})
    against_q = re.search(r"\+0.250, within noise \(p = [\d.]+\)", apart(cli, "eval", "e.yaml").stdout)[0]
    write_eval(KIND, LABELLED, files)
    shown = open_eval()
    shown.select_option("#variant", "2")
    shown.select_option("#base", "1")
    expect(shown.locator("#scores tr", has_text="r.md")).to_contain_text(f"{against_q}: 2 better, 1 worse")
    for show, found in ("better", ["2", "3"]), ("worse", ["1"]):
        shown.select_option("#show", show)
        expect(numbers(shown)).to_have_text(found)


@pytest.mark.usefixtures("either_database")
def test_the_rows_that_an_edit_changed_are_found_though_they_moved_and_other_evals_came_between(open_eval):
    write_eval(KIND, LABELLED, {"p.md": guessing("cat", "owl", "owl", "fox")})
    apart(cli, "eval", "e.yaml")
    apart(cli, "eval", "e.yaml", "--limit", 1)
    write_eval(KIND, "text,expected\n4,fox\n1,cat\n2,dog\n3,dog\n", {"p.md": guessing("cat", "dog", "dog", "owl")})
    apart(cli, "eval", "e.yaml")
    shown = open_eval()
    expect(shown.locator("#scores tbody td:last-child")).to_have_text("Since the edit: +0.250 in the mean")
    shown.select_option("#show", "better")
    expect(numbers(shown)).to_have_text(["3", "4"])
    shown.select_option("#show", "worse")
    expect(shown.locator("#rows .cell")).to_have_text(["4 · fox", "✓fox", "✗owl"])
    shown.select_option("#plotted", "time")
    history = ["4 rows", "0.750"] * 2 + ["the first 1 row", "1.000", "4 rows", "0.500"]
    expect(shown.locator("#history td:not(:first-child)")).to_have_text(history)


def test_a_revision_is_the_earlier_side(open_eval):
    write_eval(KIND, LABELLED, {"p.md": guessing("cat", "dog", "dog", "fox")})
    for words in ("init -q", "add .", "-c user.name=n -c user.email=n@example.com commit -qm first"):
        subprocess.run(["git", *words.split()], check=True)
    Path("p.md").write_text(guessing("cat", "owl", "dog", "fox"))
    shown = open_eval("--against", "HEAD")
    expect(shown.locator("#scores")).to_contain_text("Against HEAD")
    expect(shown.locator("#scores tbody")).to_contain_text("-0.250, within noise (p = 1.000): 0 better, 1 worse")
    shown.select_option("#show", "worse")
    expect(shown.locator("#rows .cell")).to_have_text(["2 · dog", "✓dog", "✗owl"])


def test_a_judges_reason_is_shown_and_a_row_without_a_label_is_no_miss(open_eval):
    Path("j.md").write_text(program("""return '{"score": 2, "reason": "It sneers"}'""", "result", name="judge"))
    write_eval({"right": "result == row.expected", "tone": "./j.md"}, "text,expected\na,\nb,c\n", {"p.md": SAY})
    shown = open_eval()
    expect(shown.locator("#detail .reason")).to_have_text("It sneers")
    expect(shown.locator("#rows .cell:not(.data)")).to_have_text(["no labela", "✗b"])
    shown.select_option("#show", "misses")
    expect(numbers(shown)).to_have_text(["2"])


def test_hostile_text_stays_text(open_eval):
    name = json.dumps(HOSTILE)
    data = json.dumps({"text": HOSTILE, HOSTILE: HOSTILE}) + '\n{"text": "x"}\n'
    scores = {name: "result == 'x' or error(result)", "__proto__": "1", "constructor": "2"}
    write_eval(scores, data, {"<b>.md": SAY}, data_name="d.jsonl")
    shown = open_eval()
    expect(shown.locator("#detail .is-reply")).to_contain_text("</script><img src=x")
    expect(shown.locator("#scores tbody tr")).to_have_count(3)
    assert shown.locator("#screen :is(img, script, b)").count() == 0 and shown.evaluate("window.hit") is None
    assert "\u202e" not in shown.locator("#screen").text_content()


def test_rows_arrive_in_parts_and_a_reload_keeps_the_row_the_filter_and_the_search(open_eval, monkeypatch):
    monkeypatch.setattr(eval_view, "_FIRST_RUNS", 10)
    monkeypatch.setattr(eval_view, "_RUNS_AT_ONCE", 40)
    write_eval(RIGHT, "text\n" + "".join(f"ticket {number}\n" for number in range(1, 121)), {"p.md": SAY})
    shown = open_eval()
    expect(shown.locator("#total")).to_have_text("120 of 120 shown")
    assert shown.locator("#rows .row").count() < 50
    shown.fill("#search", "ticket 1")
    expect(shown.locator("#total")).to_have_text("32 of 120 shown")
    shown.focus("#scroller")
    shown.keyboard.press("End")
    shown.reload()
    expect(shown.locator("#total")).to_have_text("32 of 120 shown")
    expect(shown.locator("#detail h2")).to_have_text("Row 120")
    expect(shown.locator("[aria-selected=true]")).to_be_in_viewport()


def test_on_a_phone_the_winner_the_models_and_every_point_can_be_read(open_eval, server, private_home):
    (private_home / "config.toml").write_text(server.config() + "prices = {input = 0.1, output = 0.4}")
    server.script = lambda _: {"reply": "a", "usage": {"prompt_tokens": 13, "completion_tokens": 1}}
    stem = "a-prompt-with-a-very-long-name-for-sorting-tickets"
    files = {f"{stem}-{n}.md": program("return models.infer(argv.text) .. 'x'") for n in range(5)} | {f"{stem}.md": ASK}
    write_eval({"right": "result == row.text"}, "text\na\n", files)
    shown = open_eval(**PHONE)
    expect(shown.locator("#scores strong").first).to_have_text("1.000")
    expect(shown.locator("#scores strong").first).to_be_in_viewport(ratio=1)
    for cell in shown.locator("#scores td:nth-child(2), #usage td").all():
        box = cell.bounding_box()
        assert box["x"] + box["width"] <= 360 and cell.evaluate("own => own.scrollWidth <= own.clientWidth")
    boxes = [point.bounding_box() for point in shown.locator("#plot .point circle").all()]
    assert len(boxes) == 6
    assert all(dist(*[(box["x"], box["y"]) for box in pair]) >= pair[0]["width"] for pair in combinations(boxes, 2))


def test_a_saved_page_keeps_the_requests_of_the_misses_first(server, visit, monkeypatch):
    monkeypatch.setattr(page, "_MOST_SAVED_RUNS", 1)
    write_eval({"right": "result == row.expected"})
    apart(cli, "eval", "e.yaml", "--html", "page.html")
    shown = visit(Path("page.html").absolute().as_uri())
    shown.get_by_text("Requests and replies").click()
    command = shown.locator("details pre").inner_text().split()
    assert "echo: a" in apart(cli, *command[1:]).stdout
    shown.click("#row-1")
    shown.get_by_text("Requests and replies").click()
    expect(shown.locator("details pre")).to_have_text(["b", "echo: b"])


def test_a_saved_page_holds_no_key_even_where_a_text_is_cut(server, monkeypatch):
    key = "sk-" + "7Qm2Xv9LpR4tZc8W" * 10
    monkeypatch.setenv("OTHER_API_KEY", key)
    write_eval({"right": "result == row.expected"}, f"text,expected\n{'x' * 1950} {key},{key}\n")
    apart(cli, "eval", "e.yaml", "--html", "page.html")
    assert "echo: xxx" in Path("page.html").read_text() and "7Qm2Xv9L" not in Path("page.html").read_text()


def test_an_eval_that_keeps_no_records_saves_a_page_without_requests(server, visit, private_home):
    write_eval({"right": "result == row.expected"})
    assert apart(cli, "eval", "e.yaml", "--html", "page.html", "--no-record").exit_code == 0
    shown = visit(Path("page.html").absolute().as_uri())
    expect(shown.locator("#rows .cell:not(.data)")).to_have_text(["✓echo: a", "✗echo: b"])
    assert shown.locator("#detail :is(details, code)").count() == 0 and not (private_home / "records.db").exists()


def test_back_from_a_run_returns_to_the_row_and_a_removed_run_leaves_the_others(server, visit, start_viewer):
    write_eval(RIGHT, "text\na\nb\n", {"p.md": SAY, "q.md": ASK})
    apart(cli, "eval", "e.yaml")
    shown = visit(start_viewer())
    shown.click("#rows .title")
    shown.click("#row-1 .data")
    shown.get_by_text("Open the run").last.click()
    expect(shown.locator("#detail")).to_contain_text("echo: b")
    shown.go_back()
    expect(shown.locator("#detail h2")).to_have_text("Row 2")
    apart(cli, "runs", "rm", *(run["id"] for run in apart(cli_json, "runs") if run["usage"]["calls"]))
    shown.reload()
    expect(shown.locator("#row-1 .cell")).to_have_text(["b", "✓b", "no run"])


def test_an_eval_of_a_few_rows_is_listed_beside_the_whole_one_under_its_own_name(server, visit, start_viewer):
    Path("j.md").write_text(program("return 'yes'", "result", name="judge"))
    write_eval({"fair": "./j.md"}, "text\na\nb\nc\n", {"p.md": SAY})
    for words in ([], ["--limit", 1]):
        apart(cli, "eval", "e.yaml", *words)
    shown = visit(start_viewer())
    shown.fill("#search", "e.yaml")
    expect(shown.locator("#rows .label")).to_have_text(
        ["e.yamleval of 1 variant, the first 1 row", "e.yamleval of 1 variant, 3 rows"]
    )
    shown.click("#row-1 .title")
    expect(shown.locator("#total")).to_have_text("3 of 3 shown")
