"""The name grammar, and the names that a section's Lua already uses."""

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
