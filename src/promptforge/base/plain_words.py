"""Rewords the language's fixed messages for a person. JSON and Python keep them as they are."""

import re

_BLOCK = r"(?:section `[^\n]{1,200}?` (?:prologue|epilog|lua)|H1 `[^\n]{1,200}?` lua|prompt shared library)"
_LUA_PLACE = re.compile(rf'(?:{_BLOCK}:\d+: )?\[string "[^\n]{{0,300}}?"\]:(\d+): |{_BLOCK}:(\d+): ')
_BYTE_IN_PROSE = re.compile(r" \[[A-Za-z]++ at byte \d++\]$")
_SYNTAX_ERROR = re.compile(r"^lua compilation error at [^\n]{1,300}? \(line \d+\): (?:\d+: )?")

_PHRASES = {
    "` prologue `lua` fence": "` `lua` fence",
    "` epilog `lua` fence": "` `lua` fence",
    "argv is frozen outside H1: assign it in H1 only": "argv is read-only in sections: assign it under the title",
    "argv is frozen outside H1": "argv is read-only in sections",
    "prompt requires an H1 title": "the prompt has no `# Title` heading",
    "prompt must contain exactly one H1 title": "the prompt has more than one `# Title` heading",
    "prompt H1 title must not be empty": "the `# Title` heading is empty",
    "fence is allowed only in H1": "fence is allowed only under the title",
    "needs promptforge/input-broker, and the environment provides none": "needs a person to answer, and none can here",
    "is not a task this chain owns": "was not started by this part of the prompt",
    "wait on or cancel every task a chain spawns before it ends": "wait for or cancel each task that you start",
    "install as section VM globals": "become Lua globals",
    "installs as a section VM global": "becomes a Lua global",
    "chain ended with author tasks still live": "these tasks outlived the part of the prompt that started them",
    "Lua running without a suspending call": "Lua running without waiting for a model, tool or task",
    " (alias is a bound tool slot but was ": " (it is declared under `tools:`, but was ",
    "duplicates a bound tool slot": "is already declared under `tools:`",
    "a tool slot requires its Plugin": "a tool under `tools:` needs its Plugin",
    "`: its prelude ": "`: its Lua file ",
    "`'s prelude already defines": "`'s Lua file already defines",
    "A prelude only defines functions": "Such a file only defines functions",
    "is not a bound tool slot": "is not declared under `tools:`",
}


def in_plain_words(message: str, line: int | None = None) -> str:
    """`line` is shown beside the message, so the message need not repeat it."""
    told = {str(line)}

    def shorter_place(place: re.Match[str]) -> str:
        number = place[1] or place[2]
        is_news = number not in told and not (line and place[2] and place.start() == 0)  # `line` is more exact
        told.add(number)
        return f"line {number}: " if is_news else ""

    message = _LUA_PLACE.sub(shorter_place, _SYNTAX_ERROR.sub("Lua compilation error: ", message))
    if line:
        message = _BYTE_IN_PROSE.sub("", message)
    for fixed, plain in _PHRASES.items():
        message = message.replace(fixed, plain)
    return message
