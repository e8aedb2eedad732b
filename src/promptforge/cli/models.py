"""`promptforge models`: lists the catalog and the role bindings, or tries the models."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import click

from promptforge.base.text import printable
from promptforge.cli import options
from promptforge.cli.projects import config_for
from promptforge.cli.running import with_runtime
from promptforge.cli.show import print_json, print_table
from promptforge.config.reader import default_path
from promptforge.config.settings import Config, ModelSpec
from promptforge.contract.errors import usage_error
from promptforge.contract.program import Role
from promptforge.formats import load_program
from promptforge.models.binding import bind_roles, how_to_choose, model_named
from promptforge.models.network import shown
from promptforge.models.providers import addresses, key_variable, needs_key
from promptforge.runtime.probes import ProbeResult, probe_model
from promptforge.runtime.runtime import Runtime

_ANY_OTHER_ROLE = "*"
_IN_PLACE_OF_AN_ADDRESS = {"local": "embedded", "echo": "built in"}


@click.command("models")
@click.argument("file", required=False, type=options.PATH)
@options.option("models")
@options.config
@click.option(
    "--test",
    "tested",
    is_flag=False,
    flag_value="",
    metavar="[MODEL]",
    help="Try text, a tool round, a schema and thinking on MODEL, or on each role's model. This spends a few tokens.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(
    file: Path | None, models: tuple[str, ...], config_path: Path | None, tested: str | None, as_json: bool
) -> None:
    """List the models and the role that each serves.

    With FILE, a prompt or a pipeline, the roles are that file's, bound as `run` would bind them. Only --test
    contacts a model.
    """
    config = config_for(config_path, file.parent if file else ".")
    configured = dict.fromkeys([*config.roles, _ANY_OTHER_ROLE], Role())
    roles = load_program(file, config.limits).roles if file else configured
    bound = bind_roles(config, roles, models)
    if tested is not None:
        _try_models(config, _to_test(config, tested, bound), as_json)
    entries = [_entry(spec) for spec in dict.fromkeys([*config.models.values(), *bound.values()])]
    names = {role: spec.name for role, spec in bound.items()}
    if as_json:
        listing = {"config": config.path and click.format_filename(config.path), "models": entries, "roles": names}
        print_json(listing | {"project": click.format_filename(config.project)} if config.project else listing)
        return
    click.echo(f"Configuration: {click.format_filename(config.path or f'none at {default_path()}')}")
    if config.project:
        click.echo(f"Project: {click.format_filename(config.project)}")
    _print_section(("MODEL", "ID", "ADDRESS", "CONTEXT", "THINKING", "KEY", "KEYWORDS"), list(map(_row, entries)))
    _print_section(("ROLE", "MODEL"), list(names.items()))
    if any(spec.implicit for spec in bound.values()):
        click.echo(f"\nNo model is chosen; {how_to_choose()}.")


def _to_test(config: Config, name: str, bound: dict[str, ModelSpec]) -> list[ModelSpec]:
    specs = [model_named(name, config.models, Path.cwd())] if name else list(dict.fromkeys(bound.values()))
    if not specs or any(spec.implicit for spec in specs):
        raise usage_error("there is no model to test", "name one, as in `promptforge models --test openai:ID`")
    return specs


def _entry(spec: ModelSpec) -> dict[str, Any]:
    places = addresses(spec)
    variable = key_variable(spec, places[0]) if places else None
    return {
        "name": spec.name,
        "model": spec.model,
        "provider": spec.provider,
        "addresses": [shown(place) for place in places if place],
        "context": spec.context,
        "thinking": spec.thinking,
        "keywords": spec.keywords,
        "description": spec.description,
        "key_variable": variable,
        "key_missing": bool(variable and needs_key(spec) and not os.environ.get(variable, "").strip()),
    }


def _row(entry: dict[str, Any]) -> tuple[str, ...]:
    first, *replicas = entry["addresses"] or [_IN_PLACE_OF_AN_ADDRESS.get(entry["provider"], "not set")]
    return (
        entry["name"],
        entry["model"],
        f"{first} and {len(replicas)} more" if replicas else first,
        str(entry["context"] or "unknown"),
        entry["thinking"],
        (entry["key_variable"] or "") + (" (not set)" if entry["key_missing"] else ""),
        ", ".join(entry["keywords"]),
    )


def _print_section(headings: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
    if rows:
        click.echo()
        print_table(headings, rows)


def _try_models(config: Config, specs: list[ModelSpec], as_json: bool) -> NoReturn:
    """Exits with status 1 if a probe fails."""

    async def probe_each(runtime: Runtime) -> dict[str, list[ProbeResult]]:
        return {spec.name: await probe_model(runtime, spec.name, spec.thinking) for spec in specs}

    by_model = with_runtime(probe_each, Runtime(replace(config, models={spec.name: spec for spec in specs})))
    is_ok = all(result.status != "fails" for results in by_model.values() for result in results)
    if as_json:
        models = [{"name": name, "probes": [each.to_json() for each in results]} for name, results in by_model.items()]
        print_json({"ok": is_ok, "models": models})
    else:
        rows = [(name, *_cells(result)) for name, results in by_model.items() for result in results]
        print_table(("MODEL", "PROBE", "RESULT", "TOKENS", "NOTE"), rows)
        for name, results in by_model.items():
            _print_causes(name, results)
    sys.exit(0 if is_ok else 1)


def _cells(result: ProbeResult) -> tuple[str, ...]:
    tokens = ""
    if result.outcome and (usage := result.outcome.usage).calls:
        is_known = usage.input_tokens is not None and usage.output_tokens is not None
        tokens = f"{usage.input_tokens} in, {usage.output_tokens} out" if is_known else "unknown"
    return result.probe, result.status, tokens, result.note


def _print_causes(name: str, results: list[ProbeResult]) -> None:
    for result in results:
        if (error := result.error) and (error.detail or error.hint):
            lines = [f"  {label}: {text}" for label, text in (("detail", error.detail), ("hint", error.hint)) if text]
            click.echo(printable("\n".join([f"\n{name}, {result.probe}:", *lines])))
