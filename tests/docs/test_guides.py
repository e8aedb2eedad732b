"""Follows the tutorial and the guides in an empty folder, as `support/walkthrough.py` says."""

import os
import sys
from pathlib import Path

import pytest
from support.prompts import cli
from support.stand_ins import stand_in_for
from support.walkthrough import follow

DOCS = Path(__file__).parents[2] / "docs"
GUIDES = [DOCS / "tutorial.md", *sorted(DOCS.glob("guides/*.md"))]


@pytest.fixture
def follow_in_empty_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("reader")))
    return lambda source: follow(source, tmp_path, tmp_path_factory.mktemp("steps"))


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_does_what_it_says(page, follow_in_empty_folder, tmp_path, private_home):
    with stand_in_for(page.stem) as config:
        (private_home / "config.toml").write_text(config)
        surprises = follow_in_empty_folder(page.read_text())
    if surprises:
        pytest.fail("\n\n".join(surprises), pytrace=False)
    assert any(tmp_path.iterdir())
    assert cli("check", tmp_path, "--json").stdout == "[]\n"


def test_a_page_that_is_wrong_is_caught(follow_in_empty_folder):
    page = """Save this as `a/b.txt`:

```text
one
two
```

Edit `a/b.txt`:

```diff
-two
+three
```

```console
$ cd a
$ cat b.txt
o...
...
three
$ cat b.txt
one
$ false  # status 1
$ true  # status 3
```

<!-- not run: it fails -->
```sh
false
```

```sh
test \\
  -e c.txt
```
"""
    assert follow_in_empty_folder(page) == [
        "$ cat b.txt\none\nthree\n(status 0)",
        "$ true  # status 3\n(status 0)",
        "$ test \\\n  -e c.txt\n(status 1)",
    ]


def test_the_index_lists_every_page():
    index = (DOCS / "README.md").read_text()
    pages = {str(page.relative_to(DOCS)) for page in DOCS.rglob("*.md")} - {"README.md"}
    assert {page for page in pages if f"]({page})" not in index} == set()
