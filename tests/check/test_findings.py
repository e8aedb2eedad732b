import random

import pytest
from lupa.lua55 import LuaRuntime
from support.prompt_sources import conformance_prompts, main_block
from support.prompts import prompt_file

from promptforge.contract.limits import Limits
from promptforge.engine.analysis.findings import prompt_findings, source_findings
from promptforge.prompt.parse import parse_prompt

REVIEW = """\
---
name: review
description: Reviews a text from several angles
promptforge: 0
plugins: [promptforge/web, promptforge/json, promptforge/user-input]
tools:
  search: promptforge/web/search
models:
  writer: {}
args:
  depth: {type: integer, default: 2}
output: {path: report.md, description: The report}
---

# Review

```lua shared
limit = 3
function ask() return models.infer(prose) end
function finish() jump('## Report') end
```

```lua
models.default('writer')
var.topic = 'tides'
```

## Plan

Plan {{ argv.depth }} angles on {{ var.topic }}, at most {{ limit }}, as of {{ sys.when }}.

```lua
tools.add('search')
local plan = ask()
notes = fanout('### Study', list_from_section('### Angles'))
var.notes = table.concat(notes, ' ') .. call('### Critique', plan)
log(json.encode(var.notes) .. input.ask())
```

### Angles

- history
- physics

### Study

Study {{ item }} — café.

```lua
return models.infer(prose) .. tools.call('search', {query = item})
```

### Critique

```lua
local task = tasks.spawn('#### Check')
return select(3, tasks.join_any({task}))
```

#### Check

```lua
return args
```

## Report

```lua
draft = var.notes
```

Polish {{ draft }}.

```lua
store.write('report.md', models.infer(writer, prose))
return 'written'
```
"""

# What is replaced, by what; then the finding's severity, text on its line, and parts of its message and hint.
MISTAKES = [
    ("'### Study'", "'### Stdy'", "error", "Stdy", "not found", "`### Study`"),
    ("'### Critique'", "'Critique'", "error", "call('Crit", "bare name", "`### Critique`"),
    ("call('### Critique'", "call('#### Check'", "error", "call('####", "not found", "at line 60"),
    ("'#### Check'", "'### Angles'", "error", "spawn", "not a worker template", None),
    ("section('### Angles')", "section('### Study')", "error", "fanout", "no pre-parsed items", "list section"),
    ("jump('## Report')", "jump('## Raport')", "error", "Raport", "no section has", "`## Report`"),
    ("list_from_section('### Angles')", "'### Angles'", "error", "fanout", "collection", "list_from_section"),
    ("default('writer')", "default('writter')", "error", "writter", "not a model role", "`writer`"),
    ("infer(writer,", "infer('writer',", "error", "store.write", "not a label", "models.get"),
    ("add('search')", "add({'serch'})", "error", "serch", "not a tool alias", "`search`"),
    ("call('search'", "call('serch'", "error", "serch", "no tool", "`search`"),
    ("call('search'", "call('a/b/c'", "error", "a/b/c", "not declared", "`a/b`"),
    ("promptforge/web, ", "", "error", "search: ", "not declared", "`promptforge/web`"),
    ("web/search", "web/serch", "warning", "search: ", "no tool", "web/search`"),
    ("user-input]", "user-input, promptforge/txt]", "warning", "plugins", "not a built-in", "promptforge/text"),
    ("promptforge/json, ", "", "error", "json.encode", "unknown global `json`", "promptforge/json"),
    ("log(json", "print(json", "error", "print", "unknown global `print`", "log("),
    ("'tides'", "os.date()", "error", "os.date", "unknown global `os`", "sys.when"),
    ("store.write", "store.wirte('a') store.write", "error", "wirte", "`store.wirte`", "`write`"),
    ("store.write", "store:exists('a') store.write", "warning", "store:", "first argument", "`store.exists`"),
    ("store.write", "store.read('./a') store.write", "error", "./a", "traversal", "relative"),
    ("input.ask()", "input.ask('Why?')", "error", "Why?", "no arguments", "question"),
    ("= ask()", "= ask() .. finsh()", "error", "finsh", "unknown global", "`finish`"),
    ("draft = var.notes", "draft = notes", "warning", "draft =", "unknown global", "`var.notes`"),
    ("draft = var.notes", "draft = var.ntes", "warning", "draft =", "nothing sets", "`notes`"),
    ("draft = var.notes", "draft = argv.dept", "warning", "draft =", "not a declared", "`depth`"),
    ("draft = var.notes", "draft = args.depth", "warning", "draft =", "is a string", "`argv.depth`"),
    ("draft = var.notes", "draft = item.x", "error", "draft =", "`item` is nil", "fanout"),
    ("draft = var.notes", "draft = prose", "warning", "draft =", "is empty", "---"),
    ("draft = var.notes", "draft, prose = 1, 2", "error", "draft,", "read-only", None),
    ("draft = var.notes", "draft, argv.depth = 1, 2", "error", "draft,", "frozen", "`var`"),
    ("draft = var.notes", "local draft = 1", "error", "Polish", "unknown namespace", "drop `local`"),
    ("limit = 3", "limit = models.infer('x')", "error", "limit =", "library loads", "function"),
    ("limit = 3", "limit = writer.context", "error", "limit =", "still nil", "function"),
    ("return 'written'", "return {1}", "error", "return {", "cannot return a table", "json.encode"),
    ("{{ draft }}", "{{ draft }", "error", "Polish", "unclosed", "\\{{"),
    ("{{ var.topic }}", "{{ var }}", "error", "Plan {{", "bad path", "var.name"),
    ("{{ var.topic }}", "{{ topic }}", "error", "Plan {{", "unknown namespace", "`var.topic`"),
    ("{{ var.topic }}", "{{ var.topik }}", "error", "Plan {{", "nothing sets", "`topic`"),
    ("argv.depth", "argv.dpth", "warning", "Plan {{", "not a declared", "`depth`"),
    ("sys.when", "sys.wen", "error", "Plan {{", "missing", "`when`"),
    ("{{ item }}", "{{ item.name }}", "error", "Study {{", "not a table", "member = item"),
    ("{{ draft }}", "{{ item }}", "error", "Polish", "is nil", "fanout"),
    ("{{ draft }}", "{{ writer }}", "error", "Polish", "not JSON data", "`var`"),
    ("infer(writer, prose)", "infer(writer, 'x')", "warning", "Polish", "no block reads", "`prose`"),
    ("- physics\n", "- physics\n\n### Note\n{{ item }}\n", "warning", "{{ item }}", "no block reads", "below it"),
    ("return models.infer(prose) ..", "x = models.infer(prose) ..", "warning", "### Study\0", "fall through", "return"),
    ("'report.md'", "'reprot.md'", "warning", "output:", "nothing writes", "`reprot.md`"),
    ("tasks.spawn('#### Check')", "nil", "warning", "#### Check", "never runs", "jump"),
    ("draft = var.notes", "draft = = 1", "error", "draft =", "compilation error", None),
    ("## Report\n", "## Report\n\n```Lua\nx = 1\n```\n", "warning", "```Lua", "never runs", "lower case"),
    ("promptforge: 0\n", "", "error", "---", "no promptforge version", "promptforge: 0"),
]


