"""The faults of a well-formed pipeline, in the order that the format reports them."""

import re
from collections.abc import Iterator
from itertools import islice

from promptforge.base.text import trim
from promptforge.base.yaml_reader import Scalar
from promptforge.contract.errors import Finding, did_you_mean
from promptforge.contract.finding_codes import LONG_TEXT, ORDER_HINT, FindingCode, order_note
from promptforge.contract.setup import EDITION
from promptforge.pipeline.model import (
    MAX_FINDINGS,
    PROVIDERS,
    QUERY_TAGS,
    SIZES,
    VERSION,
    Action,
    Argument,
    Candidate,
    Pipeline,
)
from promptforge.pipeline.operators import OPERATORS
from promptforge.pipeline.order import turns_of
from promptforge.pipeline.pipes import braced_words, read_pipe, segments, unresolved
from promptforge.pipeline.shell import ARITHMETIC, HOLE, Command
from promptforge.pipeline.template import Template, read_template
from promptforge.pipeline.values import OperatorError, regex_search

_RESERVED = ("query_", "system_")
_TAG_PREFIXES = ("tag_", "arg_", *_RESERVED)
_INSPECTORS = "the inspect operators are " + ", ".join(name for name, each in OPERATORS.items() if each.inspects)
_MOST_UNREAD = 20  # each is compared with every word, and an editor checks at each keystroke
_AS_AN_ARGUMENT = """pass it as an argument instead, as in: sh -c '... "$1"' sh {}"""
_SAFER_WAYS = {
    "sed": "a `/` or `;` in the value changes the script; the operator `replace` takes it as text",
    "ssh": "send it as input instead, as in: printf %s {} | ssh HOST COMMAND",
}

Findings = Iterator[Finding]
Located = Scalar | Action | Argument


def _error(at: Located, message: str, hint: str | None = None, code: FindingCode = "invalid-pipeline") -> Finding:
    return Finding("error", message, at.line, at.column, hint, code=code)


def _warning(at: Located, message: str, hint: str, code: FindingCode) -> Finding:
    return Finding("warning", message, at.line, at.column, hint, code=code)


