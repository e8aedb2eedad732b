import random

from hypothesis import given, settings
from hypothesis import strategies as st
from support.prompt_sources import conformance_prompts
from support.prompts import prompt_file

from promptforge.contract.errors import PromptError
from promptforge.prompt.parse import parse_prompt

PIECES = [
    *("```lua\n", "```\n", "```lua shared\n", "````\n", "~~~\n", "---\n", "===\n", "# ", "## ", "#### ", "> ", "- "),
    *("<a>\n", "</a>\n", "<!--", "-->", "\n", "\r", "\r\n", "\t", "    ", "\0", "é", "\u2028", "\ufeff", "[a]: b\n"),
    *(": ", "{", "}", "[", "]", "&a ", "*a", "'", '"', "~", "1.", "{{", "}}", "\\", "=", "end "),
]
PROSE = st.sampled_from(["", "Plain é.", "Two\nlines \u2028 here", "<a>\nx\n</a>", "~~~\n# no\n---\n~~~"])
LUA = st.sampled_from(["", "x = 1", "x = [[\n# no\n\n---\n]]", "-- é"])
SECTION = st.tuples(st.integers(2, 6), st.lists(st.tuples(PROSE, LUA), max_size=3))


def descendants(section):
    return [below for child in section.children for below in (child, *descendants(child))]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(SECTION, max_size=6), st.sampled_from(["\n", "\r\n"]), st.sampled_from(["", "\ufeff"]))
def test_what_is_written_is_read_back_at_its_line(sections, line_end, mark):
    body, level, written = "# T\n", 1, []
    for number, (wanted, blocks) in enumerate(sections):
        level = min(wanted, level + 1)
        written.append((f"{'#' * level} S{number}", blocks))
        body += written[-1][0] + "\n" + "".join(f"{prose}\n```lua\n{lua}\n```\n" for prose, lua in blocks)
    lines = ["", *prompt_file(body).split("\n")]
    read = descendants(parse_prompt(mark + prompt_file(body).replace("\n", line_end)).title)
    assert [(s.heading, [(b.prose.text if b.prose else "", b.source) for b in s.blocks]) for s in read] == written
    for section in read:
        assert lines[section.line] == section.heading
        assert section.parent.children[section.position] is section.parent.child_named[section.name] is section
        for block in section.blocks:
            assert lines[block.line - 1] == "```lua"
            assert block.prose is None or block.prose.text.startswith(lines[block.prose.line])


def mutated(source, rng):
    for _ in range(rng.randint(1, 4)):
        at = rng.randrange(len(source) + 1)
        source = source[:at] + rng.choice(PIECES) + source[at + rng.choice([0, 0, 1, 8]) :]
    return source


def test_damaged_files_give_a_prompt_or_a_located_error():
    rng = random.Random(1)
    sources = [case["source"] for case in conformance_prompts()]
    sources += [prompt_file("# T\n" + "".join(rng.choices(PIECES, k=20))) for _ in range(500)]
    for source in (mutated(source, rng) for source in sources * 3):
        try:
            assert parse_prompt(source).title.name
        except PromptError as error:
            assert error.kind == "Parse" and error.line >= 1 and error.column >= 1, source
