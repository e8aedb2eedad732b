"""The runs and batches that the fixtures of each format hold."""

import signal
from dataclasses import dataclass

from stored.sites import LATIN1_FOLDER
from support.signals import KILL


@dataclass(frozen=True)
class Trouble:
    """What goes wrong. Each place is the first line of a model request, or the name of a command or a note."""

    fail: tuple[str, ...] = ()
    stall: str | None = None
    stop_with: signal.Signals = KILL  # sent once the run has stalled


NO_TROUBLE = Trouble()


@dataclass(frozen=True)
class Scenario:
    status: str  # what it must end as
    words: str  # after `run`; NAME stands for the scenario's name
    trouble: Trouble = NO_TROUBLE
    resumed_with: Trouble | None = None  # resumes it once, into this trouble
    reuses: str | None = None
    typed: str = ""
    typed_on_resume: str = ""
    was_acting: bool = False  # it stopped inside a command or a tool
    config: str = "config.toml"
    folder: str = "."


def failing(*places):
    return Trouble(fail=places)


def killed_at(place):
    return Trouble(stall=place)


def interrupted_at(place):
    return Trouble(stall=place, stop_with=signal.SIGINT)


SURVEY = (
    "survey.md -a topic=delta --input rivers.txt --files seal.bin --files letters "
    "--output out/NAME/report.txt --save out/NAME/store"
)
BUILD = "build.yaml --tone warm nightly"
RECORD = " --record recordings/NAME.recording.yaml"

RUNS = {
    "survey-done": Scenario("done", SURVEY + RECORD),
    "survey-output-kept": Scenario("done", "survey.md -a topic=source --input rivers.txt --files letters"),
    "survey-failed": Scenario("failed", SURVEY + RECORD, failing("Close the survey.")),
    "survey-killed": Scenario("killed", SURVEY, killed_at("Describe the delta of the Danube."), config="limits.toml"),
    "survey-interrupted": Scenario("interrupted", SURVEY, interrupted_at("Score the notes.")),
    "survey-reused": Scenario("done", SURVEY, reuses="survey-failed"),
    "race-done": Scenario("done", "race.md" + RECORD),
    "race-killed": Scenario("killed", "race.md", killed_at("Ask the tortoise.")),
    "clerk-done": Scenario("done", "clerk.md" + RECORD, config="limits.toml"),
    "clerk-failed": Scenario("failed", "clerk.md", failing("Sign the ledger.")),
    "clerk-killed-in-tool": Scenario("killed", "clerk.md", killed_at("close"), was_acting=True),
    "clerk-killed-in-loop": Scenario("killed", "clerk.md", killed_at("tool results")),
    "clerk-reusing-killed": Scenario("killed", "clerk.md", killed_at("close"), reuses="clerk-done", was_acting=True),
    "interview-done": Scenario("done", "interview.md" + RECORD, typed="Ada\ngreen\nbye\n"),
    "interview-failed": Scenario(
        "failed", "interview.md", failing("Thank Ada."), typed="Ada\ngreen\n", typed_on_resume="bye\n"
    ),
    "interview-unanswered": Scenario("waiting", "interview.md", typed="Ada\ngreen\n", typed_on_resume="bye\n"),
    "relay-resumed-done": Scenario("done", "relay.md", failing("Start north."), Trouble()),
    "relay-resumed-killed": Scenario("killed", "relay.md", failing("Start north."), killed_at("Finish the relay.")),
    "mistake-failed": Scenario("failed", "mistake.md"),
    "build-done": Scenario("done", BUILD + RECORD),
    "build-command-failed": Scenario("failed", BUILD, failing("compile")),
    "build-model-failed": Scenario("failed", BUILD + RECORD, failing("Sum up the build.")),
    "build-killed-in-command": Scenario("killed", BUILD, killed_at("compile"), was_acting=True),
    "build-interrupted-in-command": Scenario("interrupted", BUILD, interrupted_at("compile"), was_acting=True),
    "build-killed-in-model": Scenario("killed", BUILD, killed_at("Write a warm slogan for soap.")),
    "build-resumed-failed": Scenario("failed", BUILD, failing("compile"), failing("Sum up the build.")),
    "deploy-done": Scenario("done", "deploy.yaml" + RECORD, typed="y\ny\n"),
    "deploy-interrupted": Scenario(
        "interrupted", "deploy.yaml", interrupted_at("Announce what was staged."), typed="y\n", typed_on_resume="y\n"
    ),
    "shout-in-latin1-folder": Scenario(
        "failed", "../shout.yaml hello", failing("Shout hello"), config="../config.toml", folder=LATIN1_FOLDER
    ),
}

BATCHES = {
    "table": ("label.md goods.csv", Trouble(fail=("Label bricks",), stall="Label eggs")),
    "folder": ("shout.yaml letters", Trouble(fail=("Shout Dear bob",))),
}
