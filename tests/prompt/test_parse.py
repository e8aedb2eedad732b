import json

import pytest
from support.prompt_sources import conformance_prompts, main_block
from support.prompts import prompt_file

from promptforge.contract.errors import PromptError
from promptforge.contract.program import FileDeclaration, PluginDeclaration, Role, Slot
from promptforge.prompt.arguments import argument_string
from promptforge.prompt.names import plugin_id_fault, tool_path_fault
from promptforge.prompt.parse import parse_prompt
from promptforge.prompt.tree import Argument, Prose


def fault(source):
    with pytest.raises(PromptError) as caught:
        parse_prompt(source)
    return caught.value


def main(content):
    """The section `Main`, whose content starts at line 11."""
    return parse_prompt(prompt_file(f"# T\n\n## Main\n\n{content}")).title.children[0]


@pytest.mark.parametrize("case", conformance_prompts(), ids=lambda case: case["id"])
def test_conformance_case_parses_or_fails_as_pinned(case):
    expected = dict(case["expect"].get("error", {}))
    if expected.get("kind") != "Parse" or "no promptforge version" in str(expected):
        assert parse_prompt(case["source"]).title.name
        return
    error = fault(case["source"])
    assert [part for part in expected.pop("contains", []) if part not in error.message] == []
    assert {field: getattr(error, field) for field in expected} == expected
    assert error.line and error.column


def test_declarations_are_read():
    front = parse_prompt(
        main_block(
            "",
            "max_tool_iterations: 0x10\n"
            "input: {path: a.md, description: 1.10}\n"
            "output:\n"
            "plugins: [a/b, {ref: c/d, optional: true, config: [1]}]\n"
            "tools: {open: a/b/c}\n"
            "args: {store: {type: number, default: 2}, b: {type: boolean, default: false}}\n"
            "models: {w: , x: {keywords: [fast, thinking], min_context: 9}}\n",
        )
    ).front
    assert (front.version, front.max_tool_iterations, front.output) == (0, 16, None)
    assert front.input == FileDeclaration("a.md", "1.10", 6)
    assert front.plugins == [PluginDeclaration("a/b", False, 8), PluginDeclaration("c/d", True, 8)]
    assert front.tools == {"open": Slot("a/b/c", 9)}
    assert front.args == {"store": Argument("number", default=2), "b": Argument("boolean", default=False)}
    assert front.models == {"w": Role(line=11), "x": Role(("fast", "thinking"), 9, line=11)}


def test_a_bare_args_key_is_a_declaration():
    assert parse_prompt(main_block("", "args:\n")).front.args == {}
    assert parse_prompt(main_block("")).front.args is None


@pytest.mark.parametrize(
    ("front", "fragment", "column", "hint"),
    [
        ("model: {}", "unknown field `model`", 1, "`models`"),
        ("name: again", "duplicate field `name`", 1, "keep one"),
        ("plugins: [web]", "invalid Plugin id `web`", 11, "`promptforge/web`"),
        ("tools: {fetch: promptforge/web}", "exactly 3 segments", 16, "`promptforge/web/fetch`"),
        ("tools: {a: 5}", "an exact tool path string", 12, "namespace/plugin/name"),
        ("models: {w: gpt-4}", "expected a map", 13, "`w: {}`"),
        ("models: {w: {keywords: [thinkng]}}", "unknown variant", 25, "`thinking`"),
        ("args: {a: {type: int}}", "unknown variant `int`", 18, "`integer`"),
        ("args: {a: {default: 1, type: string}}", "does not match", 21, "quotes"),
        ("args: {a: {type: integer, default: true}}", "does not match", 36, "plain integer"),
        ("args: {a: {type: number, default: .nan}}", "does not match", 35, "plain number"),
        ("max_tool_iterations: '3'", "expected an integer", 22, "without quotes"),
        ("input: a: b", "mapping values", 9, "quote"),
    ],
)
def test_frontmatter_fault_has_a_place_and_a_hint(front, fragment, column, hint):
    error = fault(main_block("", front + "\n"))
    assert fragment in error.message and hint in error.hint
    assert (error.line, error.column, error.name) == (5, column, None)


@pytest.mark.parametrize(
    ("text", "as_id", "as_path"),
    [
        ("a/b", None, "exactly 3 segments"),
        ("a/b/c", "a Plugin id has exactly 2", None),
        ("", "or 3 (namespace/plugin/name)", "exactly 3 segments"),
        ("/B", "must not be empty", "must not be empty"),
        ("a\t/", "control character", "only lowercase"),
        ("A\t/b", "only lowercase", "only lowercase"),
    ],
)
def test_plugin_ids_and_tool_paths(text, as_id, as_path):
    for found, expected in ((plugin_id_fault(text), as_id), (tool_path_fault(text), as_path)):
        assert expected in found if expected else found is None


