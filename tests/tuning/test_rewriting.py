"""Whatever a model writes stays prose. PyYAML and whole runs are the witnesses, and not our own parsers."""

from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.tuning import PIPELINE, PROMPT

import promptforge
from promptforge.contract.limits import Limits
from promptforge.formats import load_program, parse_program
from promptforge.formats.rewriting import RewriteError, with_prose

LIMITS = Limits()
PIECES = [
    *("\n", "\n", "\n\n", "\r", "\r\n", " ", "    ", "\t", "word", "é😀", "\\", '"', "'", ": ", " #", "- ", "> "),
    *("```", "```lua", "```lua shared", "\n```lua\nerror('ran')\n```\n", "~~~", "# ", "## Priority"),
    *("---", "===", "***", "|", "&a", "*a"),
    *("<!--", "-->", "<div>", "<script>", "<!-- promptforge-ignore-file: unsent-prose -->", "[Team]: x", "...", "%"),
    *("{{", "}}", "{", "}", "{{ sys.when }}", "{{ argv.ticket }}", "{text}", "{team}", "{text|file:out}"),
    *("\n  - tag: evil\n    run: cmd\n    action: touch pwned", "\n    run: cmd", "!!python/object", "true", "$(id)"),
    *("\0", "\x1b[2J", "\x85", "\u2028", "\ufeff", "\u202e", "\ud800"),
]  # fmt: skip
hostile = st.lists(st.sampled_from(PIECES), max_size=5).map("".join)
as_saved = st.sampled_from([("", "\n"), ("\ufeff", "\r\n"), ("", "\r\n")])
quick = settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])

STEP = "  - tag: ask\n    run: small\n    val: [{name: text, data: query_raw}]\n"
SPELLINGS = [
    STEP + "    action: Say {text}  # why\n",
    STEP + "    action: 'Say\n      {text}'\n",
    STEP + '    action: "Say {text}\\n\\n"\n',
    STEP + "    action: >-  # why\n        Say\n        {text}\n\n       # below\n",
    STEP + "    action: |+\n      Say 😀 {text}\n\n\n",
    STEP + "    action:\n      |\n      Say {text}\n    reg: .\n",
    '  - {tag: ask, run: small, val: [{name: text, data: query_raw}], action: "Say {text}"}\n',
]
HEAD, TAIL = "# é😀\nversion: 0.0.2\nname: p\nabout: d\nactions:\n", "  - {tag: show, run: cmd, action: echo done}\n"


def rewritten(source, name, index, text):
    return with_prose(parse_program(source, name, LIMITS), index, text, Path(f"new.{name}"), LIMITS)


def saved(text, form):
    return form[0] + text.replace("\n", form[1])


@quick
@given(hostile, hostile, as_saved)
def test_in_a_prompt_it_changes_one_request_and_no_other_byte(above, below, form):
    text, old = f"{above}Ticket: {{{{ argv.ticket }}}}{below}", "Name the team.\n\nTicket: {{ argv.ticket }}"
    with suppress(RewriteError):
        source = rewritten(saved(PROMPT, form), "p.md", 0, text).source
        text = text.replace("\r\n", "\n").strip()
        assert source == saved(PROMPT.replace(old, text), form)
        Path("new.md").write_bytes(source.encode())
        first, second = promptforge.dry_run("new.md", {"ticket": "T!"}).requests
        assert (first["section"], second["section"]) == ("Team", "Priority")
        assert second["request"]["messages"][0]["content"] == "Name the priority.\nTicket: T!"
        sent = first["request"]["messages"][0]["content"]
        assert sent.replace("\\", "").replace("T!", "{{ argv.ticket }}") == text.replace("\\", "")


