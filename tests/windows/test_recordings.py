"""A recording replays on any system. Those in `work` were made on Linux, and on Windows under Wine.

To make this system's again, run this file with `KEEP_RECORDINGS=1`.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest
from support.prompts import cli

WORK = Path(__file__).parent / "work"
RUNS = {"tour": ("tour.md", "--files", "notes"), "notes": ("notes.yaml", "FOLDER")}


@pytest.fixture
def checkout(tmp_path, monkeypatch, server, private_home):
    plugin = '[plugins."test/places"]\ntrusted = true\npython = "places.py"\n'
    (private_home / "config.toml").write_text(server.config() + plugin)
    shutil.copy(WORK / "places.py", private_home)
    monkeypatch.chdir(shutil.copytree(WORK, tmp_path / "a checkout"))
    return Path.cwd()


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize("system", ["linux", "win32"])
@pytest.mark.parametrize("name", RUNS)
def test_a_recording_from_either_system_replays_with_either_line_end(checkout, server, name, system, line_end):
    for file in filter(Path.is_file, checkout.rglob("*")):
        file.write_bytes(file.read_bytes().replace(b"\r\n", b"\n").replace(b"\n", line_end))
    replayed = cli("test", f"recordings/{name}.{system}.recording.yaml")
    assert replayed.exit_code == 0, replayed.stderr
    assert not server.requests


@pytest.mark.parametrize("name", RUNS)
def test_a_new_recording_names_no_folder_of_this_machine_and_replays_elsewhere(checkout, tmp_path, monkeypatch, name):
    recording = Path("recordings", f"{name}.{sys.platform}.recording.yaml")
    done = cli("run", "--record", recording, *(checkout / "notes" if word == "FOLDER" else word for word in RUNS[name]))
    assert done.exit_code == 0 and "a checkout" in done.stdout, done.stderr
    assert b"a checkout" not in recording.read_bytes() and b"\r" not in recording.read_bytes()
    if os.environ.get("KEEP_RECORDINGS"):
        shutil.copy(recording, WORK / recording)
    monkeypatch.chdir(shutil.copytree(checkout, tmp_path / "elsewhere"))
    assert cli("test", recording).exit_code == 0


@pytest.mark.parametrize("system", ["linux", "win32"])
def test_a_path_that_is_given_again_matches_the_recorded_one_on_any_system(checkout, system):
    recording = f"recordings/notes.{system}.recording.yaml"
    replayed = cli("run", "--replay", recording, "notes.yaml", checkout / "notes")
    assert replayed.exit_code == 0, replayed.stderr