def test_a_missing_opener_names_its_cause():
    assert "lone CR" in fault(main_block("").replace("\n", "\r")).hint
    assert "blank lines" in fault("\n" + main_block("")).hint


def test_prose_knows_where_it_starts():
    section = main("é notes\n\n***\n\n  Ask é.\n\n```lua\nx = 1\n```\n```lua\n```\nAfter.\n")
    first, second = section.blocks
    above_break = Prose("é notes\n\n***", 11, 1)
    assert (first.prose, first.source, first.line) == (Prose("Ask é.", 15, 3, above_break), "x = 1", 18)
    assert (second.prose, second.source, second.line) == (None, "", 21)
    assert section.trailing == Prose("After.", 22)


def test_the_shared_fence_does_not_split_prose_or_move_lines():
    prompt = parse_prompt(prompt_file("# T\nA\n```lua shared\nx = 1\n```\nB\n```lua\ny = 2\n```"))
    assert (prompt.shared.source, prompt.shared.line) == ("x = 1", 10)
    assert [(block.prose.text.split(), block.line) for block in prompt.title.blocks] == [(["A", "B"], 14)]


def test_a_fence_under_a_tag_line_opens_a_block_whatever_it_holds():
    section = main("<a>\nText\n</a>\n```lua\nx =\n\n# y\n```\n</b> \n```lua\nz = 1\n```\n\n### Child\n")
    assert [block.source for block in section.blocks] == ["x =\n\n# y", "z = 1"]
    assert section.blocks[0].prose.text == "<a>\nText\n</a>"
    assert [child.name for child in section.children] == ["Child"]


@pytest.mark.parametrize("above", ["<!--", "<!--\n</a>", "<div>\n<!-- <b>"])
def test_a_fence_in_a_comment_stays_prose(above):
    assert main(f"{above}\n```lua\nx = 1\n```\n-->\n").blocks == []


@pytest.mark.parametrize(
    ("content", "line", "fragment"),
    [
        ("```Lua\nx\n```", 9, "almost"),
        ("```lua \nx\n```", 9, "almost"),
        (" ```lua\nx\n```", 9, "almost"),
        ("    ```lua\n    x\n    ```", 9, "almost"),
        ("~~~lua\nx\n~~~", 9, "almost"),
        ("```lua  shared\nx\n```", 9, "almost"),
        *((f"```{info}\nx\n```", 9, "almost") for info in ("lua init", "lua shared x", "lua,run", "lua{1}", "{.lua}")),
        ("</notes>\n```lua init\nx\n```", 10, "inside an HTML block"),
        ("```json\n{}\n\n```lua init\nx\n```", 12, "opened at line 9"),
        ("</notes>\n## Lost", 10, "starts no section"),
        ("<notes>\ntext\n```lua\nx\n```", 11, "inside an HTML block"),
        ("<!-- never closed\n\n## Lost", 11, "starts no section"),
        ("Some prose\n---", 9, "makes it a heading"),
        ("```json\n{}\n\n```lua\nx\n```", 12, "opened at line 9"),
        ("```lua\nx = [[\n  ```\n]]\n```", 11, "not for Lua"),
    ],
)
def test_near_misses_are_located_warnings(content, line, fragment):
    [miss] = parse_prompt(prompt_file(f"# T\n## Main\n{content}\n")).near_misses
    assert (miss.severity, miss.line) == ("warning", line)
    assert fragment in miss.message and miss.hint


@pytest.mark.parametrize(
    "content",
    [
        "````markdown\n```lua\nx\n```\n````",
        "<!--\n## Old\n-->",
        "Title\n-----",
        "> ```lua\n> x\n> ```",
        "```luau\nx\n```",
    ],
)
def test_deliberate_forms_are_no_near_misses(content):
    assert parse_prompt(prompt_file(f"# T\n## Main\n{content}\n")).near_misses == []


def test_a_syntax_error_points_at_its_own_line():
    error = fault(main_block("local a = 1\nif a != 2 then end"))
    assert error.message.startswith("lua compilation error at section `Main` prologue (line 12): 13: ")
    assert (error.line, error.column) == (13, 6) and "~=" in error.hint


def test_faults_of_children_come_before_a_list_fault_and_a_duplicate():
    faults = []
    parse_prompt(prompt_file("# T\n## A\n## A\n- x\n-\n#### Deep\n```lua\n=\n```\n"), report=faults.append)
    assert [(f.parse_kind, f.line) for f in faults] == [("Structure", 12), ("Lua", 14), ("List", 11), ("Structure", 9)]


def test_a_whole_number_argument_is_never_rounded():
    front = parse_prompt(main_block("", "args: {n: {type: number}}\n")).front
    assert argument_string(front, {"n": "9007199254740993"}) == '{"n":9007199254740993}'
    assert json.loads(argument_string(front, {"n": str(2**70)})) == {"n": 2.0**70}
    with pytest.raises(PromptError, match="too large for Lua"):
        argument_string(front, {"n": "12345678901234567891"})
