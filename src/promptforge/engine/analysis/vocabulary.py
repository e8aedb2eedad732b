"""The names that a prompt's Lua finds ready made."""

from promptforge.contract import plugins
from promptforge.prompt.names import RESERVED

GLOBALS = frozenset(name for name, category in RESERVED.items() if category != "a Lua keyword")

_LUA_MEMBERS = {
    "string": "byte char dump find format gmatch gsub len lower match pack packsize rep reverse sub unpack upper",
    "table": "concat create insert move pack remove sort unpack",
    "math": "abs acos asin atan ceil cos deg exp floor fmod frexp huge ldexp log max maxinteger min mininteger modf "
    "pi rad random randomseed sin sqrt tan tointeger type ult",
}
_ENGINE_MEMBERS = {
    "store": "append delete exists glob read read_numbered str_replace write",
    "models": "default get infer loop use",
    "tools": "add add_local allow_tasks always call calls",
    "tasks": "cancel concurrency join join_any note pending ready spawn status",
    "messages": "new",
    "compactors": "fail summarise",
    "sys": "execution id index model section_count section_name taskid when",
    "input": "ask connected",
    "json": "decode encode infer",
    "text": "chunks len lines lower split sub tokens trim upper",
    "files": "image list pages search text",
    "prompts": "offer require run",
}
MEMBERS = {table: frozenset(names.split()) for table, names in (_LUA_MEMBERS | _ENGINE_MEMBERS).items()}

# The table that each built-in Plugin defines, and the tools that it offers.
PLUGIN_OF_TABLE = {
    "input": plugins.USER_INPUT,
    "json": plugins.JSON,
    "text": plugins.TEXT,
    "files": plugins.FILES,
    "prompts": plugins.PROMPTS,
}
TOOLS_OF_PLUGIN: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(PLUGIN_OF_TABLE.values(), ()),
    plugins.USER_INPUT: ("ask", "question"),
    plugins.FILES: ("list", "read", "search"),
    plugins.WEB: ("fetch", "search"),
}

# For each model call, the number of arguments that it takes when given no handle.
ARITY_WITHOUT_HANDLE: dict[tuple[str | None, ...], int] = {
    ("models", "infer"): 1,
    ("models", "loop"): 1,
    ("json", "infer"): 2,
}

_SHARE_CODE = "put shared code in a `lua shared` fence, or in a file for prompts.require"

# What to write in place of the parts of stock Lua that the sandbox leaves out.
REMOVED = {
    **dict.fromkeys(("print", "warn"), "use log(message)"),
    **dict.fromkeys(("require", "package", "dofile", "loadfile"), _SHARE_CODE),
    **dict.fromkeys(("load", "loadstring"), "code cannot be compiled while a prompt runs"),
    **dict.fromkeys(("rawget", "rawset", "rawequal", "rawlen", "debug", "collectgarbage"), "the sandbox leaves it out"),
    "io": "use store.read and store.write",
    "os": "the sandbox has no operating system; sys.when is the run's start time",
    "coroutine": "use fanout or tasks.spawn",
    "utf8": "the Plugin promptforge/text works on characters",
    "unpack": "use table.unpack",
}

# Calls that wait, which the top level of the shared library cannot do.
SUSPENDING = frozenset(
    tuple(name.split("."))
    for name in (
        *("call", "fanout", "models.infer", "models.loop", "tools.call", "input.ask", "json.infer", "prompts.run"),
        *("files.pages", "files.search", "compactors.summarise"),
        *(f"tasks.{member}" for member in MEMBERS["tasks"]),
    )
)
