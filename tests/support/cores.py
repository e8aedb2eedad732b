"""Drives a prompt's core with no harness: effects are answered on the spot, in an order that the test picks."""

from dataclasses import dataclass, field

from promptforge.contract.errors import PromptError
from promptforge.contract.limits import Limits
from promptforge.contract.setup import ActivePlugin, BoundModel, Setup
from promptforge.formats import parse_program


def reply(text, finish_reason="stop"):
    return {"model": "m", "text": text, "finish_reason": finish_reason}


def echo(effect):
    return reply(f"echo: {effect.request['messages'][-1]['content']}") if effect.kind == "chat" else None


@dataclass
class Driven:
    result: str | None = None
    error: PromptError | None = None
    effects: list = field(default_factory=list)  # in the order answered
    events: list = field(default_factory=list)
    files: dict = field(default_factory=dict)

    def texts(self, kind):
        return [event.text for event in self.events if event.kind == kind]


def drive(source, answer=echo, order=None, seed="00", context=None, listed_context=None, children=None, **setup_fields):
    """`order` is a `random.Random` that picks which pending effect is answered next; else the oldest is."""
    program = parse_program(source, "t.md", Limits(), children)
    setup = Setup("t.md", source, seed, 0, "run", **setup_fields)
    setup.roles = dict.fromkeys(program.roles, BoundModel("m", context, listed_context=listed_context))
    setup.plugins = setup.plugins or [ActivePlugin(plugin.id) for plugin in program.plugins]
    driven, pending = Driven(), []
    core = program.new_core(setup, driven.events.append)
    try:
        step = core.start()
        while step.result is None:
            pending = [effect for effect in pending if effect not in step.withdrawn] + step.effects
            driven.effects.append(pending.pop(order.randrange(len(pending)) if order else 0))
            step = core.deliver(driven.effects[-1], answer(driven.effects[-1]))
        driven.result = step.result
    except PromptError as error:
        driven.error = error
    driven.files = core.files()
    core.close()
    return driven


def result_of(source, **options):
    driven = drive(source, **options)
    if driven.error:
        raise driven.error
    return driven.result
