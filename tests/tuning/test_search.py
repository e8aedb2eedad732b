"""What the search finds, what the writer sees and may write, and when a file is written."""

import os
import random
import re
from pathlib import Path

import pytest
from support.prompts import cli
from support.recorded import cli_json
from support.scripted import last_text
from support.tuning import (
    PIPELINE,
    PROMPT,
    USAGE,
    add_a_rule,
    block_in,
    follow_rules,
    is_for_the_writer,
    simulated,
    tickets,
    write_task,
)

import promptforge

RULES = {"kite means air.", "canoe means water.", "burning means high."}
TRIALS = int(os.environ.get("TUNING_TRIALS", 20))


def tune(*words):
    return cli_json("tune", "e.yaml", "--writer", "big", *words)


def orders_in(texts):
    return {number for text in texts for number in re.findall(r"Order (\d+) ", text)}


def with_writer(server, write):
    """`write` makes a reply of the writer's request."""

    def script(request):
        text = last_text(request)
        return {"reply": write(text), "usage": USAGE} if is_for_the_writer(text) else simulated(request)

    server.script = script


@pytest.mark.usefixtures("either_database")
def test_it_finds_every_rule_of_a_prompt_with_two_steps_and_changes_nothing_else(server):
    source = "\ufeff" + PROMPT.replace("\n", "\r\n")
    write_task(tickets(60), text=source)
    report = tune()
    assert report["written"] == "route.tuned.md"
    assert (report["held_out"]["rows"], report["held_out"]["after"]) == (24, 1)
    assert report["held_out"]["before"] < 0.5 and report["held_out"]["p"] < 0.001
    assert report["paid"]["calls"] == len(server.requests)
    assert report["cost_per_1000_rows"] == pytest.approx({"before": 2.2, "after": 2.2})
    lines = Path("route.tuned.md").read_bytes().decode().split("\r\n")
    assert "\r\n".join(line for line in lines if line not in RULES) == source == Path("route.md").read_bytes().decode()
    assert cli("run", "route.tuned.md", "-a", "ticket=A canoe is burning.").stdout == "water/high\n"


def test_it_finds_the_rules_of_a_pipeline():
    write_task(tickets(40), "route.yaml", PIPELINE)
    report = tune()
    assert (report["written"], report["held_out"]["after"]) == ("route.tuned.yaml", 1)
    assert "# the first step" in Path(report["written"]).read_text()
    assert cli("run", "route.tuned.yaml", "--ticket", "A kite is burning.").stdout == "air/high\n"


def test_the_terminal_gets_the_bound_first_and_then_the_diff_the_scores_and_the_costs():
    write_task(tickets(30))
    shown = cli("tune", "e.yaml", "--writer", "big")
    first = "Tuning route.md for `right` on 18 rows, with 12 more held out. The bound is 2,000 model calls.\n"
    assert shown.exit_code == 0 and shown.stderr.startswith(first) and "best score 1.000" in shown.stderr
    assert "+++ route.tuned.md\n" in shown.stdout and "\n+kite means air.\n" in shown.stdout
    assert re.search(r"\nafter +1.000 +\$2.20\n\nWrote route.tuned.md.*\nPaid now: ", shown.stdout)


def test_held_out_rows_and_their_copies_are_sent_only_at_the_end_and_never_to_the_writer(server):
    rows = tickets(50)
    write_task([*rows, *((ticket.replace(" has", "  HAS"), answer) for ticket, answer in rows)])
    report = tune()
    texts = list(map(last_text, server.requests))
    search_end = max(place for place, text in enumerate(texts) if is_for_the_writer(text))
    held_out = orders_in(texts) - orders_in(texts[: search_end + 1])
    assert len(held_out) == report["held_out"]["rows"] == 20
    assert all(sum(f"Order {number} " in text for text in texts) == 4 for number in held_out)  # two steps, twice


def test_the_order_of_the_rows_changes_nothing():
    rows = tickets(40)
    write_task(rows)
    first = tune()
    write_task(rows[::-1])
    second = tune()
    assert (second["held_out"], second["diff"], second["paid"]["calls"]) == (first["held_out"], first["diff"], 0)


def test_a_held_out_row_that_a_search_finds_is_kept_from_the_writer(server):
    finding = (
        "local found = files.search('Order', 40)\nfor _, row in ipairs(found) do seen = (seen or '') .. row.text end"
    )
    source = PROMPT.replace("models: {m", "plugins: [promptforge/files]\nmodels: {m")
    write_task(
        tickets(30),
        text=source.replace(
            "var.team = models.infer(m, prose)", f"{finding}\nvar.team = models.infer(m, seen .. prose)"
        ),
    )
    tune("--files", "d.csv", "--max-calls", 200)
    shown = [text for text in map(last_text, server.requests) if is_for_the_writer(text)]
    assert len(orders_in(shown)) == 18 and "[another row]" in shown[0]


def test_the_writer_sees_a_few_rows_with_a_judges_reason_and_no_key(server, monkeypatch):
    monkeypatch.setenv("OTHER_API_KEY", key := "sk-d41d8cd98f00b204e9800998ecf8427e")
    rows = [(f"{key} {ticket}", answer) for ticket, answer in tickets(30)]
    write_task(rows, scores="  fair: ./judge.md\n  unused: ./judge.md\n")
    verdict = """return '{"score": 2, "reason": "It should be ' .. argv.expected .. '"}'"""
    header = PROMPT.partition("models:")[0] + "args: {result: {type: string}, expected: {type: string}}\n---\n"
    Path("judge.md").write_text(f"{header}\n# Judge\n\n```lua\n{verdict}\n```\n")
    assert tune("--max-calls", 150)["score"] == "fair"
    request = next(text for text in map(last_text, server.requests) if is_for_the_writer(text))
    assert len(re.findall(r"Request: Name the team.\n\nTicket: .*\nReply: forge\n", request)) == 5
    assert "Reason: It should be " in request and "Score: 2\n" in request and key not in request


