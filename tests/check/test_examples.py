"""Each kind of mistake, made in one of the examples, is found at its line."""

import json
from pathlib import Path

import pytest
from support.prompts import cli

EXAMPLES = Path(__file__).parents[2] / "examples"

# The example, the right text, the wrong text, and the text of the line to blame where that is another.
MISTAKES = [
    ("review.md", "description: Reviews", "descripton: Reviews", None),
    ("review.md", "if #changes == 0 then", "if #changes != 0 then", None),
    ("refine.md", "jump('## Critique')", "jump('## Critic')", None),
    ("refine.md", "jump('## Critique')", "call('Critique')", None),
    ("review.md", "fanout('### File'", "fanout('## File'", None),
    ("refine.md", "jump('## Critique')", "tasks.spawn('## Revise')", None),
    ("interview.md", "list_from_section('### Questions')", "list_from_section('### Question')", None),
    ("extract.md", "models.use('reader'", "models.use('raeder'", None),
    ("interview.md", "tools.call(question,", "tools.call('qestion',", None),
    ("refine.md", "log('draft '", "print('draft '", None),
    ("refine.md", "var.revisions = 0", "var.revisions = os.time()", None),
    ("review.md", "store.read(", "store.raed(", None),
    ("summarise.md", "{{ var.notes }}", "{{ var.notes }", None),
    ("review.md", "to {{ path }}", "to {{ item.path }}", None),
    ("summarise.md", "{{ var.notes }}", "{{ var.note }}", None),
    ("review.md", "{{ argv.focus }}", "{{ argv.focos }}", None),
    ("review.md", "models.infer(reviewer, prose)", "models.infer(prose)", None),
    (
        "summarise.md",
        "return text.trim(models.infer(prose))\n```\n\n## Sum",
        "models.infer(prose)\n```\n\n### Sum",
        "### Piece\n",
    ),
    ("refine.md", "if verdict.score >= 9", "fanout('## Revise', {1}) if verdict.score >= 9", "## Revise\n"),
    (
        "refine.md",
        "var.draft = text.trim(models.infer(writer, prose))\nvar.revisions = 0",
        "var.revisions = 0",
        "Write this",
    ),
    ("summarise.md", "  store.append('notes.md', notes .. '\\n\\n')\n", "\n", "output:"),
    ("refine.md", "```lua\nif var.revisions", "```Lua\nif var.revisions", None),
    ("review.md", "how to fix it.\n", "how to fix it.\n---\n", "Review the change"),
    ("release-notes.yaml", "mods: trim, each: true}\n    action: |", "mods: trmi, each: true}\n    action: |", None),
    ("release-notes.yaml", "'- {note}'", "'- {notes}'", None),
]


@pytest.mark.parametrize(("name", "right", "wrong", "blamed"), MISTAKES, ids=lambda value: (value or "")[:24])
def test_a_mistake_is_found_at_its_line(tmp_path, name, right, wrong, blamed):
    source = (EXAMPLES / name).read_text()
    assert right in source
    faulty = source.replace(right, wrong, 1)
    (tmp_path / name).write_text(faulty)
    line = faulty.count("\n", 0, faulty.index(blamed) if blamed else source.index(right)) + 1
    assert line in [finding["line"] for finding in json.loads(cli("check", tmp_path / name, "--json").stdout)]
