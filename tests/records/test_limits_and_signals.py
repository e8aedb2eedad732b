import signal
import subprocess

from support.prompts import PROGRAM, cli, prompt
from support.recorded import fanning
from support.runtime import run


def test_a_concurrency_of_8_holds_beside_a_models_64(server, write, private_home):
    (private_home / "config.toml").write_text(server.config(concurrency=64) + "[limits]\nconcurrency = 8")
    _, events = run(write("p.md", fanning(24)))
    under_way, most = 0, 0
    for event in events:
        under_way += {"call": 1, "answer": -1}.get(event.kind, 0)
        most = max(most, under_way)
    assert most == 8


def test_sigterm_is_reported_and_recorded_by_its_name(server, write):
    write("p.md", prompt("log('going') input.ask()", front="plugins: [promptforge/user-input]"))
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PROGRAM, "run", "p.md"], **pipes) as process:
        assert process.stderr.readline() == "going\n"
        process.send_signal(signal.SIGTERM)
        assert process.wait(30) == 130
        said = process.stderr.read()
    for text in (said, cli("runs", "show").stdout):
        assert "SIGTERM" in text and "Ctrl-C" not in text