class Validator:
    """Each method that gives `Findings` checks the part of the file that it is named for."""

    def __init__(self, pipeline: Pipeline, source: str) -> None:
        self.pipeline, self.source = pipeline, source
        self.line_starts: list[int] = []
        self.searches = 0

    def findings(self) -> Findings:
        """Errors that stop the file from loading, and warnings."""
        yield from self.header()
        yield from self.arguments()
        for action in self.pipeline.actions:
            yield from self.action(action)
        yield from self.api()
        yield from self.names()
        for check in (self.sources, self.off_source, self.operator_arguments):
            for action in self.pipeline.actions:
                yield from check(action)
        yield from self.misspelt_tags()

    def unresolved_tags(self) -> Findings:
        """Each `{tag}` in an operator's argument that names a step which has not run by then.

        A run fails only if it gets to that operator, so these do not stop the file from loading.
        """
        if not any("{" in pipe.text for action in self.pipeline.actions for pipe in action.pipes()):
            return
        unfinished = {action.tag for action in self.pipeline.actions}
        for action in (turn.action for turn in turns_of(self.pipeline, EDITION)):
            for pipe in action.pipes():
                for call in read_pipe(pipe.text, self.pipeline.referable):
                    for tag in (tag for tag in call.references if tag in unfinished):
                        hint = f"add a candidate with `data: {tag}` to this step"
                        yield _error(self.within(pipe, f"{{{tag}}}"), unresolved(tag), hint, "unresolved-tag")
            unfinished.discard(action.tag)

    def within(self, scalar: Scalar, needle: str, offset: int = 0) -> Scalar:
        """The place in the file of the `needle` found at `offset` of the scalar's text, or else the scalar's."""
        self.searches += 1
        if self.searches > MAX_FINDINGS:  # each search may read the whole file
            return scalar
        self.line_starts = self.line_starts or [0, *(found.end() for found in re.finditer("\n", self.source))]
        start = self.line_starts[min(scalar.line, len(self.line_starts)) - 1] + scalar.column - 1
        matches = re.compile(re.escape(needle)).finditer(self.source, start)
        found = next(islice(matches, scalar.text.count(needle, 0, offset), None), None)
        if not found:
            return scalar
        line = scalar.line + self.source.count("\n", start, found.start())
        return Scalar(line, found.start() - self.source.rfind("\n", 0, found.start()), needle, "")

    def header(self) -> Findings:
        version, name = self.pipeline.version, self.pipeline.name
        if version.text != VERSION:
            message = f"Pipeline '{name}' has version '{version.text}' but expected '{VERSION}'."
            yield _error(version, message, f"write `version: {VERSION}`")
        if not trim(name):
            yield _error(self.pipeline.title, "Pipeline has no name. Add a name for the CLI command.")

    def arguments(self) -> Findings:
        owners: dict[str, str] = {}
        for arg in self.pipeline.args:
            if not re.fullmatch(r"\w+", arg.name):
                hint = "use letters, digits and `_`"
                yield _error(arg, f"Argument '{arg.name}' has an invalid name.", hint)
            if arg.input == "bool" and (arg.default or "").lower() == "true":
                message = f"Argument '{arg.name}' is false unless its flag is given: `default: true` is ignored."
                hint = "write `default: false`, and name the flag for the opposite, as in `no_check`"
                yield _warning(arg, message, hint, "ignored-options")
            if arg.short is None:
                continue
            if not re.fullmatch("[A-Za-z]", arg.short):
                yield _error(arg, f"Argument '{arg.name}' has invalid short '{arg.short}'.", "use one ASCII letter")
            elif (owner := owners.setdefault(arg.short, arg.name)) != arg.name:
                yield _error(arg, f"Arguments '{owner}' and '{arg.name}' share the short '{arg.short}'.")

    def action(self, action: Action) -> Findings:
        if not trim(action.template.text):
            yield _error(action.template, f"{action.label} has empty command/prompt.", "write it under `action:`")
        yield from self.off(action)
        for index, candidate in enumerate(action.candidates):
            yield from self.candidate(action, index, candidate)
        yield from self.template(action)
        if action.reg:
            try:
                regex_search(action.reg.text)
            except ValueError as error:
                hint = "the dialect is Rust's: no look-around or back-references"
                yield _error(action.reg, f"{action.label} has invalid check regex: {error}", hint)

    def off(self, action: Action) -> Findings:
        if not action.off:
            return
        for key, scalar in (("data", action.off.data), ("when", action.off.when)):
            if not trim(scalar.text):
                yield _error(scalar, f"{action.label}: off.{key} is empty.")
        for name in _non_inspectors(action.off.when):
            message = f"{action.label}: off.when allows inspect operators only, got '{name}'."
            yield _error(action.off.when, message, _operator_hint(name) or _INSPECTORS)

    def candidate(self, action: Action, index: int, candidate: Candidate) -> Findings:
        subject = f"{action.label}: val '{candidate.name.text}'"
        if not trim(candidate.name.text):
            yield _error(candidate.name, f"{action.label}: val[{index}] has empty name.")
        if mods := candidate.mods:
            for name in (name for name, _ in segments(mods.text) if name not in OPERATORS):
                message = f"{subject} uses unknown operator '{name}' in mods."
                yield _error(self.within(mods, name), message, _operator_hint(name))
        for key, pipe in (("when", candidate.when), ("fail", candidate.fail)):
            if pipe is None:
                continue
            for name in _non_inspectors(pipe):
                message = f"{subject} uses non-inspect operator '{name}' in {key}."
                yield _error(self.within(pipe, name), message, _operator_hint(name) or _INSPECTORS)
        if each := candidate.each:
            for key, separator in (("split", each.split), ("merge", each.merge)):
                if not separator.text:
                    yield _error(separator, f"{subject} each.{key} is empty.", r"write \n, \t or \s for white space")

    def template(self, action: Action) -> Findings:
        template = read_template(action)
        declared = {candidate.name.text for candidate in action.candidates}
        for name, offset in template.placeholders:
            if name not in declared:
                at = self.within(action.template, f"{{{name}}}", offset)
                message = f"{action.label}: `action` references undeclared name '{{{name}}}'."
                yield _error(at, message, self.undeclared_hint(action, name, declared))
        if template.lone_closer is not None:
            at = self.within(action.template, "}}", template.lone_closer)
            message = f"{action.label}: this `}}}}` reaches the model as one `}}`."
            yield _warning(at, message, "write `}}}}` or `} }` to send two", "lone-braces")
        if action.run == "cmd" and HOLE in action.template.text:
            yield _error(action.template, f"{action.label}: a command cannot hold a NUL character.")
        elif action.run == "cmd":
            yield from self.command(action, template, declared)

    def undeclared_hint(self, action: Action, name: str, declared: set[str]) -> str:
        if name in self.pipeline.tags or name in PROVIDERS:
            return f"a template reads only its step's candidates: add `- {{name: {name}, data: {name}}}` under `val`"
        if action.run == "cmd":
            escape = f"`${name}` or `{{ {name} }}`"
        elif action.run == "value":
            escape = f"a candidate with `data: '{{{name}}}'`"
        else:
            escape = "`{{" + name + "}}`"
        return did_you_mean(name, declared) or f"declare it under `val`, or if it is no placeholder write {escape}"

    def command(self, action: Action, template: Template, declared: set[str]) -> Findings:
        for (name, offset), place in zip(template.placeholders, Command(template).places, strict=True):
            if place.fault:
                problem = f"stands {place.fault}"
                hint = "use `expr` or `[ ... ]`" if place.fault == ARITHMETIC else "move it to plain or double quotes"
            elif place.runner:
                problem = f"is run as code by `{place.runner}`"
                hint = _SAFER_WAYS.get(place.runner, _AS_AN_ARGUMENT).format(f"{{{name}}}")
            elif place.prefix == "$" and name in declared:
                problem, hint = "follows a `$`, which stays as text", f"write `{{{name}}}` for the value alone"
            else:
                continue
            at = self.within(action.template, f"{{{name}}}", offset)
            message = f"{action.label}: '{{{name}}}' {problem}."
            if place.fault:
                yield _error(at, message, hint)
            else:
                yield _warning(at, message, hint, "value-as-code" if place.runner else "stray-dollar")

    def caching_notes(self) -> Findings:
        """For `check` alone: a model step whose item comes before a long text that all its calls could share."""
        for action in self.pipeline.actions:
            if action.run not in SIZES or len(action.template.text) < LONG_TEXT:
                continue
            template = read_template(action)
            items = {candidate.name.text for candidate in action.candidates if candidate.each}
            first = next((index for index, each in enumerate(template.placeholders) if each.name in items), None)
            if first is not None and (fixed := sum(map(len, template.texts[first + 1 :]))) >= LONG_TEXT:
                name, offset = template.placeholders[first]
                at = self.within(action.template, f"{{{name}}}", offset)
                message = order_note(f"{action.label}: '{{{name}}}'", fixed)
                yield _warning(at, f"{message}.", ORDER_HINT, "cache-order")

    def api(self) -> Findings:
        api = self.pipeline.api
        if api is None:
            return
        for tag in (api.input, *api.args.values()):
            if tag and tag.text not in QUERY_TAGS:
                yield _error(tag, f"api: '{tag.text}' is not a query tag.", did_you_mean(tag.text, QUERY_TAGS))

    def names(self) -> Findings:
        seen: set[str] = set()
        hint = "arguments and steps share one set of names"
        for arg in self.pipeline.args:
            if arg.name in seen:
                yield _error(arg, f"Duplicate argument: '{arg.name}'", hint)
            seen.add(arg.name)
        for action in self.pipeline.actions:
            if not trim(action.tag):
                yield _error(action, "Action must have a tag.")
            elif action.tag in seen:
                yield _error(action, f"Duplicate tag: '{action.tag}'", hint)
            seen.add(action.tag)
        named: list[tuple[Located, str, str]] = [(action, "Action tag", action.tag) for action in self.pipeline.actions]
        for at, kind, name in named + [(arg, "Argument", arg.name) for arg in self.pipeline.args]:
            if name.startswith(_RESERVED):
                yield _error(at, f"{kind} '{name}' uses a reserved prefix (query_*/system_*).", "rename it")

    def sources(self, action: Action) -> Findings:
        for candidate in action.candidates:
            if data := candidate.data:
                subject = f"{action.label}: val '{candidate.name.text}'"
                yield from self.source_of(action, subject, data, data.text.startswith(_TAG_PREFIXES))

    def off_source(self, action: Action) -> Findings:
        if action.off and trim(action.off.data.text):
            yield from self.source_of(action, f"{action.label}: off", action.off.data, must_be_tag=True)

    def source_of(self, action: Action, subject: str, data: Scalar, must_be_tag: bool) -> Findings:
        if data.text == action.tag:
            yield _error(data, f"{subject} references its own tag.", "a step can read only other steps")
        elif data.text == "query":
            yield _error(data, f"{subject} uses bare 'query' — use 'query_raw' instead.")
        elif must_be_tag and data.text not in self.pipeline.tags:
            nearest = did_you_mean(data.text, sorted(self.pipeline.tags | PROVIDERS))
            hint = nearest or "name an argument, a step's tag or a provider"
            yield _error(data, f"{subject} references unknown tag '{data.text}'.", hint)

    def misspelt_tags(self) -> Findings:
        """Each `data` that is taken for text, though it is much like an argument or earlier step that nothing reads."""
        actions = self.pipeline.actions
        read = {source.text for action in actions for source in action.sources()}
        read.update(word for action in actions for pipe in action.pipes() for word in braced_words(pipe.text))
        unread = [arg.name for arg in self.pipeline.args if arg.name not in read]
        for action in actions:
            for data in (candidate.data for candidate in action.candidates if candidate.data):
                is_text = data.text not in self.pipeline.tags and not data.text.startswith(_TAG_PREFIXES)
                if unread and is_text and (hint := did_you_mean(data.text, unread[-_MOST_UNREAD:], likeness=0.8)):
                    message = f"{action.label}: '{data.text}' names no tag, so it is taken as text."
                    yield _warning(data, message, hint, "misspelt-tag")
            if action.tag not in read:
                unread.append(action.tag)

    def operator_arguments(self, action: Action) -> Findings:
        local = {candidate.name.text for candidate in action.candidates}
        for pipe in action.pipes():
            for call in read_pipe(pipe.text, self.pipeline.referable):
                try:
                    call.check()
                except OperatorError as error:
                    yield _error(pipe, f"{action.label}: {error.message}", error.hint)
            for name, argument in segments(pipe.text):
                for word in braced_words(argument):
                    if word not in self.pipeline.referable and (hint := _lost_braces_hint(name, word, local)):
                        at = self.within(pipe, f"{{{word}}}")
                        message = f"{action.label}: `{name}` receives '{{{word}}}' as the text '{word}'."
                        yield _warning(at, message, hint, "lost-braces")


def _non_inspectors(pipe: Scalar) -> list[str]:
    return [name for name, _ in segments(pipe.text) if name not in OPERATORS or not OPERATORS[name].inspects]


def _operator_hint(name: str) -> str | None:
    if name in OPERATORS:
        return None
    return did_you_mean(name, OPERATORS) or "a `|` inside an argument needs braces: matches:{a|b}"


def _lost_braces_hint(operator: str, word: str, candidates: set[str]) -> str | None:
    """Advice for a `{word}` that names no tag, if it looks like a mistake and not like an escape."""
    if word in candidates:
        return "an operator reads arguments, step tags and providers, not candidates"
    if word.startswith(_TAG_PREFIXES):
        return "no argument or step has that name, and no `data` reads such a provider"
    if operator in ("matches", "grep") and word.isdigit():
        return f"write a repeat count in double braces: {{{{{word}}}}}"
    return None