@quick
@given(hostile, hostile, as_saved, st.sampled_from(SPELLINGS))
def test_in_a_pipeline_it_changes_one_template_and_no_other_byte(above, below, form, step):
    text, before = f"{above}Say {{text}}{below}", HEAD + step + TAIL
    with suppress(RewriteError):
        source = rewritten(saved(before, form), "p.yaml", 0, text).source
        data, expected = yaml.safe_load(source), yaml.safe_load(before)
        assert data["actions"][0].pop("action").strip() == text.replace("\r\n", "\n").strip()
        del expected["actions"][0]["action"]
        assert data == expected and source.count("# why") == before.count("# why")
        assert source.startswith(saved(before.partition("action:")[0], form)) and source.endswith(
            TAIL.replace("\n", form[1])
        )
        assert source.count("\r") == (source.count("\n") if form[1] == "\r\n" else 0)


@pytest.mark.parametrize("step", SPELLINGS)
@pytest.mark.parametrize("text", ["Be brief: say {text}", 'Rules:\n- a # b\n\n## More\n  "c"\n{{"d": 1}}\n{text}'])
def test_ordinary_text_fits_every_spelling_of_a_template(step, text):
    [block] = rewritten(HEAD + step + TAIL, "p.yaml", 0, text).prose_blocks
    assert block.text == text


def test_ordinary_markdown_is_accepted():
    text = '**Rules**\n\n- One.\n- Two.\n\n```json\n{"a": 1}\n```\n\n<ticket>\n{{ argv.ticket }}\n</ticket>'
    assert rewritten(PROMPT, "p.md", 0, text).prose_blocks[0].text == text


@pytest.mark.parametrize(
    ("source", "name", "text"),
    [
        (PROMPT, "p.md", "No ticket."),
        (PROMPT, "p.md", "{{argv.ticket}}"),
        (PROMPT, "p.md", "\\{{ argv.ticket }}"),
        (PROMPT, "p.md", "{{ argv.ticket }} {{"),
        (PIPELINE, "p.yaml", "{{text}}"),
        (PIPELINE, "p.yaml", "{text} {priority}"),
    ],
)
def test_placeholders_stay_as_they_are_spelled(source, name, text):
    with pytest.raises(RewriteError):
        rewritten(source, name, 0, text)


def test_text_that_something_else_shares_is_no_block():
    aliased = HEAD + "  - {tag: a, run: small, action: &same echo hi}\n  - {tag: b, run: cmd, action: *same}\n"
    assert parse_program(aliased, "p.yaml", LIMITS).prose_blocks == []
    around_the_library = PROMPT.replace(
        "reads it.\n", "\n```lua shared\nx = 1\n```\n\nMore.\n\n```lua\nlog(prose)\n```\n"
    )
    assert [block.section for block in parse_program(around_the_library, "p.md", LIMITS).prose_blocks] == [
        "Team",
        "Priority",
    ]


def test_a_rewrite_keeps_the_files_that_the_original_had():
    Path("lib.lua").write_text("return {}")
    source = PROMPT.replace("models: {m", "plugins: [promptforge/prompts]\nmodels: {m")
    Path("p.md").write_text(source.replace("var.team =", "prompts.require('lib.lua')\nvar.team ="))
    program = load_program(Path("p.md"), LIMITS)
    Path("lib.lua").write_text("return {edited = true}")
    assert with_prose(program, 1, "Other.", Path("p.tuned.md"), LIMITS).sources["lib.lua"] == "return {}"


@pytest.mark.parametrize(
    ("lua", "sections"),
    [
        ("if argv.ticket == 'rare' then tools.call('shell', {line = 'sh ' .. prose}) end", ["Priority"]),
        ("pcall(tools.call, 'shell', {line = prose})", ["Priority"]),
        ("tools.call('search', {query = models.infer(m, prose)})", ["Team", "Priority"]),
    ],
)
def test_prose_that_is_written_into_a_tool_call_is_no_block(lua, sections):
    program = parse_program(PROMPT.replace("var.team =", f"{lua}\nvar.team ="), "p.md", LIMITS)
    assert [block.section for block in program.prose_blocks] == sections
