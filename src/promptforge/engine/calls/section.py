"""What a section's Lua knows of its surroundings: `sys`, `log`, `var`, `argv`, `prose` and Plugin globals."""

import re
from datetime import UTC, datetime, timedelta
from typing import NoReturn

from promptforge.base.json import from_json, to_json
from promptforge.base.text import plain_number, quoted
from promptforge.base.value_json import write_value
from promptforge.contract.envelope import wrap_untrusted
from promptforge.contract.errors import did_you_mean
from promptforge.contract.events import Logged
from promptforge.engine.arguments import Arguments, for_lua
from promptforge.engine.faults import Fault, prelude_fault
from promptforge.engine.library import SPAN
from promptforge.engine.state import SectionEntry
from promptforge.prompt.names import RESERVED
from promptforge.prompt.placeholders import Placeholder, fault_hint, fault_message, scan

_MAX_LOG_CHARACTERS = 256
_MOST_CAUGHT = 10
_LINE_BREAK_OR_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def result_text(value: str | float | bool) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    return plain_number(value) if isinstance(value, float) else str(value)


def sys_fields(entry: SectionEntry) -> dict[str, str | int]:
    run = entry.run
    started = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=run.setup.started_ms)
    fields = {
        "when": started.replace(tzinfo=None).isoformat(timespec="milliseconds").rstrip("0").removesuffix(".") + "Z",
        "execution": run.setup.execution,
        "section_count": len(run.prompt.title.children),
        "section_name": entry.section.name,
        "id": entry.id,
        "taskid": entry.chain.task.id,
        "index": entry.index,
        "model": entry.model_id,
    }
    return {name: value for name, value in fields.items() if isinstance(value, str | int)}


def poll(entry: SectionEntry) -> None:
    entry.run.check_may_go_on()


def scalar_text(_: SectionEntry, value: float | bool | None) -> str:
    return "" if value is None else result_text(value)


def float_json(_: SectionEntry, number: float) -> str:
    return write_value(number)


def quoted_text(_: SectionEntry, text: str) -> str:
    return quoted(text)


def position_text(entry: SectionEntry, first_line: str, line: str) -> str | None:
    block = entry.run.blocks_by_line.get(int(first_line[:18]))
    return f'[string "{block.label}"]:{block.line % SPAN + int(line[:9]) - 1}' if block else None


def sys_field(entry: SectionEntry, name: str) -> str | int:
    fields = sys_fields(entry)
    if name not in fields:
        raise Fault(f"runtime error: unknown sys field '{name}'", hint=did_you_mean(name, fields))
    return fields[name]


def sys_json(entry: SectionEntry) -> bytes:
    return to_json(sys_fields(entry))


def log(entry: SectionEntry, message: str | None) -> None:
    most_events = entry.run.limits.log_events
    if entry.log_events >= most_events:
        raise Fault("lua log event budget exceeded", run_kind="Quota", run_message="lua log event quota exceeded")
    entry.log_events += 1
    if message is None:
        raise Fault("log message must be a UTF-8 string")
    if len(message) > _MAX_LOG_CHARACTERS:
        raise Fault(f"log message must be at most {_MAX_LOG_CHARACTERS} characters")
    if _LINE_BREAK_OR_CONTROL.search(message):
        raise Fault("log message must not contain newline or control characters")
    if entry.log_bytes + len(message.encode()) > most_events * _MAX_LOG_CHARACTERS:
        uncaught = "lua log byte quota exceeded"
        raise Fault("lua log cumulative byte budget exceeded", run_kind="Quota", run_message=uncaught)
    entry.log_bytes += len(message.encode())
    entry.run.emit(Logged(text=message, chain=entry.chain.id))


def untrusted(entry: SectionEntry, text: str) -> str:
    return wrap_untrusted(text, entry.run.setup)


def var_fields(entry: SectionEntry) -> bytes:
    return to_json(list(entry.chain.var))


def var_field(entry: SectionEntry, name: str) -> str | None:
    return entry.chain.var.get(name)


def begin_var_snapshot(entry: SectionEntry) -> None:
    entry.vm.var_snapshot = entry.chain.var = dict(entry.chain.var)


def set_var_field(entry: SectionEntry, name: str, value: str | None) -> None:
    if value:
        entry.chain.var[name] = value
    else:
        entry.chain.var.pop(name, None)


