import io
import json
import os
import stat
import sys

import docx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.prompts import cli, prompt

import promptforge
from promptforge.documents.search import index, shelf
from promptforge.documents.search.passages import passages_of
from promptforge.documents.search.shelf import Index

FRONT = "plugins: [promptforge/files, promptforge/json]"
FILES = {
    "en.md": b"\xef\xbb\xbf\r\n\r\nBackups are running nightly.\r\n",
    "fr.txt": "Le CAFÉ de la Straße, à Łódź. Ελλάδα".encode("utf-16"),
    "zh.md": "我们的数据库每天备份一次。".encode(),
    "ja.md": "東京タワーはAPIで予約できます。".encode(),
    "src/users.py": b"def find_user(name): pass\n",
    "logo.png": b"\x89PNG\r\n\x1a\n",
}
INDEX = Index(FILES, None)
LARGE = {f"{n}.txt": b"plain words here\n" * 500 + b"needle%d\n" % n for n in range(10)}


@pytest.mark.parametrize(
    ("query", "name"),
    [
        *(("how does the backup run?", "en.md"), ("cafe", "fr.txt"), ("STRASSE", "fr.txt"), ("lodz", "fr.txt")),
        *(("ελλαδα", "fr.txt"), ("数据库多久备份", "zh.md"), ("库", "zh.md"), ("次", "zh.md")),
        *(("ﾀﾜｰ", "ja.md"), ("api", "ja.md")),
        *(("find_user(", "src/users.py"), ('"src" NOT (', "src/users.py")),
    ],
)
def test_a_search_finds(query, name):
    assert [hit["name"] for hit in INDEX.search(query, 5).passages] == [name]


@pytest.mark.parametrize(
    ("query", "text", "unlike"),
    [
        ("पानी", "मुझे पानी चाहिए", "पिता ने पूना देखा"),
        ("கடல்", "பெரிய கடல்", "கூடல் நகர்"),
        ("مدرسة", "ذهب إلى مَدْرَسَةٍ", "ذهب إلى البيت"),
        ("احمد", "جاء أحمـــد", "جاء محمد"),
        ("שלום", "שָׁלוֹם לך", "שלם לך"),
        ("Urlaubsantrag", "Der Ur\u00adlaubs\u00ad\nantrag", "Der Antrag"),
        ("Ur\u00adlaub", "Im Urlaub", "Im Laub"),
        ("thanks", "\u2764\ufe0fthanks", "tanks"),
        ("น้ำ", "ดื่มน้ำเย็น", "นมสด"),
    ],
)
def test_a_word_matches_whole_however_it_is_marked(query, text, unlike):
    found = Index({"a": unlike.encode(), "b": text.encode()}, None).search(query, 5)
    assert [hit["name"] for hit in found.passages] == ["b"]


@settings(max_examples=200)
@given(st.text() | st.text('"*^:(){}-+_\0 NEARORND'))
def test_any_text_is_a_query(query):
    assert len(INDEX.search(query, 2).passages) <= 2


@given(st.lists(st.sampled_from(["\n", "\n\n", "# h", "word " * 60, "x" * 700]), max_size=25).map("".join))
def test_passages_lose_nothing_and_know_their_lines(text):
    passages, lines = list(passages_of(text)), text.split("\n")
    assert "".join("".join(own for _, own in passages).split()) == "".join(text.split())
    for first, passage in passages:
        assert all(own in lines[number] for number, own in enumerate(passage.split("\n"), first - 1))


def test_a_rare_word_wins_where_too_many_passages_match(monkeypatch):
    monkeypatch.setattr(index, "_MOST_RANKED", 5)
    hits = Index(LARGE, None).search("plain needle9 words", 3).passages
    assert len(hits) == 3 and hits[0]["text"].endswith("needle9")


def test_a_file_is_found_once_its_reader_is_installed(tmp_path, monkeypatch):
    document = docx.Document()
    document.add_paragraph("zebra")
    document.save(saved := io.BytesIO())
    files = {"a.docx": saved.getvalue(), "b.txt": b"filler\n" * 10000}
    with monkeypatch.context() as without_the_extra:
        without_the_extra.setitem(sys.modules, "anydoc", None)
        assert Index(files, tmp_path).search("zebra", 1).passages == []
    assert [passage["name"] for passage in Index(files, tmp_path).search("zebra", 1).passages] == ["a.docx"]


