"""Each option is declared once, and both front ends follow the declaration."""

import pytest

import promptforge
from promptforge.api.options import keywords_of
from promptforge.cli import main
from promptforge.contract import spec


@pytest.mark.parametrize(
    ("typed", "command", "positional"),
    [
        (promptforge.Options, spec.RUN, {"args"}),
        (promptforge.DryRunOptions, spec.DRY_RUN, {"args"}),
        (promptforge.ResumeOptions, spec.RESUME, set()),
        (promptforge.CallbackOptions, spec.UPDATE, set()),
        (promptforge.BatchOptions, spec.BATCH, {"out"}),
        (promptforge.EvalOptions, spec.EVAL, set()),
        (promptforge.TuneOptions, spec.TUNE, {"writer"}),
    ],
)
def test_type_checkers_know_exactly_the_declared_keywords(typed, command, positional):
    assert typed.__optional_keys__ | positional == keywords_of(command)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("run", spec.RUN),
        ("do", spec.RUN),
        ("resume", spec.RESUME),
        ("test", spec.UPDATE),
        ("batch", spec.BATCH),
        ("eval", spec.EVAL),
        ("tune", spec.TUNE),
        ("serve", spec.SERVE),
    ],
)
def test_a_command_has_every_flag_that_is_declared_for_it(name, command):
    flags = {flag for parameter in main.get_command(None, name).params for flag in parameter.opts}
    assert flags >= {option.flag for option in spec.options_for(command).values() if option.flag}
