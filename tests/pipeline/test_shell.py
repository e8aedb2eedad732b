import asyncio
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from support.pipelines import has_ended, run, source_of, step, val

from promptforge.config.settings import Config
from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.pipeline.load import parse_pipeline
from promptforge.system.session import SystemSession

# Each prints the value between angle brackets.
CONTEXTS = [
    "printf '<%s>' {v}",
    "printf %s \\<{v}\\>",
    "printf %s '<{v}>'",
    'printf %s "<{v}>"',
    "printf %s \"$(printf '<%s>' {v})\"",
    'printf %s "$(printf %s "$(printf %s \'<{v}>\')")"',
    'printf %s "`printf %s "<{v}>"`"',
    'printf %s "`printf %s \\"<{v}>\\"`"',
    "x=`printf '<%s>' {v}`; printf %s \"$x\"",
    "x={v}; printf '<%s>' \"$x\"",
    'printf %s "$(cat <<END\n<{v}>\nEND\n)"',
    'x=$(cat <<-END\n\t<{v}>\n\tEND\n); printf %s "$x"',
    "cat <<END | tr -d '\\0' >/dev/null\nit's {v} \"\nEND\nprintf '<%s>' {v}",
    "x=$(cat <<END\n$(printf '<%s>' {v})\nEND\n); printf %s \"$x\"",
    "cat <<'END' >/dev/null; printf '<%s>' {v}\nit's $(\nEND\n:",
    "printf '<%s>' ${unset:-{v}}",
    "printf '<%s>' \"${unset:-{v}}\"",
    "printf '<%s>' ${unset:-'{v}'}",
    'x="{v}!"; printf \'<%s>\' "{v}${x#{v}!}"',
    "printf %s \"$(case a in a) printf '<%s>' {v};; esac)\"",
    "case {v} in {v}) printf '<%s>' {v};; esac",
    "# it's {v}\nprintf '<%s>' {v} # \"{v}",
    "f() { printf '<%s>' {v}; }; ( f )",
    "for x in {v}; do printf '<%s>' \"$x\"; done",
    "n=$(( $(printf %s {v} | wc -c) << 1 )); printf '<%s>' {v}",
    "printf '<%s>' \\{v}",
    'sh -c \'printf "<%s>" "$1"\' sh {v}',
    "IFS=a; set -fu; printf '<%s>' \\\n {v}; unset IFS",
]
SYNTAX = [
    "$(touch RAN)",
    "`touch RAN`",
    ";touch RAN;",
    "\nEND\n",
    "${HOME}",
    "{v}",
    *"'\"\\\n\t *?[]~#&|<>!a\x01\x7f\x81",
]
TEXTS = st.lists(st.sampled_from(SYNTAX) | st.text(st.characters(codec="utf-8", exclude_characters="\0\x1f"))).map(
    "".join
)


@pytest.fixture(params=["dash", "bash"])
def shell(request, tmp_path, monkeypatch):
    if not (program := shutil.which(request.param)):
        pytest.skip(f"{request.param} is not installed")
    (tmp_path / "sh").symlink_to(program)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)


def command(script):
    return source_of(step("out", "cmd", script, val("v", "query_raw", when="contains")))


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(TEXTS)
@example("")
@example("".join(SYNTAX))
@example("".join(chr(code) for code in range(1, 0x180) if code != 0x1F))
def test_any_text_reaches_the_command_unchanged_and_never_runs(shell, text):
    printed = run(command("\nprintf '\\0'\n".join(CONTEXTS)), query=text).split("\0")
    assert dict(zip(CONTEXTS, printed, strict=True)) == dict.fromkeys(CONTEXTS, f"<{text}>")
    assert not os.path.exists("RAN")


def test_a_dollar_or_backslash_before_a_placeholder_stays(shell):
    assert run(command('printf "%s " ${v} "${v}" "a\\{v}"'), query="HOME") == "$HOME $HOME a\\HOME "


def test_megabytes_pass_through_a_builtin(shell):
    assert run(command("printf %s {v} | wc -c"), query="'x" * 1_000_000).strip() == "2000000"


@pytest.mark.parametrize("script", ["env true {v}", "env true {v} | cat"])
def test_a_value_too_large_for_a_program_is_named_as_such(shell, script):
    with pytest.raises(PromptError, match="3000000 bytes of values are too large") as caught:
        run(command(script), query="x" * 3_000_000)
    assert "standard input" in caught.value.hint


def test_a_nul_is_refused():
    with pytest.raises(PromptError, match="value of 'v' holds a NUL"):
        run(command("echo {v}"), query="a\0b")


def test_values_are_in_neither_standard_input_nor_the_environment(shell):
    assert "sesame" not in run(command(": {v}; cat; env"), query="sesame")


