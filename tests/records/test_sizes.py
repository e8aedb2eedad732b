"""What runs cost in disk and memory, and how their reports grow."""

import base64
import gc
import random
import sqlite3
import tracemalloc
from contextlib import closing, suppress
from pathlib import Path

import pytest
from support.prompts import cli, prompt, section
from support.recorded import asking, cli_json, fanning

import promptforge

FILES = "plugins: [promptforge/files]"


def noise(size, seed=0):
    """Text that hardly compresses."""
    return base64.b64encode(random.Random(seed).randbytes(size)).decode()[:size]


@pytest.fixture
def growth(server, private_home):
    """Runs a command, and gives the bytes that it added to the records."""
    server.script = lambda _: {"reply": "ok"}

    def stored():
        return sum(path.stat().st_size for path in private_home.glob("records.db*"))

    def growth(*words):
        before = stored()
        assert cli_json(*words)["ok"]
        return stored() - before

    return growth


def test_unchanged_files_and_their_text_are_stored_once(growth, write):
    for number in range(5):
        write(f"notes/{number}.txt", noise(100_000, number))
    write("p.md", prompt("for _, name in ipairs(files.list()) do files.text(name) end", front=FILES))
    assert growth("run", "p.md", "--files=notes") > 500_000
    assert growth("run", "p.md", "--files=notes") < 50_000


def test_what_the_rows_of_a_batch_share_is_stored_once(growth, write, private_home):
    for number in range(300):
        write(f"notes/{number}.txt", f"note {number}")
    write("p.md", prompt("return store.read('notes/7.txt') .. #files.list()", front=FILES))
    growth("run", "p.md", "--files=notes")
    write("rows.csv", "prose\n" + "".join(f"row {number}\n" for number in range(50)))
    before = (private_home / "records.db").stat().st_size
    assert cli("batch", "p.md", "rows.csv", "--files=notes", "--out=out.jsonl").exit_code == 0
    assert Path("out.jsonl").read_text().count("note 7300") == 50
    assert (private_home / "records.db").stat().st_size - before < 50 * 2500


def test_files_stay_until_the_last_run_that_has_them_is_removed(server, write, private_home):
    write("notes/a.txt", "first note")
    write("notes/b.txt", "\ufeffsecond note")
    write("notes/c.txt", "third note")
    write("p.md", asking("return models.infer(store.read('notes/a.txt') .. store.read('notes/b.txt'))"))
    server.script = [{"status": 400}] * 3
    given = (["--files=notes/a.txt"], ["--files=notes"], ["--files=notes"])
    *removed, last = [cli_json("run", "p.md", *files)["run"] for files in given]
    assert cli("runs", "rm", *removed).exit_code == 0
    server.script = []
    assert cli_json("resume", last)["result"] == "echo: first notesecond note"
    cli("runs", "rm", last)
    with closing(sqlite3.connect(private_home / "records.db")) as db:
        for table in ("blobs", "blob_parts", "uses", "replies"):
            assert db.execute(f"SELECT * FROM {table}").fetchall() == []


@pytest.mark.parametrize("request_text", ["guide .. item", "item .. guide", "item .. guide .. item"])
def test_text_that_arms_share_is_not_stored_with_each(request_text, growth, write):
    write("p.md", fanning(60, f"local guide = store.read('guide.txt') return models.infer({request_text})"))
    write("guide.txt", "short")
    growth("run", "p.md", "--files=guide.txt")
    write("guide.txt", noise(40_000))
    assert growth("run", "p.md", "--files=guide.txt") < 60 * 40_000 / 4


def test_an_image_is_not_stored_with_each_arm(growth, write):
    image = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(120_000)
    Path("photo.png").write_bytes(image)
    arm = "models.loop(messages.new():user({{type = 'text', text = item}, files.image('photo.png')})) return 'seen'"
    lua = "local items = {} for i = 1, 30 do items[i] = 'q' .. i end return #fanout('### Arm', items)"
    write("p.md", asking(lua, section("### Arm", arm), front=FILES))
    assert growth("run", "p.md", "--files=photo.png") < 10 * len(image)


def test_reports_grow_linearly_with_a_list_in_var(server, write):
    lua = """var.items = {}
for i = 1, tonumber(args) do var.items[i] = {id = i, text = ('x'):rep(100)} end
return #fanout('### Arm', var.items)"""
    write("p.md", prompt(lua, section("### Arm", "return item.id")))
    sizes = []
    for count in (50, 250):
        cli("run", "p.md", count)
        as_json = cli("runs", "show", "--json", "--html=page.html").stdout
        sizes.append([len(cli("runs", "show").stdout), len(as_json), Path("page.html").stat().st_size])
    assert all(large < 6 * small for small, large in zip(*sizes, strict=True))


def test_a_loop_that_adds_to_a_list_in_var_is_recorded_in_linear_room(growth, write):
    loop = """var.list[#var.list + 1] = ('x'):rep(50) .. #var.list
if #var.list < tonumber(args) then jump('## Again') end
return #var.list"""
    write("p.md", prompt("var.list = {}", section("## Loop", loop), section("## Again", "jump('## Loop')")))
    sizes = []
    for turns in (1000, 4000):
        assert growth("run", "p.md", turns) < 500_000 + 1500 * turns
        sizes.append(len(cli("runs", "show", "--json").stdout))
    assert sizes[1] < 5 * sizes[0]


@pytest.mark.parametrize(
    "lua",
    [
        "local text = ('x'):rep(1 << 20) var.big = {} for i = 1, 100 do var.big[i] = text end",
        "var.big = ('\\1'):rep(15 << 20)",
    ],
    ids=["one string many times", "text that JSON makes six times as long"],
)
def test_a_var_whose_json_would_not_fit_the_heap_does_not_fail_the_run(lua, server, write):
    outcome = cli_json("run", write("p.md", prompt(lua, section("## Next", "return #var.big"))))
    assert outcome.get("result") in ("100", str(15 << 20)), outcome
    assert cli_json("runs", "show")["result"] == outcome["result"]


@pytest.fixture
def peak_of():
    """The most memory that Python held during a call, with the cycle collector off."""

    def peak_of(work):
        gc.disable()
        tracemalloc.start()
        try:
            work()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            gc.enable()

    return peak_of


@pytest.mark.parametrize("ending", ["return 'ok'", "error('slip')"])
@pytest.mark.parametrize("way", ["python", "batch"])
def test_the_store_of_a_finished_run_is_freed_at_once(way, ending, peak_of, server, write):
    write("p.md", prompt(f"store.write('big', ('x'):rep(1000):rep(1000)) {ending}"))

    def run_many(count):
        if way == "batch":
            write("rows.csv", "prose\n" + "".join(f"row {number}\n" for number in range(count)))
            cli("batch", "p.md", "rows.csv", f"--out={count}.jsonl", "--concurrency=1")
            assert len(Path(f"{count}.jsonl").read_text().splitlines()) == count
            return
        for _ in range(count):
            with suppress(promptforge.PromptError):
                promptforge.run("p.md")

    run_many(1)
    assert peak_of(lambda: run_many(25)) < 12_000_000