@pytest.mark.parametrize(
    ("write", "fault"),
    [
        (lambda block, _: f"```lua\nerror('x')\n```\n{block}", "a Lua fence"),
        (lambda block, _: f"## Rules\n{block}", "a heading"),
        (lambda block, _: f"{{{{ sys.when }}}} {block}", "placeholder"),
        (lambda block, _: f"```Lua\nx\n```\n{block}", "fails `check`"),
        (lambda block, _: "Take care. " * 200 + block, "longer than"),
        (lambda block, request: re.search(r"Ticket: (Please.*)", request)[1].upper() + block, "quotes a row"),
        (lambda block, _: f"<block>{block} And", "does not end in"),
    ],
)
def test_a_rewrite_that_breaks_a_rule_is_dropped_before_any_call_and_the_writer_is_told(server, write, fault):
    write_task([(f"Please would somebody look into this for me today: {text}", answer) for text, answer in tickets(30)])
    with_writer(server, lambda request: write(block_in(request), request))
    report = tune("--max-calls", 150)
    assert (report["written"], report["rewrites"], report["diff"]) == (None, 0, "")
    assert fault in report["notes"][0] and any(fault in last_text(request) for request in server.requests)
    assert sum(not is_for_the_writer(last_text(request)) for request in server.requests) == 2 * 30


def test_text_below_a_placeholder_may_not_grow(server):
    write_task(tickets(30))
    with_writer(server, lambda request: block_in(request).replace("}}", "}} kite means air. " + "Take care. " * 12))
    report = tune("--max-calls", 150)
    assert report["rewrites"] == 0 and "no cache" in report["notes"][0]


def test_prose_that_a_tool_is_given_or_that_no_model_gets_is_left_alone(server):
    source = PROMPT.replace("models: {m", "plugins: [me/db]\ntools: {query: me/db/query}\nmodels: {m")
    source = source.replace("var.team =", "local sql = prose\ntools.call('query', {sql = sql})\nvar.team =")
    write_task(tickets(30), text=source.replace("reads it.\n", "reads it.\n\n```lua\nvar.title = prose\n```\n"))
    queries = []

    def query(sql: str) -> str:
        queries.append(sql)
        return ""

    promptforge.tune("e.yaml", writer="big", plugins={"me/db": [query]}, yes=True, max_calls=250)
    blocks = [block_in(text) for text in map(last_text, server.requests) if is_for_the_writer(text)]
    assert blocks and all("Name the priority." in block for block in blocks)
    assert queries and all(sql.startswith("Name the team.") for sql in queries)


def test_a_gain_that_holds_only_on_the_rows_of_the_search_is_not_written(server):
    def memorise(request):
        rows = re.findall(r"Order (\d+) .*\nReply: .*\nResult: .*\nExpected: (\w+)/(\w+)", request)
        is_team = "the team" in block_in(request)
        return (
            " ".join(f"{n} means {team if is_team else other}." for n, team, other in rows) + "\n" + block_in(request)
        )

    write_task(tickets(40, first=100))
    with_writer(server, memorise)
    shown = cli("tune", "e.yaml", "--writer", "big", "--max-calls", 400)
    assert "Nothing was written. The best rewrite did not beat the original by more than noise: 0 rows" in shown.stdout
    assert shown.exit_code == 0 and not Path("route.tuned.md").exists()


def test_on_a_model_that_answers_at_random_a_file_is_seldom_written():
    def trial(seed):
        def model(messages):
            return random.Random(f"{seed} {messages}").choice(["yes", "no"])

        def writer(messages):
            return (
                f"Try {random.Random(f'{seed} {messages}').random()}. Name the team.\n\nTicket: {{{{ argv.ticket }}}}"
            )

        return promptforge.tune("e.yaml", writer=writer, model=model, max_calls=170)

    one_step = PROMPT.partition("## Priority")[0].replace("var.team =", "return")
    write_task([(ticket, "yes") for ticket, _ in tickets(50)], text=one_step)
    results = [trial(seed) for seed in range(TRIALS)]
    written, tested = (sum(bool(getattr(result, field)) for result in results) for field in ("written", "diff"))
    print(f"Of {TRIALS} trials, {tested} had a rewrite that won the search, and {written} wrote it.")
    assert tested > TRIALS / 4 and written <= TRIALS * 0.05


def test_functions_may_be_the_model_and_the_writer_and_a_score_may_be_a_negative_number(server):
    write_task(tickets(30), scores="  loss: result == row.expected and -1 or -3\n")
    result = promptforge.tune(
        "e.yaml",
        writer=lambda messages: add_a_rule(re.sub(r'\{"expected":"(.*?)"\}', r"\1", messages[-1]["content"])),
        model=lambda messages: follow_rules(messages[-1]["content"]),
    )
    assert (result.written, result.held_out["after"], server.requests) == ("route.tuned.md", -1, [])


def test_only_the_first_variant_is_tuned_and_large_data_is_sampled(server):
    write_task(tickets(3000))
    variants = "variants: [{file: route.md, models: small}, {file: route.md, models: big}]"
    Path("e.yaml").write_text(Path("e.yaml").read_text().replace("files: [route.md]", variants))
    shown = cli("tune", "e.yaml", "--writer", "big")
    assert "on 300 rows, with 200 more held out" in shown.stderr and "Wrote route.tuned.md" in shown.stdout
    assert all(is_for_the_writer(last_text(own)) == (own["model"] == "big") for own in server.requests)
