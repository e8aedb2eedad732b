"""Prices, budgets, estimates and fallback models."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from support.loops import on_own_loop
from support.prompts import cli
from support.recorded import asked, asking, cli_json, fanning
from support.scripted import ScriptedServer

import promptforge
from promptforge.base.words import dollars
from promptforge.config.settings import ModelSpec, Prices
from promptforge.contract.errors import PromptError
from promptforge.cost.prices import PriceList, add_cost

USAGE = {"prompt_tokens": 20, "completion_tokens": 5}
CENT_A_CALL = "prices = { input = 0, output = 2000 }\n"
ASKS = asking("return models.infer(args)")
MANY = fanning(40)


@pytest.fixture
def priced(server, private_home):
    (private_home / "config.toml").write_text(server.config() + CENT_A_CALL)
    server.script = lambda _: {"reply": "ok", "usage": USAGE}
    return server


@pytest.mark.parametrize(
    ("amount", "text"),
    [(0, "$0.00"), (1204.5, "$1,204.50"), (0.0423, "$0.042"), (0.05, "$0.05"), (1.3e-5, "$0.000013")],
)
def test_dollars(amount, text):
    assert dollars(amount) == text


@pytest.mark.parametrize("tokens", [5000, 300_000])
@pytest.mark.parametrize(
    ("provider", "listed_as", "model"),
    [
        ("anthropic", "anthropic", "claude-sonnet-4-5"),
        ("openai", "openai", "gpt-4o-mini"),
        ("gemini", "google", "gemini-2.5-pro"),
    ],
)
@on_own_loop
async def test_listed_costs_agree_with_the_lists_own_sums(provider, listed_as, model, tokens):
    from genai_prices import Usage, calc_price

    spec, prices, written = ModelSpec("m", model, provider), PriceList(), 500 if provider == "anthropic" else 0
    await prices.load(spec)
    usage = {"input_tokens": tokens, "output_tokens": 70, "cached_tokens": 3000, "cache_write_tokens": written}
    add_cost(usage, prices.prices(spec, tokens))

    def listed(**cache):
        theirs = Usage(input_tokens=tokens, output_tokens=70, **cache)
        return float(calc_price(theirs, model, provider_id=listed_as).total_price)

    assert usage["cost"] == pytest.approx(listed(cache_read_tokens=3000, cache_write_tokens=written))
    assert usage["cost"] + usage["cache_saving"] == pytest.approx(listed())


@pytest.mark.parametrize(
    ("fields", "input_price"),
    [
        ({}, 0.15),
        ({"base_urls": ("https://api.openai.com/v1/",)}, 0.15),
        ({"prices": Prices(1, 2)}, 1),
        ({"base_urls": ("https://gateway.example/v1",)}, None),
        ({"extra_body": {"service_tier": "flex"}}, None),
        ({"extra_body": {"service_tier": "priority"}}, 0.25),
        ({"extra_body": {"service_tier": "auto"}}, 0.15),
        ({"provider": "ollama"}, None),
        ({"model": "no-such-model"}, None),
    ],
)
@on_own_loop
async def test_the_list_prices_only_a_providers_own_service(fields, input_price):
    spec, prices = ModelSpec(**{"name": "m", "model": "gpt-4o-mini", "provider": "openai"} | fields), PriceList()
    await prices.load(spec)
    assert getattr(prices.prices(spec), "input", None) == input_price


def test_a_run_on_another_server_never_loads_the_list(server, write):
    write("p.md", ASKS)
    code = "import sys, promptforge; promptforge.run('p.md', 'a'); print('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_a_program_that_asks_for_the_window_gets_the_listed_one(write):
    source = asking("return tostring(models.default('w').context)")
    assert promptforge.run(write("p.md", source), model="openai:gpt-4o-mini").text == "128000"


def test_a_run_stops_at_its_bound_and_counts_that_when_resumed(priced, write):
    stopped = cli_json("run", write("p.md", MANY), "--max-cost", "0.205")
    assert (stopped["error"]["kind"], stopped["error"]["reason"], len(priced.requests)) == ("Limit", "budget", 20)
    assert cli("resume").exit_code == 1 and len(priced.requests) <= 21  # one call shows it how long replies are
    assert cli("resume", "--max-cost", "$0.305").exit_code == 1 and len(priced.requests) == 30
    assert cli("resume", "--max-cost", "1").exit_code == 0 and len(set(asked(priced))) == 40


def test_python_takes_a_bound_and_a_prompt_cannot_catch_it(priced, write):
    with pytest.raises(PromptError) as caught:
        promptforge.run(write("p.md", asking("while true do pcall(models.infer, 'a') end")), max_cost=0.035)
    assert (caught.value.kind, len(priced.requests)) == ("Limit", 3)


def test_a_batch_shares_one_bound_over_its_rows_and_its_goes(priced, write):
    source, data = (
        asking("return models.infer(args) .. models.infer(args .. '!')"),
        "\n".join(["text", *map(str, range(30))]),
    )
    words = "batch", write("p.md", source), write("d.csv", data), "--out", "out.jsonl", "--max-cost"
    for bound, status, calls in (("0.205", 1, 20), ("0.19", 1, 20), ("0.415", 1, 41), ("1", 0, 60)):
        done = cli(*words, bound)
        assert (done.exit_code, len(priced.requests)) == (status, calls), done.stderr


@pytest.mark.parametrize("options", [[], ["--no-record"]])
def test_a_batchs_bound_counts_the_rows_that_started_afresh(priced, write, options):
    write("p.md", asking("assert(models.infer(args) == 'never')"))
    for _ in range(6):
        cli("batch", "p.md", write("d.csv", "text\na\nb"), "--out", "out.jsonl", "--max-cost", "0.06", *options)
    assert len(priced.requests) in (6, 7)


def test_a_batchs_bound_counts_a_success_whose_line_was_deleted(priced, write):
    words = "batch", write("p.md", ASKS), write("d.csv", "text\na\nb\nc\nd\ne"), "--out", "out.jsonl", "--max-cost"
    cli(*words, "0.025")
    write("out.jsonl", "")
    assert (cli(*words, "0.045").exit_code, len(priced.requests)) == (1, 4)


def test_a_bound_refuses_a_model_with_no_price(server, write):
    for words in (["run", write("p.md", ASKS)], ["batch", "p.md", write("d.csv", "text\na"), "--out", "out.jsonl"]):
        refused = cli(*words, "--max-cost", "1")
        assert (refused.exit_code, "needs the price" in refused.stderr, server.requests) == (2, True, [])


@pytest.mark.parametrize("amount", ["-1", "nan", "inf", "1,5", ""])
def test_a_bound_is_an_amount(write, amount):
    assert cli("run", write("p.md", ASKS), f"--max-cost={amount}").exit_code == 2


def test_a_dry_run_estimates_the_cost(write):
    estimate = cli_json("run", write("p.md", ASKS), "x" * 4000, "--dry-run", "-m", "openai:gpt-4o-mini")["estimate"]
    assert (estimate["calls"], estimate["input_tokens"]) == (1, 1000)
    assert estimate["cost"] == pytest.approx((1000 * 0.15 + 300 * 0.6) / 1e6)


def test_a_batchs_dry_run_estimates_the_rows_left_and_writes_nothing(priced, write):
    words = "batch", write("p.md", ASKS), write("d.csv", "text\n" + "four\n" * 2), "--out", "out.jsonl"
    assert "2 model calls" in cli(*words, "--dry-run").stdout and not Path("out.jsonl").exists()
    cli(*words)
    before = Path("out.jsonl").read_bytes()
    write("d.csv", "text\n" + "four\n" * 1002)
    assert "1,000 model calls, 1,000 tokens in, $600.00" in cli(*words, "--dry-run").stdout
    assert (Path("out.jsonl").read_bytes(), len(priced.requests)) == (before, 2)


@pytest.fixture
def spare(server, private_home):
    with ScriptedServer() as second:
        table = second.config().partition("[models.")[2].partition("\n")[2]
        (private_home / "config.toml").write_text(f'{server.config()}fallback = ["spare"]\n[models.spare]\n{table}')
        yield second


def test_a_fallback_answers_for_a_failed_provider_and_is_never_reused(server, spare, write):
    server.script = [{"status": 402}]
    done = cli_json("run", write("p.md", asking("return models.infer('a') .. models.infer('b')")))
    assert (asked(server), asked(spare), list(done["usage"]["models"])) == (["a"], ["a", "b"], ["spare"])
    assert len(done["warnings"]) == 1 and '"spare"' in json.dumps(cli_json("runs", "show")["steps"])
    assert cli("run", "p.md", "--reuse", "last").exit_code == 0
    assert (asked(server), asked(spare)) == (["a", "b"], [])


def test_a_rejected_request_is_not_passed_on_and_the_first_failure_is_shown(server, spare, write):
    server.script, spare.script = [{"status": 400}, {"status": 402}], [{"status": 401}]
    assert cli("run", write("p.md", ASKS), "a").exit_code == 1 and spare.requests == []
    error = cli_json("run", "p.md", "a")["error"]
    assert error["reason"] == "quota" and "spare failed too" in error["detail"]


def test_an_unknown_fallback_is_refused(server, private_home, write):
    (private_home / "config.toml").write_text(server.config() + 'fallback = ["nobody"]')
    assert "unknown model `nobody`" in cli("run", write("p.md", ASKS)).stderr
