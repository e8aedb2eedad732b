"""`promptforge do`: the Vibe Action command line."""

import sys
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import click
from msgspec.structs import replace

from promptforge.base.version import VERSION
from promptforge.cli import run
from promptforge.cli.options import STANDARD_INPUT, named_arguments
from promptforge.cli.progress import Progress
from promptforge.cli.projects import config_for
from promptforge.cli.running import CTRL_C, Terminal, operator_for, report, report_verdict, stdin_is_terminal
from promptforge.cli.show import exit_status, print_error, print_json
from promptforge.cli.vibe.catalog import VIBE_GROUPS, Catalog, Entry
from promptforge.cli.vibe.output import EditorOperator, Output
from promptforge.config.reader import load_config
from promptforge.config.settings import Config
from promptforge.contract.effects import EffectError, Operator
from promptforge.contract.errors import PromptError, did_you_mean, interrupted, usage_error
from promptforge.contract.events import Emit
from promptforge.contract.program import Program
from promptforge.contract.spec import RunSpec
from promptforge.runtime.outcome import Outcome

_OPTIONS = [param for param in run.command.params if isinstance(param, click.Option)]
_TAKES_VALUE = {spelling: not option.is_flag for option in _OPTIONS for spelling in option.opts}


@click.command(
    "do",
    params=[*_OPTIONS, click.Argument(["words"], nargs=-1, metavar="[GROUP] ACTION [WORDS]...")],
    add_help_option=False,
    context_settings={"allow_interspersed_args": False},
)
@click.version_option(VERSION, prog_name="promptforge")
def command(words: tuple[str, ...], **given: Any) -> None:
    """Run an action by name. WORDS are its own options and query.

    The options below may also follow ACTION, unless it has one of the same name.
    """
    output = Output()
    if output.mode != "cli":
        click.get_current_context().color = False
    invocation = _Invocation(given, output)
    try:
        invocation.dispatch(list(words))
    except PromptError as error:
        invocation.fail(Outcome(error=error))
    except click.UsageError as error:
        invocation.fail(Outcome(error=usage_error(error.format_message())))
    except KeyboardInterrupt:
        invocation.fail(Outcome(error=interrupted(CTRL_C)))