def findings(source):
    return source_findings(source, Limits())


def summary(source):
    return [(finding.severity, finding.line) for finding in findings(source)]


def line_of(source, text):
    """The first line that holds `text`; a trailing NUL stands for the end of the line."""
    return source[: source.index(text.replace("\0", "\n"))].count("\n") + 1


def test_the_sound_prompt_has_no_finding():
    assert prompt_findings(parse_prompt(REVIEW)) == []


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(("old", "new", "severity", "on_line", "message", "hint"), MISTAKES)
def test_a_seeded_mistake_is_the_only_finding(old, new, severity, on_line, message, hint, line_end):
    source = REVIEW.replace(old, new, 1)
    [finding] = findings("\ufeff" + source.replace("\n", line_end))
    assert (finding.severity, finding.line) == (severity, line_of(source, on_line))
    assert message in finding.message
    assert hint is None or hint in finding.hint


def test_columns_count_characters():
    source = prompt_file("# T\n  é {{ nope }}\n```lua\nlog('é' .. prose) print()\n```\n")
    assert [(finding.line, finding.column) for finding in findings(source)] == [(8, 5), (10, 19)]


def test_a_model_call_needs_a_role_in_its_own_section():
    body = "# T\n## A\n```lua\nmodels.use('w') models.infer('a')\n```\n## B\n```lua\nmodels.infer('b')\n```\n"
    assert summary(prompt_file(body, "models: {w: {}}\n")) == [("error", 15)]
    assert summary(main_block("models.loop(messages.new():user('a'))")) == [("error", 12)]


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("", [("warning", 13)]),
        ("if args == '' then return 'a' end", [("warning", 13)]),
        ("return 'a'", []),
        ("if args == '' then return 'a' else error('b') end", []),
        ("while true do if args then return 'a' end end", []),
    ],
)
def test_a_worker_that_the_walk_reaches(ending, expected):
    body = f"# T\n## Main\n```lua\nfanout('## W', {{1}})\n{ending}\n```\n## W\n```lua\nreturn item\n```\n"
    assert summary(prompt_file(body)) == expected


@pytest.mark.parametrize(
    "lua",
    [
        "local print = log; print('a')",
        "local function f(os, ...rest) return os.x, rest.n, f end",
        "for io = 1, 2 do log(io) end for k, os in pairs({}) do log(k .. os.x) end",
        "repeat local done = true until done",
        "local t = {nope = 1} function t:m() return self.nope end",
        "goto skip ::skip::",
        "global total, log; total = 1; log(total)",
        "global function f() end global * f()",
        "global = {} global.x = 1",
        "local _ENV = {y = 1} return y",
        "_G.made = 1 return made",
        "_G['a' .. 'b'] = 1 return ab",
        "setmetatable(_G, {__index = function() return log end}) anything('x')",
        "function string.trim(s) return s end return string.trim('a')",
        "local v = var; v.x = {} return var.x.y",
        "var[args] = {} return var.x.y",
        "return type(os) .. tostring(print == nil)",
        "function jump() end jump('## Nowhere')",
        "local call = log; call('## Nowhere')",
        "-- jump('## Nowhere')\nreturn [[print(x)]]",
        "tools.add_local('mine', 'd', {}, log) tools.call('mine')",
        "x = [[\0]] nope()",
        "return args:upper() .. argv.prose",
    ],
)
def test_sound_or_unreadable_lua_gives_no_finding(lua):
    assert findings(main_block(lua)) == []