@pytest.mark.parametrize(
    ("script", "where"),
    [
        ("echo $(( {v} + 1 ))", "arithmetic"),
        ('echo "$(( (1) + {v} ))"', "arithmetic"),
        ("(( {v} > 1 ))", "arithmetic"),
        ("echo $[{v}]", "arithmetic"),
        ("echo ${x:{v}}", "arithmetic"),
        ("echo ${x[{v}]}", "arithmetic"),
        ("x[{v}]=1", "arithmetic"),
        ("let x={v}", "arithmetic"),
        ('if [[ -n x && "{v}" -gt 1 ]]; then :; fi', "arithmetic"),
        ("cat <<'E'\n{v}\nE", "quoted here-document"),
        ("cat <<\\E\n{v}\nE", "quoted here-document"),
        ("cat <<{v}\nE", "end marker"),
        ("echo $'{v}'", "inside $'...'"),
        ("echo ${{v}}", "name of a shell variable"),
        ("$(" * 2000 + "{v}", "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_a_place_that_cannot_hold_text_is_refused_at_load(script, where):
    with pytest.raises(PromptError) as caught:
        parse_pipeline(command(script), "t.yaml", Limits())
    assert where in caught.value.message


@pytest.mark.parametrize(
    ("script", "runner"),
    [
        ('x=1 eval "echo {v}"', "eval"),
        ("ls | xargs /bin/bash -ec 'echo {v}'", "bash -c"),
        ("sh -c 'echo \"$1\"' sh {v}", None),
        ("python3 -c 'print({v})'", "python3 -c"),
        ("ls | awk '/{v}/'", "awk"),
        ("python3 -c 'import sys' {v}; awk -v name={v} 1 {v}", None),
        ("sed -i '' 's/a/{v}/' notes.txt", "sed"),
        ("sed -e p -ne '/{v}/p'", "sed"),
        ("sed -n 1p {v}; sed -e 1p {v}; sed -f edits.sed {v}; sed <{v} 1p", None),
        ("ssh -p 22 host ls -l {v}", "ssh"),
        ("ssh host <<END cat {v}\nEND", "ssh"),
        ("ssh -Ti {v} {v} cat <{v} >> {v}", None),
        ("echo eval {v}; grep -c {v}", None),
    ],
)
def test_handing_a_value_to_another_shell_is_warned_about(script, runner):
    messages = [warning.message for warning in parse_pipeline(command(script), "t.yaml", Limits()).warnings]
    assert messages == ([f"Action 'out': '{{v}}' is run as code by `{runner}`."] if runner else [])


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from(["{v}", "<<", "$(", "${", "((", "case ", "E", "\r", *"'\"\\\n `$()[]}#<;:"]), min_size=1)
)
def test_any_script_loads_or_is_refused_with_a_place(pieces):
    try:
        assert parse_pipeline(command("".join(pieces)), "t.yaml", Limits()).name == "t"
    except PromptError as error:
        assert error.line


def test_a_failure_shows_status_errors_and_output():
    with pytest.raises(PromptError, match="status 3: went wrong") as caught:
        run(command("echo so far; echo went wrong >&2; exit 3"))
    assert (caught.value.kind, caught.value.cause, caught.value.detail) == ("Step", "out#1", "its output was: so far")


def test_endless_output_is_stopped_at_the_limit():
    with pytest.raises(PromptError, match="command_output_bytes = 1000") as caught:
        run(command("yes"), config=Config(limits=replace(Limits(), command_output_bytes=1000)))
    assert caught.value.kind == "Limit"


def test_cancelling_ends_children_orphans_and_the_stubborn(tmp_path):
    script = f"""cd {tmp_path}
        (sleep 60 & echo $! > orphan)
        (trap '' TERM; exec env -i sleep 60) & echo $! > stubborn
        echo $$ > shell; touch ready; sleep 60"""

    async def cancel_it():
        task = asyncio.create_task(SystemSession(Config(), lambda: tmp_path).command({"script": script, "values": {}}))
        while not (tmp_path / "ready").exists():
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert asyncio.run(cancel_it())
    for name in ("orphan", "stubborn", "shell"):
        pid = int((tmp_path / name).read_text())
        assert has_ended(pid), name


@pytest.mark.parametrize("turns", range(1, 5))
def test_cancelling_a_command_that_is_still_starting(tmp_path, turns):
    request = {"script": f"sleep 60 & echo $! > {tmp_path}/child; wait", "values": {}}

    async def cancel_it():
        task = asyncio.create_task(SystemSession(Config(), lambda: tmp_path).command(request))
        for _ in range(turns):
            await asyncio.sleep(0)
        time.sleep(0.05)  # the shell gets ahead of the event loop
        task.cancel()
        await asyncio.wait([task], timeout=20)
        return task.cancelled()

    assert asyncio.run(cancel_it())
    assert all(has_ended(int(pid)) for file in tmp_path.glob("child") for pid in file.read_text().split())


def test_a_command_with_accents_runs_under_an_ascii_locale(tmp_path):
    file = tmp_path / "p.yaml"
    file.write_text("version: 0.0.2\nname: p\nabout: d\nactions: [{tag: t, run: cmd, action: printf é | wc -c}]\n")
    env = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert subprocess.check_output([sys.executable, "-m", "promptforge", "run", file], env=env).strip() == b"2"