class _Invocation:
    """One command line. Its options grow as those after the action's name are found."""

    _catalog: Catalog

    def __init__(self, given: dict[str, Any], output: Output) -> None:
        self._given, self._output = given, output

    def dispatch(self, words: list[str]) -> None:
        if words[:1] == ["help"]:
            words, self._given["wants_help"] = words[1:], True
        limits = load_config(self._given["config"]).limits
        catalog = self._catalog = Catalog(limits)
        group = catalog.groups.get(words[0]) if words and words[0] not in catalog.actions else None
        if not words or words[0] in ("status", "clean") or (group and words[1:] in ([], ["-h"], ["--help"])):
            self._show(words)
            return
        if not group and words[0] in catalog.groups:
            self._output.warn(PromptError("Config", f"Group name '{words[0]}' conflicts with an action name."))
        name, *words = words[1:] if group else words
        entries = catalog.group_actions(group) if group else catalog.actions
        if name not in entries:
            raise _unknown(name, [*entries, *([] if group else catalog.groups)], catalog)
        program = entries[name].load(limits)
        ours, words = _split_words(words, program)
        self._add_options(ours)
        if self._given["wants_help"]:
            self._show_help(entries[name], program)
        else:
            self._run(program, words)

    def fail(self, outcome: Outcome) -> NoReturn:
        assert outcome.error
        if self._given["as_json"]:
            print_json(outcome.to_json())
        elif self._output.is_log:
            self._output.error(outcome.error)
        else:
            print_error(outcome.error)
        sys.exit(exit_status(outcome.error))

    def _show(self, words: list[str]) -> None:
        from promptforge.cli.vibe import listing

        catalog, output, wants_help = self._catalog, self._output, self._given["wants_help"]
        if words and words[0] not in ("status", "clean"):
            listing.list_group(catalog.groups[words[0]], catalog, output)
        elif not words or wants_help or words[1:] in (["-h"], ["--help"]):
            context = click.get_current_context()
            listing.list_everything(catalog, output, context.get_help() if wants_help else context.get_usage())
        elif words[1:]:
            raise usage_error(f"unexpected word '{words[1]}'")
        elif words[0] == "status":
            listing.show_status(catalog, output)
        else:
            listing.clean(output)

    def _show_help(self, entry: Entry, program: Program) -> None:
        if self._output.mode == "json":
            from promptforge.cli.vibe.listing import describe

            self._output.data("actions", **describe(entry, self._catalog))
        else:
            self._output.text(program.help_text())

    def _add_options(self, words: list[str]) -> None:
        """A repeatable option adds to its earlier values, and any other replaces them."""
        context = command.make_context("do", words)
        for name, value in context.params.items():
            if name == "words" or context.get_parameter_source(name) != click.core.ParameterSource.COMMANDLINE:
                continue
            if name == "arguments":
                pairs = [*self._given[name].items(), *value.items()]
                value = named_arguments([f"{argument}={text}" for argument, text in pairs])
            self._given[name] = self._given[name] + value if isinstance(value, tuple) else value

    def _run(self, program: Program, words: list[str]) -> None:
        given, output = self._given, self._output
        may_ask = not given["no_input"] and output.mode == "cli"
        config = Config() if given["replay"] else config_for(given["config"], Path(program.path).parent, may_ask)
        progress = Progress(program)
        progress.is_live = progress.is_live and output.mode == "cli"
        spec = self._with_vibe_settings(run.spec_for(program, words, given, config.limits))
        terminal = Terminal(progress, self._operator(progress), given["assume_yes"], self._display())
        outcome = run.execute(spec, config, terminal, given)
        if given["as_json"] or (outcome.error and not output.is_log):
            report(outcome, progress, given["as_json"])
        if outcome.error:
            self.fail(outcome)
        output.result(outcome.result or "")
        progress.summarise(outcome)
        if output.mode == "cli" and program.notifies:
            _notify(program.name, output)
        if status := report_verdict(outcome.verdict):
            sys.exit(status)

    def _with_vibe_settings(self, spec: RunSpec) -> RunSpec:
        catalog, mode = self._catalog, self._output.mode
        needs_nodes = spec.program.roles and not spec.models
        if needs_nodes and catalog.config_fault:
            raise catalog.config_fault
        return replace(
            spec,
            system_text=catalog.config.system_text,
            vibe_config=catalog.config.path if needs_nodes and catalog.config.nodes else None,
            confirms_other_nodes=mode != "test",
            use_clipboard=mode != "json",
        )

    def _operator(self, progress: Progress) -> Operator | None:
        no_input, stdin_is_input = self._given["no_input"], self._given["input"] == STANDARD_INPUT
        if self._output.mode == "json":
            return None if no_input or stdin_is_input else EditorOperator(self._output)
        # Text piped into an action is never taken for its query, nor for a yes.
        can_answer = progress.program.takes_piped_answers or stdin_is_input or stdin_is_terminal()
        return operator_for(progress, no_input or not can_answer, stdin_is_input)

    def _display(self) -> Emit | None:
        if self._output.mode == "test":
            return lambda _: None
        return self._output.event if self._output.is_log else None


def _unknown(name: str, names: Sequence[str], catalog: Catalog) -> PromptError:
    if catalog.config_fault:  # the name may be one of its groups
        return catalog.config_fault
    if name == "stop":
        return usage_error("there is no `stop`: one run never ends another", "press Ctrl-C in the run to end")
    if name in VIBE_GROUPS and name not in catalog.groups:
        return usage_error(f"the group `{name}` is not configured", catalog.how_to_get_groups())
    return usage_error(f"unknown action `{name}`", did_you_mean(name, names) or "`promptforge do` lists the actions")


def _split_words(words: list[str], program: Program) -> tuple[list[str], list[str]]:
    """The options that are ours and not the action's too, with their values, and then all the other words."""
    own_options = program.own_options()
    own = own_options or {}
    ours: list[str] = []
    others: list[str] = []
    rest = iter(words)
    for word in rest:
        # A value may be attached, as in `--model=echo` or `-mecho`.
        spelling = word[:2] if _TAKES_VALUE.get(word[:2]) else word.partition("=")[0]
        if word == "--":
            if own_options is not None:  # the action has to know where its options end, too
                others.append(word)
            others += rest
        elif spelling in _TAKES_VALUE and spelling not in own:
            ours += [word, *islice(rest, 1 if _TAKES_VALUE.get(word) else 0)]
        else:
            others += [word, *islice(rest, 1 if own.get(word) else 0)]
    return ours, others


def _notify(name: str, output: Output) -> None:
    from promptforge.system.desktop import notify

    try:
        notify("promptforge", f"{name} has finished")
    except EffectError as error:
        output.message("warning", error.message)
