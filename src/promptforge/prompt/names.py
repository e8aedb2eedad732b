"""The spelling of aliases, Plugin ids and tool paths, and the names that a section's Lua already uses."""

import re

NAME_GRAMMAR = "[A-Za-z][A-Za-z0-9_-]{0,63}"
is_name = re.compile(NAME_GRAMMAR).fullmatch

_RESERVED_BY_CATEGORY = {
    "an Engine global": "args argv call compactors fanout item jump list_from_section log messages models prose "
    "store sys tasks tools ui untrusted var",
    "a Lua standard-library global": "assert error getmetatable ipairs math next pairs pcall select setmetatable "
    "string table tonumber tostring type xpcall _G _VERSION",
    "a Lua keyword": "and break do else elseif end false for function global goto if in local nil not or repeat "
    "return then true until while",
}

RESERVED = {name: category for category, names in _RESERVED_BY_CATEGORY.items() for name in names.split()}

_BAD_CHARACTER = re.compile(r"[^a-z0-9._-]")
_CHARSET = "segments may contain only lowercase ASCII letters, digits, '-', '_', '.'"
_CONTROL = "segments must not contain a control character"
_NAME_COUNT = "must have exactly 2 segments (namespace/plugin) or 3 (namespace/plugin/name)"
_TOOL_COUNT = "a tool id must have exactly 3 segments (namespace/plugin/name)"


def plugin_id_fault(text: str) -> str | None:
    """The whole message for a bad Plugin id; None for a good one."""
    if reason := _name_fault(text, _NAME_COUNT, _CONTROL):
        return f"invalid Plugin id `{text}`: invalid global name: {reason}"
    if text.count("/") != 1:
        return f"invalid Plugin id `{text}`: a Plugin id has exactly 2 segments (namespace/plugin)"
    return None


def tool_path_fault(text: str) -> str | None:
    """The whole message for a bad tool path; None for a good one."""
    reason = _name_fault(text, _TOOL_COUNT, _CHARSET) or (_TOOL_COUNT if text.count("/") != 2 else None)
    return reason and f"invalid exact tool path `{text}`: invalid tool id: {reason}"


def _name_fault(text: str, wrong_count: str, control_character: str) -> str | None:
    if text.count("/") not in (1, 2):
        return wrong_count
    for segment in text.split("/"):
        if not segment:
            return "segments must not be empty"
        if bad := _BAD_CHARACTER.search(segment):
            return control_character if bad[0] < " " or bad[0] == "\x7f" else _CHARSET
    return None
