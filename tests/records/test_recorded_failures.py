import pytest
from support.prompts import cli
from support.recorded import asking

import promptforge

RECORDING = "p.recording.yaml"
FAILING = "local reply = models.infer('review')\nerror('severe: ' .. reply)"


@pytest.fixture
def recorded(server, write):
    assert cli("run", write("p.md", asking(FAILING)), "--record", RECORDING, "--expect-failure").exit_code == 1


def test_a_failure_replays_wherever_its_line_moves(recorded, write):
    assert cli("test").exit_code == 0
    write("p.md", asking("\n\n" + FAILING))
    ran = cli("run", "p.md", "--replay", RECORDING)
    assert ran.exit_code == 0 and "failed as recorded" in ran.stderr
    assert cli("test", "--update").exit_code == 0 == cli("test").exit_code


@pytest.mark.parametrize(
    ("lua", "said"),
    [
        (FAILING.replace("severe", "mild"), "fails in another way"),
        (FAILING.replace("error", "return "), "no longer fails"),
        (FAILING.replace("review", "other"), "differs from the recorded one"),
        ("error('severe: echo: review')", "no longer made"),
    ],
)
def test_any_other_ending_fails_the_test(lua, said, recorded, write):
    write("p.md", asking(lua))
    ran = cli("test")
    assert ran.exit_code == 1 and said in ran.stderr


def test_neither_a_success_nor_an_outage_replaces_it(recorded, server, write, tmp_path):
    before = (tmp_path / RECORDING).read_text()
    write("p.md", asking("return 'fine'"))
    assert cli("test", "--update").exit_code == 1
    write("p.md", asking("models.infer('something new')\n" + FAILING))
    assert cli("test", "--update", "--max-calls", "0").exit_code == 1
    server.script = lambda _: {"status": 401}
    assert cli("test", "--update").exit_code == 1
    assert (tmp_path / RECORDING).read_text() == before


def test_python_records_a_failure(server, write):
    with pytest.raises(promptforge.PromptError, match="severe"):
        promptforge.run(write("p.md", asking(FAILING)), record=RECORDING, expect_failure=True)
    assert cli("test").exit_code == 0


def test_the_option_needs_a_recording(server, write):
    assert cli("run", write("p.md", asking(FAILING)), "--expect-failure").exit_code == 2