def show_var_field(entry: SectionEntry, name: str, value: str | None) -> None:
    entry.chain.var_changes[name] = value or None
    entry.changed_var_fields.append(name)
    entry.run.var_allowance.spend(len(value or ""))


def withhold_var(entry: SectionEntry) -> None:
    entry.withholds_var = True
    entry.run.var_allowance.use_up()


def argv_json(entry: SectionEntry) -> str | bytes | None:
    argv = entry.chain.arguments.argv
    return for_lua("argv", argv, entry.run.setup.edition) if isinstance(argv, bytes) else argv  # text came from Lua


def repair_argv(entry: SectionEntry, argv: str | None) -> None:
    entry.chain.arguments = Arguments(entry.chain.arguments.text, argv or None)


def fail_prelude(_: SectionEntry, plugin_id: str, error: str) -> None:
    raise prelude_fault(plugin_id, error)


def claim_global(entry: SectionEntry, plugin_id: str, name: str) -> None:
    front = entry.run.prompt.front
    if name in entry.prelude_globals:
        why = f"which Plugin `{entry.prelude_globals[name]}`'s prelude already defines"
    elif name in front.tools or name in front.models:
        why = "which the prompt's frontmatter binds as a tool or model alias"
    elif name in RESERVED:
        why = f"which is reserved as {RESERVED[name]}"
    else:
        entry.prelude_globals[name] = plugin_id
        return
    raise Fault(f"Plugin `{plugin_id}`: its prelude defines the global `{name}`, {why}")


def note_caught(entry: SectionEntry, message: str) -> bool:
    """Keeps an error that the author caught, for the run's report. Gives whether there is room for another."""
    entry.caught += (message,)
    return len(entry.caught) < _MOST_CAUGHT


def item_text(item: str) -> str:
    """A fanout member, given as JSON, as `{{ item }}` shows it."""
    return str(from_json(item)) if item.startswith('"') else item


def prose_piece(entry: SectionEntry, number: int) -> tuple[str, str | None, bool]:
    """Text that is ready, then the path that Lua must resolve after it, and whether this is the end."""
    placeholders, tail = _scanned(entry)
    if number == len(placeholders):
        return tail, None, True
    placeholder = placeholders[number]
    if placeholder.fault:
        fail_placeholder(entry, number, placeholder.fault)
    root, _, key = placeholder.path.partition(".")
    if root == "args":
        value = entry.chain.arguments.text
    elif root == "item":
        value = item_text(entry.item) if entry.item is not None else fail_placeholder(entry, number, "NilItem")
    elif root == "sys":
        fields = sys_fields(entry)
        if key not in fields:
            fail_placeholder(entry, number, "MissingKey", None, key, "\n".join(fields))
        value = str(fields[key])
    else:
        return placeholder.before, placeholder.path, False
    return placeholder.before + value, None, False


def fail_placeholder(
    entry: SectionEntry, number: int, kind: str, detail: str | None = None, name: str | None = None, known: str = ""
) -> NoReturn:
    """`name` is the key or global that is missing, and `known` has those that exist, one to a line."""
    assert entry.block and entry.block.prose
    prose, placeholder = entry.block.prose, _scanned(entry)[0][number]
    above = prose.text[: placeholder.offset]
    may_be_misspelt = not detail and kind != "NilArgv"
    nearest = did_you_mean(name, set(known.split("\n")) - {name}) if name and may_be_misspelt else None
    raise Fault(
        fault_message(kind, placeholder, prose.text),
        detail=detail,
        hint=nearest or fault_hint(kind, placeholder),
        line=prose.line + above.count("\n"),
        column=len(above) - above.rfind("\n") if "\n" in above else prose.column + len(above),
    )


def _scanned(entry: SectionEntry) -> tuple[list[Placeholder], str]:
    block, scanned = entry.block, entry.run.scanned_prose
    if not block or not block.prose:
        return [], ""
    if block.line not in scanned:
        scanned[block.line] = scan(block.prose.text)
    return scanned[block.line]


CALLS = (
    *(poll, scalar_text, float_json, quoted_text, position_text, sys_field, sys_json, log, untrusted),
    *(var_fields, var_field, begin_var_snapshot, set_var_field, show_var_field, withhold_var, argv_json, repair_argv),
    *(fail_prelude, claim_global, note_caught, prose_piece, fail_placeholder),
)