def test_an_index_is_private_built_once_mended_and_bounded(tmp_path, monkeypatch):
    builds, build = [], index.build
    monkeypatch.setattr(index, "build", lambda *given: builds.append(build(*given)))
    folder = tmp_path / "indexes"
    first = Index(LARGE, folder).search("needle3", 1)
    assert Index(dict(LARGE), folder).search("needle3", 1) == first and len(builds) == 1
    (path,) = folder.iterdir()
    assert [stat.S_IMODE(os.stat(own).st_mode) for own in (folder, path)] == [0o700, 0o600]
    monkeypatch.setattr(shelf, "_MOST_BYTES_ON_DISK", 1)
    assert Index(LARGE | {"0.txt": b"edited"}, folder).search("edit", 1).passages and not path.exists()
    next(folder.iterdir()).write_bytes(b"damaged" * 999)
    assert Index(LARGE | {"0.txt": b"edited"}, folder).search("edit", 1).passages


def run(tmp_path, lua, files=FILES, **options):
    (tmp_path / "p.md").write_text(prompt(lua, front=FRONT))
    return promptforge.run(tmp_path / "p.md", files=files, **options)


def test_lua_gets_name_line_and_text_and_a_warning_of_what_is_left_out(tmp_path):
    result = run(tmp_path, "return json.encode(files.search('backup'))", FILES | {"old.txt": b"caf\xe9 backup"})
    assert result.data == [{"name": "en.md", "line": 3, "text": "Backups are running nightly."}]
    assert len(result.warnings) == 1 and result.warnings[0].endswith(": old.txt")


def test_a_run_with_no_record_leaves_no_index(tmp_path, private_home):
    assert run(tmp_path, "return files.search('needle2')[1].name", LARGE, record=False).text == "2.txt"
    assert not (private_home / "indexes").exists()


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("'list', {pattern = '**/*.py'}", ">\nsrc/users.py\n<"),
        ("'list', {pattern = 'src'}", ">\nsrc/users.py\n<"),
        ("'read', {name = 'en.md', start = '3'}", ">\n3| Backups are running nightly.\n<"),
        ("'read', {name = 'long'}", "Use start=1 and column=20001"),
        ("'read', {name = 'long', column = 20001}", "1| end\n2| next"),
        ("'read', {name = 'users.py'}", "did you mean `src/users.py`"),
        ("'read', {name = '../p.md'}", "there is no file named"),
        ("'read', {name = 'logo.png'}", "is an image"),
        ("'read', {name = 'en.md', start = 0}", "1 or more"),
        ("'search', {query = 'nightly'}", "en.md:3\n3| Backups"),
    ],
)
def test_the_tools(call, expected, tmp_path):
    lua = f"tools.add('promptforge/files/*')\nreturn tostring(select(2, pcall(tools.call, {call})))"
    assert expected in run(tmp_path, lua, FILES | {"long": b"x" * 20000 + b"end\nnext"}).text


def test_a_replay_needs_no_index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "n.md").write_text("tides")
    (tmp_path / "p.md").write_text(prompt("return files.search('tide')[1].text", front=FRONT))
    assert cli("run", "p.md", "--files", "n.md", "--record", "p.recording.yaml").stdout == "tides\n"
    assert cli("runs", "show").exit_code == 0
    monkeypatch.delattr(Index, "search")
    assert cli("test").exit_code == 0


def test_check_knows_the_names(tmp_path):
    lua = """tools.add('promptforge/files/*') tools.call('read', {})
local unused = {files.search('x'), compactors.summarise}
tools.always('promptforge/file/*')"""
    (tmp_path / "p.md").write_text(prompt(lua, front=FRONT))
    (finding,) = json.loads(cli("check", tmp_path / "p.md", "--json").stdout)
    assert finding["hint"] == "did you mean `promptforge/files/*`?"