@pytest.mark.parametrize("lua", ["pcall(jump, '## No')", "pcall(function() print(1) end)", "if os then os.exit() end"])
def test_a_guarded_fault_is_only_a_warning(lua):
    assert {severity for severity, _ in summary(main_block(lua))} == {"warning"}


def test_a_prelude_may_define_unknown_functions_but_slips_are_still_shown():
    lua = "slugify(helpers.x)\nprint(1)\nmodles.use('a')"
    assert summary(main_block(lua, "plugins: [acme/helpers]\n")) == [("warning", 14), ("warning", 15)]


def test_an_alias_may_not_take_the_name_of_a_plugin_s_table():
    assert summary(main_block("", "plugins: [promptforge/text]\nmodels: {text: {}}\n")) == [("error", 6)]


def test_a_computed_target_may_be_any_section():
    assert findings(prompt_file("# T\n## A\n```lua\nfanout(args, {1})\n```\n### B\n```lua\nreturn item.x\n```\n")) == []


def test_lua_s_own_libraries_are_known_whole():
    names = LuaRuntime().eval("function(t) local n = {} for k in pairs(_G[t]) do n[#n + 1] = k end return n end")
    lua = "\n".join(f"x = {table}.{name}" for table in ("string", "table", "math") for name in names(table).values())
    assert findings(main_block(lua)) == []


def test_one_pass_reports_every_broken_block_and_the_rest():
    body = "# T\n## A\n```lua\n=\n```\n## A\n```lua\nif\n```\n## C\n```lua\nprint(1)\n```\n"
    assert summary(prompt_file(body)) == [("error", 10), ("error", 12), ("error", 14), ("error", 18)]


def test_frontmatter_faults_are_all_reported_without_false_ones_after_them():
    front = "modls: {w: {}}\nargs:\n  a: {type: str}\n  b: {}\n"
    assert summary(main_block("models.use('w')", front)) == [("error", 5), ("error", 7), ("error", 8)]


@pytest.mark.parametrize("lua", ["=", "print(1)"])
def test_findings_are_bounded(lua):
    found = findings(prompt_file("# T\n" + "".join(f"## S{n}\n```lua\n{lua}\n```\n" for n in range(150))))
    assert len(found) == 101 and "stopped after 100" in found[-1].message


def test_no_error_on_a_conformance_case_that_succeeds_without_pcall():
    sound = [c for c in conformance_prompts() if "error" not in c["expect"] and "pcall" not in c["source"]]
    assert len(sound) > 100
    assert [(c["id"], f) for c in sound for f in findings(c["source"]) if f.severity == "error"] == []


def test_shuffled_prompts_give_findings_inside_the_file():
    rng = random.Random(2)
    sources = [case["source"] for case in conformance_prompts()]
    for source in sources:
        lines = source.split("\n")
        for _ in range(2):
            lines.insert(rng.randrange(len(lines)), rng.choice(rng.choice(sources).split("\n")))
        assert all(1 <= finding.line <= len(lines) for finding in findings("\n".join(lines)))


@pytest.mark.parametrize(
    ("lua", "front"),
    [
        ("prompts.offer('./child.md') tools.call('child')", "plugins: [promptforge/prompts]\n"),
        ("tools.add('acme/kit/*') tools.call('lookup')", "plugins: [acme/kit]\n"),
        ("local function ask(...) return models.infer(...) end return ask(w, 'a')", "models: {w: {}}\n"),
        ("return models.infer(table.unpack({w, 'a'}))", "models: {w: {}}\n"),
    ],
)
def test_a_tool_or_handle_that_the_text_does_not_show_draws_no_alarm(lua, front):
    assert findings(main_block(lua, front)) == []


@pytest.mark.parametrize(
    "filler",
    [
        "function f{n}()\n  log('é')\nend\n",
        "do\nif args then\nend\nlocal inner = 'é'\nlog(inner)\nend\n",
        "s = [[\nend\nlocal é = nope()\n]]\n",
        "--[[\nend\nif é then nope()\n--]]\n",
    ],
)
def test_a_long_block_is_judged_like_a_short_one(filler):
    def found(count):
        middle = "".join(filler.format(n=n) for n in range(count))
        lua = f"local mine = 1\n{middle}log(mine, inner) tools.add({{'a'}})\nreturn {{}}"
        source = main_block(lua)
        return [(own.message, source.split("\n")[own.line - 1][own.column - 1 :]) for own in findings(source)]

    assert found(400) == found(1)
    assert [rest[:5] for _, rest in found(1)] == ["inner", "'a'})", "{}"]
