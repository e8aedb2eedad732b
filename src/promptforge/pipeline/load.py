"""From the text of a pipeline file to a `Pipeline`, or to what is wrong with it."""

from itertools import chain, islice

from promptforge.base.yaml_reader import Mapping, Node, Scalar, YamlError, read_yaml, syntax_hint
from promptforge.contract.errors import Finding, PromptError, did_you_mean
from promptforge.contract.limits import Limits
from promptforge.contract.silencing import yaml_silencer
from promptforge.pipeline.fields import Fields
from promptforge.pipeline.model import (
    API_OUTPUTS,
    INPUT_TYPES,
    MAX_FINDINGS,
    RUN_TYPES,
    Action,
    Api,
    Argument,
    Candidate,
    Each,
    Off,
    Pipeline,
)
from promptforge.pipeline.order import find_cycle
from promptforge.pipeline.validate import Validator


def parse_pipeline(source: str, path: str, limits: Limits) -> Pipeline:
    """Raises the file's first fault."""
    validator, faults = _read(source, path, limits)
    if faults or not validator:
        raise _failure(f"Failed to parse {path}: {faults[0].message}", path, faults[0])
    pipeline = validator.pipeline
    silencer = yaml_silencer(source)
    pipeline.warnings[:] = [*silencer.unsilenced(pipeline.warnings), *silencer.faults()]
    for finding in silencer.unsilenced(validator.findings()):
        if finding.severity == "error":
            message = finding.message[0].lower() + finding.message[1:]
            raise _failure(f"failed to parse {path}: {message}", path, finding)
        if len(pipeline.warnings) < MAX_FINDINGS:
            pipeline.warnings.append(finding)
    # A run shows these as warnings, so that they are seen before any model is paid.
    pipeline.warnings.extend(islice(silencer.unsilenced(validator.unresolved_tags()), MAX_FINDINGS))
    return pipeline


def pipeline_findings(source: str, path: str, limits: Limits) -> list[Finding]:
    """The file's faults and warnings, from top to bottom."""
    try:
        validator, findings = _read(source, path, limits)
    except PromptError as error:
        return [Finding("error", error.message, hint=error.hint)]
    if validator:
        blanked = {(fault.line, fault.column) for fault in findings}  # these would be blamed a second time
        silencer = yaml_silencer(source)
        cycle = find_cycle(validator.pipeline.actions)
        found = chain(
            validator.findings(), [cycle] if cycle else [], validator.unresolved_tags(), validator.caching_notes()
        )
        others = islice(silencer.unsilenced(found), MAX_FINDINGS)
        findings = [*findings[:MAX_FINDINGS], *silencer.unsilenced(validator.pipeline.warnings), *silencer.faults()]
        findings += [each for each in others if (each.line, each.column) not in blanked]
    return sorted(dict.fromkeys(findings), key=lambda finding: (finding.line or 0, finding.column or 0))


def as_parsed(source: str) -> str:
    return source.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _read(source: str, path: str, limits: Limits) -> tuple[Validator | None, list[Finding]]:
    if len(source) > limits.file_bytes or len(source.encode()) > limits.file_bytes:
        raise limits.exceeded("file_bytes", path)
    source = as_parsed(source)
    try:
        root = read_yaml(source, limits.file_bytes)
    except YamlError as error:
        hint = (
            syntax_hint(error, source) or "indent with spaces, and quote text that holds `: ` or starts with a symbol"
        )
        return None, [Finding("error", error.message, error.line, error.column, hint)]
    pipeline, faults = read_shape(root, path)
    return Validator(pipeline, source), faults


def _failure(message: str, path: str, at: Finding) -> PromptError:
    return PromptError("Parse", message, path=path, line=at.line, column=at.column, hint=at.hint)


def read_shape(root: Node, path: str) -> tuple[Pipeline, list[Finding]]:
    top = Fields(root)
    pipeline = Pipeline(
        path=path,
        version=top.required("version"),
        title=top.required("name"),
        about=top.required("about").text,
        args=[_argument(fields) for fields in top.each("args")],
        actions=[_action(fields) for fields in top.each("actions")],
        api=_api(api) if (api := top.nested("api")) else None,
        notify=top.flag("notify"),
    )
    for key, dotted, known in islice(top.unknown_keys(), MAX_FINDINGS):
        message = f"{path}: unknown field '{dotted}' is ignored"
        hint = did_you_mean(key.text, known)
        pipeline.warnings.append(Finding("warning", message, key.line, key.column, hint, code="unknown-key"))
    return pipeline, top.faults


def _argument(fields: Fields) -> Argument:
    name = fields.required("name")
    kind = fields.choice("input", INPUT_TYPES, required=True) or "string"
    short, default, help = (fields.text(key) for key in ("short", "default", "help"))
    return Argument(name.text, kind, short, default, help, name.line, name.column)


def _action(fields: Fields) -> Action:
    tag = fields.required("tag")
    return Action(
        tag=tag.text,
        line=tag.line,
        column=tag.column,
        run=fields.choice("run", RUN_TYPES, required=True) or "value",
        template=fields.required("action"),
        candidates=[_candidate(candidate) for candidate in fields.each("val")],
        off=Off(off.required("data"), off.required("when")) if (off := fields.nested("off")) else None,
        reg=fields.optional("reg"),
        ask=fields.flag("ask"),
    )


def _candidate(fields: Fields) -> Candidate:
    name = fields.required("name")
    data, when, mods, fail = (fields.optional(key) for key in ("data", "when", "mods", "fail"))
    return Candidate(name, data, when, mods, fail, _each(fields))


def _each(candidate: Fields) -> Each | None:
    node = candidate.node("each")
    if isinstance(node, Mapping) and (fields := candidate.nested("each")):
        return Each(fields.required("split"), fields.required("merge"))
    if node and candidate.flag("each", "true, false or a mapping with `split` and `merge`"):
        lines = Scalar(node.line, node.column, "\n", '"')
        return Each(lines, lines)
    return None


def _api(fields: Fields) -> Api:
    args = fields.nested("args")
    tags = {name: args.required(name) for name in args.names()} if args else {}
    return Api(fields.choice("output", API_OUTPUTS), fields.optional("input"), tags)
